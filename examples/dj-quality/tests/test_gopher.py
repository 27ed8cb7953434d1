from collections import Counter
from random import Random

import pytest
from dj_core import Pipeline

from dj_quality import GopherQualityFilter, GopherRepetitionFilter

PROSE = (
    "The ferry leaves at seven, and the harbour is quiet until then. Gulls sit along the rail of "
    "an old pier. A woman with her basket asks when another boat is due. Nobody knows, so we wait "
    "and talk about weather. By noon some wind turns west, while boats that went out early come "
    "back to port."
)
WORDS = PROSE.split()


@pytest.mark.parametrize(
    ("text", "stat"),
    [
        (" ".join(WORDS[:49]), "words"),
        ("to be of it " * 20, "mean_word_length"),
        (PROSE + " #tag" * 7, "symbol_ratio"),
        (PROSE.replace(".", "…").replace(",", "..."), "symbol_ratio"),
        ("\n".join(f"• {word}" for word in WORDS), "bullet_lines"),
        (f"{PROSE}\n\nRead more...", "ellipsis_lines"),
        (PROSE + " 2024" * 15, "alphabetic_tokens"),
        ("the cheap watches " * 20, "stop_words"),
    ],
)
def test_each_quality_rule_drops_its_row(text: str, stat: str) -> None:
    pipeline = Pipeline([GopherQualityFilter()], keep_rejects=True)
    result = pipeline.process([{"text": PROSE}, {"text": text}])
    assert result.rows == [{"text": PROSE}]
    assert result.rejects[0]["reason"]["stat"] == f"gopher_{stat}"


def lenient_stats(texts: list[str]) -> list[dict[str, float]]:
    op = GopherRepetitionFilter()
    op = op.replace(**{str(bound.high): None for bound in op.bounds})
    return Pipeline([op]).process({"text": text} for text in texts).stats


def test_duplicate_lines_and_paragraphs() -> None:
    (stats,) = lenient_stats(["aa\nb\n\n aa\nb\n \ncccc\nb"])
    assert stats["gopher_duplicate_lines"] == 3 / 6
    assert stats["gopher_duplicate_line_chars"] == 4 / 11
    assert stats["gopher_duplicate_paragraphs"] == 1 / 3
    assert stats["gopher_duplicate_paragraph_chars"] == 4 / 14


def plain_share(words: list[str], size: int) -> float:
    grams = [tuple(words[at : at + size]) for at in range(len(words) - size + 1)]
    counts = Counter(grams)
    repeated = {gram for gram in grams if counts[gram] > 1}
    commonest = [{gram} for gram in repeated if counts[gram] == max(counts.values())]
    shares = [0.0]
    for chosen in commonest if size < 5 else [repeated]:
        inside = {at + n for at, gram in enumerate(grams) if gram in chosen for n in range(size)}
        shares.append(sum(len(words[at]) for at in inside) / max(sum(map(len, words)), 1))
    return max(shares)


def test_ngram_shares_equal_their_plain_definition() -> None:
    random = Random(0)
    texts = [random.choices(["a", "bb", "ccc"], [6, 2, 1], k=count) for count in range(80)]
    for words, stats in zip(texts, lenient_stats(list(map(" ".join, texts))), strict=True):
        for size in range(2, 11):
            name = f"gopher_{'top' if size < 5 else 'duplicate'}_{size}gram_chars"
            assert stats[name] == plain_share(words, size)


def test_a_repeated_passage_is_dropped() -> None:
    rows = [{"text": PROSE}, {"text": " ".join(WORDS + WORDS[:12])}]
    assert Pipeline([GopherRepetitionFilter()]).process(rows).rows == rows[:1]
