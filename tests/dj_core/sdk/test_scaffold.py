"""Every kind of scaffold passes its own tests, the kit, ruff and mypy."""

import ast
import io
import json
import re
import subprocess
import sys
from importlib import import_module
from itertools import product
from pathlib import Path

import pytest
import yaml

from dj_core import load_recipe, run
from dj_core.cli.main import main
from dj_core.packs.discovery import installed_pack
from dj_core.packs.names import ENGINE, INTER_VARS
from dj_core.sdk.project import Project
from dj_core.sdk.scaffold.template import TEMPLATE
from dj_plugins.llm import StandInServer
from dj_plugins.models import tiny_image_classifier
from tests.support.files import read_jsonl
from tests.support.packs import Workbench, an_inter_var, build

KINDS = ["filter", "mapper", "deduplicator", "inter-var"]
FIXED_KINDS = ["image", "model", "llm"]
# The others need a downloaded model.
SHAREABLE = [
    name
    for name in installed_pack(ENGINE).groups[INTER_VARS]
    if name in ("words", "lines", "character_counts", "sampled_frames") or "loaded_" in name
]


def tool(name, *arguments, cwd):
    command = [sys.executable, "-m", name, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """One pack with each kind on each inter-var: what `new` writes is what `add` writes."""
    bench = Workbench(tmp_path_factory.mktemp("scaffold"))
    folder = str(bench.root / "dj-everything")
    assert main(["pack", "new", folder, "--no-input"]) == 0
    # The fourth member is the pack's own inter-var.
    choices = ["none", "words", ",".join(SHAREABLE), "made_3_x,lines"]
    for number, (shares, kind) in enumerate(product(choices, KINDS)):
        arguments = [kind, f"made_{number}_x", "--shares", shares, "--path", folder]
        assert main(["pack", "add", *arguments]) == 0
    for kind in FIXED_KINDS:
        assert main(["pack", "add", kind, f"made_{kind}_x", "--path", folder]) == 0
    yield Path(folder)
    bench.forget()


@pytest.mark.xdist_group("scaffold")
@pytest.mark.parametrize("command", ["ruff check .", "mypy", "pytest -q -rs"])
def test_every_kind_passes(everything, command):
    skipped = re.findall(r"(?m)^SKIPPED \S+ \S+ (.*)", tool(*command.split(), cwd=everything))
    # A model's answers may differ, so the kit does not compare them.
    assert [it for it in skipped if not it.startswith("made_llm_x: the op says `pure")] == []


@pytest.mark.xdist_group("scaffold")
def test_it_uses_only_exported_names_and_describes_each_parameter(everything):
    for file in everything.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("dj_core", "dj_plug")):
                exported = import_module(node.module).__all__
                assert {alias.name for alias in node.names} <= set(exported), file
    manifest = json.loads((everything / "src/dj_everything/dj_manifest.json").read_text())
    for name, member in {**manifest["ops"], **manifest["inter_vars"]}.items():
        assert all(it.get("description") for it in member["params"].values()), name


@pytest.mark.parametrize("kind", FIXED_KINDS)
def test_a_new_image_model_or_llm_pack_runs_its_recipe(bench, cli, monkeypatch, kind):
    cli("pack", "new", "dj-acme", "--kind", kind, "--no-input")
    tool("ruff", "format", "--check", cwd="dj-acme")
    bench.unpack(build("dj-acme", bench.wheels))
    monkeypatch.chdir("dj-acme")
    overrides = {}
    if kind == "model":
        overrides = {"acme_filter.hf_model": tiny_image_classifier(bench.root)}
    with StandInServer() as server:
        if kind == "llm":
            overrides = {"acme_mapper.base_url": server.base_url}
        report = run("recipe.yaml", debug=True, **overrides)
    assert (report.rows_failed, report.rows_out) == (0, 2 if kind == "image" else 4)


def uv_view(folder):
    """The packs among what the tests need, uv's sources, and whether uv installs anything."""
    document = Project.at(Path(folder)).document.unwrap()
    uv, dev = document["tool"]["uv"], document["dependency-groups"]["dev"]
    return [line for line in dev if line[:3] == "dj-"], uv.get("sources"), uv.get("managed", True)


def test_uv_gets_dj_fusion_from_where_it_was_installed_and_never_gets_torch(bench, cli):
    root = TEMPLATE.parent
    sources = {ENGINE: {"path": str(root), "editable": True}}
    assert "uv run" not in cli("pack", "new", "dj-acme", "--no-input").out
    assert uv_view("dj-acme") == ([f"dj-fusion @ {root.as_uri()}"], sources, True)
    for kind in ("llm", "image"):
        assert "uv run" not in cli("pack", "add", kind, f"my_{kind}", "--path", "dj-acme").out
    assert uv_view("dj-acme") == ([f"dj-fusion[llm,media] @ {root.as_uri()}"], sources, True)
    assert "`uv run` installs nothing" in cli("pack", "add", "model", "m", "--path", "dj-acme").out
    cli("pack", "new", "dj-other", "--shares", "text_embeddings", "--no-input")
    assert (uv_view("dj-acme")[2], uv_view("dj-other")[2]) == (False, False)


