"""Counts the tokens that a conversation has under a tokenizer's chat template."""

import json
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Final

from pydantic import Field, field_validator

from dj_core import (
    Access,
    Bounds,
    Filter,
    InterVar,
    Row,
    Shared,
    Stats,
    UsageError,
    describe_error,
)
from dj_plugins import assets
from dj_plugins.assets import ModelDir
from dj_plugins.chat.messages import (
    ChatError,
    Message,
    MessagesKey,
    objects_in,
    parsed,
    tools_for_messages,
    without_nulls,
)

_CONFIG: Final = "tokenizer_config.json"
_TEMPLATE: Final = "chat_template.jinja"
_FILES: Final = ["*token*", "*vocab*", "*.model", "*.jinja", "merges.txt", "config.json"]

_ToolsKey = Annotated[
    str, Field(description="The field with the tools that the template is given, if a row has any.")
]
_ChatTokenizer = Annotated[
    str,
    Field(
        min_length=1,
        description="The tokenizer of a chat model, as a Hugging Face name or a folder. A name is "
        "looked for as a folder under `model_dir` first.",
    ),
]
_ChatTemplate = Annotated[
    str | None,
    Field(description="The Jinja text of a chat template. Null uses the tokenizer's own."),
]


def _local_folder(name: str, model_dir: str | None) -> Path | None:
    places = [Path(name).expanduser(), *(path / name for path in assets.search_path(model_dir))]
    return next((place for place in places if os.path.isfile(place / _CONFIG)), None)


def _from_hub(name: str, cached_only: bool) -> Path:
    from huggingface_hub import snapshot_download

    repository = name.removeprefix(assets.HUB_PREFIX)
    try:
        folder = snapshot_download(repository, allow_patterns=_FILES, local_files_only=cached_only)
    except Exception as error:
        cause = describe_error(error).partition("\n")[0]
        raise UsageError(
            f"could not get the tokenizer '{name}' from Hugging Face ({cause}); "
            f"set hf_tokenizer to a folder that has its {_CONFIG}"
        ) from error
    if not Path(folder, _CONFIG).is_file():
        raise UsageError(f"'{name}' has no {_CONFIG}; set hf_tokenizer to a chat model")
    return Path(folder)


def _load(config: str) -> Any:
    # The engine has a worker on each core already, and threads do not survive a fork.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(Path(config).parent, trust_remote_code=False)
    assets.check_vocabulary(tokenizer, Path(config).parent)
    return tokenizer


def _has_template(config: str) -> bool:
    in_config = json.loads(Path(config).read_bytes()).get("chat_template")
    return bool(in_config) or Path(config).with_name(_TEMPLATE).is_file()


def _for_template(message: Message) -> Message:
    """Return a message as templates expect it: no null keys, and arguments as an object."""
    if not isinstance(message.get("role"), str):
        raise ChatError("a message has no role; put chat_format_mapper before this op")
    message = {"content": "", **without_nulls(message)}
    calls = message.pop("tool_calls", None)
    return message | ({"tool_calls": list(map(_with_parsed_arguments, calls))} if calls else {})


def _with_parsed_arguments(call: Any) -> Any:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or "arguments" not in function:
        return call
    return {**call, "function": {**function, "arguments": parsed(function["arguments"])}}


class ChatTokenCount(InterVar[int]):
    """The number of tokens in a conversation, as a tokenizer's chat template writes it out."""

    messages_key: MessagesKey = "messages"
    tools_key: _ToolsKey = "tools"
    hf_tokenizer: _ChatTokenizer
    chat_template: _ChatTemplate = None
    model_dir: ModelDir = None

    @field_validator("chat_template")
    @classmethod
    def _is_a_template(cls, template: str | None) -> str | None:
        if template is not None and "messages" not in template:
            raise ValueError("chat_template is the Jinja text itself, and must use `messages`")
        return template

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(optional=[self.tools_key])

    @cached_property
    def _folder(self) -> Path:
        if folder := _local_folder(self.hf_tokenizer, self.model_dir):
            return folder
        try:
            return _from_hub(self.hf_tokenizer, cached_only=True)
        except UsageError:
            return _from_hub(self.hf_tokenizer, assets.is_offline())

    @cached_property
    def _tokenizer(self) -> Any:
        return assets.load_once(_load, self._folder / _CONFIG)

    def preflight(self) -> None:
        assets.require("transformers", "models")
        if not _local_folder(self.hf_tokenizer, self.model_dir):
            # Another op may have cached only some of the files, such as all but the template.
            _from_hub(self.hf_tokenizer, assets.is_offline())
        if not self.chat_template and not assets.load_once(_has_template, self._folder / _CONFIG):
            raise UsageError(
                f"the tokenizer '{self.hf_tokenizer}' has no chat template; "
                "name that of a chat or instruct model, or set chat_template"
            )

    def setup(self) -> None:
        from jinja2 import TemplateSyntaxError

        try:
            self._render([{"role": "user", "content": "Hello"}], None)
        except TemplateSyntaxError as error:
            raise UsageError(f"the chat template is not valid Jinja: {error}") from error
        except UsageError:
            raise
        except Exception:
            # A template may refuse this conversation and take the real ones.
            return

    def fingerprint(self) -> str:
        files = {path for pattern in _FILES for path in self._folder.glob(pattern)}
        return assets.describe_files(sorted(files))

    def _render(self, messages: list[Message], tools: Any) -> str:
        text: str = self._tokenizer.apply_chat_template(
            messages, tools=tools, chat_template=self.chat_template, tokenize=False
        )
        return text

    def compute(self, row: Row) -> int:
        messages = list(map(_for_template, objects_in(self.messages_key, row[self.messages_key])))
        tools = tools_for_messages(row.get(self.tools_key) or None)
        if not isinstance(tools, list | None):
            raise ChatError(f"the field '{self.tools_key}' holds no list of tools; set tools_key")
        if not messages:
            return 0
        text = self._render(messages, tools or None)
        return len(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


class ChatTokenNumFilter(Filter):
    """Keep conversations whose number of tokens, under a chat template, is in range.

    The stat `num_chat_tokens` includes all that the template adds, as in training.
    """

    messages_key: MessagesKey = "messages"
    tools_key: _ToolsKey = "tools"
    hf_tokenizer: _ChatTokenizer
    chat_template: _ChatTemplate = None
    model_dir: ModelDir = None
    min_num: int = Field(default=1, description="The fewest tokens that a conversation may have.")
    max_num: int = Field(
        default=sys.maxsize, description="The most tokens that a conversation may have."
    )

    bounds = (Bounds("num_chat_tokens", "min_num", "max_num"),)
    cost: ClassVar[float] = 400.0
    tokens = Shared(ChatTokenCount)

    def compute_stats(self, row: Row) -> Stats:
        return {"num_chat_tokens": row[self.tokens]}
