"""Near copies among images: the search on a million hashes, and what it finds in photographs.

    python benchmarks/image_hashes.py search [--rows 1000000] [--distance 6] [--np 2]
    python benchmarks/image_hashes.py photographs FOLDER...

`search` is a whole run of `image_deduplicator`, whose rows bring their hashes instead of pictures.
`photographs` makes copies of each picture in the folders, and counts those that are found.
"""

import argparse
import io
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dj_core import Pipeline, Reads, Row
from dj_plugins.image import ImageDeduplicator

Hashes = NDArray[np.uint64]

COPIES = {
    "Half the size": (0.5, "JPEG", 90),
    "A quarter of the size": (0.25, "JPEG", 75),
    "Enlarged by half": (1.5, "JPEG", 75),
    "JPEG at quality 30": (1, "JPEG", 30),
    "WebP at quality 50, smaller": (0.7, "WEBP", 50),
}


class GivenHashes(ImageDeduplicator):
    """Take each row's hash from a field."""

    max_batch_rows = 256

    hash_key: Reads[str] = "hash"

    def media_hash(self, row: Row) -> str:
        return str(row[self.hash_key])


def flips(count: int, most: int, random: np.random.Generator) -> Hashes:
    bits = np.uint64(1) << random.integers(0, 64, (count, most), np.uint64)
    return np.asarray(np.bitwise_or.reduce(bits, axis=1), np.uint64)


def inputs(rows: int, distance: int) -> Iterator[tuple[str, Hashes]]:
    random = np.random.default_rng(0)
    hashes = random.integers(0, 2**64, rows, np.uint64)
    copied = rows // 10
    hashes[-copied:] = hashes[:copied] ^ flips(copied, distance, random)
    yield "Random, and a tenth are near copies", hashes
    # Real hashes are less even: their bits lean one way, so more rows share a key.
    ones = random.integers(0, 2**64, (2, rows), np.uint64)
    yield "Each bit is set in a quarter of them", ones[0] & ones[1]
    yield "All equal", np.full(rows, hashes[0])
    yield "All within 5 bits of one", hashes[0] ^ flips(rows, 5, random)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def search(rows: int, distance: int, workers: int) -> None:
    print("| Hashes | Kept | Time | CPU time |\n| --- | --- | --- | --- |")
    for name, hashes in inputs(rows, distance):
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, "in.jsonl"), Path(folder, "res.jsonl")
            line = '{"hash":"%016x","images":[]}\n'
            source.write_text("".join(line % value for value in hashes.tolist()))
            start, cpu = time.perf_counter(), cpu_seconds()
            Pipeline([GivenHashes(max_distance=distance)], np=workers).run(source, output)
            seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
            kept = output.read_bytes().count(b"\n")
        print(f"| {name} | {kept:,} | {seconds:.1f} s | {cpu:.1f} s |", flush=True)


def copy_of(picture: Image.Image, scale: float, kind: str, quality: int) -> dict[str, bytes]:
    size = round(picture.width * scale), round(picture.height * scale)
    picture.resize(size).save(file := io.BytesIO(), kind, quality=quality)
    return {"images": file.getvalue()}


def photographs(folders: list[Path], distance: int) -> None:
    def kept(rows: list[dict[str, bytes]], most: int) -> int:
        return len(Pipeline([ImageDeduplicator(max_distance=most)]).process(rows).rows)

    paths = [p for folder in folders for p in folder.rglob("*") if p.suffix in (".jpg", ".png")]
    pictures = [Image.open(path).convert("RGB") for path in sorted(paths)]
    for picture in pictures:
        picture.thumbnail((800, 800))
    originals = [copy_of(picture, 1, "JPEG", 95) for picture in pictures]
    alone = {most: kept(originals, most) for most in (0, distance)}
    print(f"Of {len(pictures)} pictures, {alone[distance]} are kept at a distance of {distance}.\n")
    print(f"| Copy | Found at 0 | Found at {distance} |\n| --- | --- | --- |")
    for name, recipe in COPIES.items():
        rows = originals + [copy_of(picture, *recipe) for picture in pictures]
        exact, near = (len(pictures) - (kept(rows, most) - alone[most]) for most in (0, distance))
        print(f"| {name} | {exact} | {near} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["search", "photographs"])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--distance", type=int, default=6)
    parser.add_argument("--np", type=int, default=2)
    args = parser.parse_args()
    if args.what == "search":
        search(args.rows, args.distance, args.np)
    else:
        photographs(args.folders, args.distance)


if __name__ == "__main__":
    main()
