"""Ranges and lists in braces, in local paths."""

import subprocess

import pytest

from dj_core import UsageError
from dj_core.io.braces import expanded
from tests.support.formats import convert, jsonl, read, saved


def texts(path="", **settings):
    return [row["text"] for row in read(path, **settings).rows]


@pytest.fixture
def files():
    for name in ["08", "09", "10", "11", "a/1", "b/1", "{1,2}"]:
        saved(f"in/{name}.jsonl", jsonl([{"text": name}]))


def test_braces_expand_as_in_bash():
    paths = ["{08..11}", "{8..11}x{a,b}", "{3..1}", "{0..9..4}", "{0..010}", "a{,b{1..2},c}d"]
    paths += ["{a}{1,2}", "{{a,b}", "{a,b}}", "{}", "{1..}", "{a,{b}}", "{x{1..2}}", "{0..0}"]
    script = "\n".join(f"echo {path}" for path in paths)
    lines = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
    assert [" ".join(expanded(path)) for path in paths] == lines.splitlines()


def test_the_query_of_a_url_stays():
    assert list(expanded("http://h/{1..2}?q={a,b}")) == [f"http://h/{n}?q={{a,b}}" for n in "12"]


def test_files_folders_and_globs_are_read_in_the_order_given(files):
    assert texts("in/{10..08}.jsonl") == ["10", "09", "08"]
    assert texts("in/{b,a}") == texts("in/{b,a}/*.jsonl") == ["b/1", "a/1"]
    assert texts("in/{08,09}.jsonl in/{10..11}.jsonl") == ["08", "09", "10", "11"]
    mix = {"configs": [{"path": "in/{08..11}.jsonl"}], "max_sample_num": 4}
    assert texts(dataset=mix) == ["08", "09", "10", "11"]


def test_a_file_with_braces_in_its_name_is_read(files):
    assert texts("in/{1,2}.jsonl") == ["{1,2}"]


def test_a_missing_member_is_named(files):
    with pytest.raises(UsageError, match=r"\{08..99\}.*'in/12\.jsonl' does not exist"):
        read("in/{08..99}.jsonl")


@pytest.mark.parametrize("path", ["{0..999999999999}", "{0..999}" * 3, "{a,b}" * 40, "{,}" * 9000])
def test_too_many_paths_are_refused(path):
    with pytest.raises(UsageError, match="more than 1,000,000 paths"):
        read(f"{path}.tar")


def test_an_output_may_lie_beside_the_members_but_not_replace_one(files):
    assert convert("in/{08..11}.jsonl", "in/res.jsonl").rows_out == 4
    with pytest.raises(UsageError, match="would replace the input"):
        convert("in/{08..11}.jsonl", "in/10.jsonl")


def test_a_member_that_is_being_published_is_refused(files):
    saved("in/10.jsonl.INCOMPLETE", "")
    assert texts("in/{08..09}.jsonl") == ["08", "09"]
    with pytest.raises(UsageError, match="is incomplete"):
        read("in/{08..11}.jsonl")
