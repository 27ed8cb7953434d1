import json
import re

import pytest

from dj_core import Registry, UsageError
from tests.support.shared import SHARED, needs_shared
from tests.support.viewer import assert_tidy, drawn, edges, nodes, press


def tensor(number, *shape):
    return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, shape, "NCHW", [], 0]}}


def regions(*blocks):
    return {"regions": [{"blocks": [{"args": [], "ops": ops}]} for ops in blocks]}


def model(folder, ops):
    content = {"base_code": {"magic": "pir", "version": 3}, "program": regions(ops)}
    (folder / "model.json").write_text(json.dumps(content))
    return folder / "model.json"


@needs_shared
@pytest.mark.parametrize("name", ["cond", "cond_in_cond", "cond_in_while", "convnet", "while"])
def test_a_model_shows_the_ops_of_paddles_listing(browser, tmp_path, name):
    listed = re.findall(r'\) = "([\w.]+)"', (SHARED / "pir" / f"{name}.txt").read_text())
    with drawn(browser, SHARED / "pir" / f"{name}.json", tmp_path) as page:
        for button in ("Collapse all", "Expand a level", "Expand all"):
            assert_tidy(press(page, button))
        shown = {id: node["words"].split()[0] for id, node in nodes(page).items()}
        in_order = sorted((int(id[1:]), op) for id, op in shown.items() if "." in op)
        assert [op for _, op in in_order] == listed
        page.screenshot(path=tmp_path / f"{name}.png")


def test_shapes_are_on_edges_that_cross_into_a_block(browser, tmp_path):
    then = [
        {"#": "1.relu", "I": [{"%": 1}], "O": [tensor(4, -1, 8)]},
        {"#": "2.yield", "I": [{"%": 4}]},
    ]
    otherwise = [{"#": "2.yield", "I": [{"%": 1}]}]
    ops = [
        {"#": "1.data", "O": [tensor(1, -1, 8)]},
        {"#": "1.any", "I": [{"%": 1}], "O": [tensor(2, 1)]},
        {"#": "1.if", "I": [{"%": 2}], "O": [tensor(3, -1, 8)], **regions(then, otherwise)},
        {"#": "1.fetch", "I": [{"%": 3}]},
    ]
    with drawn(browser, model(tmp_path, ops), tmp_path) as page:
        found = edges(page)
        assert found["n0", "n3"] == "%0: ?×8 f32"
        assert found["n1", "n2"] == "condition %1: 1 f32"
        assert found["n2-output", "n6"] == "%2: ?×8 f32"


def test_a_damaged_model_is_named(tmp_path):
    path = model(tmp_path, [{"#": "1.relu", "I": [{"%": 7}]}])
    with pytest.raises(UsageError, match=r"damaged PIR model.*reads the value 7"):
        Registry().ask("dj_read_graph", path=path)
