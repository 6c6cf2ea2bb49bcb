"""MO-CMA-ES, and the screening that it shares with NSGA-II."""

import math

import numpy as np
import pytest

from cenas_core import MOCMAES, NSGA2, Integer, Optimizer, Points, Real, Results
from cenas_core.numerics.elitist_cma import Mutation
from cenas_core.strategies import screening

pytestmark = pytest.mark.filterwarnings("error")


def zdt1(x):
    g = 1 + 9 * np.mean(x[1:])
    return x[0], g - math.sqrt(x[0] * g)


def search(strategy, n, budget, f=zdt1, variable=Real(0, 1), seed=0):  # noqa: B008
    opt = Optimizer({f"x{i}": variable for i in range(n)}, {"f": "min", "g": "min"}, strategy=strategy, seed=seed)
    while len(opt.trials) < budget:
        for trial in opt.ask_many():
            opt.tell(trial, f(np.array(list(trial.params.values()))))
    return opt


def gap(opt):
    return 121 - 1 / 3 - opt.hypervolume([11, 11])  # ZDT1's front leaves out the area under 1 - √x


def test_one_success_by_hand():
    child = Mutation(2.0, np.eye(2), np.zeros(2)).inherited(np.array([2.0, 0]))
    p = 2 / 11 + (1 - 2 / 11) / 12  # the target rate is 2/11, and is smoothed by 1/12
    assert child.p_success == pytest.approx(p)
    assert child.sigma == pytest.approx(2 * math.exp(1 / 24))
    assert pytest.approx(np.diag([0.8 + 0.2 * 0.75, 0.8])) == child.A @ child.A.T
    assert Mutation(2.0, np.eye(2), np.zeros(2)).rewarded(False).sigma == pytest.approx(2 * math.exp(-1 / 108))


@pytest.mark.parametrize("steady_state", [False, True])
def test_it_reaches_the_front_of_zdt1(steady_state):
    opt = search(MOCMAES(population_size=10, steady_state=steady_state), 5, 1200)
    assert gap(opt) < 0.053  # what the best ten points leave
    assert len(opt.batches[-1].trials) == (1 if steady_state else 10)


def test_integers_reach_the_whole_front():
    opt = search(
        MOCMAES(population_size=8), 3, 500, lambda x: (x[0] + abs(x[1:]).sum(), -x[0] + x[1:] @ x[1:]), Integer(-4, 4)
    )
    assert {trial.params["x0"] for trial in opt.front() if trial.params["x1"] == trial.params["x2"] == 0} >= {-4, 0, 4}


@pytest.mark.parametrize("strategy", [MOCMAES, NSGA2])
def test_screening_approaches_the_front_faster(strategy):
    def mean_g(**options):
        opt = search(strategy(training_size=100, **options), 12, 300)
        return np.mean([list(trial.params.values())[1:] for trial in opt.trials[-60:]])

    plain = mean_g()
    assert mean_g(screen="rasm") < 0.6 * plain
    assert mean_g(screen="asm") < 0.9 * plain


@pytest.mark.parametrize("always", [False, True])
def test_screening_stops_when_it_does_not_pay(always, monkeypatch):
    # A model that prefers points far from the front, which lies at x1 = 0.
    monkeypatch.setitem(screening.MODELS, "rasm", lambda *_: lambda rows: rows[:, 1])
    opt = search(NSGA2(population_size=10, screen="rasm", always_screen=always), 2, 600)
    share = np.mean([batch.stats["screened"] for batch in opt.batches[-30:]])
    assert share == 1 if always else share < 0.3


def test_a_child_gains_by_how_far_it_reaches_beyond_the_population():
    population = Points(np.zeros((2, 1)), np.array([[0.0, 10], [2, 0]]), np.zeros((2, 0)))
    F = np.array([[1.0, 6], [3, 3], [math.nan, math.nan]])  # fills the gap, is dominated, has failed
    results = Results(np.zeros((3, 1)), F, np.zeros((3, 0)), {"screened": np.array([False, True, True])}, np.arange(3))
    payoff = screening.Payoff().after(population, results, survivors=np.array([0, 2]))
    assert [payoff.plain.gained, payoff.screened.gained] == pytest.approx([0.4, 0])
    assert [(tally.born, tally.survived) for tally in (payoff.plain, payoff.screened)] == [(1, 1), (2, 0)]
    assert not payoff.pays


def test_screening_sees_a_variable_that_has_nearly_converged():
    """Dominance here depends on y alone, in which the results differ a hundred times less than in x."""
    space = {"x": Real(0, 1), "y": Real(0, 1)}
    rng = np.random.default_rng(0)
    points = zip(rng.random(100), rng.normal(0.5, 0.003, 100), strict=True)
    results = [({"x": x, "y": y}, [x, 1 - x + 100 * abs(y - 0.5)]) for x, y in points]

    def distance(**options):
        opt = Optimizer(space, {"f": "min", "g": "min"}, strategy=NSGA2(population_size=100, **options), seed=0)
        opt.add_many(results)
        return np.median([abs(trial.params["y"] - 0.5) for trial in opt.ask_many()])

    assert distance(screen="rasm", always_screen=True) < distance() / 3
