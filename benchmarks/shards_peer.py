"""The script that one would write with `webdataset` and Pillow.

    python benchmarks/shards_peer.py filter|resize|copy FOLDER [--without-torch]
                                     [--decode] [--small]

`webdataset` imports torch where that is installed, which takes seconds. The flag hides it.
It reads only a picture's header to filter it, and `thumbnail` decodes a JPEG at reduced size.
With `--decode` it decodes every picture, as `decode("pil")` does. `copy` looks at no picture: it
writes as many bytes as the filter keeps, and waits for the disk, as any run must.
"""

import io
import os
import sys
from multiprocessing import Pool
from pathlib import Path

from PIL import Image

if "--without-torch" in sys.argv:
    sys.modules["torch"] = None

MIN_SIDE = 160 if "--small" in sys.argv else 320
MAX_SIDE = 256
QUALITY = 90
KEPT = 0.8


def copy(shard: Path) -> None:
    with shard.open("rb") as source, open(shard.name, "wb") as target:
        while block := source.read(4 << 20):
            start, size = target.tell(), target.write(memoryview(block)[: int(len(block) * KEPT)])
            os.posix_fadvise(target.fileno(), start, size, os.POSIX_FADV_DONTNEED)
        os.fsync(target.fileno())


def process(job: str, shard: Path) -> None:
    if job == "copy":
        copy(shard)
        return
    import webdataset

    with webdataset.TarWriter(shard.name) as writer:
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False):
            image = Image.open(io.BytesIO(sample["jpg"]))
            if "--decode" in sys.argv:
                image.load()
            if job == "filter" and min(image.size) < MIN_SIDE:
                continue
            if job == "resize" and max(image.size) > MAX_SIDE:
                image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
                image.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY)
                sample["jpg"] = jpeg.getvalue()
            writer.write(sample)


if __name__ == "__main__":
    with Pool(2) as pool:
        shards = sorted(Path(sys.argv[2]).glob("*.tar"))
        pool.starmap(process, [(sys.argv[1], shard) for shard in shards], 1)
