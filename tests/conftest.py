import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import end_jobs

# Seeded, so that a failure can be repeated, and without deadlines, which a busy machine misses.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["DJ_OFFLINE"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# A kernel that reads or writes past an array fails the test, in every process that tests start.
# With 0 the variable goes, since any setting of Numba's rules out the kernels in a wheel.
if os.environ.setdefault("NUMBA_BOUNDSCHECK", "1") == "0":
    del os.environ["NUMBA_BOUNDSCHECK"]


@pytest.fixture(autouse=True)
def no_job_outlives_its_test():
    yield
    end_jobs()
