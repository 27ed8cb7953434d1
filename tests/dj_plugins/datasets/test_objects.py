"""Hugging Face datasets, taken and returned."""

import io
import itertools
import pickle
import wave
from pathlib import Path

import datasets
import pytest
from PIL import Image

from dj_core import STATS, Dataset, DjError, Mapper, UsageError, run
from dj_core.packs.registry import Registry
from dj_plugins.text.word_filters import WordsNumFilter
from tests.support.files import read_jsonl, write_jsonl
from tests.support.ops import (
    CountMapper,
    FieldGrouper,
    LongestSelector,
    ReplaceMapper,
    SplitMapper,
    TokenCountFilter,
    TokenSetDeduplicator,
)

TEXTS = ["a b", "a", "b a", "a b c|d e"]
FEATURES = datasets.Features(
    text=datasets.Value("large_string"),
    label=datasets.ClassLabel(names=["no", "yes"]),
    small=datasets.Value("int8"),
    grid=datasets.Array2D((1, 2), "float32"),
    image=datasets.Image(),
    audio=datasets.Audio(decode=False),
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(160))
    return {"bytes": file.getvalue(), "path": None}


@pytest.fixture
def table():
    columns = {
        "text": TEXTS,
        "label": [0, 1, 0, 1],
        "small": [1, 2, None, 4],
        "grid": [[[n, 0.5]] for n in range(4)],
        "image": [Image.new("RGB", (width, 4)) for width in (8, 8, 2, 16)],
    }
    plain = datasets.Features({name: FEATURES[name] for name in columns})
    sounds = datasets.Dataset.from_dict({"audio": [silence()] * 4})
    both = [datasets.Dataset.from_dict(columns, plain), sounds]
    return datasets.concatenate_datasets(both, axis=1).cast_column("audio", FEATURES["audio"])


@pytest.mark.parametrize("executor", ["default", "datasets"])
def test_features_are_kept(table, executor):
    ops = [
        TokenCountFilter(min_num=2),
        {"image_shape_filter": {"min_width": 4}},
        {"audio_duration_filter": {"max_duration": 1}},
        SplitMapper(),
        CountMapper(),
        LongestSelector(),
    ]
    done = Dataset(table, image_key="image", audio_key="audio").process(ops, executor_type=executor)
    result = done.data
    assert result.features == {**FEATURES, "count": datasets.Value("int64")}
    assert result.select_columns(["text", "label", "small", "grid", "count"]).to_list() == [
        {"text": "a b c", "label": 1, "small": 4, "grid": [[3, 0.5]], "count": 3},
        {"text": "a b", "label": 0, "small": 1, "grid": [[0, 0.5]], "count": 2},
        {"text": "d e", "label": 1, "small": 4, "grid": [[3, 0.5]], "count": 2},
    ]
    assert [row["image"].width for row in result] == [16, 8, 16]
    assert result[0]["audio"] == silence()
    assert [stats["tokens"] for stats in done.stats] == [4, 2, 4]
    assert done.stats[0]["audio_duration"] == [0.01]


def test_an_op_returns_the_kind_that_it_was_given(table):
    table.save_to_disk("saved")
    given = datasets.load_from_disk("saved").select([3, 1, 0]).with_format("numpy", ["small"])
    result = TokenCountFilter(min_num=2).run(given, keep_stats_in_res_ds=True)
    assert result.cache_files
    assert pickle.loads(pickle.dumps(result))[:]["small"].tolist() == [4, 1]
    assert list(result.with_format(None)[STATS]) == [{"tokens": 4}, {"tokens": 2}]
    nothing = TokenCountFilter(min_num=9).run(table)
    assert (len(nothing), nothing.features) == (0, FEATURES)
    assert TokenCountFilter().run(nothing).features == FEATURES


def test_a_group_holds_lists_of_the_features(table):
    result = FieldGrouper(field_key="label").run(table.select_columns(["label", "image"]))
    assert [[image.width for image in row["image"]] for row in result] == [[8, 2], [8, 16]]


def test_each_split_is_processed_by_itself(table):
    splits = datasets.DatasetDict(train=table, test=table.select([2])).select_columns("text")
    done = Dataset(splits).process(TokenSetDeduplicator(), export_path="out/res.jsonl")
    assert isinstance(done.data, datasets.DatasetDict)
    assert done.data.num_rows == {"train": 3, "test": 1}
    assert read_jsonl("out/res-test.jsonl") == [{"text": "b a"}]
    assert done.splits["train"].report.rows_in == 4
    with pytest.raises(UsageError, match="has the splits 'train', 'test'"):
        list(done)


def test_the_fingerprint_follows_rows_parameters_and_pack_versions(table, monkeypatch):
    def fingerprint(data=table, min_num=2, **settings):
        return WordsNumFilter(min_num=min_num).run(data, **settings)._fingerprint

    plain = fingerprint()
    assert fingerprint() == fingerprint(np=1) == plain
    assert fingerprint(table.select([0, 1, 2, 3, 1])) != plain
    assert fingerprint(min_num=0) != fingerprint(min_num=1)
    start = Registry.__init__

    def upgraded(self, *arguments, **options):
        start(self, *arguments, **options)
        vars(self.packs["dj-fusion"])["version"] = "99"

    monkeypatch.setattr(Registry, "__init__", upgraded)
    assert fingerprint() != plain


