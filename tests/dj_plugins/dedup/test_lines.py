import pytest

from dj_core import Pipeline


def trimmed(texts, **params):
    result = Pipeline([{"document_line_deduplicator": params}]).process({"text": t} for t in texts)
    assert result.errors == []
    return [row["text"] for row in result.rows]


def test_a_frequent_line_goes_from_every_row():
    texts = ["Menu\none\n Menu ", "two\nMenu\r\n", "Menu", "rare\nrare\nrare\none"]
    assert trimmed(texts, frequency_threshold=2) == ["one", "two\n", "", texts[3]]
    assert trimmed(texts, frequency_threshold=3) == texts


def test_case_and_special_characters_may_be_ignored():
    texts = ["Page 1.\nleft", "pa\x1cge\u3000٢\nright"]
    assert trimmed(texts, frequency_threshold=1, lowercase=True) == texts
    params = {"lowercase": True, "ignore_special_character": True}
    assert trimmed(texts, frequency_threshold=1, **params) == ["left", "right"]


@pytest.mark.parametrize(
    ("line", "switch"),
    [
        (" x ", {"min_line_length": 1}),
        ("});", {"skip_brackets": False}),
        (" # Title", {"skip_markdown_headers": False}),
        (r"\end{table}", {"skip_latex_env": False}),
        ("</DIV class='a'> ", {"skip_html_tags": False}),
    ],
)
def test_structural_lines_stay_unless_asked(line, switch):
    assert trimmed([line] * 7) == [line] * 7
    assert trimmed([line] * 7, **switch) == [""] * 7
