"""The parameters that Data-Juicer's LLM ops have in common."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from dj_core import Op, UsageError
from dj_plugins.llm.base import LlmOp
from dj_plugins.llm.connection import Endpoint, ResponsePath


class DataJuicerLlmOp(LlmOp):
    """A recipe that wants the model in its own process gets Data-Juicer's op, if that is there."""

    abstract: ClassVar[bool] = True
    model_parameter: ClassVar[str] = "api_or_hf_model"
    is_local_by_default: ClassVar[bool] = False

    api_model: str | None = Field(
        default=None,
        description="The model's name on the server. Null takes it from `api_or_hf_model` or "
        "`hf_model`, whichever the op has.",
    )
    enable_vllm: bool = Field(
        default=False,
        description="True loads the model into the worker, through Data-Juicer, unless `base_url` "
        "is given.",
    )
    model_params: dict[str, Any] | None = Field(
        default=None,
        description="Data-Juicer's place for `base_url`, `api_key` and `timeout`. The parameters "
        "of those names override it.",
    )

    @classmethod
    def class_for(cls, params: Mapping[str, Any]) -> type[Op]:
        if cls._wants_local_model(params) and find_spec("data_juicer"):
            from dj_plugins.datajuicer.plugin import dj_provide_op

            return dj_provide_op(cls.entry_name) or cls
        return cls

    @classmethod
    def _wants_local_model(cls, params: Mapping[str, Any]) -> bool:
        extra = params.get("model_params")
        if params.get("base_url") or (isinstance(extra, Mapping) and extra.get("base_url")):
            return False
        if params.get("enable_vllm") is True or params.get("is_hf_model") is True:
            return True
        names_a_server = {"api_model", "api_endpoint", "is_hf_model"} & params.keys()
        return cls.is_local_by_default and not (names_a_server or os.environ.get("OPENAI_BASE_URL"))

    def preflight(self) -> None:
        given = {name: getattr(self, name) for name in self.model_fields_set}
        if self._wants_local_model(given) and not os.environ.get("OPENAI_BASE_URL"):
            raise UsageError(
                f"serve {self.model_name()} with vLLM, Ollama or the like and set base_url, or "
                'run pip install ".[datajuicer]" to have Data-Juicer load it into each worker'
            )

    def model_name(self) -> str:
        return self.api_model or str(getattr(self, self.model_parameter))

    def connection(self, name: str) -> Any:
        if name not in self.model_fields_set and name in (self.model_params or {}):
            return (self.model_params or {})[name]
        return super().connection(name)


class DataJuicerApiOp(DataJuicerLlmOp):
    abstract: ClassVar[bool] = True

    api_endpoint: Endpoint = None
    response_path: ResponsePath = None
    system_prompt: str | None = Field(
        default=None, description="Instructions for the model. Null sends the built-in ones."
    )
    try_num: PositiveInt = Field(
        default=3,
        description="Data-Juicer's number of attempts. It has no effect: the engine retries failed "
        "requests, and buys no answer twice.",
    )
