"""The stopping rule, on curves whose ends are known."""

import functools
import itertools
import math

import numpy as np
import pytest

from benchmarks.stopping import kinds
from cenas_core import Integer, Linear, Optimizer, Real, Target
from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.stopping import StoppingRule
from cenas_core.stopping.curves import Curve, rungs_for
from cenas_core.stopping.progress import Progress
from cenas_core.stopping.regression import Inputs, Regression
from cenas_core.stopping.rung import UNSHARED

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SPACE = {"x": Real(0, 1), "y": Real(0, 1)}


def falling(p, step):
    return p["x"] + (2 - p["x"]) / step


def search(values, objectives=None, budget=6, steps=20, workers=1, reported=None, **options):
    """Runs `workers` trials side by side, a report at a time. `values` takes the params and the step."""
    options = {"space": SPACE, "strategy": "random", "seed": 1} | options
    opt, running = Optimizer(objectives=objectives or {"loss": "min"}, steps=steps, **options), {}
    while opt.spent < budget:
        while len(running) < workers:
            trial = opt.ask()
            running[trial] = iter(reported(trial) if reported else range(1, steps + 1))
        for trial, due in list(running.items()):
            step = next(due)
            if not opt.report(trial, step, values(trial.params, step)):
                del running[trial]
    return opt


def ended(opt):
    return [trial for trial in opt.trials if trial.status != "pending"]


def rule_of(opt):
    return opt._own_observations._curves_of(opt._store.sync()).rule


def better_than_best(opt, loss):
    """How many trials would have ended better than the best that finished."""
    return sum(loss(trial.params) < loss(opt.best().params) for trial in ended(opt))


def test_rungs_rise_from_the_first_step_to_before_the_last():
    assert rungs_for(52) == [1, 2, 3, 4, 6, 9, 13, 18, 26, 37]
    assert (rungs_for(1), rungs_for(2), rungs_for(3)) == ([], [1], [1, 2])
    assert len(rungs_for(10**9)) < 60


def test_a_level_is_a_mean_that_later_reports_never_change():
    steps, values = np.arange(1, 21), np.arange(1.0, 21)[:, None] ** 2
    whole, stepwise = (Curve([4, 10], np.zeros(1), 1) for _ in range(2))
    whole.extend(steps, values)
    for i in range(20):
        stepwise.extend(steps[[i]], values[[i]])
    assert whole.levels.tolist() == stepwise.levels.tolist() == [[16], [(81 + 100) / 2]]


def test_noise_is_told_from_a_trend():
    curve, steps = Curve([], np.zeros(1), 2), np.arange(1, 601)
    curve.extend(steps, 5 / steps[:, None] + [0, 0.3] * np.random.default_rng(0).standard_normal((600, 2)))
    assert curve.noise() == pytest.approx([0, 0.3], abs=0.03)


def test_the_regression_finds_a_slope_and_its_noise():
    rng = np.random.default_rng(0)
    traits, new = rng.standard_normal((32, 2)), np.array([[1.0, 0], [-1, 1]])
    values = 3 + traits @ [0.5, -0.2] + 0.1 * rng.standard_normal(32)
    mean, variance = Regression(Inputs(traits, rng.random((32, 1))), values, 0.3).predict(Inputs(new, np.zeros((2, 1))))
    assert mean == pytest.approx([3.5, 2.3], abs=0.1)
    assert np.sqrt(variance) == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize("m", [2, 3])
def test_gains_are_in_proportion_to_the_hypervolume_added(m):
    front, candidates = 1 - np.eye(m), np.array([[0.5] * m, [0.2] * m, [1.0] * m])
    progress = Progress(front, np.ones(m, bool), np.arange(m))
    gains = np.array([progress.gain_and_pace(row[None], np.ones(1), 10)[0] for row in candidates])
    volume = functools.partial(dominance.hypervolume, reference=np.full(m, 1.1))
    exact = np.array([volume(np.vstack([front, row])) - volume(front) for row in candidates])
    assert gains / gains[1] == pytest.approx(exact / exact[1], abs=0.05)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_no_kind_of_curve_loses_against_never_stopping(kind):
    """Both see the same random points in the same order. benchmarks/stopping/kinds.py measures it over many seeds."""
    problem, rng = Problem(kinds.SPACE, {"loss": "min"}), np.random.default_rng(0)
    rule, ends, finished, work = StoppingRule(problem, kinds.STEPS), [], [], 0
    while work < 16 * kinds.STEPS:
        params = dict(zip(kinds.SPACE, rng.random(4), strict=True))
        id, x, losses = len(ends), problem.space.encode([params])[0], kinds.curve(kind, params, rng)[:, None]
        for before, step in itertools.pairwise([0, *rungs_for(kinds.STEPS), kinds.STEPS]):
            rule.observe(id, x, np.arange(before, step) + 1, losses[before:step])
            if rule.should_stop(id):
                break
        rule.end(id, x, "done" if step == kinds.STEPS else "stopped", losses[-1])
        ends.append(losses[-1, 0])
        finished += ends[-1:] * (step == kinds.STEPS)
        work += step
    assert min(finished) <= min(ends[:14]) + 0.01  # two deviations of the noise
    assert len(ends) > (100 if kind == "power law" else 16)


