"""Writes two small WebDataset shards of drawn pictures, for `recipe.yaml`."""

import io
import json
import random
import tarfile
from pathlib import Path

from PIL import Image, ImageDraw

FOLDER = Path("out/pictures/raw")
SAMPLES_PER_SHARD = 12


def picture(seed: int, size: tuple[int, int]) -> bytes:
    rng, image = random.Random(seed), Image.new("RGB", size, "white")
    for _ in range(12):
        centre = rng.randrange(size[0]), rng.randrange(size[1])
        ImageDraw.Draw(image).circle(centre, size[1] // 4, tuple(rng.randbytes(3)))
    image.save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def sample(number: int) -> dict[str, bytes]:
    """Of every eight samples, four are good and each of the others has one fault."""
    is_small, is_unsafe, is_unlabelled, is_copy = (number % 8 == fault for fault in (1, 3, 5, 7))
    return {
        "jpg": picture(number - is_copy, (80, 60) if is_small else (640, 480)),
        "txt": b"img" if is_unlabelled else b"Coloured circles on white, number %d" % number,
        "json": json.dumps({"punsafe": 0.9 if is_unsafe else 0.01}).encode(),
    }


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for shard in range(2):
        with tarfile.open(FOLDER / f"{shard:05}.tar", "w") as archive:
            for number in range(shard * SAMPLES_PER_SHARD, (shard + 1) * SAMPLES_PER_SHARD):
                for extension, data in sample(number).items():
                    member = tarfile.TarInfo(f"{number:09}.{extension}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
