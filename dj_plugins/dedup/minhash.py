"""Removal of near-duplicates by MinHash."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from dj_core import Access, Batch, Deduplicator, Indices, Keys, RowErrors, Selector, Texts
from dj_plugins.assets import ModelDir, ModelFile
from dj_plugins.dedup import link_kernels
from dj_plugins.dedup import signature_kernels as kernels
from dj_plugins.dedup.aliases import same_op_as
from dj_plugins.dedup.shingles import Shingles, Shingling, Tokens
from dj_plugins.text.models import sentencepiece_file

UID = "__dj__uid"

_T = TypeVar("_T")
_Unused = Annotated[
    _T, Field(description="It tunes Data-Juicer's tasks on Ray, and has no effect here.")
]


@cache
def best_bands(threshold: float, permutations: int) -> tuple[int, int]:
    """Choose the bands and rows that give the fewest false positives and negatives together."""
    errors: dict[tuple[int, int], float] = {}
    for rows in range(1, permutations + 1):
        # The integrals of the chance of a miss, (1 - s**rows)**bands, from 0 to the threshold and
        # from 0 to 1. Integration by parts gives each from the one for a band fewer.
        below, whole = threshold, 1.0
        for bands in range(1, permutations // rows + 1):
            used = bands * rows
            below = (threshold * (1 - threshold**rows) ** bands + used * below) / (used + 1)
            whole = used * whole / (used + 1)
            errors[bands, rows] = (threshold - below) + (whole - below)
    return min(errors, key=lambda choice: (round(errors[choice], 14), choice))


@cache
def permutations(count: int) -> NDArray[np.uint64]:
    """Draw the multipliers and the addends of the permutations, as two rows."""
    draw, prime = np.random.RandomState(42).randint, int(kernels.MERSENNE_PRIME)
    pairs = [[draw(low, prime, dtype=np.uint64) for low in (1, 0)] for _ in range(count)]
    return np.array(pairs, np.uint64).T.copy()


def signatures(shingles: Shingles, pairs: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Return the least hash under each permutation, for each row that has shingles."""
    out = np.empty((len(shingles.rows), pairs.shape[1]), np.uint32)
    seen = np.zeros(kernels.SEEN_SLOTS, np.uint64)
    values = np.empty(np.diff(shingles.offsets).max(initial=0) + kernels.CHUNK, np.uint32)
    scratch = np.empty((5, pairs.shape[1]), np.uint32)
    a, b = pairs
    kernels.min_hashes(shingles.hashes, shingles.offsets, a, b, seen, values, scratch, out)
    return out


