from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from dj_plugins.media.samples import pan, picture, write_image, write_video
from dj_plugins.models import tiny


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    # Threads that wait for one another are slow beside other tests, and do not survive a fork.
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    builders = {
        "vit": tiny.tiny_image_classifier,
        "bert": tiny.tiny_text_classifier,
        "clip": tiny.tiny_clip,
        "whisper": tiny.tiny_whisper,
        "blip": tiny.blip,
        "scorer": tiny.scorer,
    }
    saved = {name: Path(save(folder)).rename(folder / name) for name, save in builders.items()}
    return SimpleNamespace(**{name: str(path) for name, path in saved.items()})


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    sizes = [(64, 48), (20, 50), (33, 33), (3, 3), (1, 1)]
    return [
        write_image(folder / f"{n}.png", picture(*size, seed=n)) for n, size in enumerate(sizes)
    ]


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [write_video(folder / f"{n}.mp4", pan(25 - 10 * n, seed=n)) for n in range(2)]
