"""The published text recipes run unchanged, and the benchmark recipes give the right rows."""

import hashlib

import pytest

from dj_core import load_recipe, run, steps
from dj_core.cli.main import main
from tests.support.files import read_jsonl, write_jsonl
from tests.support.shared import SHARED, corpus, needs_shared
from tests.support.text_models import models, no_models, stand_ins  # noqa: F401

pytestmark = needs_shared

RECIPES = sorted((SHARED / "recipes").glob("*.yaml"))
TEXT_RECIPES = [
    path for path in RECIPES if not any(m in path.read_text() for m in ("image_", "video_"))
]


@pytest.fixture(scope="module")
def slice_of_corpus(tmp_path_factory):
    rows = [{**row, "content": row["text"], "__dj__suffix__": ".md"} for row in corpus(step=100)]
    return write_jsonl(tmp_path_factory.mktemp("corpus") / "slice.jsonl", rows)


@pytest.fixture(scope="module")
def whole_corpus(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("corpus") / "corpus.jsonl", corpus())


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_published_recipe_is_explained_without_the_bridge(recipe, capsys):
    assert main(["explain", str(recipe)]) == 0, capsys.readouterr().err
    modules = {type(step.op).__module__ for step in steps(load_recipe(recipe).plan.body)}
    assert not any("datajuicer" in module for module in modules)


@pytest.mark.parametrize("recipe", TEXT_RECIPES, ids=lambda path: path.stem)
@pytest.mark.usefixtures("models")
def test_a_published_text_recipe_runs_to_the_end(recipe, slice_of_corpus, tmp_path):
    report = run(recipe, dataset_path=slice_of_corpus, export_path=tmp_path / "res.jsonl")
    assert (report.rows_in, report.rows_failed) == (157, 0)
    assert len(read_jsonl(tmp_path / "res.jsonl")) == 157 - sum(op.dropped for op in report.ops)


@pytest.mark.parametrize(
    ("name", "count", "digest"),
    [
        ("filters", 13_066, "05575e8438beebe56038dfafec6cdced07614ca75c8f90d01baab89b606da028"),
        ("refine", 12_557, "ed74a0a7e578c008c9ef9f414a009d1cba6516bafbe1dcff1d6d4c4394a17545"),
    ],
)
def test_a_benchmark_recipe_gives_its_digest(name, count, digest, whole_corpus, tmp_path):
    output = tmp_path / "res.jsonl"
    run(SHARED / "bench" / f"{name}.yaml", dataset_path=whole_corpus, export_path=output)
    lines = [f"{row['id']}\t{row['text']}\n" for row in read_jsonl(output)]
    assert (len(lines), hashlib.sha256("".join(lines).encode()).hexdigest()) == (count, digest)


def test_near_dedup_keeps_the_recorded_number_of_rows(whole_corpus, tmp_path):
    recipe, output = SHARED / "bench" / "near_dedup.yaml", tmp_path / "res.jsonl"
    run(recipe, dataset_path=whole_corpus, export_path=output)
    short = [row for row in read_jsonl(output) if len([*filter(None, row["text"].split(" "))]) < 5]
    # Data-Juicer merges all texts shorter than the window into the first of them.
    assert len(read_jsonl(output)) - len(short[1:]) == 12_871
