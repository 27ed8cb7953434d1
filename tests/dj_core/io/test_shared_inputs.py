import json
import shutil
from pathlib import Path

import pytest

from dj_core.cli.main import main
from tests.support.files import read_jsonl
from tests.support.formats import digit_for_digit
from tests.support.shared import SHARED, needs_shared

FOLDERS = sorted(path.parent for path in SHARED.glob("inputs/*/recipe.yaml"))


@needs_shared
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_awkward_input_gives_its_expected_result(folder, capsys):
    for file in folder.iterdir():
        shutil.copyfile(file, file.name)
    expected = json.loads((folder / "expected.json").read_bytes())

    status = main(["run", "recipe.yaml"])

    said = "".join(capsys.readouterr())
    assert status == expected["exit"], said
    assert expected.get("says", "") in said
    assert "Traceback" not in said
    assert all(Path(file.name).read_bytes() == file.read_bytes() for file in folder.iterdir())
    if (folder / "expected.jsonl").exists():
        ours, right = Path("res.jsonl").read_bytes(), Path("expected.jsonl").read_bytes()
        assert digit_for_digit(ours) == digit_for_digit(right)
        errors = read_jsonl("res.run/errors.jsonl")
        assert [error["line"] for error in errors] == expected.get("error_lines", [])
    else:
        assert not Path("res.jsonl").exists()
