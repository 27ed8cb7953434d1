import pytest

from dj_core.contracts.expression import Condition


def test_comparing_text_with_a_number_names_the_field_and_the_remedy():
    with pytest.raises(TypeError, match=r"'id > 2', where id is '007'.*convert it"):
        Condition("id > 2").holds({"id": "007"})