class MinHashing(Shingling):
    """The parameters that turn a text into a key for each band."""

    abstract: ClassVar[bool] = True
    cache_ignores: ClassVar[tuple[str, ...]] = (*Shingling.cache_ignores, "model_dir")

    tokenization: Literal["space", "punctuation", "character", "sentencepiece"] = Field(
        default="space",
        description="How the text is cut into tokens: at whitespace (`space`), at `punctuation`, "
        "into each `character`, or by the `sentencepiece` model in `tokenizer_model`.",
    )
    num_permutations: PositiveInt = Field(
        default=256,
        description="The number of hashes in a row's signature. More follow `jaccard_threshold` "
        "more sharply, and take longer.",
    )
    jaccard_threshold: float = Field(
        default=0.7,
        ge=0,
        le=1,
        description="The share of their shingles, from 0 to 1, that two texts should have in "
        "common to be duplicates. The bands are chosen to suit it.",
    )
    num_bands: PositiveInt | None = Field(
        default=None,
        description="The number of bands that a signature is cut into. Unless `num_rows_per_band` "
        "is given too, both are chosen from `jaccard_threshold`.",
    )
    num_rows_per_band: PositiveInt | None = Field(
        default=None,
        description="The number of hashes in each band. Unless `num_bands` is given too, both are "
        "chosen from `jaccard_threshold`.",
    )
    tokenizer_model: str | None = Field(
        default=None,
        description="The file of the SentencePiece model, for `tokenization: sentencepiece`.",
    )
    model_dir: ModelDir = None

    @model_validator(mode="after")
    def _parameters_agree(self) -> Self:
        if self.tokenization == "sentencepiece" and not self.tokenizer_model:
            raise ValueError("tokenization: sentencepiece needs a tokenizer_model")
        needed = (self.num_bands or 0) * (self.num_rows_per_band or 0)
        if needed > self.num_permutations:
            raise ValueError(
                f"num_bands times num_rows_per_band is {needed}, but there are only "
                f"{self.num_permutations} permutations; raise num_permutations"
            )
        return self

    @cached_property
    def bands(self) -> tuple[int, int]:
        """How many bands there are, and how many values each has."""
        if self.num_bands and self.num_rows_per_band:
            return self.num_bands, self.num_rows_per_band
        return best_bands(self.jaccard_threshold, self.num_permutations)

    @cached_property
    def _model(self) -> ModelFile[Any] | None:
        if self.tokenization != "sentencepiece":
            return None
        return sentencepiece_file(self.tokenizer_model or "", self.model_dir)

    def preflight(self) -> None:
        if self._model:
            self._model.fetch()

    def fingerprint(self) -> str:
        return self._model.fingerprint() if self._model else ""

    def tokens(self, texts: Texts) -> Tokens:
        if self._model is None:
            return super().tokens(texts)
        pieces = self._model.load().encode_as_pieces
        return Tokens.of([pieces(text) for text in texts.to_list()])

    def band_keys(self, texts: Texts) -> Keys:
        (count, width), shingles = self.bands, self.shingles(texts, "sha1")
        # Whole vectors of permutations are quicker than just those that the bands use.
        values = signatures(shingles, permutations(-(-count * width // 32) * 32))
        hashes = np.empty((len(values), count, 2), np.uint64)
        kernels.band_keys(values, width, hashes)
        rows = np.repeat(shingles.rows, count)
        banded = Keys(rows, hashes.reshape(-1, 2), np.zeros(len(rows), np.uint64))
        return Keys.concat([banded, shingles.short]) if len(shingles.short) else banded


class DocumentMinhashDeduplicator(MinHashing, Deduplicator):
    """Keep one of each group of near duplicates, whose texts have most shingles in common.

    The text is cut into tokens, and a shingle is `window_size` of them. A text with fewer is a
    duplicate only of one with the same tokens. Other rows are duplicates when one band of their
    hashes is equal.
    """

    def compute_keys_batch(self, batch: Batch) -> Keys:
        return self.band_keys(batch.texts(self.text_key))

    def index_parameters(self) -> dict[str, Any]:
        # The model counts by its content, because next month it may lie elsewhere.
        model = self._model and xxhash.xxh3_64_hexdigest(self._model.fetch().read_bytes())
        return {**super().index_parameters(), "tokenizer_model": model}


class DocumentMinhashDeduplicatorWithUid(MinHashing, Selector):
    """Of the rows that `document_minhash_deduplicator` groups, keep the least `__dj__uid`.

    The parameters are the same. Every row needs an integer in `__dj__uid`. The keys of all rows
    are held in memory.
    """

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of([UID])

    def compute_key_batch(self, batch: Batch) -> list[tuple[int, bytes]]:
        uids = batch.values(UID)
        error = TypeError(f"the field '{UID}' must hold an integer")
        if errors := {at: error for at, uid in enumerate(uids) if not isinstance(uid, int)}:
            raise RowErrors(errors)
        keys = self.band_keys(batch.texts(self.text_key))
        keys = keys.take(np.argsort(keys.rows))
        hashes = np.split(keys.hashes, np.searchsorted(keys.rows, np.arange(1, len(batch))))
        return [(uid, row.tobytes()) for uid, row in zip(uids, hashes, strict=True)]

    def select(self, keys: Sequence[Any]) -> Indices:
        # Rows are numbered by uid, so that the root of each group is the row to keep.
        by_uid = sorted(range(len(keys)), key=lambda row: keys[row][0])
        hashes = np.frombuffer(b"".join([keys[row][1] for row in by_uid]), "S16")
        counts = np.array([len(keys[row][1]) // hashes.itemsize for row in by_uid], np.int64)
        owners = np.repeat(np.arange(len(keys)), counts)
        _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
        parents = np.arange(len(keys))
        link_kernels.unite(owners, owners[firsts[which]], parents)
        return np.sort(np.array(by_uid, np.int64)[parents == np.arange(len(keys))])


class RayTuning(MinHashing):
    """The parameters that tune Data-Juicer's distributed union-find. They have no effect."""

    abstract: ClassVar[bool] = True

    union_find_parallel_num: _Unused[int | str] = "auto"
    union_threshold: _Unused[int | None] = 256
    max_pending_edge_buffer_task: _Unused[int | None] = 20
    num_edge_buffer_task_returns: _Unused[int | None] = 10
    max_pending_filter_tasks: _Unused[int | None] = 20
    num_filter_task_returns: _Unused[int | None] = 10
    merge_batch_size: _Unused[int | None] = 1000
    minhash_batch_size: _Unused[int | str | None] = "auto"
    memory_per_sample: _Unused[float | None] = 0.1
    actor_memory: _Unused[int | None] = None
    task_memory: _Unused[int | None] = None


class RayBtsMinhashDeduplicator(RayTuning, DocumentMinhashDeduplicator):
    """`document_minhash_deduplicator` under the name that Data-Juicer's Ray recipes use.

    It runs on every executor. The parameters that tune Ray's tasks have no effect.
    """

    def index_parameters(self) -> dict[str, Any]:
        return same_op_as(DocumentMinhashDeduplicator, self).index_parameters()


class RayBtsMinhashDeduplicatorWithUid(RayTuning, DocumentMinhashDeduplicatorWithUid):
    """`document_minhash_deduplicator_with_uid` under the name that Data-Juicer's Ray recipes use.

    It runs on every executor. The parameters that tune Ray's tasks have no effect.
    """
