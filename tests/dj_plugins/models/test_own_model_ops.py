"""Ops as a stranger writes them, from exported names alone."""

import pytest
import torch

from dj_core import Mapper, Shared
from dj_plugins.image import UsesImages
from dj_plugins.models import Tensors, TorchParams, TorchPass, exact_inference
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
