"""Published models, fetched as a run would fetch them, against direct calls."""

import re
from pathlib import Path

import pytest
import torch
import transformers as hf
from PIL import Image

from dj_core import UsageError
from dj_plugins.models.checkpoints import find
from tests.support.media import process, stat_of

pytestmark = pytest.mark.xdist_group("models")

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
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


def test_the_manuals_op_shares_its_decoded_images_with_ours(fetched, images, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "writing-model-ops.md").read_text("utf-8")
    source, names = re.findall(r"(?s)```python\n(.*?)```", page)[1], {"__name__": __name__}
    assert len(source.splitlines()) < 30
    exec(source, names)
    with Image.open(images[0]) as image:
        best = hf.pipeline("image-classification", str(fetched("microsoft/resnet-50")))(image)[0]
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *given: opened.append(1) or open_image(*given))
    fetched(dino := "facebook/dinov2-small")
    ops = [names["ImageLabelMapper"](), {"image_embedding_mapper": {"hf_model": dino}}]
    (row,) = process(ops, [{"images": images[:1]}]).rows
    assert (row["labels"], len(row["embedding"][0]), opened) == ([best["label"]], 384, [1])


@pytest.mark.skipif(not SPEECH.is_dir(), reason="Debian's pocketsphinx-testdata is not installed")
def test_whisper_transcribes_real_speech(fetched):
    fetched("openai/whisper-base")
    row = {
        "audios": str(next(SPEECH.glob("*0880.wav"))),
        "text": "he was not an ill disposed young man",
    }
    ops = [{"audio_transcript_mapper": {"language": "English"}}]
    (done,) = process(ops, [row]).rows
    assert re.findall(r"\w+", done["transcript"].lower()) == row["text"].split()
    with pytest.raises(UsageError, match="Did you mean 'german'"):
        process([{"audio_transcript_mapper": {"language": "germen"}}], [row])
