import json

import pytest

from dj_core import Pipeline, UsageError
from tests.support import plain_filters as plain
from tests.support.plain_filters import awkward_texts, stats_of

pytestmark = pytest.mark.usefixtures("no_models")
KINDS = pytest.mark.parametrize("kind", ["stopwords", "flagged_words"])


def ratios(kind, folder, texts, **params):
    op = {f"{kind}_filter": {f"{kind}_dir": str(folder), **params}}
    return [stats[f"{kind}_ratio"] for stats in stats_of([op], texts)]


def grouped(words, sizes, join):
    runs = (words[at : at + size] for size in sizes for at in range(len(words) - size + 1))
    return [*words, *map(join.join, runs)]


@KINDS
@pytest.mark.parametrize(("sizes", "join"), [([], ""), ([2], ""), ([1, 3], " ")])
def test_the_ratio_equals_its_definition(kind, sizes, join, tmp_path):
    texts = awkward_texts(400)
    rows = [grouped(plain.words(text, lower=True), sizes, join) for text in texts]
    # Entries with capitals or punctuation at an end are in real lists, and match no word.
    listed = {word for row in rows for word in row[::7]} | {"AB", "a.", "", " ", "a b", "\ud800"}
    listed -= {"a", "ab"}
    (tmp_path / f"{kind}.json").write_text(json.dumps({"en": sorted(listed)}))
    params = {"words_aug_group_sizes": sizes, "words_aug_join_char": join}
    assert ratios(kind, tmp_path, texts, use_words_aug=bool(sizes), **params) == [
        plain.share(sum(word in listed for word in row), len(row)) for row in rows
    ]


@KINDS
def test_lists_are_merged_by_language(kind, tmp_path):
    (tmp_path / f"{kind}.json").write_text('{"en": ["a"], "fr": ["le"], "xx": []}')
    (tmp_path / f"my_{kind}_2.json").write_text('{"en": ["the"]}')
    (tmp_path / "other.json").write_text('{"en": ["cat"]}')
    shares = {"en": 0.5, "fr": 0.25, "xx": 0.0, "all": 0.75}
    for lang, share in shares.items():
        assert ratios(kind, tmp_path, ["A, the le cat"], lang=lang) == [share]
    with pytest.raises(UsageError, match=r"no list for the language 'eng'.*Did you mean 'en'"):
        ratios(kind, tmp_path, ["a"], lang="eng")


def test_the_defaults_keep_prose_and_drop_abuse(models):
    rows = [{"text": text} for text in ("the end of it", "darn the end of it", "red green blue")]
    assert Pipeline(["stopwords_filter", "flagged_words_filter"]).process(rows).rows == rows[:1]


def test_data_juicers_own_folder_is_used(no_models):
    (folder := no_models / "data_juicer" / "assets").mkdir(parents=True)
    (folder / "stopwords.json").write_text('{"en": ["a"]}')
    assert stats_of(["stopwords_filter"], ["a b"]) == [{"stopwords_ratio": 0.5}]


@pytest.mark.parametrize("content", ['["a"]', '{"en": "a"}', '{"en": [1]}', "{"])
def test_a_malformed_list_is_named(content, tmp_path):
    (tmp_path / "stopwords.json").write_text(content)
    with pytest.raises(UsageError, match=r"stopwords\.json could not be loaded"):
        ratios("stopwords", tmp_path, ["a"])
