import pytest
import regex
from pydantic import ValidationError

from dj_plugins.text.mappers.sentences import RemoveRepeatSentencesMapper
from tests.support.plain_mappers import assert_same, mapped, texts_of

ENDS = ["[.。!！?？]", r"\.{6}", "……", "[.。!！?？…{}26][’”]"]


@pytest.mark.parametrize(
    ("lowercase", "ignore", "shortest"), [(False, True, 2), (True, False, 1), (True, True, 0)]
)
def test_repeats_are_those_of_the_plain_definition(lowercase, ignore, shortest):
    def is_new(sentence, seen):
        key = sentence.strip().lower() if lowercase else sentence.strip()
        key = regex.sub("[^a-zA-Z0-9中\t ]", "", key) if ignore else key
        seen.append(key)
        return len(key) < shortest or seen.count(key) == 1

    def plain(text):
        seen, lines = [], []
        for line in text.split("\n"):
            for end in ENDS:
                line = regex.sub(f"({end})([^’”])", "\\1\n\\2", line)
            lines.append("".join(s for s in line.split("\n") if line and is_new(s, seen)))
        return "\n".join(lines)

    pieces = [*"..。!?…’”2} \t\n,aA中\x1c\xa0", "ab.", "ab.", "Ab!", "……", "......"]
    op = RemoveRepeatSentencesMapper(
        lowercase=lowercase, ignore_special_character=ignore, min_repeat_sentence_length=shortest
    )
    assert_same(op, plain, texts_of(pieces, 2500, longest=18, awkward=0))


def test_letters_of_every_script_count():
    texts = ["Я иду домой. Он спит дома. Я иду, домой!", "कि जा! की जा! कि जा!", "ok ❤️. ok ☺."]
    kept = ["Я иду домой. Он спит дома.", "कि जा! की जा!", "ok ❤️."]
    assert mapped(RemoveRepeatSentencesMapper(), texts) == kept


@pytest.mark.parametrize("tokenizer", ["lambda line: line.split(';')", lambda s: s.split(";")])
def test_a_tokenizer_of_the_user_parts_the_sentences(tokenizer):
    op = RemoveRepeatSentencesMapper(tokenizer=tokenizer)
    assert mapped(op, ["aa;bb;aa\nbb"]) == ["aa bb\n"]


@pytest.mark.parametrize("tokenizer", ["lambda:", "str.split", "lambda a, b: a"])
def test_a_tokenizer_that_is_no_lambda_of_one_argument_is_refused(tokenizer):
    with pytest.raises(ValidationError, match="lambda of one argument"):
        RemoveRepeatSentencesMapper(tokenizer=tokenizer)
