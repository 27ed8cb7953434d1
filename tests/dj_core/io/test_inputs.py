"""Folders, globs, lists, mixing and validators."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest

from dj_core import UsageError
from dj_core.io import sampling
from tests.support.files import read_jsonl
from tests.support.formats import convert, errors_of, jsonl, read, saved


def named(*names):
    for name in names:
        row = jsonl([{"text": name}])
        saved(name, gzip.compress(row) if name.endswith("gz") else row)


def texts(*arguments, **settings):
    return [row["text"] for row in read(*arguments, **settings).rows]


def test_a_folder_gives_its_data_files_in_order_and_tells_what_it_skipped(caplog):
    named("d/b.jsonl", "d/a/z.JSON", "d/c.jsonl.gz", "d/player_stats.jsonl", "far/x.jsonl")
    named("d/.hidden.jsonl", "d/.git/x.json", "d/_SUCCESS", "d/README.md", "d/photo.png")
    saved("d/e.csv", "text\nfrom csv\n")
    os.symlink("../far", "d/link")
    os.symlink(".", "d/loop")
    expected = ["d/a/z.JSON", "d/b.jsonl", "d/c.jsonl.gz"]
    assert texts("d") == [*expected, "from csv", "far/x.jsonl", "d/player_stats.jsonl"]
    assert "Skipped 2 other file(s) in d (.md, .png)" in caplog.text


def test_the_folder_of_an_earlier_output_gives_only_its_rows():
    saved("a.jsonl", b'{"text": "a"}\nbad\n')
    convert("a.jsonl", "out/res.jsonl", keep_rejects=True)
    assert texts("out") == texts("out/*") == texts("out/**/*.jsonl") == ["a"]


def test_suffixes_choose_files_and_unknown_ones_are_text():
    named("d/a.jsonl", "d/b.jsonl.gz", "d/c.json")
    saved("d/d.PY", "print()")
    saved("d/e.zig", "const x")
    assert texts("d", suffixes="jsonl") == ["d/a.jsonl", "d/b.jsonl.gz"]
    assert texts("d", suffixes=[".py", ".zig"]) == ["print()", "const x"]
    with pytest.raises(UsageError, match=r"ends in \.csv"):
        read("d", suffixes=["csv"])


def test_a_folder_of_text_skips_its_pictures():
    saved("d/a.md", "one")
    saved("d/b.png", b"\x89PNG")
    assert texts("d") == ["one"]


def test_globs_and_lists(caplog):
    named("d/1.jsonl", "d/e/2.jsonl", "d/3.json", "with space.jsonl")
    assert texts("d/*.jsonl") == ["d/1.jsonl"]
    assert texts("d/**/*.jsonl") == ["d/1.jsonl", "d/e/2.jsonl"]
    assert texts("with space.jsonl") == texts(Path("with space.jsonl")) == ["with space.jsonl"]
    assert texts(f"file://{Path.cwd()}/d/3.json") == ["d/3.json"]
    assert texts("d/3.json d/e") == ["d/3.json", "d/e/2.jsonl"]
    assert not caplog.text
    assert texts("0.5 d/3.json 0.25 'with space.jsonl'") == ["d/3.json", "with space.jsonl"]
    assert "dataset:" in caplog.text


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("", "set dataset_path"),
        ("dta.jsonl", "Did you mean 'data.jsonl'"),
        ("data.jsonl gone.jsonl", "'gone.jsonl' does not exist"),
        ("*.csv", "does not exist"),
        ("empty", "holds no data file"),
        ("book.xlsx", "read_options: {format"),
        ("links", "links/a.jsonl"),
    ],
)
def test_nothing_to_read_is_refused(path, says):
    named("data.jsonl")
    saved("book.xlsx", b"PK\3\4")
    os.mkdir("empty")
    os.mkdir("links")
    os.symlink("gone", "links/a.jsonl")
    with pytest.raises(UsageError) as refusal:
        read(path)
    assert says in str(refusal.value)


def test_errors_name_each_files_own_line():
    saved("d/a.jsonl", b'{"text": "a"}\n' * 900 + b"bad\n")
    saved("d/b.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 700 + b'{"text": 5}\n'))
    report = convert("d", "res.jsonl", "text_length_filter", np=2)
    found = [(error["file"], error["line"]) for error in errors_of(report)]
    assert found == [("d/a.jsonl", 901), ("d/b.jsonl.gz", 701)]


def mix(total, **weights):
    configs = [{"type": "local", "path": f"{n}.jsonl", "weight": w} for n, w in weights.items()]
    return {"max_sample_num": total, "configs": configs}


@pytest.mark.parametrize("piece_bytes", [20, 1 << 20])
def test_max_sample_num_draws_by_weight_and_repeats_a_small_source(piece_bytes, monkeypatch):
    monkeypatch.setattr(sampling, "_PIECE_BYTES", 100)
    saved("a.jsonl", jsonl({"text": n} for n in range(200)))
    saved("b.jsonl", jsonl({"text": n} for n in range(4)))
    found = read(
        "",
        piece_bytes,
        dataset=mix(41, a=3, b=1, unused=0) | {"configs": mix(0, a=3, b=1)["configs"]},
    )
    drawn = sorted(np.random.default_rng(42).permutation(200)[:31])
    drawn += [*range(4), *range(4), *sorted(np.random.default_rng(42).permutation(4)[:2])]
    assert [row["text"] for row in found.rows] == drawn
    assert found.lines == [number + 1 for number in drawn]


def test_a_drawn_bad_row_and_a_cut_are_recorded():
    saved("a.jsonl", gzip.compress(b'{"text": "a"}\nbad\n' * 10) + b"\x1f\x8b")
    report = convert("", "res.jsonl", dataset=mix(9, a=1))
    bad = sorted(n + 1 for n in np.random.default_rng(42).permutation(20)[:9] if n % 2)
    assert [error["line"] for error in errors_of(report)] == [*bad, 21]
    assert len(read_jsonl("res.jsonl")) == 9 - len(bad)
    assert report.truncated


def test_without_max_sample_num_every_row_is_read(caplog):
    named("a.jsonl", "b.jsonl")
    assert texts(dataset=mix(None, b=0.1, a=1)) == ["b.jsonl", "a.jsonl"]
    assert "max_sample_num" in caplog.text


def test_a_source_may_have_its_own_format_and_an_unknown_service_is_refused():
    saved("a.dat", "text\none\n")
    assert texts(dataset=[{"path": "a.dat", "format": "csv"}]) == ["one"]
    with pytest.raises(UsageError, match="source 'arxiv'"):
        read(dataset=[{"type": "remote", "source": "arxiv", "path": "x"}])


REQUIRED = {"type": "required_fields", "required_fields": ["meta.n"]}
TALK = {"instruction": "i", "query": "q", "response": "r"}


@pytest.mark.parametrize(
    ("validator", "good", "bad", "says"),
    [
        (REQUIRED, {"meta": {"n": 1}}, {"meta": {"n": None}}, "in 1 of the first 2 rows"),
        (
            REQUIRED | {"field_types": {"meta.n": "int"}},
            {"meta": {"n": 1}},
            {"meta": {"n": "1"}},
            "row 2, 'meta.n' is str",
        ),
        (
            {"type": "swift_messages"},
            {"messages": [{"role": "user", "content": ""}]},
            {"messages": [{"role": "bot"}]},
            "role",
        ),
        (
            {"type": "dj_conversation", "max_turns": 1},
            TALK,
            TALK | {"history": [["q", "r"]]},
            "2 turns",
        ),
    ],
)
def test_validators(validator, good, bad, says):
    saved("a.jsonl", jsonl([good, bad]))
    assert len(read("a.jsonl", validators=[validator | {"sample_size": 1}]).rows) == 2
    with pytest.raises(UsageError, match=says):
        read("a.jsonl", validators=[validator])


def test_a_validator_may_allow_missing_values():
    saved("a.jsonl", jsonl([{"meta": {"n": 1}}, {}]))
    assert len(read("a.jsonl", validators=[REQUIRED | {"allow_missing": 0.5}]).rows) == 2
