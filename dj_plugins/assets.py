"""Finds the model files and word lists that ops need, and downloads those that are missing."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from dj_core import UsageError, describe_error
from dj_plugins.media import LFS_POINTER_PROBLEM, is_lfs_pointer_file

T = TypeVar("T")

HUB_PREFIX = "hf://"
DATA_JUICER_URL = "https://dail-wlcb.oss-cn-wulanchabu.aliyuncs.com/data_juicer"

ModelDir = Annotated[
    str | None,
    Field(
        description="A folder that is searched for models first, before `DJ_MODEL_DIR` and the "
        "cache. Null searches only those."
    ),
]

_WHOLE_TOKENIZER = "tokenizer.json"
_log = logging.getLogger("dj")


def _path_setting(variable: str, default: str | Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _path_list_setting(variable: str) -> list[Path]:
    entries = map(str.strip, os.environ.get(variable, "").split(os.pathsep))
    return [Path(entry).expanduser() for entry in entries if entry]


def is_offline() -> bool:
    settings = (os.environ.get(name, "") for name in ("DJ_OFFLINE", "HF_HUB_OFFLINE"))
    return any(setting.lower() in ("1", "true", "yes", "on") for setting in settings)


def search_path(model_dir: str | None, kind: str = "models") -> list[Path]:
    """Return the folders to search for "models" or "assets". Downloads go to the first."""
    chosen = [Path(model_dir).expanduser()] if model_dir and not is_hub(model_dir) else []
    data_juicer = _path_setting(
        "DATA_JUICER_CACHE_HOME", _path_setting("CACHE_HOME", "~/.cache") / "data_juicer"
    )
    return [
        *chosen,
        *_path_list_setting("DJ_MODEL_DIR"),
        _path_setting("XDG_CACHE_HOME", "~/.cache") / "dj-fusion" / "models",
        *_path_list_setting("DATA_JUICER_EXTERNAL_MODELS_HOME"),
        _path_setting(f"DATA_JUICER_{kind.upper()}_CACHE", data_juicer / kind),
    ]


def require(module: str, extra: str = "text-models") -> None:
    """Check that an optional library is installed, without the time that importing it takes."""
    if find_spec(module) is None:
        raise UsageError(f'{module} is not installed; run: pip install ".[{extra}]"')


def describe_files(paths: Iterable[Path]) -> str:
    """Return a text that changes whenever one of the files does."""
    return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])


def refuse_pointers(paths: Iterable[Path]) -> None:
    """Raise `UsageError` if a Git LFS pointer stands in the place of one of the files."""
    for path in filter(is_lfs_pointer_file, paths):
        raise UsageError(f"{path} {LFS_POINTER_PROBLEM}")


def check_vocabulary(tokenizer: Any, folder: Path) -> None:
    """Raise an error unless a tokenizer of transformers found its vocabulary in the folder.

    Without its files such a tokenizer loads all the same, and cuts every text wrongly.
    """
    if (folder / _WHOLE_TOKENIZER).is_file():
        return
    names = {k: name for k, name in tokenizer.vocab_files_names.items() if k != "tokenizer_file"}
    refuse_pointers(folder / name for name in names.values())
    absent = [name for name in names.values() if not (folder / name).is_file()]
    # Some tokenizers name alternative vocabularies, but none does without the merges it names.
    if absent and (len(absent) == len(names) or names.get("merges_file") in absent):
        raise ValueError(f"it lacks {' and '.join(absent)}, and has no {_WHOLE_TOKENIZER}")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary")


def download(target: Path, urls: Sequence[str]) -> Path:
    """Fetch a file from the first address that has it. It appears whole or not at all."""
    if mirror := os.environ.get("DJ_MODEL_URL"):
        urls = [f"{mirror.rstrip('/')}/{target.name}"]
    failures = ["downloads are off (DJ_OFFLINE or HF_HUB_OFFLINE)"]
    try:
        if not is_offline() and not (failures := _download_once(target, urls)):
            return target
    except OSError as error:
        failures = [f"cannot write to {target.parent}: {error.strerror}"]
    raise UsageError(
        f"{target.name} is missing and could not be fetched: {'; '.join(failures)}. "
        f"Get it from {urls[0]} and put it in {target.parent}, "
        "or set model_dir or DJ_MODEL_DIR to a folder that has it"
    )


def _download_once(target: Path, urls: Sequence[str]) -> list[str]:
    """Download the file unless another process does. Returns why that failed, if it did."""
    from filelock import SoftFileLease

    from dj_plugins.downloads import save

    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    # A lease needs no flock, and runs out if its holder is killed, on whichever machine.
    with SoftFileLease(target.with_name(f".{target.name}.lock")):
        for url in urls:
            if target.is_file():
                break
            _log.info("Downloading %s to %s", url, target.parent)
            try:
                save(url, target)
            except (OSError, ValueError) as error:
                failures.append(f"{url}: {error}")
    return [] if target.is_file() else failures


def is_hub(model_dir: str) -> bool:
    return model_dir.startswith(HUB_PREFIX)


def from_hub(repository: str, names: Sequence[str]) -> Path | None:
    """Return the first of these files that a Hugging Face repository has, cached if possible.

    `None` means that the repository has none of them.
    """
    require("huggingface_hub")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cache answers with a path, a mark for a file known to be absent, or None.
        cached = {name: try_to_load_from_cache(repository, name) for name in names}
        found = [Path(path) for path in cached.values() if isinstance(path, str)]
        # A later name may be another model, so being cached does not put it ahead of an earlier.
        for name, path in cached.items():
            if isinstance(path, str):
                return Path(path)
            if path is not None and (found or is_offline()):
                continue
            try:
                return Path(hf_hub_download(repository, name, local_files_only=is_offline()))
            except errors.LocalEntryNotFoundError:
                if found:
                    return found[0]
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
    """Return one of these files from `hf://OWNER/NAME` or `hf://OWNER/NAME/FOLDER`."""
    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    found = from_hub("/".join(parts[:2]), ["/".join([*parts[2:], name]) for name in names])
    if found is None:
        raise UsageError(f"{address} has none of {', '.join(names)}; choose another model_dir")
    return found


@dataclass(frozen=True)
class ModelFile(Generic[T]):
    """A model in one file. Call `fetch` from an op's `preflight`, and `load` anywhere after."""

    names: tuple[str, ...]
    """The file names to look for. A download gets the first."""
    sites: tuple[str, ...]
    """The addresses of folders that publish it."""
    library: str
    read: Callable[[str], T]
    model_dir: str | None = None
    hub_names: tuple[str, ...] = ()
    """Further names, too general to trust outside a Hugging Face repository that the user chose."""

    def fetch(self) -> Path:
        """Return the file's path, after downloading it if no folder has it."""
        require(self.library)
        if self.model_dir and is_hub(self.model_dir):
            return from_hub_folder(self.model_dir, self.names + self.hub_names)
        folders = search_path(self.model_dir)
        # Data-Juicer also looks in the working directory.
        for path in (folder / name for folder in [*folders, Path.cwd()] for name in self.names):
            if os.path.isfile(path):
                refuse_pointers([path])
                return path
        name = self.names[0]
        return download(folders[0] / name, [f"{site}/{name}" for site in self.sites])

    def load(self) -> T:
        """Return the model, which is read once in each process."""
        model: T = load_once(self.read, self.fetch())
        return model

    def fingerprint(self) -> str:
        return describe_files([self.fetch()])


def load_once(read: Callable[[str], Any], path: Path) -> Any:
    """Return `read(path)`, which is cached for as long as the file stays the same."""
    return _load(read, path.absolute(), describe_files([path]))


@cache
def _load(read: Callable[[str], Any], path: Path, _version: str) -> Any:
    refuse_pointers([path])
    try:
        return read(str(path))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} could not be loaded ({describe_error(error)}); replace or delete it"
        ) from error