def test_curves_that_say_nothing_until_the_end_are_finished():
    opt = search(lambda p, step: p["x"] if step == 20 else 1.0)
    assert [trial.status for trial in opt.trials] == ["done"] * 6


def test_noise_that_says_nothing_wastes_little():
    rng = np.random.default_rng(0)
    opt = search(lambda p, step: rng.random() if step == 20 else 1 + 0.01 * rng.standard_normal(), budget=15)
    assert sum(trial.cost for trial in opt.trials if trial.status == "stopped") < 1.5


def test_a_search_that_is_cut_off_at_any_time_has_a_good_finished_trial():
    opt = search(falling, budget=6, strategy=None)
    assert opt.trials[0].status == "done"
    work, best, bests = 0, math.inf, []
    for trial in opt.trials:
        work += trial.cost
        best = min(best, trial.params["x"]) if trial.status == "done" else best
        bests.append((work, best))
    assert next(best for work, best in bests if work >= 5) < 0.02
    assert len(opt.trials) >= 2 * 6


def test_only_a_strategy_that_returns_to_them_has_its_leaders_stopped():
    def stopped_leaders(opt):
        xs = [trial.params["x"] for trial in opt.trials]
        return [t for i, t in enumerate(opt.trials) if t.status == "stopped" and xs[i] < min(xs[:i]) - 0.1]

    assert stopped_leaders(search(falling, budget=3, strategy=None))
    assert not stopped_leaders(search(falling, budget=3))


def test_stopped_leaders_stand_for_results_while_none_needs_to_finish():
    def values(p, step):
        return falling(p, step) + p["y"] ** 2, 1 + (p["x"] - 0.2) ** 2 + p["y"]

    opt = search(values, {"a": "min", "b": "min"}, budget=3, strategy=None)
    evidence, trials = opt.evidence()
    assert rule_of(opt).can_wait == evidence.complete.all() and "stopped" in [trial.status for trial in trials]
    assert min(trial.step for trial in ended(opt)) >= 2  # a tenth of the steps, while so few curves have finished


def test_the_default_finds_the_optimum_of_the_last_step_and_not_of_the_first():
    def loss(p, step):
        best = 0.2 + 0.5 * step / 20  # as with a learning rate, what is best early is not best in the end
        return (p["x"] - best) ** 2 + (p["y"] - 0.5) ** 2 + 0.3 / step

    assert search(loss, budget=16, strategy=None).best().params["x"] == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (-100, 100), (1e30, 0), (1, 1e6)])
def test_units_and_direction_change_no_decision(scale, shift):
    goal = {"loss": "min" if scale > 0 else "max"}
    changed = search(lambda p, step: shift + scale * falling(p, step), goal, budget=3)
    assert [trial.step for trial in changed.trials] == [trial.step for trial in search(falling, budget=3).trials]


@pytest.mark.parametrize(
    "values",
    [lambda p, s: p["x"] + 1 / s, lambda p, s: (1 + p["x"]) * (1 + 5 / s), lambda p, s: (1 + p["x"]) * s],
    ids=["parallel", "proportional", "cost"],
)
def test_forecasts_come_close_to_the_true_ends(values):
    opt = search(values)
    stopped = [trial for trial in opt.trials if trial.status == "stopped"]
    mean, deviation = rule_of(opt).forecast([trial.id for trial in stopped])
    ends = np.array([values(trial.params, 20) for trial in stopped])
    assert np.median(abs(mean[:, 0] - ends)) < 0.1 * np.ptp(ends)
    assert (abs(mean[:, 0] - ends) < 2 * deviation[:, 0] / UNSHARED).mean() > 0.9


