"""Constraints on Linear formulas, against brute force, SciPy's solver and known distributions."""

import itertools
import math

import numpy as np
import pytest
import scipy

from cenas_core import Choice, Exhausted, Integer, Linear, Optimizer, Problem, Real

pytestmark = pytest.mark.filterwarnings("error")


def same(n, variable):
    return dict.fromkeys("abcdefghijkl"[:n], variable)


def declared(space, *constraints):
    """Each constraint is (weights, low, high), with the weights in the order of the space."""
    known = {f"sum{i}": Linear(dict(zip(space, c[0], strict=False))) for i, c in enumerate(constraints)}
    limits = {name: constraint[1:] for name, constraint in zip(known, constraints, strict=True)}
    return {"space": space, "objectives": {"y": "min"}, "known": known, "constraints": limits}


def values(problem, X):
    return np.array([[params.get(name, 0) for name in problem.space.names] for params in problem.space.decode(X)])


def drawn(n, *arguments):
    problem = Problem(**declared(*arguments))
    return values(problem, problem.draw(n, np.random.default_rng(0), {}))


def test_a_sum_is_clean():
    assert Linear({"a": 1, "b": 1}, -0.3)({"a": 0.1, "b": 0.2}) == 0
    assert Linear({"a": 3e-20, "absent": 5})({"a": 0.1}) == 3e-21
    assert Linear({"a": 1})({"a": math.pi}) == math.pi
    assert Linear({"a": 1}, 1)({"a": 10**15}) == 10**15 + 1


def test_the_repair_is_the_nearest_point():
    A, b = np.array([[1, 1, 1, 1, 1], [1, 2, 3, 5, 8]]), np.array([1, 2.5])
    problem = Problem(**declared(same(5, Real(0, 1)), (A[0], 1, 1), (A[1], 2.5, 2.5)))
    X = problem.space.sample(10, np.random.default_rng(0))
    on_planes = scipy.optimize.LinearConstraint(A, b, b)
    for start, repaired in zip(values(problem, X), values(problem, problem.place(X, {})), strict=True):
        peer = scipy.optimize.minimize(
            lambda v, start=start: ((v - start) ** 2).sum(),
            start,
            bounds=[(0, 1)] * 5,
            constraints=on_planes,
            tol=1e-12,
        )
        assert repaired == pytest.approx(peer.x, abs=1e-5)


@pytest.mark.parametrize(("total", "count"), [(1, 3), (2 / 3, 6)])
def test_a_corner_is_one_point(total, count):
    problem = Problem(**declared(same(3, Real(0.1, 0.45)), ([1, 1, 1], total, total)))
    X = problem.place(np.random.default_rng(0).normal(problem.space.rest, problem.space.width, (1000, 3)), {})
    V = values(problem, np.unique(X, axis=0))
    corners = V[np.isin(V, [0.1, 0.45]).sum(axis=1) >= 2]
    assert len(corners) == len(np.unique(corners.round(6), axis=0)) == count


@pytest.mark.parametrize(("low", "high", "parts"), [(1, 1, 6), (0.9999, 1.0001, 6), (None, 1, 7)])
def test_random_mixtures_follow_the_flat_dirichlet(low, high, parts):
    V = drawn(1000, same(6, Real(0, 1)), ([1] * 6, low, high))
    assert all(scipy.stats.kstest(column, "beta", (1, parts - 1)).statistic < 0.06 for column in V.T)


def test_random_mixtures_on_a_grid_are_equally_likely():
    counts = np.unique(drawn(3500, same(4, Real(0, 1, step=0.25)), ([1] * 4, 1, 1)), axis=0, return_counts=True)[1]
    assert len(counts) == math.comb(7, 3)
    assert scipy.stats.chisquare(counts).pvalue > 0.01


def test_a_trace_ingredient_keeps_its_logarithmic_scale():
    V = drawn(1000, {"dopant": Real(1e-7, 1e-2, log=True), **same(2, Real(0, 1))}, ([1, 1, 1], 1, 1))
    assert scipy.stats.kstest(np.log10(V[:, 0]), "uniform", (-7, 5)).statistic < 0.06


CONDITIONAL = {"extra": Integer(0, 1), "c": Real(0.1, 0.5, when={"extra": 1}), "d": Choice([0, 0.1, 0.3])}


