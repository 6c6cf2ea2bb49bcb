"""CMA-ES and its surrogates for one objective."""

import math

import numpy as np
import pytest
import scipy

from cenas_core import ACMES, CMAES, LMMCMAES, SAACMES, Choice, Integer, Optimizer, Real
from cenas_core.numerics import cma
from cenas_core.strategies.cma.acmes import pick_ranks
from cenas_core.strategies.cma.box import Box
from cenas_core.strategies.cma.saacmes import ranking_error

pytestmark = pytest.mark.filterwarnings("error")
FAMILY = [CMAES, ACMES, SAACMES, LMMCMAES]
ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]


def make(strategy, space=4, seed=0, **options):
    space = {f"x{i}": Real(-5, 5) for i in range(space)} if isinstance(space, int) else space
    return Optimizer(space, {"f": "min"}, strategy=strategy, seed=seed, **options)


def vector(trial):
    return np.array(list(trial.params.values()), float)


def ellipsoid(x):
    return np.logspace(0, 4, 4) @ (ROTATION @ (x - 1)) ** 2


def spent(opt, f, budget, target=-math.inf, workers=1):
    """Evaluations until the target, with this many in flight, or infinity."""
    running = []
    for count in range(1, budget + 1):
        running += opt.ask_many(workers - len(running))
        trial = running.pop(0)
        opt.tell(trial, value := f(vector(trial)))
        if np.ravel(value)[0] <= target:
            return count
    return math.inf


def test_one_update_by_hand():
    # Two parents among four points on a line, from N(0, 1).
    w = np.log(2.5) - np.log([1, 2])
    w /= w.sum()
    mu_eff, step = 1 / (w @ w), w @ [1, 0.5]
    c_s, c_c = (mu_eff + 2) / (mu_eff + 6), (4 + mu_eff) / (5 + 2 * mu_eff)
    c_1, c_mu = 2 / (2.3**2 + mu_eff), 2 * (mu_eff - 2 + 1 / mu_eff) / (9 + mu_eff)
    p_s, p_c = (math.sqrt(c * (2 - c) * mu_eff) * step for c in (c_s, c_c))
    start = cma.Gaussian.of(np.zeros(1), 1.0, np.eye(1))
    after = start.updated(np.array([[1], [0.5], [-0.2], [-2]]), cma.rates(1, 4, 2, False))
    assert after.mean == pytest.approx([step])
    assert after.sigma == pytest.approx(math.exp(c_s / (1 + c_s) * (p_s / (1 - 1 / 4 + 1 / 21) - 1)))
    assert after.A[0, 0] ** 2 == pytest.approx(1 - c_1 - c_mu + c_1 * p_c**2 + c_mu * (w @ [1, 0.25]))
    assert (cma.Gaussian.unpack(after.pack()).pack() == after.pack()).all()


def test_the_covariance_becomes_the_inverse_hessian():
    rng, gaussian = np.random.default_rng(0), cma.Gaussian.of(np.zeros(4), 1.0, np.eye(4))
    for _ in range(90):
        X = gaussian.sample(8, rng)
        gaussian = gaussian.updated(X[np.argsort([ellipsoid(x) for x in X])], cma.rates(4, 8, 4, True))
    hessian = ROTATION.T @ np.diag(np.logspace(0, 4, 4)) @ ROTATION
    assert np.linalg.cond(gaussian.A.T @ hessian @ gaussian.A) < 10


def test_the_box_folds_everything_inside_and_unfolds_it_again():
    box = Box(make("cmaes", {"a": Real(-5, 5), "b": Real(3, 3), "c": Real(1e-3, 1, log=True)}).problem)
    U = np.random.default_rng(0).normal(size=(500, 2)) * 3 * box.width
    X = box.fold(U)
    assert ((box.space.low <= X) & (box.space.high >= X)).all()
    assert box.fold(box.unfold(X)) == pytest.approx(X)
    assert box.settle(U) == pytest.approx(box.unfold(X))


@pytest.fixture(scope="module")
def plain():
    return spent(make(CMAES()), ellipsoid, 1500, 1e-8)


def test_active_is_faster_than_the_2010_baseline(plain):
    assert plain < spent(make(CMAES(active=False)), ellipsoid, 2500, 1e-8) < 2500


@pytest.mark.parametrize(("strategy", "gain"), [(ACMES, 2.2), (SAACMES, 3.5), (LMMCMAES, 3.5)])
def test_surrogates_save_evaluations(strategy, gain, plain):
    assert gain * spent(make(strategy()), ellipsoid, 600, 1e-8) < plain < math.inf


