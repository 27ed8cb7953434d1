import pytest
from dj_core import Filter, Pipeline, Row, Shared, Stats

from dj_sentences import SentenceCountFilter, SentenceLengthFilter, Sentences


class Listing(Filter):
    wrapped: bool = False

    sentences = Shared(Sentences)

    def compute_stats(self, row: Row) -> Stats:
        return {"sentences": list(row[self.sentences])}

    def keep(self, stats: Stats) -> bool:
        return True


def split(text: str, wrapped: bool = False) -> object:
    return Pipeline([Listing(wrapped=wrapped)]).process([{"text": text}]).stats[0]["sentences"]


@pytest.mark.parametrize(
    "sentences",
    [
        [],
        ["No mark"],
        ["One.", "Two!", "Three?!", "Four…", "5 is next."],
        ["Dr. Lee met J. R. Smith in the U.S. Navy.", "So did I.", "It isn't.", "Really."],
        ["It costs 3.50, e.g. at example.com.", "See Fig. 2."],
        ['"Why?" she asked.', 'He said, "Because."', "(That was all.)", "They left."],
        ["1. Open the door.", "2. Go in."],
        ["今天天气很好。", "「真的吗？」", "走吧！"],
        ["هل أنت هنا؟", "نعم."],
    ],
)
def test_sentences_come_back_apart(sentences: list[str]) -> None:
    assert split(" ".join(sentences)) == sentences


def test_a_line_break_ends_a_sentence_unless_the_text_is_wrapped() -> None:
    text = "Title\n\nIt runs\n  on. Stop.\n---"
    assert split(text) == ["Title", "It runs", "on.", "Stop."]
    assert split(text, wrapped=True) == ["Title", "It runs on.", "Stop."]


def test_long_runs_of_marks_and_abbreviations_are_one_sentence() -> None:
    for text in ("a" + "." * 200_000 + "b", "Dr. " * 50_000 + "Lee"):
        assert split(text) == [text]


def test_the_filters_split_each_row_once() -> None:
    good = {"text": "The tide turns twice a day. Boats follow it. Gulls follow the boats."}
    rows = [good, {"text": "Home\nAbout\nShop"}, {"text": "Only one sentence is here."}]
    result = Pipeline([SentenceCountFilter(), SentenceLengthFilter()]).process(rows)
    assert result.rows == [good]
    assert result.stats == [
        {"num_sentences": 3, "mean_sentence_length": 22.0, "max_sentence_length": 27}
    ]
    assert result.report.inter_vars["sentences"].computed == len(rows)
