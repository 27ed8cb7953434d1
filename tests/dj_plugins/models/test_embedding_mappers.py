from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf
from PIL import Image

from dj_core import Pipeline
from tests.support.files import read_jsonl, write_jsonl
from tests.support.media import process, stat_of

pytestmark = pytest.mark.xdist_group("models")


@torch.no_grad()
def direct(folder, text, path):
    model = hf.CLIPModel.from_pretrained(folder)
    with Image.open(path) as image:
        pixels = hf.AutoImageProcessor.from_pretrained(folder)(image, return_tensors="pt")
    tokens = hf.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    output = model(input_ids=tokens["input_ids"], **pixels)
    return output.text_embeds[0].numpy(), output.image_embeds[0].numpy()


def test_embeddings_through_a_device_worker_equal_direct_calls(models, images, tmp_path):
    rows = [{"text": "a cat " * (n + 1), "images": images[n]} for n in range(3)]
    ops = [
        {"image_text_similarity_filter": {"hf_clip": models.clip, "min_score": -1}},
        {"text_embedding_mapper": {"hf_model": models.clip, "output_key": "of_text"}},
        {"image_embedding_mapper": {"hf_model": models.clip}},
    ]
    source = write_jsonl(tmp_path / "in.jsonl", rows)
    report = Pipeline(ops, np=1, device_workers=1).run(source, tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.schema.field("embedding").type.value_type == pa.float32()
    for row in table.to_pylist():
        of_text, of_image = direct(models.clip, row["text"], row["images"])
        assert row["of_text"] == pytest.approx(of_text, abs=1e-5)
        assert row["embedding"] == pytest.approx(of_image, abs=1e-5)
    # Three pictures, three captions and three texts: the filter and the mapper share a pass.
    assert (len(table), report.resources["stages"][0]["device_inputs"]) == (3, 9)
    scores = stat_of("image_text_similarity_filter", {"hf_clip": models.clip}, rows)
    stats = read_jsonl(tmp_path / "out_stats.jsonl")
    assert [line["__dj__stats__"]["image_text_similarity"] for line in stats] == [
        pytest.approx(score, abs=1e-5) for score in scores
    ]


def test_a_list_of_files_gives_a_list_of_vectors(models, images, videos):
    values = [images[:2], Path(images[1]).read_bytes(), [], None]
    op = {"image_embedding_mapper": {"hf_model": models.vit}}
    both, one, empty, null = (
        r["embedding"] for r in process([op], [{"images": v} for v in values]).rows
    )
    assert (np.shape(both), list(empty), null) == ((2, 16), [], None)
    assert one == pytest.approx(both[1], abs=1e-5)
    op = {"video_embedding_mapper": {"hf_model": models.vit}}
    both, one = (
        r["embedding"] for r in process([op], [{"videos": videos}, {"videos": videos[1]}]).rows
    )
    assert one == pytest.approx(both[1], abs=1e-5)
    assert np.linalg.norm(both, axis=1) == pytest.approx([1, 1])


def test_the_deduplicator_reads_the_embeddings_of_lists_of_one_file(models, images):
    ops = [
        {"image_embedding_mapper": {"hf_model": models.vit}},
        {"semantic_deduplicator": {"embedding_key": "embedding", "threshold": 0.99999}},
    ]
    given = [images[:1], images[1:2], images[:1], images[:2]]
    result = process(ops, [{"images": files} for files in given])
    assert ([row["images"] for row in result.rows], len(result.errors)) == (given[:2], 1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_used_and_stays_close(models, images, dtype):
    rows = [{"text": "a cat", "images": images[:3]}]
    for op, params in (
        ("image_classifier_filter", {"hf_model": models.vit, "label": 0}),
        ("text_classifier_filter", {"hf_model": models.bert, "label": 0}),
    ):
        full, half = (stat_of(op, params, rows, dtype=one)[0] for one in ("float32", dtype))
        assert half != pytest.approx(full, abs=1e-7)
        assert half == pytest.approx(full, abs=0.05)


def test_an_overflow_is_an_error_and_no_score(models, images, tmp_path):
    model = hf.ViTForImageClassification.from_pretrained(models.vit)
    model.classifier.bias.data += 1e6
    for part in (model, hf.AutoImageProcessor.from_pretrained(models.vit)):
        part.save_pretrained(tmp_path)
    op = {"image_nsfw_filter": {"hf_nsfw_model": str(tmp_path), "dtype": "float16"}}
    (error,) = process([op], [{"images": images[:1]}]).errors
    assert "try bfloat16" in error["error"]
