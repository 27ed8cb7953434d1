import json

import pytest

from dj_core import Registry
from tests.support.cases import CONFORMANCE, check_case, recorded
from tests.support.plain_mappers import MAPPERS
from tests.support.shared import needs_shared


@recorded(*MAPPERS)
def test_recorded_case(case):
    check_case(case)


@needs_shared
@pytest.mark.parametrize("name", MAPPERS)
def test_parameters_and_defaults_are_those_of_data_juicer(name):
    signatures = json.loads((CONFORMANCE / "signatures.json").read_text())
    theirs = {key: value["default"] for key, value in signatures[name]["params"].items()}
    fields = Registry().op(name).cls.model_fields
    assert {key: fields[key].default for key in theirs} == theirs
