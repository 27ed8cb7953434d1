import json
import shutil
from pathlib import Path

import pytest

from dj_core.cli.main import main
from tests.support.files import read_jsonl
from tests.support.shared import SHARED, needs_shared

FOLDERS = sorted(path.parent for path in SHARED.glob("inputs/*/recipe.yaml"))


def digit_for_digit(path):
    lines = Path(path).read_bytes().splitlines()
    return [json.loads(line, parse_float=lambda text: ("number", text)) for line in lines]


@needs_shared
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_awkward_input_gives_its_expected_result(folder, tmp_path, monkeypatch, capsys):
    for file in folder.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    monkeypatch.chdir(tmp_path)
    expected = json.loads((folder / "expected.json").read_bytes())

    status = main(["run", "recipe.yaml"])

    said = "".join(capsys.readouterr())
    assert status == expected["exit"], said
    assert expected.get("says", "") in said
    assert "Traceback" not in said
    assert all(Path(file.name).read_bytes() == file.read_bytes() for file in folder.iterdir())
    if (folder / "expected.jsonl").exists():
        assert digit_for_digit("res.jsonl") == digit_for_digit("expected.jsonl")
        errors = read_jsonl("res.run/errors.jsonl")
        assert [error["line"] for error in errors] == expected.get("error_lines", [])
    else:
        assert not Path("res.jsonl").exists()
