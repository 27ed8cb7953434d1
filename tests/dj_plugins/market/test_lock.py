import json
import shutil
from pathlib import Path

import pytest

from dj_core import Lock, UsageError, load_recipe
from dj_plugins.market.catalogue import read_catalogue
from dj_plugins.market.choose import locked_choices
from dj_plugins.market.install import installation
from tests.support.packs import a_filter, an_inter_var

LOCK = Path("r.lock.json")
SOURCE = "from dj_clauses import Clauses\n" + a_filter(shares="Clauses")


@pytest.fixture(autouse=True)
def locked(bench, cli):
    bench.install("dj-clauses", an_inter_var())
    bench.install("dj-acme", SOURCE)
    bench.install("dj-unused", a_filter("UnusedFilter"))
    cli("index", "build", bench.wheels, "--out", "site")
    Path("r.yaml").write_text("process: [shout_filter, words_num_filter]")
    cli("pack", "lock", "--index", "site")


def uninstall(bench, package):
    for folder in bench.site.glob(f"{package}*"):
        shutil.rmtree(folder)
    bench.forget()


def test_it_pins_the_packs_of_ops_and_of_their_inter_vars():
    lock, listed = Lock.read(LOCK), {release.name: release for release in read_catalogue("site")}
    assert list(lock.packs) == ["dj-acme", "dj-clauses", "dj-fusion"]
    assert lock.ops == {"shout_filter": "dj-acme", "words_num_filter": "dj-fusion"}
    assert lock.packs["dj-acme"].sha256 == listed["dj-acme"].sha256
    assert locked_choices(LOCK, []) == []


def test_it_settles_a_later_clash(bench):
    bench.install("dj-rival", an_inter_var() + a_filter())
    assert load_recipe("r.yaml").plan.body[0].pack == "dj-acme"
    assert load_recipe("r.yaml", {"requires": ["dj-rival"]}).plan.body[0].pack == "dj-rival"


def test_another_version_stops_the_run_until_it_is_restored_or_pinned(bench, cli):
    uninstall(bench, "dj_acme")
    bench.install("dj-acme", SOURCE, "2.0")
    with pytest.raises(UsageError, match=r"pins dj-acme 1.0, but 2.0 is.*install --locked r.yaml"):
        load_recipe("r.yaml")
    assert [(c.name, c.version) for c in locked_choices(LOCK, [])] == [("dj-acme", "1.0")]
    cli("pack", "lock", "r.yaml")
    assert load_recipe("r.yaml").plan.body[0].version == "2.0"


@pytest.mark.parametrize(
    "origin",
    [
        {"url": "file:///a.whl", "archive_info": {"hashes": {"sha256": "0" * 64}}},
        {"url": "file:///a", "vcs_info": {"vcs": "git", "commit_id": "0" * 40}},
    ],
)
def test_another_build_of_the_version_is_told_apart(bench, origin):
    (bench.site / "dj_acme-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    with pytest.raises(UsageError, match=r"but another build of 1\.0 is installed"):
        load_recipe("r.yaml")
    removing, installing = installation(locked_choices(LOCK, [])).commands
    assert ("uninstall" in removing, removing[-1]) == (True, "dj-acme")
    assert installing[-1].endswith(Lock.read(LOCK).packs["dj-acme"].sha256)


def test_a_mirror_serves_a_lock_whose_index_has_moved(bench):
    uninstall(bench, "dj_acme")
    Path("site").rename("mirror")
    (choice,) = locked_choices(LOCK, ["mirror"])
    assert choice.url.startswith(Path("mirror").resolve().as_uri())


def test_a_wheel_that_was_republished_is_refused(bench, cli, caplog):
    uninstall(bench, "dj_acme")
    shutil.rmtree("dj-acme-1.0")
    bench.wheel("dj-acme", a_filter(stat=2))
    cli("index", "build", bench.wheels, "--out", "site")
    assert "has changed, so locks that pin it will refuse it" in caplog.text
    arguments = ["pack", "install", "--locked", "r.yaml", "--index", "site", "--yes"]
    assert "its SHA-256 hash is" in cli(*arguments, status=1).err


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"format_version": 2}, "upgrade dj-fusion"), ({"packs": 1}, "write it with `dj pack lock`")],
)
def test_a_lock_that_cannot_be_read_is_never_ignored(change, problem):
    LOCK.write_text(json.dumps(json.loads(LOCK.read_text()) | change))
    with pytest.raises(UsageError, match=problem):
        load_recipe("r.yaml")


def test_a_later_dj_fusion_serves_with_a_warning_and_an_earlier_one_does_not(caplog):
    def pin(version):
        lock = json.loads(LOCK.read_text())
        lock["packs"]["dj-fusion"]["version"] = version
        LOCK.write_text(json.dumps(lock))

    pin("0.1.0")
    assert load_recipe("r.yaml").plan.body
    assert "pins dj-fusion 0.1.0, and this is" in caplog.text
    assert locked_choices(LOCK, []) == []
    pin("99")
    with pytest.raises(UsageError, match="pins dj-fusion 99"):
        load_recipe("r.yaml")
