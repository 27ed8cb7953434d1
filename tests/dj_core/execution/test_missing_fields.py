"""A field that no row has and no op writes never gives a wrong result in silence."""

from pathlib import Path

import pytest

from dj_core import Mapper, Pipeline, UsageError, Writes, branch, loop
from tests.support.files import read_jsonl, write_jsonl
from tests.support.formats import convert, saved

ROWS = [{"text": "one two " * n, "score": n, "tags": [{"n": n}]} for n in range(1, 400)]
LENGTHS = {"text_length_filter": {"min_len": 1}}


def top(field):
    return {"topk_specified_field_selector": {"field_key": field, "topk": 2}}


@pytest.mark.parametrize(
    ("op", "says"),
    [
        (top("scroe"), "'scroe'"),
        (top("stats.text_len"), "written __dj__stats__.text_len"),
        (top("tags.0.n"), r"is written tags\[0\].n"),
        (top("tags[0].m"), r"'tags\[0\].m', which no row has"),
        (top("tags[*].m"), r"'tags\[\*\].m', which no row has"),
        (top("tags[?n==one].n"), "in single quotes"),
        (top("length(tags)"), "computes a value"),
        ({"text_length_filter": {"text_key": "tags[*].name"}}, r"'tags\[\*\].name'"),
        ({"clean_email_mapper": {"text_key": "tags[-1.name"}}, "not valid JMESPath"),
        (branch("3 in tags[*].m", [LENGTHS]), r"if reads 'tags\[\*\].m'"),
        ({"key_value_grouper": {"group_by_keys": ["score", "lang"]}}, "'lang'"),
        ({"frequency_specified_field_selector": {"field_key": "lang", "topk": 1}}, "'lang'"),
        ({"specified_numeric_field_filter": {"field_key": "meta.n"}}, "'meta.n'"),
        ({"general_field_filter": {"filter_condition": "stats.num_words > 2"}}, "num_words"),
        (branch("score > 1 and flag", [LENGTHS]), "if reads 'flag'"),
        (loop("stats.text_ln > 5", [LENGTHS]), "while reads .*text_ln"),
    ],
)
def test_a_selector_or_a_condition_is_refused(op, says):
    with pytest.raises(UsageError, match=says):
        convert(write_jsonl("in.jsonl", ROWS), "res.jsonl", LENGTHS, op, np=2)
    assert not Path("res.jsonl").exists()


def test_the_run_continues_once_the_field_is_called_optional():
    with pytest.raises(UsageError, match="optional_fields"):
        convert(write_jsonl("in.jsonl", ROWS), "res.jsonl", top("rank"))
    report = convert("in.jsonl", "res.jsonl", top("rank"), optional_fields="rank")
    assert (report.rows_resumed, read_jsonl("res.jsonl")) == (len(ROWS), ROWS[:2])


class Flagging(Mapper):
    flag_key: Writes[str] = "flag"

    def process(self, row):
        return {}


@pytest.mark.parametrize(
    "ops",
    [
        [top("rare")],
        [top("tags[0].n"), top("tags[*].n")],
        [{"text_length_filter": {"min_len": 2}}, "document_deduplicator", top("rare")],
        [LENGTHS, top("__dj__stats__.text_len")],
        [Flagging(), branch("flag", [LENGTHS])],
        [branch("score < 0", [branch("absent", [LENGTHS])])],
    ],
)
def test_one_row_or_a_declared_write_is_enough(ops, caplog):
    convert(write_jsonl("in.jsonl", [*ROWS, {"text": "a", "rare": 1}]), "res.jsonl", *ops, np=2)
    assert not caplog.text


@pytest.mark.parametrize(
    ("ops", "kind"),
    [
        (["image_shape_filter"], "image"),
        (["audio_size_filter"], "audio"),
        (["video_deduplicator"], "video"),
        (["image_shape_filter", {"image_resize_mapper": {"max_side": 9}}], "image"),
        (["image_blur_mapper"], "image"),
        (["audio_resample_mapper", "audio_size_filter"], "audio"),
        (["audio_split_by_silence_mapper"], "audio"),
        (["video_split_by_scene_mapper"], "video"),
        (["video_extract_frames_mapper"], "video"),
    ],
    ids=str,
)
def test_a_media_op_warns_of_a_column_that_no_row_has(ops, kind, caplog):
    field = f"{kind}s"
    assert convert(write_jsonl("in.jsonl", ROWS), "res.jsonl", *ops).rows_out == len(ROWS)
    assert caplog.text.count(f"'{field}', which no row has") == 1
    assert f"Set {kind}_key to the name that the rows use" in caplog.text
    caplog.clear()
    convert(write_jsonl("in.jsonl", [*ROWS, {field: []}]), "res.jsonl", *ops)
    assert not caplog.text


def test_a_mapper_warns_of_a_path_without_any_match(caplog):
    mapper = {"clean_email_mapper": {"text_key": "tags[1].name"}}
    assert convert(write_jsonl("in.jsonl", ROWS), "res.jsonl", mapper).rows_out == len(ROWS)
    assert "'tags[1].name', which no row has" in caplog.text


def test_rows_in_memory_get_a_warning(caplog):
    Pipeline([top("scroe")]).process(ROWS)
    assert "'scroe', which no row has" in caplog.text


def test_an_if_with_an_else_only_warns_of_a_field_that_no_row_has(caplog):
    branches = {"then": ["text_length_filter"], "else": ["whitespace_normalization_mapper"]}
    source = saved("in.jsonl", '{"text": " a"}\n')
    report = convert(source, "res.jsonl", {"if": {"condition": "lang == 'zh'", **branches}})
    assert report.rows_out == 1
    assert "if reads 'lang', which no row has" in caplog.text
