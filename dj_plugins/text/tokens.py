"""The number of tokens that a Hugging Face tokenizer makes of a text."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from dj_core import Batch, Indices, InterVar, UsageError
from dj_plugins import assets
from dj_plugins.assets import ModelDir
from dj_plugins.text.parameters import TextKey

PYTHIA = "EleutherAI/pythia-6.9b-deduped"
HfTokenizer = Annotated[
    str,
    Field(
        description="The tokenizer that counts tokens: a Hugging Face name, a folder or a "
        "`tokenizer.json`. A name is looked for as a folder under `model_dir` first."
    ),
]

_WHOLE = "tokenizer.json"
_CONFIG = "tokenizer_config.json"


def _read_whole(path: str) -> Callable[[str], int]:
    # The engine has a worker on each core already, and threads do not survive a fork.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0])


def _read_with_transformers(path: str) -> Callable[[str], int]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(Path(path).parent, trust_remote_code=False)
    assets.check_vocabulary(tokenizer, Path(path).parent)
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False, verbose=False))


def _find(name: str, model_dir: str | None) -> Path:
    """Find `tokenizer.json` or, for a tokenizer that has none, its configuration."""
    assets.require("tokenizers")
    folders = assets.search_path(model_dir)
    for place in [Path(name).expanduser(), *(folder / name for folder in folders)]:
        for path in (place, place / _WHOLE, place / _CONFIG):
            if os.path.isfile(path):
                return path
    remedy = f"put its {_WHOLE} in {folders[0] / name}, or set hf_tokenizer to a folder with one"
    try:
        found = assets.from_hub(name.removeprefix(assets.HUB_PREFIX), [_WHOLE])
    except UsageError as error:
        raise UsageError(f"{error}; {remedy}") from error
    if found is None:
        raise UsageError(f"'{name}' has no {_WHOLE}; download the tokenizer and name its folder")
    return found


class TokenCount(InterVar[int]):
    """The number of tokens in the text, without those that the tokenizer adds at its ends."""

    text_key: TextKey = "text"
    hf_tokenizer: HfTokenizer = PYTHIA
    model_dir: ModelDir = None

    @cached_property
    def _file(self) -> Path:
        path = _find(self.hf_tokenizer, self.model_dir)
        if path.name == _CONFIG:
            assets.require("transformers", "models")
        return path

    @cached_property
    def _count(self) -> Callable[[str], int]:
        read = _read_with_transformers if self._file.name == _CONFIG else _read_whole
        count: Callable[[str], int] = assets.load_once(read, self._file)
        return count

    def preflight(self) -> None:
        _ = self._file

    def setup(self) -> None:
        _ = self._count

    def fingerprint(self) -> str:
        return assets.describe_files([self._file])

    def compute_batch(self, batch: Batch) -> Indices:
        return np.fromiter(map(self._count, batch.values(self.text_key)), np.int64, len(batch))
