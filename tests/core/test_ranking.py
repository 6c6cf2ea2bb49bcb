"""The surrogates of the CMA family, against independent solvers and exact answers."""

import numpy as np
import pytest
import scipy

from cenas_core import fit_ranking
from cenas_core.surrogates.asm import fit_asm
from cenas_core.surrogates.kernel import SVMKernel, solve_dual
from cenas_core.surrogates.quadratic import predict_locally
from cenas_core.surrogates.rank_svm import fit_order
from cenas_core.surrogates.rasm import fit_rasm, primary_pairs

pytestmark = pytest.mark.filterwarnings("error")
X, FRESH = np.random.default_rng(0).random((2, 120, 3))


def objectives(X):
    return np.column_stack([X[:, 0], 1 - X[:, 0] + 3 * X[:, 1:].sum(axis=1)])


@pytest.mark.parametrize("rank", [40, 8], ids=["pivoting", "low rank"])
@pytest.mark.parametrize("seed", range(5))
def test_the_dual_agrees_with_bounded_least_squares(rank, seed):
    rng = np.random.default_rng(seed)
    B, free = rng.standard_normal((40, rank)), np.arange(40) < 2
    B[:, 0] = abs(B[:, 0]) * ~free  # so that the constraints can be met
    R = scipy.linalg.cholesky(B @ B.T + 1e-6 * np.eye(40))
    bounds = np.where(free, -np.inf, 0), np.inf
    expected = scipy.optimize.lsq_linear(R, np.linalg.solve(R.T, 1.0 - free), bounds, method="bvls", max_iter=999).x
    assert solve_dual(B @ B.T, 1.0 - free, 1e6, free) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_the_kernel_is_as_wide_as_the_mean_distance():
    K = SVMKernel.on(np.array([[0.0], [1], [3]])).K  # the distances are 1, 2 and 3
    assert K[0] == pytest.approx(np.exp(-np.array([0, 1, 9]) / 8))


def test_better_pairs_get_a_margin_and_equal_ones_none():
    points = [[0.0], [1], [2], [3]]
    a, b, c, d = fit_ranking(points, better=[(1, 0), (1, 2)], equal=[(1, 3)], cost=1e9)(points)
    assert min(b - a, b - c) == pytest.approx(1, abs=1e-4)
    assert b == pytest.approx(d, abs=1e-4)


def test_of_two_contradicting_pairs_the_dearer_wins():
    a, b = fit_ranking([[0], [1]], [(0, 1), (1, 0)], cost=[3e6, 1e6])([[0], [1]])
    assert a - b == pytest.approx(0.5, abs=1e-4)  # the minimum of 3 (1 - d)² + (1 + d)²


@pytest.mark.parametrize("shape", [{}, {"quadratic": 0.99}])
def test_an_order_carries_over_to_new_points(shape):
    def f(X):
        return (X - 0.4) ** 2 @ [1, 3, 9]

    score = fit_order(X, f(X).argsort().argsort(), **shape)
    assert scipy.stats.kendalltau(score(FRESH), -f(FRESH)).statistic > 0.95


def test_tied_and_repeated_points_all_take_part():
    points, ranks = np.vstack([X[:30], X[:1]]), np.append(np.digitize(X[:30, 0], [0.2, 0.6]), 1)
    scores = fit_order(points, ranks)(points)[1:30]
    assert scores[ranks[1:30] == 0].min() > scores[ranks[1:30] == 2].max()


@pytest.mark.parametrize("far", [2, 3, 5])
@pytest.mark.parametrize("seed", range(4))
def test_a_few_close_points_far_from_the_rest_do_not_break_the_solver(far, seed):
    points = np.random.default_rng(seed).standard_normal((200, 3))
    points[:far] += 1e9
    scores = fit_order(points, np.arange(200), cost=1e13, width=1, quadratic=0.99)(points)
    assert scores[:far].min() > scores[far:].max()


def test_primary_pairs_by_hand():
    F = np.array([[0, 2], [2, 0], [1, 3], [4, 4], [0, 0], [np.nan, np.nan]])
    pairs = primary_pairs(np.array([[0.0], [1], [2], [3], [1.1], [2.9]]), F, np.array([0, 0, 0, 0, 0.5, np.inf]))
    assert sorted(pairs.tolist()) == [[0, 2], [1, 3], [1, 4], [2, 3], [3, 5]]


def test_rasm_learns_dominance_whatever_the_scales():
    F, new = objectives(X), objectives(FRESH)
    scores = fit_rasm(X, F)(FRESH)
    better, worse = np.nonzero((new[:, None] < new).all(axis=2))
    assert np.mean(scores[better] > scores[worse]) > 0.95
    assert (fit_rasm(X, np.column_stack([np.exp(9 * F[:, 0]), 1e-9 * F[:, 1]]))(FRESH) == scores).all()
    assert not fit_rasm(X, np.column_stack([X[:, 0], -X[:, 0]]))(FRESH).any()


def test_asm_pins_the_front_and_keeps_the_rest_below():
    F = objectives(X)
    front = ~(F[:, None] < F).all(axis=2).any(axis=0)
    scores = fit_asm(X, F, np.zeros(len(X)))(X)
    assert scores[front] == pytest.approx(-1, abs=0.03)
    assert scores[~front].max() < -0.97
    assert scores[~front].mean() < scores[front].mean() - 0.03


def test_local_quadratics_are_exact_on_a_quadratic_and_keep_known_values():
    def f(X):
        return 3 + X[:, 0] * X[:, 1] - 2 * X[:, 2] ** 2 + X[:, 1]

    assert predict_locally(X, f(X), FRESH) == pytest.approx(f(FRESH))
    assert (predict_locally(X, FRESH[:, 0], X[:5]) == FRESH[:5, 0]).all()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("shape", lambda: fit_ranking([1, 2], [(0, 1)])),
        ("finite.*row 1", lambda: fit_ranking([[1], [np.nan]], [(0, 1)])),
        (r"\(0, 120\) in better", lambda: fit_ranking(X, [(0, 120)])),
        (r"\(2, 2\) in equal", lambda: fit_ranking(X, [(0, 1)], [(2, 2)])),
        ("pairs of row numbers", lambda: fit_ranking(X, [0, 1])),
        ("at least one pair", lambda: fit_ranking(X, [], [(0, 1)])),
        ("limit", lambda: fit_ranking(X, [(0, 1)] * 5001)),
        ("cost must", lambda: fit_ranking(X, [(0, 1)], cost=[1, 2])),
        ("width must", lambda: fit_ranking(X, [(0, 1)], width=0)),
        (r"\(points, 3\)", lambda: fit_ranking(X, [(0, 1)])([[1, 2]])),
    ],
)
def test_bad_input_is_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()
