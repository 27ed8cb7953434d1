"""The text stats as their plain definitions, and awkward text to compare them on."""

import random
import re
from collections import Counter
from math import isqrt

from dj_core import Pipeline
from dj_plugins.text import SPECIAL_CHARACTERS

STRIPPED = "".join(SPECIAL_CHARACTERS)

ALPHABETS = [
    "ab ",
    "abAB.,1 \t\n",
    "a\n\r\v\f\x1c\x1d\x1e\x1f\x85\u2028\u2029\u2027\u202a\u2128â",
    "ΣσςΑα'. İiI\u0307ıΠπГгØøẞßǅⱥȺ\u212a",
    "一上士中文ッ、。\u3000\xa0 ",
    "a ½²Ⅳ٣_\u0301\u200d\ufe0f❤😀🇩𐐀𐐨\U00020000\U000e0001\U0010ffff",
    '\0\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000"\\/ ',
    "the quick brown fox JUMPS over, 12 lazy dogs",
]


def awkward_texts(count, seed=0, longest=300):
    """Texts from a few alphabets each, with stretches that repeat."""
    rng, texts = random.Random(seed), ["", " ", "\n", "a"]
    while len(texts) < count:
        alphabet = "".join(rng.sample(ALPHABETS, rng.randint(1, 3)))
        phrases = ["".join(rng.choices(alphabet, k=rng.randint(1, 30))) for _ in range(5)]
        text = "".join(rng.choices(phrases, k=longest // 10))
        texts.append(text[: rng.choice([rng.randint(0, 20), rng.randint(0, longest)])])
    return texts


def words(text, lower=False, split=re.compile("[ \n\t]").split):
    stripped = ((token.lower() if lower else token).strip(STRIPPED) for token in split(text))
    return tuple(word for word in stripped if word)


def share(part, whole):
    return part / whole if whole else 0.0


def _ngram_counts(symbols, n):
    return Counter(symbols[at : at + n] for at in range(len(symbols) - n + 1)).values()


def character_repetition(text, n):
    counts = _ngram_counts(text, n)
    repeated = sorted((count for count in counts if count > 1), reverse=True)
    return share(sum(repeated[: isqrt(len(counts))]), sum(counts))


def word_repetition(lowercased, n):
    counts = _ngram_counts(lowercased, n)
    return share(sum(count for count in counts if count > 1), sum(counts))


def plain_stats(text, n=10):
    lines = text.splitlines()
    return {
        "text_len": len(text),
        "alnum_ratio": share(sum(map(str.isalnum, text)), len(text)),
        "special_char_ratio": share(sum(map(SPECIAL_CHARACTERS.__contains__, text)), len(text)),
        "avg_line_length": share(len(text), len(lines)),
        "max_line_length": max(map(len, lines), default=0),
        "num_words": len(words(text)),
        "char_rep_ratio": character_repetition(text, n),
        "word_rep_ratio": word_repetition(words(text, lower=True), n),
    }


def stats_filters(n=10):
    """The ops that compute `plain_stats`."""
    return [
        "text_length_filter",
        "alphanumeric_filter",
        "special_characters_filter",
        "average_line_length_filter",
        "maximum_line_length_filter",
        "words_num_filter",
        {"character_repetition_filter": {"rep_len": n}},
        {"word_repetition_filter": {"rep_len": n}},
    ]


def stats_of(ops, texts):
    """What the ops compute for each text, whether or not they would keep it."""
    pipeline = Pipeline(ops, fusion_strategy="greedy")
    result = pipeline.process([{"text": text} for text in texts], survey=True)
    assert result.errors == []
    return result.stats
