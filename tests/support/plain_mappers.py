"""The text mappers as their plain definitions, and awkward text to compare them on."""

import random

import regex

from dj_core import Pipeline

MAPPERS = [
    f"{name}_mapper"
    for name in regex.findall(
        r"\w+",
        """clean_copyright clean_email clean_html clean_ip clean_links expand_macro
        extract_tables_from_html fix_unicode punctuation_normalization remove_bibliography
        remove_comments remove_header remove_long_words remove_non_chinese_character
        remove_repeat_sentences remove_specific_chars remove_table_text replace_content
        remove_words_with_incorrect_substrings text_chunk whitespace_normalization""",
    )
]

EMAIL = r"[A-Za-z0-9.\-+_]+@[a-z0-9.\-+_]+\.[a-z]+"
LINK = (
    r"(?i)\b((?:[a-z][\w-]+:(?:\/{1,3}|[a-z0-9%])|www\d{0,3}[.]|[a-z0-9.\-]+[.][a-z]{2,4}\/)"
    r"(?:[^\s()<>]+|\(([^\s()<>]+|(\([^\s()<>]+\)))*\))+"
    r"(?:\(([^\s()<>]+|(\([^\s()<>]+\)))*\)|[^\s`!()\[\]{};:\'\".,<>?«»“”‘’]))"
)
IP = (
    r"(?:(?:1[0-9][0-9]\.)|(?:2[0-4][0-9]\.)|(?:25[0-5]\.)|(?:[1-9][0-9]\.)|(?:[0-9]\.)){3}"
    r"(?:(?:1[0-9][0-9])|(?:2[0-4][0-9])|(?:25[0-5])|(?:[1-9][0-9])|(?:[0-9]))"
    r"|([\da-fA-F]{1,4}:){7}[\da-fA-F]{1,4}"
)

AWKWARD = [
    *"aZ09_ \t\n\r\x00\x0b\x1c\x1f\x7f\x84\x85\xa0\xad\u1680\u2003\u200b\u200d\u2028\u3000\ufeff",
    *"éßİıſ\u212aЖж中한٣²\u0301\u093e\ufffc\ufffd😀\U0001d7d8\U00020000\U000e0100\U0010ffff",
]


def substituting(pattern, repl=""):
    compiled = regex.compile(pattern, regex.DOTALL)
    return lambda text: compiled.sub(repl, text)


def texts_of(pieces, count, longest=14, awkward=0.1, seed=0):
    """Seeded strings of these pieces, with some awkward characters among them."""
    draw = random.Random(seed)
    return [
        "".join(
            draw.choice(AWKWARD if draw.random() < awkward else pieces)
            for _ in range(draw.randint(0, longest))
        )
        for _ in range(count)
    ]


def mapped(op, texts, **options):
    result = Pipeline([op]).process([{"text": text} for text in texts], **options)
    assert result.errors == []
    return [row["text"] for row in result.rows]


def assert_same(op, plain, texts):
    """The op equals the definition, in both forms, on texts that the definition does change."""
    expected = list(map(plain, texts))
    assert expected != texts
    for text, ours, right in zip(texts, mapped(op, texts), expected, strict=True):
        assert ours == right, ascii(text)
    assert mapped(op, texts[:100], form="rows") == expected[:100]