@pytest.mark.parametrize(
    ("record", "url"),
    [
        (None, None),
        ({"url": "file:///gone/dj_clauses.whl", "archive_info": {}}, None),
        ({"url": "https://example.org/c.whl", "archive_info": {}}, "https://example.org/c.whl"),
        (
            {"url": "https://example.org/c", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.org/c@abc",
        ),
        ({"url": "file:///", "dir_info": {"editable": True}}, "file:///"),
    ],
)
def test_uv_never_looks_up_another_pack_by_its_name(bench, cli, record, url):
    bench.install("dj-base", an_inter_var("Base"))
    bench.install("dj-clauses", an_inter_var(), dependencies=["dj-base"])
    for found in bench.site.glob("*.dist-info") if record else ():
        (found / "direct_url.json").write_text(json.dumps(record))
    cli("pack", "new", "dj-new", "--shares", "clauses", "--no-input")
    listed, _, is_managed = uv_view("dj-new")
    assert listed[1:] == [f"{name} @ {url}" for name in ("dj-clauses", "dj-base") if url]
    assert is_managed is bool(url)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_pack_runs_its_recipe(bench, cli, monkeypatch, kind):
    cli("pack", "new", "dj-acme", "--kind", kind, "--no-input")
    tool("ruff", "format", "--check", cwd="dj-acme")
    wheel = build("dj-acme", bench.wheels)
    assert "0 failed, 0 skipped" in cli("pack", "check", wheel).out
    bench.unpack(wheel)
    monkeypatch.chdir("dj-acme")
    assert run("recipe.yaml", np=1).rows_failed == 0
    assert len(read_jsonl("out/result.jsonl")) == (3 if kind == "deduplicator" else 4)
    workflow = yaml.safe_load(Path(".github/workflows/ci.yml").read_text())
    assert {"run": "pytest"} in workflow["jobs"]["check"]["steps"]


@pytest.mark.parametrize("name", ["acme", "Acme.Ops", "3d-ops", "dj-a", "my_url-filter"])
def test_any_valid_name_makes_a_usable_pack(bench, cli, name):
    cli("pack", "new", name, "--no-input")
    bench.unpack(build(name, bench.wheels))
    assert load_recipe(f"{name}/recipe.yaml").plan.body[-1].pack == Project.at(Path(name)).name


def test_it_asks_for_the_kind_and_the_inter_vars(bench, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("sorter\nmapper\nwrods\nlines\n"))
    out = cli("pack", "new", "dj-acme").out
    assert "'sorter' is none of these" in out
    assert "'wrods' is not in the list" in out
    assert list(Project.at(Path("dj-acme")).groups["dj.shares.lines"]) == ["acme_mapper"]
    assert "--no-input" in cli("pack", "new", "dj-other", status=2).err
    assert not Path("dj-other").exists()


def test_sharing_another_packs_inter_var_requires_that_pack(bench, cli):
    bench.install("dj-clauses", an_inter_var(), "2.1")
    cli("pack", "new", "dj-new", "--shares", "clauses", "--no-input")
    cli("pack", "new", "dj-old", "--no-input")
    cli("pack", "add", "deduplicator", "clause_dedup", "--shares", "clauses", "--path", "dj-old")
    for folder in ("dj-new", "dj-old"):
        assert Project.at(Path(folder)).document["project"]["dependencies"] == ["dj-clauses>=2.1"]
    cli("pack", "check", "dj-old", "--op", "clause_dedup")


def test_sync_follows_the_classes_and_keeps_the_rest(bench, cli):
    cli("pack", "new", "dj-acme", "--no-input")
    pyproject, module = Path("dj-acme/pyproject.toml"), Path("dj-acme/src/dj_acme/acme_filter.py")
    own = '\n# Mine.\n[project.entry-points."dj.hooks"]\nmine = "dj_acme"\n'
    pyproject.write_text(pyproject.read_text() + own)
    assert cli("pack", "sync", "dj-acme").out == "Up to date.\n"
    module.write_text(module.read_text().replace("Words", "Lines"))
    bench.forget()
    assert "install it again" in cli("pack", "sync", "dj-acme").out
    assert set(Project.at(Path("dj-acme")).groups) == {"dj.ops", "dj.shares.lines", "dj.hooks"}
    assert "# Mine.\n" in pyproject.read_text()
    assert "\n\n\n" not in pyproject.read_text()


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("new dj-acme --no-input", "exists"),
        ("new {{x}} --no-input", "cannot name a pack"),
        ("new dj-core --no-input", "is taken"),
        ("new plugins --no-input", "is taken"),
        ("new other --op words_num_filter --no-input", "dj-fusion has 'words_num_filter'"),
        ("new other --shares wordz --no-input", "Did you mean 'words'?"),
        ("add filter acme_filter --path dj-acme", "has 'acme_filter' already"),
        ("add filter Bad-Name --path dj-acme", "cannot name an op"),
        ("add filter class --path dj-acme", "reserved"),
        ("add filter words --path dj-acme", "reserved"),
        ("add llm titles --shares words --path dj-acme", "drop --shares"),
        ("add filter fine_filter", "has no pyproject.toml"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(bench, cli, command, problem):
    def files():
        return {p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.suffix != ".pyc"}

    cli("pack", "new", "dj-acme", "--no-input")
    before = files()
    assert problem in cli("pack", *command.split(), status=2).err
    assert files() == before


def test_plain_cookiecutter_makes_the_same_pack(bench, cli, monkeypatch):
    def files(folder):
        found = (p for p in Path(folder).rglob("*") if p.is_file() and p.suffix != ".pyc")
        return {path.relative_to(folder): path.read_text() for path in found}

    monkeypatch.setenv("HOME", str(bench.root))
    Path(".cookiecutterrc").write_text("default_context: {kind: mapper}")
    cli("pack", "new", "ours/dj-acme", "--no-input")
    assert not Path(".cookiecutter_replay").exists()
    tool("cookiecutter", TEMPLATE, "--no-input", "--default-config", "-o", "plain", cwd=".")
    assert files("plain/dj-acme") == files("ours/dj-acme")
