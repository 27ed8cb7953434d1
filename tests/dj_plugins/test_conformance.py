"""Every first-party op and inter-var passes the kit, with stand-ins for the published models."""

from contextlib import closing

import pytest

from dj_core.packs.discovery import installed_pack
from dj_core.packs.names import ENGINE, INTER_VARS, OPS
from dj_core.sdk.kit.checks import Kit
from tests.support.text_models import models, no_models, stand_ins  # noqa: F401

pytestmark = pytest.mark.xdist_group("conformance")

GROUPS = installed_pack(ENGINE).groups
FORMATS = ["arrow", "csv", "json", "parquet", "sample_folder", "tar", "txt", "warc"]


@pytest.fixture(scope="module")
def kit(request):
    with closing(Kit(request.config.rootpath)) as kit:
        yield kit


def test_the_kit_finds_every_format(kit):
    found = {suite.checked.name for suite in kit.suites if "answers" in suite.checks}
    assert sorted(found) == FORMATS


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize("name", [ENGINE, *GROUPS[INTER_VARS], *GROUPS[OPS], *FORMATS])
def test_it_passes_the_kit(kit, name):
    verdicts = [verdict for found in kit.verdicts([name]) for verdict in found]
    excused = "the op says `pure = False`"
    faults = [v for v in verdicts if v.status != "passed" and not v.message.startswith(excused)]
    assert verdicts
    assert faults == []
