import pytest
from dj_core import Pipeline

from dj_quality import C4LineMapper, C4PageFilter

PAGE = "The tide turns twice a day. Boats follow it. Gulls follow the boats."


def test_only_lines_like_sentences_stay() -> None:
    lines = [
        "Home | About us | Our shop | Contact",
        " The tide turns twice a day.[12] ",
        "Too few words here.",
        "Please enable JavaScript to see this page.",
        "By staying you accept our Privacy Policy.",
        'She said[citation needed], "we sail at noon."',
    ]
    result = Pipeline([C4LineMapper()]).process([{"text": "\n".join(lines)}])
    assert result.rows == [{"text": 'The tide turns twice a day.\nShe said, "we sail at noon."'}]


@pytest.mark.parametrize(
    ("text", "stat"),
    [
        ("Dr. Lee is in. He is busy.", "c4_sentences"),
        (f"{PAGE} Lorem Ipsum dolor.", "c4_markers"),
        (PAGE + " if (x) {", "c4_markers"),
        (f"{PAGE} Darn it!", "c4_bad_words"),
    ],
)
def test_each_page_rule_drops_its_row(text: str, stat: str) -> None:
    pipeline = Pipeline([C4PageFilter(bad_words=("darn it", "gull"))], keep_rejects=True)
    result = pipeline.process([{"text": PAGE}, {"text": text}])
    assert result.rows == [{"text": PAGE}]
    assert result.rejects[0]["reason"]["stat"] == stat
