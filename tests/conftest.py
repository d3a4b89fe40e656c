import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Tests run side by side, and a waiting BLAS thread spins.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# gcsfs would ask a metadata server what kind of machine this is.
os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
# Scanned columns are kept there, and the datasets of tests are gone after the run.
_USER_CACHE = tempfile.TemporaryDirectory(prefix="shardwright-cache-")
os.environ["SHARDWRIGHT_COLUMNS"] = _USER_CACHE.name

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return folder


def pytest_make_parametrize_id(val, argname):
    """A generated file's bytes make an unreadable name, and may differ between test processes."""
    return argname if isinstance(val, bytes) else None
