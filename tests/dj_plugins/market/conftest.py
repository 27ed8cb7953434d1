import tomllib
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.packs import bench, cli  # noqa: F401

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def engine_wheel(tmp_path_factory):
    """This checkout's wheel as version 99, without the compiled kernels, which take a minute."""
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    del config["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]
    config["project"]["version"] = "99"
    built = WheelBuilder(str(ROOT), config=config).build(
        directory=str(tmp_path_factory.mktemp("engine")), versions=["standard"]
    )
    return Path(next(built))
