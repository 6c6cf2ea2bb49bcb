"""Sampling, crossover and mutation, against the laws that they should follow."""

import numpy as np
import pytest

from cenas_core import NSGA2, Choice, Integer, Optimizer, Real
from cenas_core.numerics import variation
from cenas_core.problem.space import Space

N = 4000


def test_samples_are_uniform_and_the_ends_get_a_whole_share():
    space = Space({"n": Integer(1, 4), "c": Choice(list("abcd")), "x": Real(1e-4, 1, log=True)})
    points = space.decode(space.sample(N, np.random.default_rng(0)))
    for column in zip(*((p["n"], p["c"], np.floor(np.log10(p["x"]))) for p in points), strict=True):
        assert np.unique(column, return_counts=True)[1] / N == pytest.approx([0.25] * 4, abs=0.03)


def test_a_mutation_changes_exactly_one_discrete_variable_even_at_the_bounds():
    space = Space({"low": Integer(0, 9), "high": Integer(0, 9), "c": Choice([1, 2, 3]), "fixed": Integer(5, 5)})
    X = space.encode([{"low": 0, "high": 9, "c": 1, "fixed": 5}] * N)
    changed = space.snap(variation.mutate(X, space, np.random.default_rng(0))) != X
    assert (changed.sum(axis=1) == 1).all()
    assert changed.mean(axis=0) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0], abs=0.03)


def test_crossover_stays_near_a_parent_and_invents_no_choice():
    space = Space({"x": Real(0, 1), "c": Choice([1, 2, 3])})
    A, B = (space.encode([params] * N) for params in ({"x": 0.4, "c": 1}, {"x": 0.6, "c": 3}))
    children = space.decode(variation.crossover(A, B, space, np.random.default_rng(0)))
    assert {child["c"] for child in children} == {1, 3}
    beta = np.array([abs(child["x"] - 0.5) / 0.1 for child in children if child["x"] != 0.4])
    assert (beta < 0.95).mean() == pytest.approx(0.95**21 / 2, abs=0.03)  # the law of SBX, with η = 20


def test_tournaments_favour_the_better_parents():
    opt = Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy=NSGA2(population_size=400), seed=0)
    for trial in opt.ask_many():
        opt.tell(trial, trial.params["x"])
    assert np.mean([trial.params["x"] for trial in opt.ask_many()]) == pytest.approx(1 / 3, abs=0.05)
