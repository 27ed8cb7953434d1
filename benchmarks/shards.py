"""Filtering and resizing pictures in WebDataset shards, beside `webdataset` and Pillow.

    python benchmarks/shards.py FOLDER [--pictures 20000] [--runs 3] [--only filter|resize|scale]
                                       [--small]

The shards are made once, in FOLDER, as img2dataset would write them. Both sides use two processes,
and must keep the same samples. Only ours waits until its output is on the disk. Resizing, which
takes long, is timed once. Ten times the input is ten links to each shard, and its output needs
some 8 GB in the temporary folder. `--small` halves the pictures' sides, to about the 256
pixels of img2dataset's default, and needs a FOLDER of its own.
"""

import argparse
import io
import json
import resource
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from timing import DJ_RUN, medians, timed

SHARD_PICTURES = 1000
SMALL = ["--small"] if "--small" in sys.argv else []
MIN_SIDE = 160 if SMALL else 320
SIZES = [(640, 480), (500, 375), (375, 500), (800, 533), (600, 600), (300, 300), (320, 213)]
WORDS = ["red", "old", "wooden", "harbour", "street", "dog", "garden", "near", "the", "with", "a"]
SETTINGS = {"np": 2, "image_key": "jpg", "text_keys": "txt"}
OPS = {
    "filter": {"image_shape_filter": {"min_width": MIN_SIDE, "min_height": MIN_SIDE}},
    "resize": {"image_resize_mapper": {"max_side": 256, "quality": 90}},
}
OUTPUTS = {
    "a shard for each": ["--export_path", "out/res", "--export_per_file", "true"],
    "shards of 100 MB": ["--export_path", "out/res.tar", "--export_shard_size", "100MB"],
    "one file": ["--export_path", "out/res.tar"],
}
PEER = [sys.executable, str(Path(__file__).with_name("shards_peer.py").resolve())]


@cache
def scenery() -> Image.Image:
    """Noise with detail at every scale, which compresses about as well as a photograph."""
    rng, total = np.random.default_rng(0), np.zeros((2048, 2048, 3), np.float32)
    for level in range(2, 11):
        noise = rng.integers(0, 256, (2**level, 2**level, 3), np.uint8)
        layer = Image.fromarray(noise).resize((2048, 2048), Image.Resampling.BICUBIC)
        total += (np.asarray(layer, np.float32) - 128) * 0.5 * 0.8 ** (level - 2)
    return Image.fromarray(np.clip(total + 128, 0, 255).astype(np.uint8))


def sample(number: int) -> dict:
    rng = np.random.default_rng(number)
    width, height = (int(side * rng.uniform(0.8, 1.1)) for side in SIZES[number % len(SIZES)])
    left, top = rng.integers(2048 - width), rng.integers(2048 - height)
    picture = scenery().crop((left, top, left + width, top + height))
    for _ in range(4):
        x, y, radius = rng.integers(width), rng.integers(height), rng.integers(10, 70)
        ImageDraw.Draw(picture).circle((x, y), radius, tuple(rng.integers(0, 256, 3)))
    if SMALL:
        width, height = (picture := picture.reduce(2)).size
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    key, caption = f"{number:09}", " ".join(rng.choice(WORDS, 9))
    meta = {"caption": caption, "url": f"https://example.org/{number}.jpg", "key": key}
    meta |= {"status": "success", "error_message": None, "width": width, "height": height}
    meta |= {"exif": "{}", "sha256": rng.bytes(32).hex()}
    return {"__key__": key, "jpg": jpeg.getvalue(), "txt": caption, "json": json.dumps(meta)}


def write_shard(path: Path) -> None:
    from webdataset import TarWriter

    first, draft = int(path.stem) * SHARD_PICTURES, path.with_name(f".{path.name}")
    with TarWriter(str(draft)) as writer:
        for number in range(first, first + SHARD_PICTURES):
            writer.write(sample(number))
    draft.replace(path)


def linked(shards: list[Path], folder: Path) -> Path:
    folder.mkdir()
    for number, shard in enumerate(shards):
        (folder / f"{number:05}.tar").symlink_to(shard)
    return folder


def command(job: str, source: Path, output: list[str]) -> list[str]:
    recipe = source.with_name(f"{job}.yaml")
    recipe.write_text(json.dumps({**SETTINGS, "process": [OPS[job]]}))
    return [*DJ_RUN, str(recipe), "--dataset_path", str(source), *output]