def test_two_objectives_of_which_one_is_a_growing_cost():
    def values(p, step):
        return (1 - p["x"]) ** 2 + p["y"] + 1 / step, (1 + 9 * p["x"]) * step

    def volume(trials):
        return dominance.hypervolume(np.array([values(t.params, 20) for t in trials]), np.array([2, 200]))

    opt = search(values, {"loss": "min", "seconds": "min"}, budget=9, strategy=None)
    assert len(opt.trials) >= 2 * 9
    assert volume(opt.front()) > 0.8 * 291  # the true front's: 180 * (1.95 - 1 / 3)


def test_a_target_is_judged_by_where_a_curve_ends_and_not_by_what_it_passes():
    opt = search(lambda p, step: 100 * p["x"] * step / 20, {"viscosity": Target(30)}, budget=9)
    assert len(opt.trials) > 24
    assert better_than_best(opt, lambda p: abs(p["x"] - 0.3)) <= 2


@pytest.mark.parametrize("only_at_end", [False, True])
def test_trials_that_break_a_constraint_do_not_crowd_out_those_that_meet_it(only_at_end):
    def values(p, step):
        return {"loss": falling(p, step), "memory": None if only_at_end and step < 20 else 1 - p["x"]}

    opt = search(values, constraints={"memory": (None, 0.6)}, budget=9)
    assert 0.4 <= opt.best().params["x"] < 0.5
    assert len(opt.trials) > (9 if only_at_end else 16)  # a trial that may be feasible must finish to show it


def test_a_formula_keeps_a_small_model_with_a_poor_loss_on_the_front():
    space = {"x": Real(0, 1), "layers": Integer(1, 3)}
    goals, known = {"loss": "min", "size": "min"}, {"size": Linear({"layers": 1})}
    opt = search(lambda p, step: falling(p, step) + 3 / p["layers"], goals, 9, space=space, known=known)
    assert {trial.params["layers"] for trial in opt.front()} == {1, 2, 3}
    assert len(opt.trials) >= 2 * 9


def test_trials_that_run_side_by_side_are_compared_before_any_has_finished():
    opt = search(falling, budget=9, workers=8)
    first = opt.trials[:8]
    assert min(first, key=lambda trial: trial.params["x"]).status == "done"
    assert sum(trial.status == "stopped" for trial in first) >= 3
    assert better_than_best(opt, lambda p: p["x"]) <= 1


def test_an_abandoned_leader_does_not_keep_others_from_finishing():
    opt = Optimizer(SPACE, {"loss": "min"}, steps=20, strategy="random", seed=0)
    opt.report(opt.ask(), 19, -100.0)
    while not opt.front():
        trial = opt.ask()
        all(opt.report(trial, step, falling(trial.params, step)) for step in range(1, 21))
        assert len(opt.trials) < 100


def test_each_trial_may_skip_other_steps():
    def reported(trial):
        return [*range(10 + trial.id % 7, 1000, 20 + trial.id % 11), 1000]

    opt = search(lambda p, step: p["x"] + (2 - p["x"]) / step**0.5, steps=1000, budget=6, reported=reported)
    assert len(opt.trials) > 25
    assert better_than_best(opt, lambda p: p["x"]) <= 2


def test_results_without_curves_stop_nothing_until_a_curve_has_finished():
    opt = Optimizer(SPACE, {"loss": "min"}, steps=20, strategy="random", seed=0)
    opt.add({"x": 0, "y": 0}, 0.0)
    for trial in (opt.ask() for _ in range(6)):
        all(opt.report(trial, step, falling(trial.params, step)) for step in range(1, 21))
    assert opt.trials[1].status == "done" and "stopped" in [trial.status for trial in opt.trials]


@pytest.mark.parametrize("value", [0.0, 1e308, -1e308, 5e-324])
def test_extreme_values_among_ordinary_ones_give_finite_forecasts(value):
    opt = search(lambda p, step: value if p["y"] > 0.6 and step > 10 * p["x"] else falling(p, step), budget=6)
    rule = rule_of(opt)
    assert np.isfinite(rule.forecast([trial.id for trial in ended(opt)])).all()


def test_a_rule_that_reads_the_curves_afresh_forecasts_exactly_the_same():
    opt = search(falling, budget=11)
    stopped = [trial.id for trial in opt.trials if trial.status == "stopped"]
    live, fresh = rule_of(opt), StoppingRule(opt.problem, 20)
    for trial in ended(opt):
        x = opt.problem.space.encode([trial.params])[0]
        fresh.observe(trial.id, x, list(trial.curve), [[values["loss"]] for values in trial.curve.values()])
        fresh.end(trial.id, x, trial.status, list(trial.values.values()))
    assert len(stopped) > 40
    assert np.array_equal(live.forecast(stopped), fresh.forecast(stopped))
