"""Indexes, search, and what an install would run. tests/test_installed.py runs the installers."""

import hashlib
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from dj_core import Pipeline, UsageError
from dj_plugins.market.catalogue import config_file, read_catalogue
from dj_plugins.market.choose import choices_for
from tests.support.packs import a_command, a_filter, an_inter_var, build, served

USER = "from dj_clauses import Clauses\n" + a_filter("ClauseFilter", shares="Clauses")


@pytest.fixture
def index(bench, cli):
    """Builds the site from the wheels that there are by then."""
    return lambda site="site": cli("index", "build", bench.wheels, "--out", site) and site


def found(cli, *arguments):
    return [hit["name"] for hit in json.loads(cli("pack", "search", *arguments, "--json").out)]


def chosen(*lines, indexes=("site",)):
    return [f"{choice.name} {choice.version}" for choice in choices_for(lines, indexes)]


def proposal(cli, monkeypatch, *arguments):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    declined = cli("pack", *arguments, status=1)
    assert "nothing was changed" in declined.err
    return declined.out


def test_an_index_describes_wheels_without_running_them(bench, index):
    folder = bench.folder("dj-acme", a_filter(), description="Quiet rows.")
    (folder / "dj_acme/__init__.py").write_text("open('ran', 'w')")
    wheel = build(folder, bench.wheels)
    bench.forget()
    (release,) = read_catalogue(index())
    assert not Path("ran").exists()
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert (release.name, release.summary, release.sha256) == ("dj-acme", "Quiet rows.", digest)
    op = release.ops["shout_filter"]
    assert (op.kind, op.shares, op.params["limit"]["default"]) == ("filter", ["words"], 3)
    assert f"{wheel.name}#sha256={digest}" in Path("site/simple/dj-acme/index.html").read_text()


def test_a_rebuild_withdraws_wheels_and_leaves_other_files(bench, index):
    gone = bench.wheel("dj-gone", a_filter())
    bench.wheel("dj-acme", a_filter())
    index()
    Path("site/CNAME").write_text("mine")
    gone.unlink()
    assert [release.name for release in read_catalogue(index())] == ["dj-acme"]
    assert not list(Path("site").rglob("*gone*"))
    assert Path("site/CNAME").read_text() == "mine"


def test_a_build_refuses_bad_wheels_and_other_peoples_sites(bench, cli):
    def refusal(out="site"):
        return cli("index", "build", bench.wheels, "--out", out, status=2).err

    assert "no folder with wheels" in refusal()
    wheel = bench.wheel("dj-acme", a_filter())
    Path("index.html").write_text("mine")
    assert "would be lost" in refusal(".")
    wheel.with_name("dj_cut-1.0-py3-none-any.whl").write_bytes(wheel.read_bytes()[:99])
    wheel.with_name("dj_renamed-1.0-py3-none-any.whl").write_bytes(wheel.read_bytes())
    message = refusal()
    assert "dj_cut-1.0-py3-none-any.whl is no usable wheel" in message
    assert "its metadata is that of dj-acme 1.0" in message
    assert not Path("site").exists()


def test_search_by_word_kind_and_inter_var(bench, cli, index):
    bench.install("dj-clauses", an_inter_var())
    bench.wheel("dj-user", USER)
    bench.wheel("dj-acme", a_filter())
    with served(index()) as url:
        assert found(cli, "CLAUSE", "--index", url) == ["clauses", "clause_filter"]
        assert found(cli, "quiet", "shout", "--index", f"{url}/index.html") == ["shout_filter"]
        assert found(cli, "clause", "--kind", "inter-var", "--index", url) == ["clauses"]
        sharers = found(cli, "--inter-var", "words", "--index", url)
        assert {"shout_filter", "words_num_filter"} <= set(sharers)
        assert "clause_filter" not in sharers
        out = cli("pack", "search", "shout", "--index", url).out
        assert f"dj pack install dj-acme --index {url}" in out
        assert "an index is a folder" in cli("pack", "search", "--index", f"{url}/x", status=2).err
    assert found(cli, "clause") == ["clauses"]


