"""The inter-var that buys one answer for each row."""

import asyncio
import base64
import io
import os
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pydantic import Field

from dj_core import Access, InterVar, ReadsOptional, Row, TransientError, UsageError, count, secret
from dj_plugins.assets import require
from dj_plugins.llm.client import check_address, post
from dj_plugins.llm.connection import ApiKey, BaseUrl, Endpoint, ResponsePath, Timeout
from dj_plugins.llm.replies import Reply, reply_of
from dj_plugins.llm.templates import Template, fields_of, rendered
from dj_plugins.media import MediaFile, files_of, fingerprints

_OPENAI_HOST = "api.openai.com"
DEFAULT_BASE_URL = f"https://{_OPENAI_HOST}/v1"
DEFAULT_TIMEOUT = 240.0
_ACCEPTED_IMAGES = ("PNG", "JPEG", "WEBP", "GIF")


class LlmAnswer(InterVar[Reply]):
    """A model's reply to a prompt that is filled in from the row.

    The reply is cached as it came, so an answer that an op cannot use is not bought again either.
    """

    costly: ClassVar[bool] = True
    repeatable: ClassVar[bool] = False
    results_version: ClassVar[int | None] = 1
    cache_ignores: ClassVar[tuple[str, ...]] = ("base_url", "api_key", "timeout")

    api_model: str = Field(description="The model's name on the server.")
    prompt: Template = Field(
        description="The user's message. Each `{field}` in it is replaced by the row's value."
    )
    system: Template = Field(
        default=(),
        description="The system message, which may name fields too. An empty one is not sent.",
    )
    body: dict[str, Any] = Field(
        default={},
        description="More keys of the request, such as `temperature` and `response_format`.",
    )
    image_key: ReadsOptional[str | None] = Field(
        default=None, description="A field with images to show to a vision model. Null shows none."
    )
    base_url: BaseUrl = None
    api_endpoint: Endpoint = None
    response_path: ResponsePath = None
    api_key: ApiKey = None
    timeout: Timeout = DEFAULT_TIMEOUT

    @property
    def label(self) -> str:
        return f"{self.entry_name}({self.api_model})"

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(fields_of((*self.system, *self.prompt)))

    @cached_property
    def url(self) -> str:
        """The address that requests go to."""
        endpoint = self.api_endpoint or "chat/completions"
        if "://" in endpoint:
            return endpoint
        base = (self.base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_BASE_URL).strip()
        base, mark, query = base.partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        return f"{base}/{endpoint.lstrip('/')}{mark}{query}"

    @property
    def _key(self) -> str | None:
        return self.api_key.get_secret_value() if self.api_key else secret("OPENAI_API_KEY")

    def preflight(self) -> None:
        vars(self).pop("url", None)
        require("aiohttp", "llm")
        if self.image_key:
            require("PIL", "media")
        check_address(self.url)
        if not (key := self._key) and urlsplit(self.url).netloc == _OPENAI_HOST:
            raise UsageError(
                "set OPENAI_API_KEY, or name your own server with base_url or OPENAI_BASE_URL"
            )
        if key and not (key.isascii() and key.isprintable()):
            raise UsageError("the key in OPENAI_API_KEY has a character that no key has")

    def setup(self) -> None:
        # A worker on another machine has its own environment.
        self.preflight()

    def row_fingerprint(self, row: Row) -> Any:
        return fingerprints(self._images(row))

    async def compute(self, row: Row) -> Reply:  # type: ignore[override]
        content: Any = rendered(self.prompt, row)
        images = self._images(row)
        # It is counted before anything is awaited, or other rows would start past the budget.
        count("requests")
        if images:
            try:
                urls = await asyncio.to_thread(lambda: list(map(_data_url, images)))
            except Exception:
                count("requests", -1)
                raise
            shown = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            content = [*shown, {"type": "text", "text": content}]
        messages = [{"role": "user", "content": content}]
        if system := rendered(self.system, row):
            messages.insert(0, {"role": "system", "content": system})
        request = {**self.body, "model": self.api_model, "messages": messages}
        response = await post(self.url, request, self._key, self.timeout)
        try:
            reply, usage = reply_of(response, self.response_path), response.get("usage") or {}
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TransientError(f"the server's reply holds no answer: {response!r:.300}") from None
        for name in ("prompt_tokens", "completion_tokens"):
            if isinstance(tokens := usage.get(name), int):
                count(name, tokens)
                count("tokens", tokens)
        return reply

    def _images(self, row: Row) -> tuple[MediaFile, ...]:
        if not (key := self.image_key):
            return ()
        return files_of(MediaFile, row, key, row.get(key))


def _data_url(file: MediaFile) -> str:
    from PIL import Image

    try:
        with file.naming_errors(), file.reader() as opened:
            data = opened.read()
            image = Image.open(io.BytesIO(data))
            kind = "JPEG" if image.format == "MPO" else str(image.format)
            if kind not in _ACCEPTED_IMAGES:
                image.convert("RGBA").save(converted := io.BytesIO(), kind := "PNG")
                data = converted.getvalue()
    finally:
        file.release()
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data).decode()}"
