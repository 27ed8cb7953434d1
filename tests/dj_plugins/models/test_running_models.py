"""Sharing, batching, devices, and what goes wrong."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from dj_core import (
    DjError,
    Filter,
    Pipeline,
    Shared,
    UsageError,
    Worker,
    is_out_of_memory,
    load_recipe,
    steps,
)
from dj_core.execution.resources import Machine, allot
from dj_plugins.media import needs
from dj_plugins.media.samples import picture, write_image
from dj_plugins.models import ImageEmbeddings, devices
from dj_plugins.models.checkpoints import find
from dj_plugins.models.network import network_of
from dj_plugins.video import VideoMotionScoreFilter
from tests.support.files import dj, read_jsonl, write_jsonl
from tests.support.media import process, stat_of
from tests.support.shared import SHARED, needs_shared

pytestmark = pytest.mark.xdist_group("models")


@pytest.fixture
def batches(models):
    """The size of each batch that the tiny ViT is given. It runs out of memory above `most`."""

    class Sizes(list):
        most = 100

    def note(_, __, inputs):
        sizes.append(len(inputs["pixel_values"]))
        if sizes[-1] > sizes.most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    sizes, model = Sizes(), network_of(find(models.vit, None), False, "cpu").model
    with model.register_forward_pre_hook(note, with_kwargs=True):
        yield sizes


def nsfw(models, **params):
    return {"image_nsfw_filter": {"hf_nsfw_model": models.vit, "max_score": 1, **params}}


def test_one_pass_serves_every_op_and_only_rows_that_were_kept(models, images, batches):
    ops = [
        nsfw(models, accelerator="cuda"),
        {"image_watermark_filter": {"hf_watermark_model": models.vit, "prob_threshold": 1}},
        {"image_classifier_filter": {"hf_model": models.vit, "label": 0, "min_score": 0}},
    ]
    rows = [{"images": [path]} for path in images] * 2
    fused = process(
        [{"image_shape_filter": {"min_width": 10}}, *ops], rows, fusion_strategy="greedy"
    )
    assert batches == [6]
    assert fused.report.inter_vars["image_embeddings"].reused == 12
    apart = process([{"image_shape_filter": {"min_width": 10}}, *ops], rows, op_fusion=False)
    assert batches == [6] * 4
    assert (fused.rows, fused.stats) == (apart.rows, apart.stats)


def test_the_probe_puts_a_cheap_filter_first(models, images, batches):
    rows = [{"images": [images[n % 50 > 0]]} for n in range(400)]
    result = process([nsfw(models), {"image_shape_filter": {"min_width": 60}}], rows)
    assert result.report.inter_vars["image_embeddings"].computed == len(result.rows) == 8


def test_frames_of_several_videos_share_a_batch(models, videos, batches):
    ops = [
        {"video_nsfw_filter": {"hf_nsfw_model": models.vit, "max_score": 1, "frame_num": 9}},
        {"video_watermark_filter": {"hf_watermark_model": models.vit, "prob_threshold": 1}},
    ]
    assert (
        len(process(ops, [{"videos": [path]} for path in videos], fusion_strategy="greedy").rows)
        == 2
    )
    assert batches == [5]


def test_a_bad_file_costs_its_row_and_no_second_pass(models, images, batches, tmp_path):
    cut = tmp_path / "cut.png"
    cut.write_bytes(Path(images[0]).read_bytes()[:-60])
    strip = write_image(tmp_path / "strip.png", picture(3000, 1))
    good = [{"images": [path]} for path in images]
    bad = [{"images": [str(cut)]}, {"images": [7]}, {"images": [strip]}]
    result = process([nsfw(models, model_batch_size=2)], [*good[:3], *bad, *good[3:]])
    assert batches == [2, 2, 1]
    assert result.rows == good
    for error, cause in zip(result.errors, ["cut.png", "images[0] is 7", "too thin"], strict=True):
        assert cause in error["error"]
    assert result.stats == process([nsfw(models, model_batch_size=2)], good).stats


def test_out_of_memory_halves_the_batch_for_good(models, images, batches):
    rows, params = [{"images": images}] * 2, {"hf_nsfw_model": models.vit, "model_batch_size": 8}
    expected = stat_of("image_nsfw_filter", params, rows)
    batches.clear()
    batches.most = 3
    assert stat_of("image_nsfw_filter", params, rows) == [
        pytest.approx(e, abs=1e-5) for e in expected
    ]
    assert batches == [8, 4, 2, 2, 2, 2, 2]
    batches.most = 0
    result = process([nsfw(models)], [*rows, {"images": []}])
    assert len(result.rows) == 1
    assert ["out of memory" in error["error"] for error in result.errors] == [True, True]


def test_the_cpus_own_allocator_is_recognised():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(1 << 58)
    assert is_out_of_memory(caught.value)
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_workers_take_the_gpus_in_turn(monkeypatch):
    def device_of(rank, accelerator=None):
        monkeypatch.setattr(devices, "current_worker", lambda: Worker(rank, 4))
        return devices.worker_device(accelerator)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device_of(1, "cuda") == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert list(map(device_of, range(4))) == ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]
    assert device_of(1, "cpu") == "cpu"


def test_threads_keep_to_the_cgroups_quota(monkeypatch):
    monkeypatch.setattr(needs, "usable_cores", lambda: 1.5, raising=False)
    torch.set_num_threads(8)
    cv2.setNumThreads(8)
    try:
        devices.share_cores()
        VideoMotionScoreFilter().setup()
        assert (needs.thread_share(), torch.get_num_threads(), cv2.getNumThreads()) == (1, 1, 1)
    finally:
        torch.set_num_threads(1)
        cv2.setNumThreads(-1)


def test_models_run_in_full_precision_whatever_the_program_set(models, images):
    def settings():
        backends = torch.backends
        kinds = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul
        return [kind.fp32_precision for kind in kinds]

    seen, model = [], network_of(find(models.vit, None), False, "cpu").model
    torch.set_float32_matmul_precision("medium")
    try:
        with model.register_forward_pre_hook(lambda *_: seen.append(settings())):
            process([nsfw(models)], [{"images": images}])
        assert seen == [["ieee"] * 3]
        assert settings() == ["tf32", "tf32", "bf16"]
        assert torch.backends.cudnn.allow_tf32
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_model_sees_a_shape_in_the_alpha_channel(models, tmp_path):
    shape = picture()[..., :1] // 128 * 255
    icon = write_image(tmp_path / "icon.png", np.dstack([shape * 0] * 3 + [shape]))
    on_white = write_image(tmp_path / "white.png", np.dstack([255 - shape] * 3))
    rows = [{"images": [icon, on_white]}]
    ((first, second),) = stat_of("image_nsfw_filter", {"hf_nsfw_model": models.vit}, rows)
    assert first == pytest.approx(second, abs=1e-6)


def test_a_model_too_large_for_its_gpu_runs_on_the_cpu(caplog):
    class Large:
        def to(self, device):
            if device != "cpu":
                raise torch.OutOfMemoryError("CUDA out of memory")
            return "on the CPU"

    assert devices.placed(Large(), "large", "cuda:1") == "on the CPU"
    assert "large does not fit on cuda:1" in caplog.text


@pytest.mark.parametrize(
    ("op", "params", "message"),
    [
        ("image_nsfw_filter", {"hf_nsfw_model": "clip"}, "is a CLIPModel, not an image classifier"),
        ("image_aesthetics_filter", {"hf_scorer_model": "vit"}, "not an aesthetics predictor"),
        ("image_text_similarity_filter", {"hf_clip": "vit"}, "such as CLIP"),
        ("image_text_matching_filter", {"hf_blip": "clip"}, "not a BlipForImageTextRetrieval"),
        ("image_pair_similarity_filter", {"hf_clip": "bert"}, "image processor"),
        ("text_classifier_filter", {"hf_model": "bert"}, "set label to one of .* 'poor', 'fair'"),
        ("text_classifier_filter", {"hf_model": "bert", "label": "god"}, "Did you mean 'good'"),
        ("text_classifier_filter", {"hf_model": "bert", "label": 3}, "has no label 3"),
        ("text_classifier_filter", {"hf_model": "./nowhere"}, "has no config.json"),
        ("text_classifier_filter", {"hf_model": "acme/absent"}, "downloads are off.*put its files"),
    ],
)
def test_an_unsuitable_model_is_refused(models, monkeypatch, op, params, message):
    monkeypatch.setenv("DJ_MODEL_DIR", str(Path(models.vit).parent))
    with pytest.raises(UsageError, match=message):
        process([{op: params}], [{"text": "a"}])


@pytest.fixture
def copy_of_bert(models, tmp_path):
    folder = Path(shutil.copytree(models.bert, tmp_path / "copy"))

    def configure(**changes):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))
        return folder

    return configure


def classify(folder, **params):
    params = {"hf_model": str(folder), "label": 0, **params}
    return stat_of("text_classifier_filter", params, [{"text": "a b"}])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "lacks model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("x"), "cannot be loaded"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer .* cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json cannot be read"),
    ],
)
def test_damaged_files_are_named(copy_of_bert, damage, message):
    damage(folder := copy_of_bert())
    with pytest.raises(DjError, match=message):
        classify(folder)


def test_weights_are_never_made_up(copy_of_bert):
    with pytest.raises(DjError, match="would be random"):
        classify(copy_of_bert(num_hidden_layers=2))


OWN_CODE = """
import pathlib
import transformers

