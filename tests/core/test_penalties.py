"""Penalty values are found in any units, and honest heavy tails are left alone."""

import moocore
import numpy as np
import pytest
import scipy

from cenas_core.numerics import dominance
from cenas_core.numerics.penalties import penalties

HONEST = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rosenbrock": lambda rng, n: scipy.optimize.rosen(rng.uniform(-2, 2, (2, n))),
    "log-uniform": lambda rng, n: 10 ** rng.uniform(-4, 2, n),
}


@pytest.mark.parametrize("kind", HONEST)
@pytest.mark.parametrize("n", [10, 40])
def test_honest_values_are_no_penalties(kind, n):
    rng = np.random.default_rng(1)
    assert sum(penalties(HONEST[kind](rng, n)).any() for _ in range(100)) <= 1


@pytest.mark.parametrize("kind", HONEST)
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
@pytest.mark.parametrize(("count", "decades"), [(1, 0), (25, 0), (45, 0), (25, 3)])
def test_penalties_are_found(kind, unit, count, decades):
    rng = np.random.default_rng(1)
    spoilt = rng.permutation(50) < count
    values = np.where(spoilt, 1e9 * 10 ** rng.uniform(0, decades, 50), HONEST[kind](rng, 50))
    assert (penalties(values * unit) == spoilt).all()


def test_a_leap_towards_the_optimum_does_not_make_the_start_a_penalty():
    rng = np.random.default_rng(1)
    assert not penalties(np.append(rng.uniform(1, 5, 10), rng.uniform(1e-9, 3e-9, 30))).any()


def test_each_column_is_judged_alone():
    table = np.array([[1, -0.2], [2, 0.1], [np.nan, 1e6], [3, 1e6], [1e30, 0]])
    assert np.argwhere(penalties(table)).tolist() == [[2, 1], [3, 1], [4, 0]]


@pytest.mark.parametrize("penalty", [1e4, 1e9, 1e300])
def test_a_penalty_does_not_move_the_knee(penalty):
    front = np.array([[1 / i, 10 * i] for i in range(1, 10)])
    assert dominance.knee(np.vstack([front, [penalty, 2]])) == dominance.knee(front) == 2


def test_a_large_front_has_the_same_hypervolume_by_halves():
    F = abs(np.random.default_rng(0).normal(size=(2500, 5)))
    F = (F / np.linalg.norm(F, axis=1, keepdims=True)).round(2)  # with ties
    assert dominance.hypervolume(F, np.full(5, 1.1)) == pytest.approx(moocore.hypervolume(F, ref=1.1), rel=1e-12)
