import pytest
from hypothesis import HealthCheck, settings

from fastml._runtime import pool

# Seeded and quick; the first example compiles kernels, so none can have a deadline.
settings.register_profile(
    "fastml",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("fastml")


@pytest.fixture
def small_blocks(monkeypatch):
    """Split even small data over threads, as large data is."""
    monkeypatch.setattr(pool, "_WORTH_A_THREAD", 200)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests on one xdist worker, so that two never compile the same kernel."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