@pytest.mark.parametrize("through", ["variable", "file"])
def test_a_configured_index_answers_an_unknown_op(bench, cli, index, monkeypatch, through):
    bench.wheel("dj-acme", a_filter())
    indexes = ["absent", index()]
    if through == "variable":
        monkeypatch.setenv("DJ_INDEX", " ".join(indexes))
    else:
        config_file().parent.mkdir(parents=True)
        config_file().write_text(f"indexes = {indexes}")
    with pytest.raises(UsageError, match="dj pack install dj-acme --index site"):
        Pipeline(["shout_filter"])
    with pytest.raises(UsageError, match="dj pack install 'dj-acme>=1' --index site"):
        Pipeline([], requires=["dj-acme>=1"])
    assert "dj pack install dj-acme" in cli("ops", "shout_filter", status=2).err
    assert found(cli, "shout") == ["shout_filter"]


def test_a_packs_text_cannot_drive_the_terminal(bench, cli, index):
    doc = "Loud \x1b[2J\x07\u202e\x9b text."
    wheel = bench.wheel("dj-acme", a_filter(doc=doc))
    outputs = [cli("pack", "search", "loud", "--index", index()).out]
    bench.unpack(wheel)
    outputs += [cli("ops", "shout_filter").out, cli("ops", "--markdown", "dj-acme").out]
    for output in outputs:
        assert "Loud \\x1b[2J\\x07\\u202e\\x9b text." in output


def test_the_newest_usable_release_is_chosen(bench, index):
    for version in ("1.9", "1.10", "2.0rc1"):
        bench.wheel("dj-acme", a_filter(), version)
    bench.wheel("dj-acme", a_filter(), "3.0", requires_python="<3.11")
    index()
    assert chosen("DJ_Acme") == ["dj-acme 1.10"]
    assert chosen("dj-acme<1.10") == ["dj-acme 1.9"]
    assert chosen("dj-acme==2.0rc1") == ["dj-acme 2.0rc1"]
    for line, problem in {
        "dj-acme==3.0": "needs Python <3.11",
        "dj-acme>5": "only 3.0, 2.0rc1",
        "dj-acne": "Did you mean 'dj-acme'",
        "--pre": "no pack's name",
    }.items():
        with pytest.raises(UsageError, match=problem):
            chosen(line)


def test_a_name_belongs_to_the_first_index_that_has_it(bench, index):
    wheel = bench.wheel("dj-acme", a_filter(), "1.0")
    index("first")
    wheel.unlink()
    bench.wheel("dj-acme", a_filter(), "2.0")
    assert chosen("dj-acme", indexes=["first", index("second")]) == ["dj-acme 1.0"]


def test_packs_come_from_the_index_and_never_from_the_registry(bench, cli, index, monkeypatch):
    base = bench.wheel("dj-clauses", an_inter_var(), "1.0")
    newer = bench.wheel("dj-clauses", an_inter_var(), "2.0")
    bench.wheel("dj-user", USER, dependencies=["dj-clauses<2", "absent-library"])
    out = proposal(cli, monkeypatch, "install", "dj-user", "--index", index())
    libraries, packs = out.partition("This will run:\n")[2].splitlines()[:2]
    assert libraries.endswith(" absent-library")
    assert " --no-deps 'dj-user @ file://" in packs
    assert f"{base.name}#sha256={hashlib.sha256(base.read_bytes()).hexdigest()}" in packs
    assert "A pack is code" in out
    base.unlink()
    newer.unlink()
    refusal = cli("pack", "install", "dj-user", "--index", index(), "--yes", status=2).err
    assert "the pack that defines 'clauses'" in refusal


def test_clashes_and_dependants_are_told_first(bench, cli, index, monkeypatch):
    bench.install("dj-clauses", an_inter_var())
    bench.install("dj-user", USER, dependencies=["dj-clauses"])
    bench.wheel("dj-acme", a_filter("ClauseFilter"))
    out = proposal(cli, monkeypatch, "install", "dj-acme", "--index", index())
    assert "dj-acme and dj-user both offer clause_filter" in out
    assert "dj-user needs dj-clauses" in proposal(cli, monkeypatch, "remove", "dj-clauses")
    assert "--yes" in cli("pack", "remove", "dj-user", status=2).err
    assert "the engine itself" in cli("pack", "remove", "dj-fusion", "--yes", status=2).err
    assert cli("pack", "install", "dj-user", "--index", "site").out == "Already installed.\n"