def contents(arguments: list[str]) -> list[tuple[str, object]]:
    """Returns each member that a command writes, with the size of a picture or else its bytes."""
    found: list[tuple[str, object]] = []
    with tempfile.TemporaryDirectory() as folder:
        timed(arguments, Path(folder))
        for path in sorted(Path(folder).rglob("*.tar")):
            with tarfile.open(path) as shard:
                for member in shard:
                    file = shard.extractfile(member)
                    is_picture = member.name.endswith(".jpg")
                    found.append(
                        (member.name, max(Image.open(file).size) if is_picture else file.read())
                    )
    return found


def compare(job: str, source: Path, trial: Path, runs: int) -> None:
    outputs = OUTPUTS if job == "filter" else dict(list(OUTPUTS.items())[:1])
    expected = contents([*PEER, job, str(trial), *SMALL, "--without-torch"])
    if expected != contents(command(job, trial, OUTPUTS["one file"])):
        sys.exit(f"{job}: the two sides have written different samples")
    peer = [*PEER, job, str(source), *SMALL]
    peers = {"webdataset without torch": [*peer, "--without-torch"]}
    if job == "filter":
        peers["webdataset with torch"] = peer
        peers["webdataset, decoding"] = [*peer, "--without-torch", "--decode"]
    commands = dict(peers)
    if job == "filter":
        commands["a bare copy"] = [*PEER, "copy", str(source)]
    commands |= {f"dj, {name}": command(job, source, output) for name, output in outputs.items()}
    timings = medians(commands, runs if job == "filter" else 1)
    print(f"\n| {job} | Time | Largest process | Times as fast |\n| --- | --- | --- | --- |")
    for name, timing in timings.items():
        ratios = ", ".join(f"{timings[own].seconds / timing.seconds:.1f}" for own in peers)
        print(f"| {name} | {timing} | {'' if name in peers else ratios} |")


def cpu_seconds(source: Path, one_sample: Path) -> np.ndarray:
    """Returns the CPU time of the driver and of the workers, less that of a run on one sample.

    The runs share a process, because the time of its imports varies by more than its work takes.
    """
    from dj_core import load_recipe, run

    def so_far() -> np.ndarray:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return np.array([usage.ru_utime + usage.ru_stime for usage in usages])

    def measured(path: Path) -> np.ndarray:
        with tempfile.TemporaryDirectory() as out:
            recipe = {**SETTINGS, "process": [OPS["filter"]], "dataset_path": str(path)}
            before = so_far()
            run(load_recipe(recipe, {"export_path": f"{out}/res", "export_per_file": True}))
            return so_far() - before

    start_up = np.median([measured(one_sample) for _ in range(5)], axis=0)
    return measured(source) - start_up


def scale(shards: list[Path], folder: Path) -> None:
    with tarfile.open(shards[0]) as shard, tarfile.open(folder / "one.tar", "w") as one:
        for member in shard.getmembers()[:3]:
            one.addfile(member, shard.extractfile(member))
    print("\n| Pictures filtered | CPU time | Driver's share | Largest process |")
    print("| --- | --- | --- | --- |")
    for copies in (1, 10):
        source = linked(shards * copies, folder / f"times-{copies}")
        # This process must stay small: a command's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as apart:
            driver, workers = apart.submit(cpu_seconds, source, folder / "one.tar").result()
        with tempfile.TemporaryDirectory() as out:
            timing = timed(command("filter", source, OUTPUTS["a shard for each"]), Path(out))
        pictures, total = copies * len(shards) * SHARD_PICTURES, driver + workers
        memory = f"{timing.peak_memory / 1e6:.0f} MB"
        print(f"| {pictures:,} | {total:.1f} s | {driver / total:.1%} | {memory} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=[*OPS, "scale"])
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    numbers = range(-(-arguments.pictures // SHARD_PICTURES))
    shards = [arguments.folder.resolve() / f"{number:05}.tar" for number in numbers]
    with Pool(2) as pool:
        pool.map(write_shard, [shard for shard in shards if not shard.exists()], 1)
    size = sum(shard.stat().st_size for shard in shards)
    print(
        f"{len(shards) * SHARD_PICTURES:,} pictures in {len(shards)} shards, {size / 1e6:,.0f} MB"
    )
    with tempfile.TemporaryDirectory() as name:
        source, trial = linked(shards, Path(name, "all")), linked(shards[:1], Path(name, "trial"))
        for job in OPS:
            if arguments.only in (None, job):
                compare(job, source, trial, arguments.runs)
        if arguments.only in (None, "scale"):
            scale(shards, Path(name))


if __name__ == "__main__":
    main()
