import os

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its use
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side


@pytest.fixture(scope="session")
def shared_ray():
    """One private Ray for all tests, since a start takes seconds. Whatever calls `ray_cluster()` then uses it."""
    pytest.importorskip("ray", reason="the core is also tested alone, on a Python that Ray has no build for")
    from cenas_nas import ray_cluster

    with ray_cluster("local"):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that may need Ray or torch share one process, so that each starts once. The others stay with their file."""
    for item in items:
        heavy = item.path.parent.name == "nas" or item.path.name == "test_manual.py"
        item.add_marker(pytest.mark.xdist_group("nas" if heavy else item.path.name))
