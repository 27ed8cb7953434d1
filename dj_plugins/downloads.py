"""Downloads one file, and checks it against the length and the digests that its server states."""

import base64
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from email.message import Message
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import HTTPRedirectHandler, Request, build_opener

from dj_core import describe_error
from dj_plugins.media import is_lfs_pointer_file

_TIMEOUT_SECONDS = 30
_GIT_BLOB = "git-sha1"
_HUB_ALGORITHMS = {64: "sha256", 40: _GIT_BLOB}
_BASE64_DIGEST = re.compile(r"\b(sha-256|sha-512|md5)=:?([A-Za-z0-9+/]+=*)", re.IGNORECASE)


class _RedirectRecorder(HTTPRedirectHandler):
    """Keeps the headers of redirects, in which Hugging Face states a large file's digest."""

    def __init__(self) -> None:
        self.headers: list[Message] = []

    def redirect_request(self, *arguments: Any, **named: Any) -> Request | None:
        self.headers.append(arguments[4])
        return super().redirect_request(*arguments, **named)


def save(url: str, target: Path) -> None:
    """Write the file whole or not at all. Raises `OSError` or `ValueError` if that fails."""
    partial = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part")
    redirects = _RedirectRecorder()
    try:
        with build_opener(redirects).open(url, timeout=_TIMEOUT_SECONDS) as response:
            if response.headers.get_content_type() == "text/html":
                raise ValueError("the answer is a web page")
            with partial.open("wb") as file:
                shutil.copyfileobj(response, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
        _verify(partial, response.headers, redirects.headers)
        partial.replace(target)
    except HTTPException as error:
        raise ValueError(describe_error(error)) from error
    finally:
        partial.unlink(missing_ok=True)


def _verify(path: Path, headers: Message, redirects: list[Message]) -> None:
    size = path.stat().st_size
    if not size or size != int(headers.get("Content-Length", size)):
        raise ValueError(f"the download broke off after {size} bytes")
    if is_lfs_pointer_file(path):
        raise ValueError("the answer is a Git LFS pointer, not the file itself")
    for algorithm, stated in dict.fromkeys(_stated_digests(headers, redirects)):
        if (actual := _digest(path, algorithm)) != stated:
            raise ValueError(f"its {algorithm} digest is {actual}, but the server states {stated}")


def _stated_digests(headers: Message, redirects: list[Message]) -> Iterator[tuple[str, str]]:
    """Yield each as an algorithm and hex digits. Most servers' ETags are not digests."""
    fields = [headers.get(name, "") for name in ("Repr-Digest", "Content-Digest", "Digest")]
    fields.append(f"md5={headers.get('Content-MD5', '')}")
    for name, value in _BASE64_DIGEST.findall(" ".join(fields)):
        yield name.lower().replace("-", ""), base64.b64decode(value).hex()
    hub_tags = [answer.get("X-Linked-ETag", "") for answer in (*redirects, headers)]
    if "X-Repo-Commit" in headers and not any(hub_tags):
        hub_tags.append(headers.get("ETag", ""))
    for tag in hub_tags:
        found = re.fullmatch(r'(?:W/)?"?([0-9a-f]+)"?', tag)
        if found and len(found[1]) in _HUB_ALGORITHMS:
            yield _HUB_ALGORITHMS[len(found[1])], found[1]


def _digest(path: Path, algorithm: str) -> str:
    # Git hashes a file's content after a header that has its size.
    prefix = b"blob %d\0" % path.stat().st_size if algorithm == _GIT_BLOB else b""
    digest = hashlib.new(algorithm.removeprefix("git-"), prefix, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()
