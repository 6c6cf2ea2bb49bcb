"""The default strategy: its acquisition against moocore, and what each of its parts promises to users."""

import itertools
import math

import moocore
import numpy as np
import pytest
import scipy

from cenas_core import Bayes, Choice, Integer, Optimizer, Real, Target
from cenas_core.strategies.bayes import thresholds
from cenas_core.strategies.bayes.acquisition import on_plateaus
from cenas_core.strategy import Points


def test_a_plateau_is_a_crowd_of_dominated_results():
    F = np.array([[0, 100], [1, 0], [0.001, 100], [0.01, 101], [0.01, 100], [1, 1], [1, 1.5], [0.5, 100]])
    assert np.flatnonzero(on_plateaus(Points(F, F, F[:, :0]))).tolist() == [2, 3, 4]


@pytest.mark.parametrize("m", [2, 3, 5])
def test_thresholds_integrate_to_the_gain_in_hypervolume(m, monkeypatch):
    monkeypatch.setattr(thresholds, "COUNT", 2**15)
    monkeypatch.setattr(thresholds, "MARGINS", (1.2, 1.2))
    rng = np.random.default_rng(m)
    front = np.vstack([np.eye(m), rng.dirichlet(np.ones(m), 6)])
    draws = [thresholds.beyond_front(front, front, rng) for _ in range(8)]
    candidates = rng.dirichlet(np.ones(m), 12) * 0.6
    exact = [moocore.hypervolume(np.vstack([front, y]), ref=[1.2] * m) for y in candidates]
    exact = np.array(exact) - moocore.hypervolume(front, ref=[1.2] * m)
    estimate = sum((candidates[:, None] <= points).all(axis=2) @ weights for points, weights in draws)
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


def test_a_known_objective_is_traded_against_an_observed_one():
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


def coordinates(trials):
    return np.array([list(trial.params.values()) for trial in trials])


def bowl(x):
    return ((x - np.resize([0.2, 0.85, 0.6], len(x))) ** 2).sum()


def test_the_local_search_reaches_a_corner_of_many_variables_at_once():
    opt, slopes = Optimizer(cube(12), {"f": "min"}, seed=0), np.resize([1, -2, 3, -1], 12)
    opt.add_many([(dict(zip(cube(12), x, strict=True)), x @ slopes) for x in np.random.default_rng(0).random((40, 12))])
    assert search(opt, lambda x: x @ slopes, 2).best().values["f"] < -8.7  # the corner has -9


@pytest.mark.parametrize("level", [0.0, math.nan], ids=["level", "failing"])
def test_results_that_say_nothing_keep_it_filling_the_space(level):
    opt = search(Optimizer(cube(2), {"f": "min"}, seed=0), lambda x: level, 30)
    assert scipy.spatial.distance.pdist(coordinates(opt.trials[3:])).min() > 0.1  # random points expect 0.03


def test_two_tied_best_values_are_not_the_optimum():
    opt = Optimizer(cube(2), {"f": "min"}, seed=0)
    opt.add_many([({"x0": a, "x1": b}, (a - 0.5) ** 2) for a, b in [(0.25, 0), (0.75, 1), (0, 1), (1, 0), (0.9, 0.5)]])
    assert search(opt, lambda x: (x[0] - 0.5) ** 2, 4).best().values["f"] < 0.005


@pytest.mark.parametrize("objectives", [1, 2])
def test_no_point_is_a_near_copy(objectives):
    def f(x):
        return [(x[0] - 0.3) ** 2, (x[0] - 0.6) ** 2][:objectives]

    opt = search(Optimizer(cube(1), dict.fromkeys("fg"[:objectives], "min"), seed=0), f, 25)
    assert np.diff(np.sort(coordinates(opt.ask_many(8))[:, 0])).min() >= 0.02
    assert np.diff(np.sort(coordinates(opt.trials)[:, 0])).min() >= 2e-4


@pytest.mark.parametrize("unit", [1e-12, 1e6])
def test_a_penalty_is_a_failure_in_any_units(unit):
    def points(bad):
        opt = Optimizer(cube(2), {"f": "min"}, constraints={"g": (None, 0)}, seed=0)
        opt.add_many([({"x0": a, "x1": b}, f((a, b), bad)) for a, b in np.random.default_rng(0).random((15, 2))])
        return coordinates(search(opt, lambda x: f(x, bad), 3).trials)

    def f(x, bad):
        return [-unit, bad] if x[0] > 0.7 else [unit * bowl(np.array(x)), unit * (x[1] - 0.6)]

    assert np.allclose(points(1e9 * unit), points(math.nan))