def test_acmes_needs_the_metric_of_the_covariance():
    whitened, raw = (spent(make(ACMES(metric=m)), ellipsoid, 500, 1e-8) for m in ("covariance", "euclidean"))
    assert whitened < raw


def test_saacmes_does_not_stall_on_a_slope_in_few_dimensions():
    assert spent(make(SAACMES(), 3), scipy.optimize.rosen, 500, 1e-8) < 500


@pytest.mark.parametrize("strategy", [CMAES, ACMES, SAACMES])
def test_an_increasing_function_of_f_changes_no_point(strategy):
    runs = []
    for warp in (float, lambda f: f**0.25, lambda f: 1e6 * math.log(f) - 3):
        opt = make(strategy(restarts=False))
        spent(opt, lambda x, warp=warp: warp(scipy.optimize.rosen(x)), 160)
        runs.append([trial.params for trial in opt.trials])
    assert runs[0] == runs[1] == runs[2]
    assert strategy is CMAES or len(opt.batches[-2].trials) < 8, "the surrogate was in use"


@pytest.mark.parametrize("strategy", FAMILY)
def test_several_trials_in_flight(strategy):
    budget = 2200 if strategy is CMAES else 900
    assert spent(make(strategy()), ellipsoid, budget, 1e-8, workers=4) < budget


def test_a_generation_grows_to_the_points_wanted():
    assert len(make(CMAES()).ask_many()) == 8
    assert {trial.batch for trial in make(CMAES()).ask_many(30)} == {0}
    assert {trial.batch for trial in make(CMAES(population_size=10)).ask_many(30)} == {0, 1, 2}


def test_start_point_and_step_size_are_in_the_users_units():
    space = {"a": Real(0, 1000), "b": Real(1e-6, 1, log=True), "c": Integer(0, 10_000), "d": Real(0, 8)}
    strategy = CMAES(start_point={"a": 700, "b": 1e-3, "c": 2000}, step_size={"a": 3, "b": 1e-5, "c": 40})
    X = np.array([vector(trial) for trial in make(strategy, space).ask_many(2000)])
    assert X.mean(axis=0) == pytest.approx([700, 1e-3, 2000, 4], rel=0.03)
    assert X.std(axis=0) == pytest.approx([3, 1e-5, 40, 1.6], rel=0.08)


def test_no_precision_is_lost_near_zero():
    assert spent(make(CMAES(start_point={"x0": 3}), 2), lambda x: (x @ x) ** 0.25, 1500, 1e-10) < 1500


@pytest.mark.parametrize("strategy", FAMILY)
def test_an_optimum_on_the_bounds(strategy):
    assert spent(make(strategy()), lambda x: x[0] - x[1] + 10 + (x[2] - x[3]) ** 2 + x[3] ** 2, 900, 1e-8) < 900


@pytest.mark.parametrize("strategy", FAMILY)
def test_integers_do_not_freeze(strategy):
    # The steps start far too small to change an integer, and the reals converge at once.
    space = {"x": Real(-1, 1), "y": Real(-1, 1), "n": Integer(0, 9), "flag": Choice([False, True])}
    opt = make(strategy(start_point={"n": 0, "flag": False}, step_size=1e-3, restarts=False), space)
    assert spent(opt, lambda v: v[:2] @ v[:2] + (v[2] - 6) ** 2 + 1 - v[3], 1000, 1e-6) < 1000


def test_integers_alone():
    opt = make(CMAES(), {f"n{i}": Integer(-50, 50) for i in range(6)})
    assert spent(opt, lambda v: np.arange(1, 7) @ (v - 17) ** 2, 600, 0) < 600


def test_restarts_double_the_population_and_find_the_deeper_basin():
    def f(x):
        return min(1 + (x - 3) @ (x - 3), (x + 2) @ (x + 2))

    start = {"start_point": {"x0": 3, "x1": 3}, "step_size": 0.01}
    stuck = make(CMAES(**start, restarts=False), 2)
    assert spent(stuck, f, 700, 0.5) == math.inf
    assert {batch.stats["population_size"] for batch in stuck.batches} == {6}
    opt = make(CMAES(**start), 2)
    assert spent(opt, f, 4000, 1e-3) < 4000
    assert sorted({batch.stats["population_size"] for batch in opt.batches})[:2] == [6, 12]


