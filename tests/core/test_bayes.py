"""The default strategy: its mathematics against SciPy, scikit-learn and moocore, and what it promises to users."""

import math

import moocore
import numpy as np
import pytest
import scipy
from sklearn.gaussian_process import kernels

from cenas_core import Bayes, Choice, Optimizer, Real
from cenas_core.problem.space import Space
from cenas_core.strategies.bayes import targets
from cenas_core.strategies.bayes.forecast import in_ruts
from cenas_core.strategy import Points
from cenas_core.surrogates.families import kindred, with_sums
from cenas_core.surrogates.gp import GaussianProcess, Prior, SVMKernel

PRIOR = Prior.of(np.ones(3), [(np.zeros(3, int), 1.5), (np.arange(3), 1.0)], np.zeros(3))


def fitted(X, y, visited=()):
    settings = None
    for _ in range(4):
        model = GaussianProcess(X, y, PRIOR, settings, tune=True, visited=np.reshape(visited, (-1, 3)))
        settings = model.settings
    return model


def test_the_kernel_equals_scikit_learns():
    A, B, U, V = np.random.default_rng(0).normal(size=(4, 5, 3))
    weights = np.array([0.5, 1, 4])
    expected = kernels.Matern(weights**-0.5, nu=2.5)(A, B) + 0.3 * (A * weights) @ B.T + 2 * U @ V.T + 1
    assert np.allclose(SVMKernel(weights, 0.3, 0, 2, 0).parts(np.c_[A, U], np.c_[B, V])[0], expected)
    kernel = SVMKernel(weights, 0.3, 0.7, 2, 0)
    assert np.allclose(kernel.variance(np.c_[A, U]), kernel.parts(np.c_[A, U], np.c_[A, U])[0].diagonal())


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    X, y, settings = rng.random((20, 5)) - 0.5, rng.normal(size=20), rng.normal(size=8) / 2
    numeric = scipy.optimize.approx_fprime(settings, lambda u: PRIOR.loss(u, X, y)[0], 1e-6)
    assert np.allclose(PRIOR.loss(settings, X, y)[1], numeric, atol=1e-3)


def test_the_model_finds_the_relevant_feature_and_the_warp():
    X = np.random.default_rng(0).random((80, 3)) - 0.5
    y = np.exp(2 * np.sin(5 * X[:, 0]))
    model = fitted(X[:40], y[:40])
    weights = PRIOR.kernel(model.settings).weights
    assert weights[0] > 30 * weights[1:].max()
    assert np.corrcoef(model.warp(y), np.log(y))[0, 1] > 0.99
    assert np.corrcoef(model.predict(X[40:])[0], model.warp(y[40:]))[0, 1] > 0.999


def test_a_visited_point_lowers_the_doubt_and_keeps_the_mean():
    rng = np.random.default_rng(0)
    X, y, far = rng.random((12, 3)) - 0.5, rng.normal(size=12), np.ones((1, 3))
    (mean, deviation, _), (same, less, _) = fitted(X, y).predict(far), fitted(X, y, far).predict(far)
    assert same == pytest.approx(mean)
    assert less < deviation / 3


def test_marks_spread_along_the_features_that_matter():
    X = np.random.default_rng(0).random((60, 3)) - 0.5
    model = fitted(X, np.sin(6 * X[:, 0]))
    model.mark(X[:, 0] > 0)
    assert model.predict(np.array([[0.3, 0.1, -0.2], [-0.3, 0.1, -0.2]])).marked == pytest.approx([1, 0], abs=0.25)


def test_a_rut_is_a_crowd_of_dominated_results():
    F = np.array([[0, 100], [1, 0], [0.001, 100], [0.01, 101], [0.01, 100], [1, 1], [1, 1.5], [0.5, 100]])
    assert np.flatnonzero(in_ruts(Points(F, F, F[:, :0]))).tolist() == [2, 3, 4]


def test_families_are_counted_by_value():
    ops, widths = Choice(["skip", "conv"]), Choice([8, 16], ordered=True)
    space = Space({"a": ops, "u": widths, "b": ops, "v": widths, "other": Choice(["x", "y"]), "c": ops, "w": widths})
    X = space.encode([{"a": "conv", "b": "skip", "c": "conv", "u": 16, "v": 16, "w": 16, "other": "x"}])
    assert with_sums(space.features(X), kindred(space), 3**0.5)[0, 11:] == pytest.approx([1, 2, 3 * 0.75])


@pytest.mark.parametrize("m", [2, 3, 5])
def test_targets_integrate_to_the_gain_in_hypervolume(m, monkeypatch):
    monkeypatch.setattr(targets, "COUNT", 40_000)
    monkeypatch.setattr(targets, "MARGINS", (1.2, 1.2))
    rng = np.random.default_rng(m)
    front = np.vstack([np.eye(m), rng.dirichlet(np.ones(m), 6)])
    points, weights = targets.place_targets(front, front, rng)
    candidates = rng.dirichlet(np.ones(m), 12) * 0.6
    exact = [moocore.hypervolume(np.vstack([front, y]), ref=[1.2] * m) for y in candidates]
    exact = np.array(exact) - moocore.hypervolume(front, ref=[1.2] * m)
    estimate = (candidates[:, None] <= points).all(axis=2) @ weights
    assert np.allclose(estimate / estimate.sum(), exact / exact.sum(), atol=0.008)


