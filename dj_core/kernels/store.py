"""Where compiled kernels are kept: beside their source, or else in the user's own folders."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

_FORMAT = 2
_CHECKSUM_BYTES = 16


def has_source(function: Callable[..., Any]) -> bool:
    return Path(function.__code__.co_filename).is_file()


def fetch(
    function: Callable[..., Any],
    variant: object,
    compile_now: Callable[[], bytes],
    on_miss: Callable[[], None],
) -> bytes:
    """The cached code, compiled first if need be. Of several processes, one compiles.

    `variant` must tell this code from any other that the function has compiled to.
    """
    if not has_source(function):
        return compile_now()
    source = Path(function.__code__.co_filename)
    tuning = sorted(item for item in os.environ.items() if _affects_code(item[0]))
    key = repr((_FORMAT, variant, _host(), tuning))
    name = f"{source.stem}.{function.__name__}-{xxhash.xxh3_64_hexdigest(key.encode())}.kernel"
    for folder in _folders(source):
        if (code := _read(folder / name)) is not None:
            return code
    on_miss()
    for folder in _folders(source):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = (folder / name).open("ab", buffering=0)
        except OSError:
            continue
        with file:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            if (code := _read(folder / name)) is None:
                code = compile_now()
                with suppress(OSError):
                    file.truncate(0)
                    file.write(xxhash.xxh3_128_digest(code) + code)
            return code
    return compile_now()


def _affects_code(variable: str) -> bool:
    return variable.startswith("NUMBA_") and variable not in (
        "NUMBA_CACHE_DIR",
        "NUMBA_NUM_THREADS",
    )


def _read(path: Path) -> bytes | None:
    """`None` for a file that is absent, or not yet or no longer whole."""
    with suppress(OSError):
        stored = path.read_bytes()
        if xxhash.xxh3_128_digest(code := stored[_CHECKSUM_BYTES:]) == stored[:_CHECKSUM_BYTES]:
            return code
    return None


@cache
def _host() -> tuple[str, ...]:
    import llvmlite
    import llvmlite.binding as llvm

    features = ""
    with suppress(RuntimeError):
        features = llvm.get_host_cpu_features().flatten()
    return sys.version, llvmlite.__version__, llvm.get_host_cpu_name(), features


def _folders(source: Path) -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    else:
        yield source.parent / "__pycache__"
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        if os.path.isabs(home):
            yield Path(home, "dj-fusion", "kernels")
    with suppress(OSError):
        yield private_folder()


@cache
def private_folder() -> Path:
    """A temporary folder that only this user can write to, as one that holds code must be."""
    folder = Path(tempfile.gettempdir(), f"dj-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid == os.getuid() and not status.st_mode & 0o022:
        return folder
    return Path(tempfile.mkdtemp(prefix="dj-kernels-"))
