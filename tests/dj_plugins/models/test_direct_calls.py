"""Each op's stat equals a direct call of a tiny model of the real architecture."""

import pytest
import torch
import transformers as hf
from PIL import Image, ImageOps
from torch import nn

from dj_plugins.media.samples import picture, write_image
from dj_plugins.models import tiny
from tests.support.media import decoded, process, stat_of

pytestmark = pytest.mark.xdist_group("models")

IMAGE, VIDEO, END = "<__dj__image>", "<__dj__video>", "<|__dj__eoc|>"


def near(values):
    return pytest.approx(list(map(float, values)), abs=1e-5)


def opened(path):
    with Image.open(path) as image:
        return image.convert("RGB")


def key_frames(path):
    return [Image.fromarray(pixels) for _, is_key, pixels in decoded(path) if is_key]


@torch.no_grad()
def call(kind, folder, pictures=None, text=None):
    inputs = {}
    if pictures:
        inputs |= hf.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt")
    if text is not None:
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        inputs["input_ids"] = tokenizer(text, truncation=True, max_length=32, return_tensors="pt")[
            "input_ids"
        ]
    return kind.from_pretrained(folder).eval()(**inputs)


def logits(folder, pictures):
    return call(hf.AutoModelForImageClassification, folder, pictures).logits


@pytest.mark.parametrize(
    ("op", "parameter", "more", "label"),
    [
        ("nsfw", "hf_nsfw_model", {}, 1),
        ("watermark", "hf_watermark_model", {}, 1),
        ("classifier", "hf_model", {"label": "Plain"}, 0),
    ],
)
def test_classifiers_of_images_and_frames(models, images, videos, op, parameter, more, label):
    params = {parameter: models.vit, **more}
    rows = [{"images": images[:3]}, {"images": []}, {"images": images[3:]}]
    first, none, last = stat_of(f"image_{op}_filter", params, rows)
    expected = [logits(models.vit, [opened(path)]).softmax(-1)[0, label] for path in images]
    assert none == []
    assert first + last == near(expected)
    by_frame = [logits(models.vit, key_frames(path)).softmax(-1)[:, label] for path in videos]
    for mode, reduce in {"avg": torch.mean, "max": torch.max, "min": torch.min}.items():
        (scores,) = stat_of(
            f"video_{op}_filter", params | {"reduce_mode": mode}, [{"videos": videos}]
        )
        assert scores == near(list(map(reduce, by_frame)))


def test_the_bound_decides(models, images):
    rows = [{"images": [path]} for path in images]
    scores = [
        score for (score,) in stat_of("image_nsfw_filter", {"hf_nsfw_model": models.vit}, rows)
    ]
    middle = sum(sorted(scores)[1:3]) / 2
    op = {"image_watermark_filter": {"hf_watermark_model": models.vit, "prob_threshold": middle}}
    assert process([op], rows).rows == [r for r, s in zip(rows, scores, strict=True) if s < middle]


def test_clip_scores_each_chunk_with_its_images(models, images):
    long = "word " * 50
    rows = [
        {
            "text": f"{IMAGE} a cat {IMAGE}{END} no image {END}{long}{IMAGE}{END}",
            "images": images[:3],
        },
        {"text": "no token", "images": images[:1]},
        {"text": "no image"},
    ]

    def expected(text, paths):
        pictures = [ImageOps.mirror(opened(path)) for path in paths]
        return call(hf.CLIPModel, models.clip, pictures, text).logits_per_text.mean() / 100

    params = {"hf_clip": models.clip, "horizontal_flip": True}
    chunks, untokened, none = stat_of("image_text_similarity_filter", params, rows)
    assert chunks == near([expected("a cat", images[:2]), expected(long, images[2:3])])
    assert untokened == near([expected("no token", images[:1])])
    assert none == []


def test_clip_on_frames_with_the_recipes_own_token(models, videos):
    rows = [{"text": "<v><v> blocks", "videos": videos}]
    params = {"hf_clip": models.clip, "reduce_mode": "max", "vertical_flip": True}
    (scores,) = stat_of(
        "video_frames_text_similarity_filter", params, rows, video_special_token="<v>"
    )
    frames = [ImageOps.flip(frame) for path in videos for frame in key_frames(path)]
    assert scores == near(
        [call(hf.CLIPModel, models.clip, frames, "blocks").logits_per_text.max() / 100]
    )


def test_blip(models, images):
    def expected(text, path):
        output = call(hf.BlipForImageTextRetrieval, models.blip, [opened(path)], text)
        return float(output.itm_score.softmax(-1)[0, 1])

    rows = [
        {"text": f"{IMAGE}{IMAGE} a cat{END}{IMAGE} a longer caption", "images": images[:4]},
        {"text": f"{IMAGE} x", "images": images[:1]},
    ]
    params = {"hf_blip": models.blip, "reduce_mode": "min"}
    first, second = stat_of("image_text_matching_filter", params, rows)
    cat = min(expected("a cat", path) for path in images[:2])
    assert first == near([cat, expected("a longer caption", images[2])])
    assert second == near([expected("x", images[0])])
    assert abs(first[1] - second[0]) > 1e-4


