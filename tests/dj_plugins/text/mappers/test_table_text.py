import pytest
import regex
from pydantic import ValidationError

from dj_plugins.text.mappers.table_text import RemoveTableTextMapper
from tests.support.plain_mappers import assert_same, texts_of


@pytest.mark.parametrize(("low", "high"), [(2, 6), (2, 2), (3, 4)])
def test_tables_are_the_matches_of_the_plain_patterns(low, high):
    tables = [
        regex.compile(rf"(?<=\n)(\S+?([ |\t]\S+?){{{columns - 1}}}\n+){{2,}}")
        for columns in range(low, high + 1)
    ]

    def plain(text):
        for table in tables:
            text = table.sub("", text)
        return text

    pieces = [*"a||| \t\n", "a ", "a|", "a\t", "a b\n", "a|b\n", "a b c\n", "a\n"]
    texts = texts_of(pieces, 6000, longest=18, awkward=0.03)
    assert_same(RemoveTableTextMapper(min_col=low, max_col=high), plain, texts)


@pytest.mark.parametrize("params", [{"min_col": 1}, {"max_col": 21}, {"min_col": 5, "max_col": 4}])
def test_impossible_columns_are_refused(params):
    with pytest.raises(ValidationError):
        RemoveTableTextMapper(**params)
