import json

import numpy as np
import pytest
from PIL import Image

from dj_core import Pipeline, Reads, UsageError
from dj_plugins.image import ImageDeduplicator
from dj_plugins.image.hashes import merged_hash
from tests.support.media import process
from tests.support.pictures import encoded, scene

NEAR = {"max_distance": 6}


def kept(rows, **params):
    result = process([{"image_deduplicator": params}], rows)
    assert result.errors == []
    return [row["id"] for row in result.rows]


def rows_of(*images):
    return [{"id": at, "text": "a", "images": files} for at, files in enumerate(images)]


def copies(seed):
    """A small copy, the original, and a copy of its size with a low quality."""
    picture = scene(160, 120, seed)
    small = encoded(picture.resize((56, 42)), "WEBP", quality=60)
    return small, encoded(picture, "JPEG", quality=95), encoded(picture, "JPEG", quality=25)


@pytest.fixture(scope="module")
def pictures():
    return [copies(seed) for seed in range(12)]


def test_rescaled_and_recompressed_copies_are_found(pictures):
    rows = rows_of(*(file for files in pictures for file in files))
    assert kept(rows, **NEAR) == list(range(0, 36, 3))
    assert len(kept(rows)) > 12


def test_the_largest_has_the_most_pixels_and_then_the_most_bytes(pictures):
    rows = rows_of(
        *(file for small, whole, poor in pictures for file in (small, poor, whole, whole))
    )
    assert kept(rows, prefer="largest", **NEAR) == list(range(2, 48, 4))
    assert kept(rows, prefer="last", **NEAR) == list(range(3, 48, 4))
    assert kept(rows, prefer="highest", prefer_key="id", **NEAR) == list(range(3, 48, 4))
    blanks = [
        encoded(Image.new("L", (9, 9), 99), "BMP"),
        encoded(Image.new("L", (20, 9), 99), "PNG"),
    ]
    assert kept(rows_of(*blanks), prefer="largest", method="ahash") == [1]


def test_largest_takes_no_key():
    with pytest.raises(UsageError, match="prefer_key needs prefer: longest"):
        kept([], prefer="largest", prefer_key="id")


def test_rows_with_several_pictures_need_all_in_the_same_order(pictures):
    (a2, a, _), (_, b, b2), (_, c, _) = pictures[:3]
    rows = rows_of([a, b], [a2, b2], [b, a], [a, c], [a], [a, a], [a, a2], [b, b2], [], [])
    assert kept(rows, **NEAR) == [0, 2, 3, 4, 6, 7, 8, 9]


def test_the_text_must_be_equal_on_request(pictures):
    small, whole, poor = pictures[0]
    rows = rows_of(small, whole, poor, [], [], [])
    for row, text in zip(rows, ["a", "b", " a\n", "a", "a", "b"], strict=True):
        row["text"] = text
    assert kept(rows, consider_text=True, **NEAR) == [0, 1, 3, 5]


def test_a_bad_picture_costs_only_its_row(pictures):
    small, whole, _ = pictures[0]
    op = {"image_deduplicator": NEAR | {"prefer": "largest"}}
    result = process([op], rows_of(small, whole[:-500], 7, whole))
    assert ([row["id"] for row in result.rows], len(result.errors)) == ([3], 2)


def test_near_copies_of_an_index_go(pictures, tmp_path):
    (a2, a, _), (_, b, _) = pictures[:2]
    assert kept(rows_of(a), save_index=tmp_path / "index", **NEAR) == [0]
    assert kept(rows_of(a2, b), against=tmp_path / "index", **NEAR) == [1]
    with pytest.raises(UsageError, match="max_distance: 6"):
        kept(rows_of(a), against=tmp_path / "index")


def test_an_index_of_the_first_release_still_fits():
    assert set(ImageDeduplicator().index_parameters()) == {
        *("op", "results_version", "method", "consider_text"),
        *("image_key", "image_bytes_key", "max_pixels", "media_memory"),
    }


class GivenHashes(ImageDeduplicator):
    """Take each row's hash from a field."""

    hash_key: Reads[str] = "hash"

    def media_hash(self, row):
        return row[self.hash_key]


def flipped(value, count, rng):
    return value ^ sum(1 << int(bit) for bit in rng.choice(64, count, replace=False))


def hashes_around(distance):
    """Chains whose steps are on both sides of the distance, and a flood of one hash."""
    rng = np.random.default_rng(distance)
    hashes = [0, 2**64 - 1, *rng.integers(0, 2**64, 150, np.uint64).tolist()]
    for _ in range(400):
        hashes.append(flipped(hashes[rng.integers(len(hashes))], distance + rng.integers(2), rng))
    hashes += [0] * 300 + [flipped(0, rng.integers(distance + 3), rng) for _ in range(150)]
    return rng.permutation(np.array(hashes, np.uint64))


def plain_groups(hashes, distance):
    """The first row and the size of each group, from all pairs."""
    from scipy.sparse.csgraph import connected_components

    bits = np.unpackbits(hashes.view(np.uint8)).reshape(-1, 64).astype(np.float32)
    _, groups = connected_components(bits @ (1 - bits.T) + (1 - bits) @ bits.T <= distance)
    return sorted(zip(*np.unique(groups, return_index=True, return_counts=True)[1:], strict=True))


def hash_rows(hashes):
    return [{"id": at, "hash": f"{value:016x}"} for at, value in enumerate(hashes.tolist())]


@pytest.mark.parametrize("distance", [0, 1, 2, 3, 4, 6, 10, 16])
def test_the_groups_are_those_of_all_pairs(distance):
    hashes = hashes_around(distance)
    op = GivenHashes(max_distance=distance, group_size_key="size")
    found = [(row["id"], row["size"]) for row in process([op], hash_rows(hashes)).rows]
    assert found == plain_groups(hashes, distance)


def test_workers_with_little_memory_find_the_same_groups(tmp_path):
    hashes = hashes_around(6)
    for number, part in enumerate(np.array_split(hash_rows(hashes), 3)):
        (tmp_path / f"in{number}.jsonl").write_text("\n".join(map(json.dumps, part)))
    pipeline = Pipeline([GivenHashes(group_size_key="size", **NEAR)], np=2, dedup_memory="1MB")
    pipeline.run(str(tmp_path / "in*.jsonl"), output := tmp_path / "out" / "res.jsonl")
    rows = map(json.loads, output.read_text().splitlines())
    assert [(row["id"], row["size"]) for row in rows] == plain_groups(hashes, 6)


def test_merged_hashes_differ_by_no_more_than_their_pictures_together():
    rng = np.random.default_rng(0)
    for count in range(1, 9):
        hashes, flips = rng.integers(0, 2**64, count, np.uint64).tolist(), rng.integers(0, 3, count)
        changed = [flipped(*pair, rng) for pair in zip(hashes, flips, strict=True)]
        other = [*hashes[:-1], flipped(hashes[-1], 20, rng)]
        first, near, far = (
            merged_hash("".join(f"{value:016x}" for value in values))
            for values in (hashes, changed, other)
        )
        assert (first ^ near).bit_count() <= flips.sum()
        assert (first ^ far).bit_count() == 20
