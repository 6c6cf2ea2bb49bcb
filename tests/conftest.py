import pytest


@pytest.fixture(scope="session")
def shared_ray():
    """One private Ray for all tests, since a start takes seconds. Whatever calls `ray_cluster()` then uses it."""
    from cenas_nas.cluster.ray_evaluator import ray_cluster

    with ray_cluster("local"):
        yield