def test_failures_at_random_do_not_scare_it_off():
    rng = np.random.default_rng(0)
    opt = search(Optimizer(cube(3), {"f": "min"}, seed=0), lambda x: math.nan if rng.random() < 0.35 else bowl(x), 45)
    assert opt.best().values["f"] < 2e-3  # random search expects 0.04


def test_the_first_design_shows_related_choices_agreeing_and_spares_unrelated_numbers():
    layers = {f"layer{i}": Choice(["skip", "conv", "pool"]) for i in range(5)}
    widths = {f"width{i}": Choice([8, 16, 32], ordered=True) for i in range(5)}
    numbers = dict.fromkeys(["depth", "patience", "epochs"], Integer(1, 100))
    first = coordinates(Optimizer(layers | widths | numbers, {"f": "min"}, seed=0).ask_many(4)).tolist()
    assert first[0][5:] == ["16"] * 5 + ["50"] * 3  # the middle
    assert {(op,) * 5 for op in ("skip", "conv", "pool")} <= {tuple(row[:5]) for row in first}
    assert {("8",) * 5, ("32",) * 5} <= {tuple(row[5:10]) for row in first}
    assert ["100"] * 3 not in [row[10:] for row in first]


def test_a_guess_comes_first_and_a_wrong_one_is_outgrown():
    space = {"x0": Real(0, 1, guess=0.95), "x1": Real(0, 1, guess=0.05), "x2": Real(0, 1)}
    opt = search(Optimizer(space, {"f": "min"}, seed=0), bowl, 22)
    assert opt.trials[0].params == {"x0": 0.95, "x1": 0.05, "x2": 0.5}
    assert opt.best().values["f"] < 5e-3


@pytest.mark.parametrize("sign, budget", [(1, 8), (-1, 30)], ids=["useful", "misleading"])
def test_a_related_search_steers_as_far_as_it_proves_useful(sign, budget):
    earlier = Optimizer(cube(5), {"f": "min"}, strategy="random", seed=0)
    search(earlier, lambda x: 7 + sign * 100 * bowl(x + 0.02), 60)
    opt = search(Optimizer(cube(5), {"f": "min"}, related=[earlier], seed=0), bowl, budget)
    assert len(opt.trials) == budget and opt.best().values["f"] < 0.02  # random search expects 0.2 after 30


def test_a_target_is_hit_from_a_model_of_the_measured_value():
    opt = search(Optimizer(cube(3), {"f": Target(50)}, seed=0), lambda x: 10 + 70 * x[0] ** 2 + 9 * x[1], 10)
    assert opt.best().values["f"] == pytest.approx(50, abs=0.3)


def test_with_a_variable_held_it_seeks_the_best_that_is_left():
    opt = search(Optimizer(cube(3), {"f": "min"}, seed=0), bowl, 25)
    assert math.dist(opt.ask(fixed={"x2": 0.3}).params.values(), [0.2, 0.85, 0.3]) < 0.1


def test_a_lone_measurement_teaches_its_own_model():
    opt, rng = Optimizer(cube(3), {"f": "min"}, constraints={"g": (None, 1)}, seed=0), np.random.default_rng(0)
    opt.add_many([(dict(zip(cube(3), x, strict=True)), [bowl(x), None]) for x in rng.random((30, 3))])
    assert search(opt, lambda x: [bowl(x), 0], 4).best().values["f"] < 5e-3


def test_noise_keeps_a_long_search_with_the_models():
    opt, rng = Optimizer(cube(2), {"f": "min"}, seed=0), np.random.default_rng(0)
    opt.add_many([({"x0": x[0], "x1": x[1]}, bowl(x) + rng.normal(0, 0.05)) for x in rng.random((210, 2))])
    search(opt, lambda x: bowl(x) + rng.normal(0, 0.05), 6)
    assert [len(batch.trials) for batch in opt.batches] == [1] * 6  # s*ACM-ES would ask whole generations


def test_it_stops_chasing_gains_past_the_end_of_a_front():
    def f(x):
        return [max(x[0] - 0.3, 0), 1 - x[0] + bowl(x[1:])]

    opt = search(Optimizer(cube(3), {"f": "min", "g": "min"}, seed=0), f, 36)
    assert sum(trial.values["f"] == 0 for trial in itertools.islice(opt.trials, 12, None)) <= 7
