"""The script that one would write with `webdataset` and Pillow.

    python benchmarks/shards_peer.py filter|resize FOLDER [--without-torch]

`webdataset` imports torch where that is installed, which takes seconds. The flag hides it.
It reads only a picture's header to filter it, and `thumbnail` decodes a JPEG at reduced size.
"""

import io
import sys
from multiprocessing import Pool
from pathlib import Path

from PIL import Image

if "--without-torch" in sys.argv:
    sys.modules["torch"] = None
import webdataset

MIN_SIDE = 320
MAX_SIDE = 256
QUALITY = 90


def process(job: str, shard: Path) -> None:
    with webdataset.TarWriter(shard.name) as writer:
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False):
            image = Image.open(io.BytesIO(sample["jpg"]))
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