@pytest.mark.parametrize("strategy", [CMAES, SAACMES])
def test_a_region_that_fails_is_left_even_if_the_search_starts_there(strategy):
    opt = make(strategy(start_point={"x0": -4}, step_size=0.5))
    assert spent(opt, lambda x: math.nan if x[0] < 0.5 else (x - 1) @ (x - 1), 900, 1e-6) < 900
    assert np.mean([trial.status == "failed" for trial in opt.trials[-100:]]) < 0.1


@pytest.mark.parametrize("known", [False, True])
def test_an_optimum_on_a_limit(known):
    formulas = {"load": lambda p: p["x0"] + p["x1"]} if known else None
    opt = make(CMAES(), 2, known=formulas, constraints={"load": (2, None)})
    spent(opt, lambda x: x @ x if known else (x @ x, x.sum()), 700)
    assert opt.best().values["f"] == pytest.approx(2, abs=1e-3)


def test_added_results_steer_before_the_start_and_later():
    opt = make(CMAES(step_size=0.1))
    opt.add_many([(dict.fromkeys(opt.problem.space.names, x), abs(x - 3)) for x in (-4, 3.5, 0)])
    assert vector(opt.ask()) == pytest.approx([3.5] * 4, abs=0.5)
    spent(opt, lambda x: abs(x - 3).sum(), 103)
    opt.add(dict.fromkeys(opt.problem.space.names, -2), -1)
    assert vector(opt.ask_many(9)[-1]) == pytest.approx([-2] * 4, abs=0.5)


def test_another_strategy_can_hand_over_a_distribution():
    problem, C = make("cmaes", 2).problem, np.array([[1, 0.9], [0.9, 4]])
    gaussian = SAACMES().start_at(problem, np.array([0.1, -0.1]), np.array([1e-3, 2e-3]), C).gaussian
    X = gaussian.sample(20_000, np.random.default_rng(0))
    assert X.mean(axis=0) == pytest.approx([0.1, -0.1], abs=1e-4)
    assert np.cov(X.T) == pytest.approx(1e-6 * np.array([[1, 1.8], [1.8, 16]]), rel=0.07)


def test_ranks_are_picked_by_a_half_normal_law():
    rng = np.random.default_rng(0)
    picks = np.array([pick_ranks(2, 200, 0.1, rng) for _ in range(3000)])
    assert not picks[:, 0].any()
    assert picks[:, 1].mean() / 200 == pytest.approx(math.sqrt(0.1 * 2 / math.pi), rel=0.05)


def test_ranking_error_counts_untied_pairs_with_a_new_point():
    # The new point is wrongly put above the best, rightly above the worst, and ties with the third.
    assert ranking_error(np.array([9.0, 5, 7, 0]), np.array([1, 0, 1, 2]), new=1) == 0.5
    assert ranking_error(np.array([3.0, 2, 1]), np.array([0, 1, 2]), new=3) == 0
    assert ranking_error(np.array([1.0, 2, 3]), np.array([0, 1, 2]), new=3) == 1


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("one objective.*mocmaes", lambda: Optimizer({"x": Real(0, 1)}, {"f": "min", "g": "min"}, strategy="acmes")),
        (
            "up to 6 objectives",
            lambda: Optimizer({"x": Real(0, 1)}, dict.fromkeys("abcdefg", "min"), strategy="mocmaes"),
        ),
        ("several objectives.*cmaes", lambda: make("mocmaes")),
        ("'c' is a Choice without ordered.*nsga2", lambda: make("saacmes", {"c": Choice([1, 2, 3])})),
        ("'x' exists only", lambda: make("cmaes", {"n": Integer(0, 1), "x": Real(0, 1, when={"n": 1})})),
        ("up to 30 variables.*saacmes", lambda: make("lmm-cmaes", 31)),
        ("start_point of 'x0': 9.0 is outside", lambda: make(CMAES(start_point={"x0": 9}))),
        ("start_point must map names", lambda: CMAES(start_point=[0, 1])),
        ("unknown variable.*'x9'", lambda: make(CMAES(step_size={"x9": 1}))),
        ("step_size must be above 0", lambda: CMAES(step_size=0)),
        ("step_size of 'x0' must be a number", lambda: CMAES(step_size={"x0": "big"})),
    ],
)
def test_refusals_name_the_cause(message, build):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_far_point_counts_as_a_long_but_likely_step():
    X = np.array([[1e6, 0, 0, 0], [0, 1, 0, 0]])
    moved = cma.Gaussian.of(np.zeros(4), 1.0, np.eye(4)).updated(X, cma.rates(4, 2, 1, False))
    assert moved.mean == pytest.approx([math.sqrt(4) + 2, 0, 0, 0])
