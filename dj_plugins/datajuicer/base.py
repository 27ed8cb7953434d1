"""Defines the base class of the ops that wrap Data-Juicer's."""

from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Final

from pydantic import Field

from dj_core import DjError, Op, Row, UsageError, current_worker, describe_error
from dj_plugins.datajuicer.api_failures import raising_api_failures
from dj_plugins.datajuicer.library import installing_nothing
from dj_plugins.datajuicer.samples import sample_of
from dj_plugins.fields.samples import Sample

# Our executor handles these parameters, so they are not passed on.
_OUR_OWN: Final = {
    "num_proc",
    "num_cpus",
    "num_gpus",
    "memory",
    "skip_op_error",
    "max_concurrency",
    "result_cache",
}
_TOKEN: Final = "_special_token"


class Bridged(Op):
    """Wraps an op of Data-Juicer. What it reads, writes and does is unknown, so it is a barrier."""

    abstract: ClassVar[bool] = True
    side_effect_free: ClassVar[bool] = False
    tags: ClassVar[tuple[str, ...]] = ("bridged to Data-Juicer",)

    wrapped: ClassVar[Any]
    containers: ClassVar[tuple[str, ...]] = ()
    """The fields that the op expects to be dicts that it can write into."""

    image_key: str = Field(default="images", description="The field that lists a row's images.")
    audio_key: str = Field(default="audios", description="The field that lists a row's audio.")
    video_key: str = Field(default="videos", description="The field that lists a row's videos.")
    image_special_token: str | None = Field(
        default=None,
        description="The token that stands for an image in the text. Null keeps Data-Juicer's.",
    )
    audio_special_token: str | None = Field(
        default=None,
        description="The token that stands for a recording in the text. Null keeps Data-Juicer's.",
    )
    video_special_token: str | None = Field(
        default=None,
        description="The token that stands for a video in the text. Null keeps Data-Juicer's.",
    )
    eoc_special_token: str | None = Field(
        default=None,
        description="The token that ends a chunk of the text. Null keeps Data-Juicer's.",
    )

    @cached_property
    def inner(self) -> Any:
        """Data-Juicer's op. It gets only the parameters that were given, so its defaults hold."""
        fields = type(self).model_fields
        given = {fields[k].alias or k: getattr(self, k) for k in self.model_fields_set - _OUR_OWN}
        tokens = import_module("data_juicer.utils.mm_utils").SpecialTokens
        for name in [name for name in given if name.endswith(_TOKEN)]:
            if name in Bridged.model_fields and (token := given.pop(name)):
                setattr(tokens, name.removesuffix(_TOKEN), token)
        if given.get("batch_size") is None:
            given.pop("batch_size", None)
        try:
            with installing_nothing():
                return self.wrapped(**given, skip_op_error=False, auto_op_parallelism=False)
        except (Exception, SystemExit) as error:
            raise UsageError(f"it does not start: {describe_error(error)}") from error

    def preflight(self) -> None:
        self.setup()

    def setup(self) -> None:
        _ = self.inner

    def fingerprint(self) -> str:
        return str(import_module("data_juicer").__version__)

    @cached_property
    def takes_columns(self) -> bool:
        return bool(self.inner.is_batched_op())

    @cached_property
    def _placement(self) -> dict[str, int]:
        with installing_nothing():
            return {"rank": current_worker().rank} if self.inner.use_cuda() else {}

    def sample(self, row: Row) -> Sample:
        return sample_of(row, (self.image_key, self.audio_key, self.video_key), self.containers)

    def call(self, method: str, samples: Any) -> Any:
        """Call a method of the op on a sample, or on columns of them."""
        try:
            with installing_nothing(), raising_api_failures():
                return getattr(self.inner, method)(samples, **self._placement)
        except SystemExit as error:
            raise DjError(f"{self.entry_name} called exit({error.code!r})") from error
