"""Makes pictures that have the statistics of photographs."""

import io

import numpy as np
from PIL import Image


def scene(width, height, seed=0):
    """Return noise with detail at every scale, the coarser the stronger."""
    rng = np.random.default_rng(seed)
    total = np.full((height, width, 3), 128.0)
    for cells in (3, 6, 12, 24, 48, 96):
        noise = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        total += (np.asarray(noise.resize((width, height))) - 128.0) / cells**0.7
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