pathlib.Path({mark!r}).touch()

class Config(transformers.BertConfig):
    model_type = "own"

class Judge(transformers.BertForSequenceClassification):
    config_class = Config
"""


def test_a_models_own_code_runs_only_when_asked(models, copy_of_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    monkeypatch.syspath_prepend(tmp_path)
    classes = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Judge"}
    folder = copy_of_bert(model_type="own", architectures=["Judge"], auto_map=classes)
    (folder / "own.py").write_text(OWN_CODE.format(mark=str(tmp_path / "ran")))
    with pytest.raises(UsageError, match="set trust_remote_code: true"):
        classify(folder)
    assert not (tmp_path / "ran").exists()
    assert classify(folder, trust_remote_code=True) == classify(models.bert)
    assert (tmp_path / "ran").exists()


def test_more_tokens_than_files_costs_the_row(models, images):
    rows = [{"text": "<__dj__image>" * count, "images": images[:1]} for count in (1, 2)]
    result = process(
        [{"image_text_similarity_filter": {"hf_clip": models.clip, "min_score": -1}}], rows
    )
    assert result.rows == rows[:1]
    assert "2 times, for 1 file" in result.errors[0]["error"]


def test_a_run_in_worker_processes(models, images, tmp_path):
    rows = [{"images": [path]} for path in images]
    recipe = {"dataset_path": "in.jsonl", "export_path": "out.jsonl", "process": [nsfw(models)]}
    write_jsonl(tmp_path / "in.jsonl", rows)
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    done = dj("run", "recipe.yaml", "--np", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    stats = [
        line["__dj__stats__"]["image_nsfw_score"]
        for line in read_jsonl(tmp_path / "out_stats.jsonl")
    ]
    expected = stat_of("image_nsfw_filter", {"hf_nsfw_model": models.vit}, rows)
    assert stats == [pytest.approx(scores, abs=1e-5) for scores in expected]


class OwnFilter(Filter):
    embeddings = Shared(ImageEmbeddings)


@pytest.mark.parametrize("op", ["image_nsfw_filter", OwnFilter()])
def test_a_stage_goes_to_the_gpus_if_one_member_can_use_them(op):
    pipeline = Pipeline(["image_shape_filter", op])
    assert "CUDA if present" in pipeline.explain()
    for gpus, workers in ((0, 8), (2, 2)):
        given = allot(pipeline.recipe.optimized().body, 8, Machine(8, 1 << 40, gpus, 1 << 34))
        assert (given.workers, given.start_method) == (workers, "spawn")


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "data-juicer-sandbox-optimal",
        "data-juicer-sandbox-self-evolution",
        "general-video-refine-example",
        "llava-pretrain-refine",
    ],
)
def test_published_recipes_need_no_bridge(name):
    plan = load_recipe(SHARED / "recipes" / f"{name}.yaml").optimized()
    assert not [s.name for s in steps(plan.body) if "datajuicer" in type(s.op).__module__]
