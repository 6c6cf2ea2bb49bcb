"""Dominance and selection, against their definitions and hand calculations."""

import math

import numpy as np
import pytest

from cenas_core.numerics import dominance

FRONT = np.array([[0, 10], [1, 6], [2, 5.5], [6, 1], [10, 0]]) * [1e-3, 1e6]


@pytest.mark.parametrize("m", [1, 2, 3, 5])
def test_fronts_follow_the_definition_with_ties_and_repeats(m):
    F = np.random.default_rng(m).integers(4, size=(60, m)).astype(float)
    beats = np.array([[all(a <= b) and any(a != b) for b in F] for a in F])
    expected, left = np.zeros(60, int), np.ones(60, bool)
    while left.any():
        left &= beats[left].any(axis=0)
        expected += left
    assert (dominance.dominates(F, F) == beats).all()
    assert (dominance.nondominated(F) == (expected == 0)).all()
    assert (dominance.ranks(F) == expected).all()


def test_infeasible_points_come_after_all_feasible_ones_and_failures_last():
    F = np.array([[0, 0], [5, 5], [math.nan, math.nan], [0, 0], [4, 4]])
    assert dominance.ranks(F, np.array([2, 0, math.inf, 1, 0])).tolist() == [3, 1, 4, 2, 0]


def test_spread_by_hand():
    assert dominance.crowding(FRONT) == pytest.approx([math.inf, 0.2 + 0.45, 0.5 + 0.5, 0.8 + 0.55, math.inf])
    assert dominance.contributions(FRONT) == pytest.approx([math.inf, 0.1 * 0.4, 0.4 * 0.05, 0.4 * 0.45, math.inf])


@pytest.mark.parametrize(("by", "kept"), [("crowding", [0, 4, 3, 2]), ("hypervolume", [0, 4, 1, 3])])
def test_survivors_are_the_best_spread_of_the_best_front(by, kept):
    F = np.vstack([FRONT, FRONT[-1] + 1])
    assert dominance.survivors(F, np.zeros(6), 4, by).tolist() == kept


def test_the_knee_bulges_most_or_else_is_the_most_balanced():
    assert dominance.knee(np.array([[0, 1], [0.05, 0.5], [0.4, 0.4], [1, 0]]) * [1e-3, 1e6]) == 1
    assert dominance.knee(np.array([[0, 1], [0.4, 0.9], [0.7, 0.7], [1, 0]]) * [1e-3, 1e6]) == 2


def test_trade_off_by_hand():
    # The middle loses 0.9 to gain 0.2, or 0.8 to gain 0.1. Each end does best by moving there.
    assert dominance.trade_off(np.array([[0, 1], [0.2, 0.1], [1, 0]])) == pytest.approx([0.2 / 0.9, 0.9 / 0.2, 0.125])
