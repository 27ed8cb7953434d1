"""Ops as a stranger writes them, from exported names alone."""

import pickle

import cloudpickle
import pytest
import torch

from dj_core import Mapper, Shared
from dj_plugins.image import UsesImages
from dj_plugins.models import ImageEmbeddings, Tensors, TorchParams, TorchPass, exact_inference
from tests.support.media import process

pytestmark = pytest.mark.xdist_group("models")


class MeanColours(UsesImages, TorchPass):
    def load_model(self):
        return torch.nn.AdaptiveAvgPool2d(1)

    def prepare(self, row):
        for image in row[self.images]:
            yield Tensors(input=torch.tensor(image.array()).permute(2, 0, 1)[None].float())

    @exact_inference()
    def forward(self, inputs):
        return self.model(**self.stacked(inputs)).flatten(1).tolist()


class ColourMapper(UsesImages, TorchParams, Mapper):
    colours = Shared(MeanColours)

    def process(self, row):
        plain = [image.array().mean((0, 1)).tolist() for image in row[self.images]]
        return {"colours": list(row[self.colours]), "plain": plain}


def test_any_torch_module_on_pictures_of_different_shapes(images):
    rows = process([ColourMapper()], [{"images": images}, {"images": images[::-1]}]).rows
    assert len(rows) == 2
    for row in rows:
        assert row["colours"] == [pytest.approx(means, abs=1e-2) for means in row["plain"]]


def test_the_decorator_goes_with_a_function_that_is_pickled_by_value():
    @exact_inference()
    def forward():
        return torch.is_inference_mode_enabled()

    assert pickle.loads(cloudpickle.dumps(forward))()
    assert not torch.is_inference_mode_enabled()


class Tiles(ImageEmbeddings):
    """Its sources are made anew in each call, and give different numbers of inputs."""

    def sources(self, row):
        return [(image, copies) for copies, image in enumerate(row[self.images])]

    def inputs(self, source, row):
        image, copies = source
        return [self.pixels(image.image(), image.name)] * copies

    def compute_batch(self, batch):
        return [list(map(len, of_row)) for of_row in self.results(batch)]


def test_sources_may_be_any_objects(models, images):
    class TileCounter(UsesImages, Mapper):
        tiles = Shared(Tiles, hf_model=models.vit)

        def process(self, row):
            return {"tiles": row[self.tiles]}

    given = [images[:3], ["missing.png"], [], images[:2]]
    result = process([TileCounter()], [{"images": files} for files in given])
    assert [row["tiles"] for row in result.rows] == [[0, 1, 2], [], [0, 1]]


def test_tensors_of_any_type_travel():
    sent = Tensors(half=torch.ones(2, dtype=torch.bfloat16), tracked=torch.ones(2).requires_grad_())
    torch.testing.assert_close(pickle.loads(pickle.dumps(sent)), sent)
