"""Finds the model files and word lists that ops need, and downloads those that are missing."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, TypeVar

from dj_core import UsageError, describe_error

T = TypeVar("T")

HUB_PREFIX = "hf://"
DATA_JUICER_URL = "https://dail-wlcb.oss-cn-wulanchabu.aliyuncs.com/data_juicer"

_TIMEOUT_SECONDS = 30
_log = logging.getLogger("dj")


def _setting(variable: str, default: str | Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _listed(variable: str) -> list[Path]:
    entries = map(str.strip, os.environ.get(variable, "").split(os.pathsep))
    return [Path(entry).expanduser() for entry in entries if entry]


def is_offline() -> bool:
    settings = (os.environ.get(name, "") for name in ("DJ_OFFLINE", "HF_HUB_OFFLINE"))
    return any(setting.lower() in ("1", "true", "yes", "on") for setting in settings)


def search_path(model_dir: str | None, kind: str = "models") -> list[Path]:
    """The folders to look in for "models" or "assets", in order. Downloads go to the first."""
    chosen = [Path(model_dir).expanduser()] if model_dir and not is_hub(model_dir) else []
    data_juicer = _setting(
        "DATA_JUICER_CACHE_HOME", _setting("CACHE_HOME", "~/.cache") / "data_juicer"
    )
    return [
        *chosen,
        *_listed("DJ_MODEL_DIR"),
        _setting("XDG_CACHE_HOME", "~/.cache") / "dj-fusion" / "models",
        *_listed("DATA_JUICER_EXTERNAL_MODELS_HOME"),
        _setting(f"DATA_JUICER_{kind.upper()}_CACHE", data_juicer / kind),
    ]


def require(module: str, extra: str = "text-models") -> None:
    """Check that an optional library is installed, without the time that importing it takes."""
    if find_spec(module) is None:
        raise UsageError(f'{module} is not installed; run: pip install ".[{extra}]"')


def describe_files(paths: Iterable[Path]) -> str:
    """Text that changes when one of the files does."""
    return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])


def download(target: Path, urls: Sequence[str]) -> Path:
    """Fetch a file from the first address that has it. It appears whole or not at all."""
    if mirror := os.environ.get("DJ_MODEL_URL"):
        urls = [f"{mirror.rstrip('/')}/{target.name}"]
    failures = ["downloads are off (DJ_OFFLINE or HF_HUB_OFFLINE)"] if is_offline() else []
    for url in [] if failures else urls:
        _log.info("Downloading %s to %s", url, target.parent)
        try:
            _save(url, target)
        except (OSError, ValueError) as error:
            failures.append(f"{url}: {error}")
        else:
            return target
    raise UsageError(
        f"{target.name} is missing and could not be fetched: {'; '.join(failures)}. "
        f"Get it from {urls[0]} and put it in {target.parent}, "
        "or set model_dir or DJ_MODEL_DIR to a folder that has it"
    )


def _save(url: str, target: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    partial = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part")
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            if response.headers.get_content_type() == "text/html":
                raise ValueError("the answer is a web page")
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                shutil.copyfileobj(response, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
            size = partial.stat().st_size
            if not size or size != int(response.headers.get("Content-Length", size)):
                raise ValueError(f"the download broke off after {size} bytes")
        partial.replace(target)
    except HTTPException as error:
        raise ValueError(describe_error(error)) from error
    finally:
        if partial.exists():
            partial.unlink()


def is_hub(model_dir: str) -> bool:
    return model_dir.startswith(HUB_PREFIX)


def from_hub(repository: str, names: Sequence[str]) -> Path | None:
    """The first of these files that a Hugging Face repository has, from its cache if possible.

    `None` means that the repository has none of them.
    """
    require("huggingface_hub")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cache answers with a path, a mark for a file known to be absent, or None.
        cached = {name: try_to_load_from_cache(repository, name) for name in names}
        for path in cached.values():
            if isinstance(path, str):
                return Path(path)
        for name in names:
            if cached[name] is not None and is_offline():
                continue
            try:
                return Path(hf_hub_download(repository, name, local_files_only=is_offline()))
            except errors.LocalEntryNotFoundError:
                raise
            except errors.EntryNotFoundError:
                continue
    except Exception as error:
        cause = describe_error(error).partition("\n")[0]
        raise UsageError(
            f"could not get {names[0]} of '{repository}' from Hugging Face ({cause})"
        ) from error
    return None


def from_hub_folder(address: str, names: Sequence[str]) -> Path:
    """One of these files, from `hf://OWNER/NAME` or `hf://OWNER/NAME/FOLDER`."""
    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    found = from_hub("/".join(parts[:2]), ["/".join([*parts[2:], name]) for name in names])
    if found is None:
        raise UsageError(f"{address} has none of {', '.join(names)}; choose another model_dir")
    return found


@dataclass(frozen=True)
class ModelFile(Generic[T]):
    """A model in one file. Call `fetch` from an op's `preflight`, and `load` anywhere after."""

    names: tuple[str, ...]
    """The names that it goes by. The first is that of a download."""
    sites: tuple[str, ...]
    """The addresses of folders that publish it."""
    library: str
    read: Callable[[str], T]
    model_dir: str | None = None
    hub_names: tuple[str, ...] = ()
    """Further names, too general to trust outside a Hugging Face repository that the user chose."""

    def fetch(self) -> Path:
        """The file, downloaded if no folder has it."""
        require(self.library)
        if self.model_dir and is_hub(self.model_dir):
            return from_hub_folder(self.model_dir, self.names + self.hub_names)
        folders = search_path(self.model_dir)
        # Data-Juicer also looks in the working directory.
        for path in (folder / name for folder in [*folders, Path.cwd()] for name in self.names):
            if os.path.isfile(path):
                return path
        name = self.names[0]
        return download(folders[0] / name, [f"{site}/{name}" for site in self.sites])

    def load(self) -> T:
        """The model, read once in each process."""
        model: T = load_once(self.read, self.fetch())
        return model

    def fingerprint(self) -> str:
        return describe_files([self.fetch()])


def load_once(read: Callable[[str], Any], path: Path) -> Any:
    """What `read` makes of a file, kept for as long as the file stays the same."""
    return _load(read, path.absolute(), describe_files([path]))


@cache
def _load(read: Callable[[str], Any], path: Path, _version: str) -> Any:
    try:
        return read(str(path))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} could not be loaded ({describe_error(error)}); replace or delete it"
        ) from error
