"""Recognises the small text files that a clone has in place of the files that Git LFS stores."""

import os
from typing import Final

MAX_POINTER_BYTES: Final = 1024
"""The Git LFS specification keeps a pointer below this size."""

LFS_POINTER_PROBLEM: Final = (
    "is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"
)
"""The end of the error message for a Git LFS pointer. It follows the file's name."""

_FIRST_LINES = (
    b"version https://git-lfs.github.com/spec/",
    b"version https://hawser.github.com/spec/",
)


def is_pointer(content: bytes) -> bool:
    return content.startswith(_FIRST_LINES)


def is_lfs_pointer_file(path: os.PathLike[str]) -> bool:
    """Return whether a file is the pointer that a clone has in place of a Git LFS file."""
    if not os.path.isfile(path) or os.path.getsize(path) >= MAX_POINTER_BYTES:
        return False
    with open(path, "rb") as file:
        return is_pointer(file.read())
