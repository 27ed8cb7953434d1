"""Published models, fetched as a run would fetch them, against direct calls."""

import pytest
import torch
import transformers as hf
from PIL import Image

from dj_core import UsageError
from dj_plugins.models.checkpoints import find
from tests.support.media import stat_of

pytestmark = pytest.mark.xdist_group("models")

TEXTS = ["What a wonderful film!", "Dull, slow and far too long.", "It drags on and on. " * 150]


@pytest.fixture
def fetched(monkeypatch):
    def fetch(name):
        with monkeypatch.context() as patch:
            patch.delenv("DJ_OFFLINE")
            try:
                return find(name, None).folder
            except UsageError as error:
                pytest.skip(str(error))

    return fetch


def near(values):
    return pytest.approx(list(map(float, values)), abs=1e-4)


@torch.no_grad()
def test_vit(fetched, images):
    folder = fetched(name := "google/vit-base-patch16-224")
    with Image.open(images[0]) as image:
        best = hf.pipeline("image-classification", str(folder))(image)[0]
    params = {"hf_model": name, "label": best["label"]}
    assert stat_of("image_classifier_filter", params, [{"images": images[:1]}]) == [
        near([best["score"]])
    ]


@torch.no_grad()
def test_dinov2(fetched, images):
    folder = fetched(name := "facebook/dinov2-small")
    with Image.open(images[0]) as first, Image.open(images[1]) as second:
        inputs = hf.AutoImageProcessor.from_pretrained(folder)([first, second], return_tensors="pt")
    expected = torch.cosine_similarity(
        *hf.AutoModel.from_pretrained(folder)(**inputs).pooler_output, dim=0
    )
    rows = [{"images": images[:2]}]
    assert stat_of("image_pair_similarity_filter", {"hf_clip": name}, rows) == [near([expected])]


@torch.no_grad()
def test_minilm(fetched):
    folder = fetched(name := "sentence-transformers/all-MiniLM-L6-v2")
    model, tokenizer = (
        hf.AutoModel.from_pretrained(folder),
        hf.AutoTokenizer.from_pretrained(folder),
    )
    tokens = [
        tokenizer(text, truncation=True, max_length=256, return_tensors="pt") for text in TEXTS
    ]
    first, *others = (model(**one).last_hidden_state.mean(1) for one in tokens)
    rows = [{"text": text, "title": TEXTS[0]} for text in TEXTS[1:]]
    scores = stat_of(
        "text_pair_similarity_filter", {"hf_clip": name, "text_key_second": "title"}, rows
    )
    assert scores == [near(torch.cosine_similarity(first, other)) for other in others]


def test_distilbert_on_sentiment(fetched):
    folder = fetched(name := "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    answers = hf.pipeline("text-classification", str(folder), top_k=None)(TEXTS, truncation=True)
    expected = [one["score"] for answer in answers for one in answer if one["label"] == "POSITIVE"]
    params = {"hf_model": name, "label": "positive"}
    scores = stat_of("text_classifier_filter", params, [{"text": text} for text in TEXTS])
    assert scores == near(expected)
    assert scores[0] > 0.9 > 0.1 > scores[1]
