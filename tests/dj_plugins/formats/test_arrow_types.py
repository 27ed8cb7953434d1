import pyarrow as pa
import pytest

from dj_plugins.formats.arrow_types import to_array
from dj_plugins.formats.arrow_values import python_values


@pytest.mark.parametrize("type", [pa.timestamp("ns", "UTC"), pa.timestamp("ns"), pa.duration("ns")])
def test_nanoseconds_survive_a_move_to_a_new_field(type):
    pytest.importorskip("pandas")
    column = pa.array([1000, 1_000_000_001, None], type)
    assert to_array("new", python_values(column)).equals(column)
    assert to_array("group", [python_values(column)]).flatten().equals(column)
