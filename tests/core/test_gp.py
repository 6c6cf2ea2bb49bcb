"""The Gaussian process against scikit-learn, finite differences and functions whose structure is known."""

import attrs
import numpy as np
import pytest
import scipy
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from cenas_core import Choice, Problem, Real
from cenas_core.surrogates.gp import hints
from cenas_core.surrogates.gp.features import Features
from cenas_core.surrogates.gp.kernel import Hyperprior
from cenas_core.surrogates.gp.model import GaussianProcess, best_and_spread
from cenas_core.surrogates.gp.priors import Priors


def features(space=None, known=None, **priors):
    space = space or {name: Real(0, 1) for name in "abc"}
    return Features(Problem(space, {"y": "min"}, known), attrs.evolve(Priors(), **priors))


def sample(of, n, seed=0):
    """Coordinates, and the same from 0 to 1."""
    X = of.problem.draw(n, np.random.default_rng(seed), {})
    return X, of.problem.space.unit(X)


def error(model, X, y):
    return np.sqrt(np.mean((model.warp.inverse(model.mean(X)) - y) ** 2))


def test_predictions_equal_scikit_learns():
    absent = dict.fromkeys(["linear", "quadratic", "waves", "sum_weight", "pessimism"], 1e-12)
    plain = features(**absent, matern=2, ordered_weight=12, noise=0.01, level=1)
    X, U = sample(plain, 25)
    y = np.sin(5 * U).sum(axis=1)
    model = GaussianProcess(plain, X[:20], y[:20], warped=False, members=1, steps=0)
    kernel = 2 * kernels.Matern(0.5, nu=1.5) + 1
    peer = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None).fit(U[:20], model.warp(y[:20]))
    assert np.allclose(model.predict(X[20:])[:2], peer.predict(U[20:], return_std=True), atol=1e-3)
    assert np.allclose(model.mean(X[20:]), peer.predict(U[20:]), atol=1e-3)
    mean, deviation = peer.fit(U[:19], model.warp(y[:19])).predict(U[19:20], return_std=True)
    for last in (model.left_out(), model.one_step_ahead()):
        assert (last.mean[-1], last.deviation[-1]) == pytest.approx((mean[0], np.hypot(deviation[0], 0.1)), abs=1e-3)


def test_the_gradient_equals_finite_differences():
    mixed = features({"a": Real(0, 1), "b": Real(1, 9, log=True), "c": Choice(list("xyz"))})
    rng, X = np.random.default_rng(0), sample(mixed, 15)[0]
    prior, data = Hyperprior(mixed, 1), (mixed.inputs(X, X[:, :0], hints.centre(mixed)), rng.normal(size=15), X[:, 0])
    latent = rng.normal(size=(2, prior.size)) / 2
    numeric = scipy.optimize.approx_fprime(latent.ravel(), lambda u: prior.loss(u.reshape(2, -1), *data)[0], 1e-6)
    assert np.allclose(prior.loss(latent, *data)[1].ravel(), numeric, atol=2e-3)


def test_it_finds_the_relevant_variable_and_the_output_warp():
    X, U = sample(cube := features(), 80)
    y = np.exp(2 * np.sin(5 * U[:, 0]))
    model = GaussianProcess(cube, X[:40], y[:40], latent=GaussianProcess(cube, X[:40], y[:40]).latent)
    assert model.relevance()[0] > 30 * model.relevance()[1:].max()
    assert np.corrcoef(model.warp(y), np.log(y))[0, 1] > 0.98
    assert np.allclose(model.warp.inverse(model.warp(y)), y)


@pytest.mark.parametrize(
    "absence, f, n",
    [
        ({"bend_spread": 1e-6}, lambda U: np.sin(9 * U[:, 0] ** 4 + 3 * U[:, 1] ** 4), 60),
        ({"waves": 1e-12}, lambda U: np.cos(3 * np.pi * U).sum(axis=1), 24),
    ],
    ids=["input warp", "waves"],
)
def test_a_part_of_the_kernel_pays_where_it_fits(absence, f, n):
    X, U = sample(features(), 200)
    whole, lacking = (GaussianProcess(of, X[:n], f(U)[:n]) for of in (features(), features(**absence)))
    assert error(whole, X, f(U)) < 0.85 * error(lacking, X, f(U))


def test_a_family_is_learnt_from_its_counts():
    space = {f"layer{i}": Choice(["skip", "small", "large"]) for i in range(12)}
    X = sample(features(space), 100)[0]
    y = np.array([0, 3, 1])[X.astype(int)].sum(axis=1)
    counted, apart = (GaussianProcess(of, X[:10], y[:10]) for of in (features(space), features(space, sum_weight=1e-9)))
    assert error(counted, X, y) < error(apart, X, y) / 2


def test_a_formula_is_a_feature():
    space, known = {name: Real(1, 9) for name in "abcdef"}, {"size": lambda p: p["a"] * p["b"] + p["c"] * p["d"]}
    X = sample(informed := features(space, known), 100)[0]
    y = np.sin(2 * np.log(informed.formulas(X)[:, 0]))
    with_it, without = (GaussianProcess(of, X[:20], y[:20]) for of in (informed, features(space)))
    assert error(with_it, X, y) < error(without, X, y) / 2


def test_an_ensemble_is_less_sure_than_one_fit():
    X, U = sample(cube := features(), 108)
    one, five = (GaussianProcess(cube, X[:8], U[:8, 0] ** 2, members=k).predict(X[8:]).deviation for k in (1, 5))
    assert five.mean() > 1.15 * one.mean()


def test_a_visited_point_ends_the_doubt_and_keeps_the_mean():
    X = sample(cube := features(), 13)[0]
    y = np.random.default_rng(0).normal(size=12)
    before, after = (GaussianProcess(cube, X[:12], y, members=1, visited=v).predict(X[12:]) for v in (None, X[12:]))
    assert after.mean == pytest.approx(before.mean)
    assert after.deviation < before.deviation / 100


def test_a_value_with_a_large_known_error_hardly_counts():
    X, U = sample(cube := features(), 20)
    wrong = np.arange(20) == 3
    assert error(GaussianProcess(cube, X, U[:, 0] + 0.5 * wrong, deviation=1.0 * wrong), X, U[:, 0]) < 0.01


def test_marks_spread_along_the_variables_that_matter():
    X, U = sample(cube := features(), 60)
    model = GaussianProcess(cube, X, np.sin(6 * U[:, 0]))
    model.mark(U[:, 0] > 0.5)
    at = cube.problem.space.encode([{"a": a, "b": 0.6, "c": 0.3} for a in (0.8, 0.2)])
    assert model.predict(at).marked == pytest.approx([1, 0], abs=0.25)


def test_a_long_list_of_choices_takes_few_columns():
    long = features({f"c{i}": Choice(range(10_000)) for i in range(2)})
    distances = scipy.spatial.distance.pdist(long.own(np.array([[i, 0] for i in range(50)])), "sqeuclidean")
    assert len(long.weights) < 100
    assert distances.min() > 0.5 and distances.mean() == pytest.approx(2, abs=0.1)


def test_of_many_results_the_best_and_the_whole_range_are_kept():
    assert best_and_spread(np.arange(100.0)[::-1], 6).tolist() == [0, 33, 65, 97, 98, 99]