def cube(n):
    return {f"x{i}": Real(0, 1) for i in range(n)}


def search(opt, f, budget):
    for _ in range(budget):
        trial = opt.ask()
        opt.tell(trial, f(np.array(list(trial.params.values()))))
    return opt


def test_it_is_the_default_and_closes_in_on_an_optimum():
    opt = search(Optimizer(cube(4), {"f": "min"}, seed=0), lambda x: ((x - [0.2, 0.9, 0.6, 0.3]) ** 2).sum(), 40)
    assert opt.strategy == Bayes()
    assert opt.best().values["f"] < 1e-3  # random search expects 0.06


def test_it_finds_the_whole_front_despite_penalty_values():
    def zdt1(x):
        g = 1 + 9 * x[1:].mean()
        return [x[0], 1e9 if x[1] > 0.8 else g - math.sqrt(g * x[0])]

    opt = search(Optimizer(cube(5), {"f": "min", "g": "min"}, seed=0), zdt1, 50)
    assert opt.hypervolume([1, 1]) > 0.9 * 2 / 3


def test_failures_steer_it_away():
    opt = Optimizer(cube(3), {"f": "min"}, seed=0)
    search(opt, lambda x: math.nan if x[0] > 0.75 else ((x - [0.72, 0.3, 0.6]) ** 2).sum(), 60)
    assert sum(trial.status == "failed" for trial in opt.trials[30:]) <= 3
    assert opt.best().values["f"] < 1e-3


def test_it_finds_a_small_feasible_region_and_its_best_point():
    opt = Optimizer(cube(3), {"f": "min"}, constraints={"r": (None, 0.1)}, seed=0)
    search(opt, lambda x: [x[0], np.linalg.norm(x - [0.8, 0.2, 0.7])], 45)
    assert opt.best().values["f"] < 0.72  # the ball ends at 0.7


def test_pending_trials_spread_over_the_front():
    opt = search(Optimizer(cube(1), {"f": "min", "g": "min"}, seed=0), lambda x: [x[0], 1 - x[0]], 6)
    assert np.diff(sorted(trial.params["x0"] for trial in opt.ask_many(6))).min() > 0.02


def test_formulas_are_remembered_and_capped():
    calls = []
    space = {f"x{i}": Choice(range(4), ordered=True) for i in range(12)}
    known = {"size": lambda p: calls.append(tuple(p.values())) or sum(p.values())}
    opt = Optimizer(space, {"error": "min", "size": "min"}, known=known, constraints={"size": (5, 30)}, seed=0)
    for _ in range(15):
        before = len(calls)
        search(opt, lambda x: 1 / (1 + x @ np.arange(12)), 1)
        assert len(calls) - before <= 500
    assert len(calls) == len(set(calls))


def test_a_long_search_hands_over_converges_and_resumes(tmp_path):
    def valley(x):
        return 1e6 * (x[0] + x[1] - 0.9) ** 2 + (x[0] - x[1] - 0.3) ** 2

    def make(name):
        opt = Optimizer(cube(2), {"f": "min"}, seed=0, journal=tmp_path / name)
        for x in np.random.default_rng(0).random((206 * (not opt.trials), 2)):
            opt.add({"x0": x[0], "x1": x[1]}, valley(x))
        return opt

    whole = search(make("whole"), valley, 260)
    assert whole.best().values["f"] < 1e-12
    search(make("parts"), valley, 20).close()
    assert search(make("parts"), valley, 20).trials[-1].params == whole.trials[245].params


def test_a_known_objective_is_traded_against_a_told_one():
    opt = Optimizer(cube(2), {"error": "min", "size": "min"}, known={"size": lambda p: p["x0"]}, seed=0)
    search(opt, lambda x: 1 - x[0] + (x[1] - 0.5) ** 2, 24)
    assert opt.hypervolume([1, 1]) > 0.45  # of 0.5; the best 18 points reach 0.474


def test_it_stays_in_the_small_region_that_works():
    opt = Optimizer(cube(3), {"f": "min"}, seed=1)
    search(opt, lambda x: ((x - 0.3) ** 2).sum() if x[0] > 0.9 else math.nan, 70)
    assert sum(trial.status == "done" for trial in opt.trials[40:]) > 15  # random search expects 3
    assert opt.best().values["f"] < 0.37  # the region ends at 0.36


def test_a_large_batch_for_one_objective_explores():
    opt = search(Optimizer(cube(4), {"f": "min"}, seed=0), lambda x: scipy.optimize.rosen(4 * x - 2), 25)
    batch = [list(trial.params.values()) for trial in opt.ask_many(60)]
    assert np.median(scipy.spatial.distance.pdist(batch)) > 0.2