def linear_head(between):
    sizes, layers = [8, 12, 10, 6, 4, 1], []
    for at in range(5):
        layers += [
            nn.Linear(sizes[at], sizes[at + 1]),
            *between[: at < 4],
            *[nn.Dropout()][: at < 3],
        ]
    return nn.Sequential(*layers)


HEADS = {
    "AestheticsPredictorV1": ("predictor", lambda: nn.Linear(8, 1)),
    "AestheticsPredictorV2Linear": ("layers", lambda: linear_head([])),
    "AestheticsPredictorV2ReLU": ("layers", lambda: linear_head([nn.ReLU()])),
}


@pytest.mark.parametrize("architecture", HEADS)
def test_aesthetics_predictors_need_no_remote_code(tmp_path, images, videos, architecture):
    torch.manual_seed(1)
    model = hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**tiny.VISION, projection_dim=8))
    attribute, head = HEADS[architecture]
    setattr(model, attribute, head())
    folder, processor = tmp_path / "aesthetics-predictor", tiny.image_processor(hf, "CLIP")
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    model.config.architectures = [architecture]
    model.config.auto_map = {"AutoModel": f"absent.{architecture}"}
    model.config.save_pretrained(folder)

    @torch.no_grad()
    def expected(pictures):
        embeddings = model(**processor(pictures, return_tensors="pt")).image_embeds
        return (
            getattr(model, attribute)(embeddings / embeddings.norm(dim=-1, keepdim=True))[:, 0] / 10
        )

    params = {"hf_scorer_model": str(folder)}
    (scores,) = stat_of("image_aesthetics_filter", params, [{"images": images}])
    assert scores == near(expected(list(map(opened, images))))
    frames = [Image.fromarray(decoded(videos[0])[at][2]) for at in (0, 13, 24)]
    (scores,) = stat_of("video_aesthetics_filter", params, [{"videos": videos[:1]}])
    assert scores == near([expected(frames).mean()])


def test_any_model_with_one_output_is_a_scorer(models, images):
    (scores,) = stat_of(
        "image_aesthetics_filter", {"hf_scorer_model": models.scorer}, [{"images": images}]
    )
    assert scores == near(logits(models.scorer, list(map(opened, images)))[:, 0])


def test_a_convolutional_classifier(tmp_path):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], num_labels=3)
    hf.ResNetForImageClassification(config).save_pretrained(tmp_path)
    hf.ViTImageProcessorPil(do_resize=False).save_pretrained(tmp_path)
    paths = [
        write_image(tmp_path / f"{n}.png", picture(w, 32, n)) for n, w in enumerate([32, 32, 48])
    ]
    params = {"hf_model": str(tmp_path), "label": 2}
    (scores,) = stat_of("image_classifier_filter", params, [{"images": paths}])
    assert scores == near([logits(tmp_path, [opened(path)]).softmax(-1)[0, 2] for path in paths])


TEXT_MODELS = {
    "bert": (lambda **task: hf.BertConfig(**tiny.TEXT, **task), 32),
    "roberta": (lambda **task: hf.RobertaConfig(**tiny.TEXT, **task), 31),
    "gpt2": (
        lambda **task: hf.GPT2Config(
            vocab_size=57, n_positions=32, n_embd=8, n_layer=1, n_head=2, **task
        ),
        32,
    ),
}


@pytest.mark.parametrize(
    ("family", "task", "activation"),
    [
        ("bert", {"num_labels": 3}, lambda x: x.softmax(-1)),
        ("bert", {"num_labels": 3, "problem_type": "multi_label_classification"}, torch.sigmoid),
        ("bert", {"num_labels": 1, "problem_type": "regression"}, lambda x: x),
        ("roberta", {"num_labels": 1}, torch.sigmoid),
        ("gpt2", {}, lambda x: x.softmax(-1)),
    ],
)
def test_text_classifiers(tmp_path, family, task, activation):
    config, length = TEXT_MODELS[family]
    model = hf.AutoModelForSequenceClassification.from_config(config(**task)).eval()
    tokenizer = tiny.tokenizer(hf)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    texts = ["good", "", "a long text " * 40, "good", "so so"]
    with torch.no_grad():
        tokens = [
            tokenizer(t, truncation=True, max_length=length, return_tensors="pt") for t in texts
        ]
        expected = [activation(model(**one).logits)[0, 0] for one in tokens]
    params = {"hf_model": str(tmp_path), "label": 0}
    assert stat_of("text_classifier_filter", params, [{"text": t} for t in texts]) == near(expected)


def test_pairs_under_clip(models, images):
    output = call(hf.CLIPModel, models.clip, list(map(opened, images[:2])), ["ab", "cd"])
    rows = [{"images": images[:2], "text": "ab", "title": "cd"}]
    params = {"hf_clip": models.clip}
    (score,) = stat_of("image_pair_similarity_filter", params, rows)
    assert score == near([torch.dot(*output.image_embeds)])
    rows.append({"text": "ab", "title": ""})
    score, empty = stat_of(
        "text_pair_similarity_filter", params | {"text_key_second": "title"}, rows
    )
    assert score == near([torch.dot(*output.text_embeds)])
    assert empty == []
