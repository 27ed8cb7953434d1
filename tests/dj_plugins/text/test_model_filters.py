"""The model-backed filters against their libraries, called directly."""

import shutil

import pytest
import yaml

from dj_core import Pipeline, UsageError
from dj_plugins.text.tokens import PYTHIA
from tests.support import plain_filters as plain
from tests.support.files import dj, read_jsonl, write_jsonl
from tests.support.plain_filters import awkward_texts, stats_of
from tests.support.text_models import SENTENCES, STOPWORDS

TEXTS = [*SENTENCES, "\n".join(SENTENCES), *awkward_texts(200)]
FRENCH = "Le chat dort sur le canapé pendant que les enfants jouent dans le jardin."
MODEL_OPS = ["language_id_score_filter", "perplexity_filter", "token_num_filter"]


@pytest.fixture
def split(models):
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(str(models / "en.sp.model")).encode_as_pieces


def kept(op, texts, **params):
    rows = Pipeline([{op: params}]).process([{"text": text} for text in texts]).rows
    return [row["text"] for row in rows]


def test_words_with_tokenization_are_the_models_pieces(split):
    ops = ["words_num_filter", "word_repetition_filter", "stopwords_filter"]
    found = stats_of([{op: {"tokenization": True}} for op in ops], TEXTS)
    for text, stats in zip(TEXTS, found, strict=True):
        lowercased = plain.words(text, lower=True, split=split)
        stopwords = sum(word in STOPWORDS["en"] for word in lowercased)
        assert stats == {
            "num_words": len(plain.words(text, split=split)),
            "word_rep_ratio": plain.word_repetition(lowercased, 10),
            "stopwords_ratio": plain.share(stopwords, len(lowercased)),
        }


def test_pieces_are_shared_with_perplexity_and_apart_from_plain_words(models):
    ops = [
        {"words_num_filter": {"tokenization": True, "min_num": 0}},
        {"perplexity_filter": {"max_ppl": 1e9}},
        "word_repetition_filter",
    ]
    report = Pipeline(ops).process([{"text": text} for text in SENTENCES]).report
    counters = report.to_json()["inter_vars"]["words"]
    assert (counters["computed"], counters["reused"]) == (2 * len(SENTENCES), len(SENTENCES))


def test_perplexity(models, split):
    import kenlm

    model = kenlm.Model(str(models / "en.arpa"))

    def perplexity(text):
        lines = " ".join(split(text)).splitlines()
        length = sum(len(line.split()) + 1 for line in lines)
        return round(10 ** (-sum(map(model.score, lines)) / length), 1) if length else 0.0

    found = [stats["perplexity"] for stats in stats_of(["perplexity_filter"], TEXTS)]
    assert found == list(map(perplexity, TEXTS))
    assert kept("perplexity_filter", [FRENCH, SENTENCES[0]], max_ppl=10) == [SENTENCES[0]]


def test_language_and_its_score(models):
    import fasttext

    model = fasttext.load_model(str(models / "lid.176.ftz"))
    for text, stats in zip(TEXTS, stats_of(["language_id_score_filter"], TEXTS), strict=True):
        (label,), (score,) = model.predict(text.lower().replace("\n", " "))
        assert stats == {"lang": label.removeprefix("__label__"), "lang_score": score}


@pytest.mark.parametrize(
    ("params", "wanted"),
    [
        ({}, [0, 1, 2]),
        ({"lang": None}, [0, 1, 2]),
        ({"lang": "fr"}, [1]),
        ({"lang": ["zh", "en"]}, [0, 2]),
        ({"lang": "fr", "min_score": 1.1}, []),
        ({"lang": "fr", "min_score": 1.1, "reversed_range": True}, [1]),
    ],
)
def test_only_wanted_languages_stay(models, params, wanted):
    texts = [SENTENCES[1], FRENCH, SENTENCES[4]]
    assert kept("language_id_score_filter", texts, **params) == [texts[at] for at in wanted]


def test_a_reject_names_the_language(models):
    pipeline = Pipeline([{"language_id_score_filter": {"lang": "en"}}], keep_rejects=True)
    (reject,) = pipeline.process([{"text": FRENCH}]).rejects
    assert reject["reason"] == {"stat": "lang", "value": "fr", "bound": {"one_of": ["en"]}}


@pytest.mark.parametrize("given", ["name", "folder", "file"])
def test_token_counts(models, given):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file := models / PYTHIA / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    name = {"hf_tokenizer": str({"name": PYTHIA, "folder": file.parent, "file": file}[given])}
    ops = [{"token_num_filter": name}, {"alphanumeric_filter": {"tokenization": True, **name}}]
    for text, stats in zip(TEXTS, stats_of(ops, TEXTS), strict=True):
        tokens = len(tokenizer.encode(text, add_special_tokens=False))
        letters = sum(map(str.isalpha, text))
        assert stats == {"num_token": tokens, "alpha_token_ratio": plain.share(letters, tokens)}


def test_model_dir_is_a_parameter_and_a_setting(no_models, stand_ins):
    rows, folder = [{"text": SENTENCES[0]}], {"model_dir": str(stand_ins)}
    by_parameter = Pipeline([{op: folder} for op in MODEL_OPS]).process(rows)
    assert by_parameter.stats[0]["lang"] == "en"
    assert Pipeline(MODEL_OPS, **folder).process(rows).stats == by_parameter.stats


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ("language_id_score_filter", "lid.176.bin"),
        ("perplexity_filter", "en.sp.model"),
        ("perplexity_filter", "en.arpa"),
        ("token_num_filter", f"{PYTHIA}/tokenizer.json"),
    ],
)
def test_a_damaged_model_stops_the_run(no_models, stand_ins, tmp_path, op, name):
    folder = shutil.copytree(stand_ins, tmp_path / "damaged", symlinks=True)
    (folder / name).write_text("<html>Not found</html>\n")
    with pytest.raises(UsageError, match=f"{name} could not be loaded"):
        kept(op, ["text"], model_dir=str(folder))


def write_recipe(folder):
    write_jsonl(folder / "in.jsonl", [{"text": text} for text in SENTENCES * 50])
    process = [*MODEL_OPS, "flagged_words_filter"]
    recipe = {"dataset_path": "in.jsonl", "export_path": "out.jsonl", "np": 2, "process": process}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return "recipe.yaml"


@pytest.mark.parametrize("command", ["run", "prefetch"])
def test_every_missing_model_is_named_before_any_row(no_models, tmp_path, command):
    done = dj(command, write_recipe(tmp_path))
    assert done.returncode == 2
    for name in ("lid.176.bin", "en.sp.model", "en.arpa.bin", PYTHIA, "flagged_words.json"):
        (line,) = [line for line in done.stderr.splitlines() if name in line]
        assert str(no_models / "dj-fusion" / "models") in line
    assert not (tmp_path / "out.jsonl").exists()


def test_workers_give_what_one_process_does(models, tmp_path):
    assert dj("run", write_recipe(tmp_path)).returncode == 0
    rows = read_jsonl(tmp_path / "in.jsonl")
    expected = Pipeline([*MODEL_OPS, "flagged_words_filter"]).process(rows)
    assert read_jsonl(tmp_path / "out.jsonl") == expected.rows != []
    stats = [line["__dj__stats__"] for line in read_jsonl(tmp_path / "out_stats.jsonl")]
    assert stats == expected.stats
