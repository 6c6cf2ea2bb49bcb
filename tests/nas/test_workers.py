"""Where the work is done."""

import pytest

from cenas_nas.cluster.workers import Workers


@pytest.mark.parametrize(
    ("ray", "workers", "seconds", "on_ray"),
    [(True, None, 90, False), (True, None, 1200, True), (True, 2, 90, True), ("local", None, 90, True)],
)
def test_a_short_job_starts_ray_only_when_asked(ray, workers, seconds, on_ray, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert Workers(ray, workers, seconds).on_ray is on_ray
