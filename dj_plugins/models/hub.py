"""Gets a model from Hugging Face, and makes sure that its cache has all the files it needs.

Other programs share that cache and fetch only the files that they use. The transformers library
quietly uses defaults in place of missing ones, which changes the scores.
"""

import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from dj_core import UsageError
from dj_plugins import assets

SETTINGS_AND_VOCABULARIES = ("*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.py")

# Of those, the scores depend on these. A cache without the others, such as logs, is good enough.
_NEEDED = re.compile(
    r"(config|modules|sentence_bert_config|(pre)?processor_config|[^/]*Pooling/config)\.json"
    r"|(tokenizer|vocab|merges|special_tokens_map|added_tokens)[^/]*\.(json|txt)"
    r"|[^/]*\.(model|spm|codes)"
)
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
_TOKENIZER_CONFIG = "tokenizer_config.json"
_GENERATION_CONFIG = "generation_config.json"
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "tokenizer.model")
_log = logging.getLogger("dj")


def snapshot(repository: str) -> Path:
    """Return the model's folder in the cache, after downloading whatever that lacks."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    config = try_to_load_from_cache(repository, "config.json")
    folder = Path(config).parent if isinstance(config, str) else None
    if folder is not None and _missing(repository, folder) == []:
        return folder
    if not assets.is_offline():
        _log.info("Downloading %s from Hugging Face", repository)
        # A cached model stays at its revision, so that its scores stay the same.
        revision = None if folder is None else folder.name
        patterns = list(SETTINGS_AND_VOCABULARIES)
        # This also stores the repository's list of files. Without a network, it gives the cache.
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
        if missing := _missing(repository, folder):
            snapshot_download(repository, revision=folder.name, allow_patterns=missing)
    if folder is None:
        raise UsageError("downloads are off: DJ_OFFLINE or HF_HUB_OFFLINE")
    missing = _missing(repository, folder)
    if names := _presumed_missing(repository, folder) if missing is None else missing:
        raise UsageError(f"the cache lacks {', '.join(names)}; run `dj prefetch` with a network")
    if missing is None:
        _warn_unchecked(repository, folder)
    return folder


def _missing(repository: str, folder: Path) -> list[str] | None:
    """Return the needed files that the folder lacks, or `None` if no list of them is cached."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        listed = [file.path for file in get_cached_repo_tree(repository, revision=folder.name)]
    except CachedRepoTreeNotFoundError:
        return None

    def absent(names: Sequence[str]) -> list[str]:
        return [name for name in names if not (folder / name).is_file()]

    small = list(filter(_NEEDED.fullmatch, listed))
    # Of our models, only those for speech generate text, and they all have a preprocessor.
    if {"preprocessor_config.json", _GENERATION_CONFIG} <= set(listed):
        small.append(_GENERATION_CONFIG)
    forms = [found for p in _WEIGHT_PATTERNS if (found := _weights_among(listed, p))]
    # One complete form of the weights is enough.
    weights = list(map(absent, forms))
    return absent(small) + (weights[0] if weights and all(weights) else [])


def _weights_among(names: Sequence[str], pattern: str) -> list[str]:
    """Return the one file or the numbered shards, without variants such as `model.fp16`."""
    whole, shards = pattern.replace("*", ""), pattern.replace("*", "-*-of-*")
    parts = [name for name in names if fnmatch(name, shards)]
    return [whole] if whole in names else [f"{whole}.index.json", *parts] if parts else []


def _presumed_missing(repository: str, folder: Path) -> list[str]:
    """Return the files that such a model usually has, and that are not known to be absent."""
    from huggingface_hub import try_to_load_from_cache

    usual = []
    if any((folder / name).exists() for name in _VOCABULARIES):
        usual.append(_TOKENIZER_CONFIG)
    if repository.startswith("sentence-transformers/") or (folder / "modules.json").exists():
        usual += ["modules.json", "sentence_bert_config.json"]
    # The cache answers with a path, a mark for a file known to be absent, or None.
    return [name for name in usual if try_to_load_from_cache(repository, name) is None]


@cache
def _warn_unchecked(repository: str, folder: Path) -> None:
    _log.warning(
        "Without a network, it cannot be checked that %s has every file of '%s'; "
        "run `dj prefetch` once with a network",
        folder,
        repository,
    )