def test_rows_that_arrow_cannot_hold_are_not_lost(table):
    class Mixed(Mapper):
        def process(self, row):
            return {"mixed": row["small"] or "none"}

    done = Dataset(table).process(Mixed())
    with pytest.raises(DjError, match="field 'mixed' holds both"):
        _ = done.data
    assert [row["mixed"] for row in done] == [1, 2, "none", 4]


def test_fields_of_mixed_types_are_values_to_ops_and_in_the_output():
    rows = [
        {"text": "a b", "meta": {"lang": "en"}, "n": 1, "parts": [{"a": 1}, {"b": "x"}]},
        {"text": "c", "meta": {"tags": [1]}, "n": "one", "parts": []},
    ]
    write_jsonl("corpus/train.jsonl", rows)
    assert by_name("corpus") == rows
    given = datasets.Dataset.from_json("corpus/train.jsonl")
    english = {"specified_field_filter": {"field_key": "meta.lang", "target_value": ["en"]}}
    done = Dataset(given).process([english, CountMapper(field_key="meta.count")])
    assert done.data.features == given.features
    assert list(done.data) == [{**rows[0], "meta": {"lang": "en", "count": 2}}]


def endless():
    for number in itertools.count():
        yield {"text": "untokenisable" if number == 300 else "a " * (number % 3), "n": number}


def test_a_stream_is_processed_as_it_is_read():
    first = Dataset(datasets.IterableDataset.from_generator(endless)).process(TokenCountFilter())
    second = first.process(ReplaceMapper(old="a", new="b"), keep_stats_in_res_ds=True)
    assert isinstance(second.data, datasets.IterableDataset)
    rows = list(second.data.take(300))
    assert [row["n"] for row in rows] == [n for n in range(450) if n % 3]
    assert rows[1] == {"text": "b b ", "n": 2, STATS: {"tokens": 2}}
    assert [(error["line"], error["op"]) for error in first.errors] == [(301, "token_count_filter")]
    assert first.report.rows_out == second.report.rows_in >= 300
    assert list(itertools.islice(second, 300)) == rows


@pytest.mark.parametrize("last", [TokenCountFilter(max_num=3), LongestSelector(top=2)])
def test_a_stream_keeps_its_features_and_shards(table, last):
    done = Dataset(table.to_iterable_dataset(2)).process([TokenCountFilter(min_num=2)])
    stream = pickle.loads(pickle.dumps(done.process([CountMapper(), last]).data))
    assert stream.features == {**FEATURES, "count": datasets.Value("int64")}
    assert stream.num_shards == 2
    expected = [(2, 8), (2, 2)] if isinstance(last, TokenCountFilter) else [(4, 16), (2, 8)]
    assert [(row["count"], row["image"].width) for row in stream] == expected


@pytest.mark.parametrize("settings", [{}, {"np": 1}])
def test_a_stream_of_which_nothing_is_kept(table, settings):
    streams = datasets.IterableDatasetDict(train=table.to_iterable_dataset())
    result = TokenCountFilter(min_num=9).run(streams, **settings)
    assert isinstance(result, datasets.IterableDatasetDict)
    assert (list(result["train"]), result["train"].features) == ([], FEATURES)


def by_name(path, ops=(), **options):
    config = {"type": "remote", "source": "huggingface", "path": path, **options}
    run({"dataset": {"configs": [config]}, "export_path": "out/res.jsonl", "process": list(ops)})
    return read_jsonl("out/res.jsonl")


def test_a_dataset_is_loaded_by_name():
    rows = [{"text": text, "images": [f"{len(text)}.png"]} for text in TEXTS]
    write_jsonl("corpus/train.jsonl", rows)
    write_jsonl("corpus/test.jsonl", rows[:1])
    assert by_name("corpus", split="test") == rows[:1]
    assert by_name("corpus", split="train", streaming=True, limit=2) == rows[:2]
    datasets.DatasetDict(only=datasets.Dataset.from_list(rows)).save_to_disk("saved")
    for width in (1, 3, 9):
        Image.new("RGB", (width, 4)).save(f"saved/{width}.png")
    assert by_name("saved", [{"image_shape_filter": {"min_width": 4}}], limit=9) == rows[3:]


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("corpus", {}, "has the splits train, test; name one with split"),
        ("corpus", {"split": "dev"}, "cannot load the Hugging Face dataset 'corpus'.*dev"),
        ("corpus", {"splits": "test"}, "Did you mean 'split'"),
        ("corpus", {"limit": "all"}, "must be a number of rows"),
        ("nobody/nothing", {}, "Downloads are off"),
    ],
)
def test_a_dataset_that_cannot_be_loaded(path, options, message):
    for split in ("train", "test"):
        write_jsonl(f"corpus/{split}.jsonl", [{"text": "a"}])
    with pytest.raises(UsageError, match=message):
        by_name(path, **options)
    assert not Path("out").exists()