@pytest.mark.parametrize(
    "arguments",
    [
        (same(6, Real(0, 1)), ([1] * 6, 1, 1), ([1, 2, 3, 4, 5, 6], 2.5, 2.5), ([1, -1], 0, None)),
        ({"a": Real(0, 1, step=0.25), "b": Real(0, 1, step=0.001), "c": Real(0, 0.02)}, ([1, 1, 1], 1, 1)),
        (CONDITIONAL | same(2, Real(0, 1)), ([0, 1, 1, 1, 1], 1, 1)),
        ({"a": Real(0, 1e-9), "b": Real(0, 1e9), "c": Real(1000, 1001)}, ([1e9, 1e-9, -1], -999.5, -999.5)),
        (same(3, Real(-1, 1)), ([1, 1, -2], 0, 0)),
        (same(12, Choice([0, 1, 10, 100])), ([1] * 12, 2, 3)),
        (same(4, Integer(8, 512, step=8, log=True)), ([1] * 4, 512, 512)),
        (same(6, Integer(0, 30)), ([211, 97, 353, 151, 283, 59], 17012, 17012), ([1] * 6, 90, 90)),
    ],
    ids=[
        "several",
        "mixed steps",
        "conditions",
        "wild units",
        "a ratio",
        "uneven choices",
        "log integers",
        "a hard lattice",
    ],
)
def test_every_asked_point_is_on_the_constraints(arguments):
    opt = Optimizer(**declared(*arguments), strategy="random", seed=0)
    trials = opt.ask_many(30)
    assert len({repr(trial.params) for trial in trials}) == 30
    for trial, (weights, low, high) in itertools.product(trials, arguments[1:]):
        total = math.fsum(w * trial.params.get(name, 0) for w, name in zip(weights, arguments[0], strict=False))
        assert low - 1e-10 <= total <= (math.inf if high is None else high + 1e-10)
        assert trial.params in opt.problem.space
        assert opt.problem.meets_constraints(trial.known)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ((same(6, Real(0, 1, step=0.1)), ([1] * 6, 1, 1)), math.comb(15, 5)),
        (({**same(2, Real(0, 1, step=0.1)), "rest": Real(0, 1)}, ([1, 1, 1], 1, 1)), math.comb(12, 2)),
        (
            (same(3, Integer(0, 30)), ([3, 5, 7], 100, 100)),
            sum(3 * a + 5 * b + 7 * c == 100 for a, b, c in itertools.product(range(31), repeat=3)),
        ),
        ((same(12, Choice([True, False])), ([1] * 12, 2, 2)), math.comb(12, 2)),
        ((same(3, Real(0, 1)), ([1, 1, 1], 3, 3)), 1),
    ],
)
def test_every_mixture_is_reached_and_then_the_search_ends(arguments, count):
    opt = Optimizer(**declared(*arguments), strategy="random", seed=0)
    assert len({tuple(trial.params.values()) for trial in opt.ask_many(count + 5)}) == len(opt.trials) == count
    with pytest.raises(Exhausted):
        opt.ask()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((same(3, Real(0.4, 1)), ([1, 1, 1], 1, 1)), r"runs from 1\.2 to 3"),
        ((same(3, Real(0, 1)), ([1, 1, 1], 1, 1), ([1, 1], 1.5, None)), "together"),
        ((same(3, Real(0, 0.9, step=0.3)), ([1, 1, 1], 1, 1)), "Choose steps"),
        (({"a": Choice(["x", "y"])}, ([1], 1, 1)), "not all numbers"),
    ],
)
def test_an_impossible_constraint_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        Optimizer(**declared(*arguments))


def test_inequalities_beyond_what_a_repair_handles_still_hold():
    limits = [([1, k], None, 1 + k / 4) for k in range(120)]
    for trial in Optimizer(**declared(same(2, Real(0, 1)), *limits), strategy="random", seed=0).ask_many(10):
        assert trial.params["a"] + 119 * trial.params["b"] <= 1 + 119 / 4


def test_held_values_that_leave_no_mixture_are_refused():
    opt = Optimizer(**declared(same(3, Real(0, 1)), ([1, 1, 1], 1, 1)), strategy="random")
    with pytest.raises(ValueError, match=r"held values, it runs from 1\.3"):
        opt.ask(fixed={"a": 0.7, "b": 0.6})
    assert opt.ask(fixed={"a": 0.7, "b": 0.1}).params == {"a": 0.7, "b": 0.1, "c": 0.2}


def test_a_mixture_as_it_was_weighed_is_on_the_front():
    opt = Optimizer(**declared(same(3, Real(0, 100)), ([1, 1, 1], 100, 100)), strategy="random")
    weighed = opt.add(same(3, 33.3), 2)
    opt.add(same(3, 30), 1)
    assert opt.best().id == weighed.id
    assert not opt.declared.allows(weighed.params)


def with_equality(formula, level, **options):
    space = same(2, Real(0, 1)) | {"n": Integer(0, 50), "m": Integer(0, 50)}
    equality = {"known": {"f": formula}, "constraints": {"f": (level, level)}}
    return Optimizer(space, {"y": "min"}, **equality, strategy="random", seed=0, **options)


@pytest.mark.parametrize(("formula", "level"), [(lambda p: p["a"] * p["b"], 0.2), (lambda p: abs(p["a"] - p["b"]), 0)])
def test_a_plain_function_cannot_hold_the_search_on_a_surface(formula, level):
    with pytest.raises(ValueError, match="Linear"):
        with_equality(formula, level)


@pytest.mark.parametrize(
    ("formula", "level", "canonical"),
    [
        (lambda p: p["n"] + p["m"], 10, None),
        (lambda p: max(p["a"] + p["b"] - 0.05, 0), 0, None),
        (lambda p: p["a"] + p["b"], 1, lambda p: p | {"b": 1 - p["a"]}),
    ],
)
def test_an_equality_that_holds_on_a_region_is_searched(formula, level, canonical):
    trials = with_equality(formula, level, canonical=canonical).ask_many(3)
    assert [formula(trial.params) for trial in trials] == pytest.approx([level] * 3)