def test_a_changed_wheel_is_refused_by_its_hash(bench, cli, index):
    wheel = bench.wheel("dj-acme", a_filter())
    with zipfile.ZipFile(Path(index(), "files", wheel.name), "a") as archive:
        archive.writestr("dj_acme/more.py", "")
    refused = cli("pack", "install", "dj-acme", "--index", "site", "--yes", status=1)
    assert f"but should be {hashlib.sha256(wheel.read_bytes()).hexdigest()}" in refused.err
    assert "This will run" not in refused.out


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade dj-fusion"),
        ('"name": "dj-acme"', '"name": "--user"', "is no catalogue"),
        ('"sha256": "', '"sha256": "x', "is no catalogue"),
        ('"version": "1.0"', '"version": "new"', "is no catalogue"),
        ('"url": "files/', '"url": "file:///files/', "points at a file on this machine"),
        ("{", "<html>", "is no catalogue"),
    ],
)
def test_a_bad_catalogue_is_refused(bench, index, old, new, problem):
    bench.wheel("dj-acme", a_filter())
    catalogue = Path(index(), "catalogue.json")
    catalogue.write_text(catalogue.read_text().replace(old, new))
    with served("site") as url, pytest.raises(UsageError, match=problem):
        read_catalogue(url)


def test_a_pack_of_commands_is_listed_and_found(bench, cli, index):
    bench.wheel("dj-acme", a_command("pack greet"))
    assert found(cli, "politely", "--kind", "command", "--index", index()) == ["pack greet"]
    assert "Commands: pack greet" in Path("site/index.html").read_text()


def test_search_finds_parameters_and_holds_back_mere_mentions(bench, cli):
    assert found(cli, "rep_len") == ["character_repetition_filter", "word_repetition_filter"]
    assert found(cli, "document_deduplicator")[0] == "document_deduplicator"
    assert "document_minhash_deduplicator" in found(cli, "hash", "duplicates")
    assert "alphanumeric_filter" not in found(cli, "data")
    assert "alphanumeric_filter" in found(cli, "data", "--all")
    assert "more only mention it; --all" in cli("pack", "search", "data").out


def test_a_newer_engine_is_offered_through_pip(bench, cli, index, engine_wheel, monkeypatch):
    bench.wheels.mkdir()
    shutil.copy(engine_wheel, bench.wheels)
    monkeypatch.setenv("DJ_INDEX", index())
    assert found(cli, "words_num_filter") == ["words_num_filter"]
    wheel = Path("site/files", engine_wheel.name).resolve()
    with pytest.raises(UsageError, match=re.escape(f"pip install {wheel.as_uri()}")):
        Pipeline([], requires=["dj-fusion>=99"])


def test_a_build_warns_of_the_packs_that_it_lacks(bench, index, caplog):
    def warnings():
        caplog.clear()
        index()
        return caplog.text

    bench.install("dj-clauses", an_inter_var(), "1.0")
    bench.wheel("dj-user", USER, dependencies=["DJ_Clauses>=1", "dj-fusion", "numpy"])
    bench.wheel("dj-top", a_filter(), dependencies=["dj-user", "dj-old; python_version < '3'"])
    assert warnings() == ""
    next(bench.wheels.glob("dj_clauses-*")).unlink()
    lacking = warnings()
    assert "dj-user needs dj-clauses>=1, and this index lacks it" in lacking
    assert "dj-user uses the inter-var 'clauses'" in lacking
    assert "dj-top needs dj-user, which needs dj-clauses>=1" in lacking
    bench.wheel("dj-clauses", an_inter_var(), "0.5")
    assert "needs dj-clauses>=1, but this index has only 0.5" in warnings()
