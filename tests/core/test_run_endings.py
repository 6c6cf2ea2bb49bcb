"""How a run ends: by an outage, by patience, and with repeats."""

import itertools
from collections import Counter

import numpy as np
import pytest

from cenas_core import Failed, Integer, Lost, Optimizer, Real, Target, run
from cenas_core.runner.evaluator import out_of_time, timed_out


def search(objectives=None, seed=0, **options):
    space = {"x": Real(0, 1), "y": Real(0, 1)}
    return Optimizer(space, objectives or {"f": "min"}, strategy="random", seed=seed, **options)


def counts(opt):
    return Counter(trial.status for trial in opt.trials)


def failing_after(good, error):
    calls = itertools.count()
    return lambda params: params["x"] if next(calls) < good else error


ERRORS = [Failed("no licence", raised=True), Failed("SIGABRT", crashed=True), Lost("exit 75"), out_of_time(60)]


@pytest.mark.parametrize("error", ERRORS, ids=["raised", "crashed", "lost", "timeout"])
@pytest.mark.parametrize("good", [1, 5, 36])
def test_an_outage_stops_the_run_and_costs_nothing(good, error):
    with pytest.raises(RuntimeError, match="so did points that had worked before, so the run stopped"):
        run(opt := search(), failing_after(good, error), 40, progress=False)
    assert (counts(opt)["done"], counts(opt)["failed"], counts(opt)["pending"]) == (good, 0, min(8, 40 - good))
    run(opt, lambda params: params["x"], 40, progress=False)
    assert len({trial.params["x"] for trial in opt.trials if trial.status == "done"}) == counts(opt)["done"] == 40


def test_an_outage_is_found_in_a_sweep_whose_points_seem_to_explain_it():
    opt = search()
    for x in np.linspace(0, 1, 60):
        opt.enqueue({"x": x, "y": 0})
    with pytest.raises(RuntimeError, match="the last 24 trials"):
        run(opt, failing_after(5, ERRORS[0]), 60, progress=False)


def test_a_success_that_began_before_the_outage_does_not_hide_it():
    class OneSlowTrial:
        capacity, held, waits = 2, [], itertools.count()
        submit, close = held.append, list

        def wait(self):
            slow = next(self.waits) == 6
            trial = self.held.pop(0 if slow else -1)
            return [(trial, 1 if slow or trial.id < 3 else ERRORS[0])]

    with pytest.raises(RuntimeError, match="released them"):
        run(opt := search(), OneSlowTrial(), 40, progress=False)
    assert (counts(opt)["done"], counts(opt)["failed"]) == (3, 0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["region", "crashes"])
def test_a_bad_region_and_random_crashes_do_not_stop_it(kind, seed):
    rng, opt = np.random.default_rng(seed), search(seed=seed)
    opt.enqueue({"x": 0.5, "y": 0.5})

    def evaluate(params):
        outside = np.hypot(params["x"] - 0.5, params["y"] - 0.5) > 0.2
        return ERRORS[0] if (outside if kind == "region" else len(opt.trials) > 1 and rng.random() < 0.5) else 1

    run(opt, evaluate, 100, progress=False)
    assert counts(opt)["done"] + counts(opt)["failed"] == len(opt.trials) == 100


def test_a_resumed_run_gets_past_bad_points_at_the_second_try():
    opt = search()
    opt.add({"x": 0.9, "y": 0.5}, 1)
    for y in np.linspace(0, 1, 10):
        opt.enqueue({"x": 0, "y": y})
    with pytest.raises(RuntimeError, match="the first 8 trials"):
        run(opt, lambda params: 1 / params["x"], 15, progress=False)
    run(opt, lambda params: 1 / params["x"], 15, progress=False)
    assert counts(opt) == {"done": 5, "failed": 10}


def test_only_timeouts_are_recognised_as_such():
    answers = iter([1, out_of_time(5), Failed("the solver's own timeout"), 1])
    run(opt := search(), lambda params: next(answers), 4, progress=False)
    assert [timed_out(trial) for trial in opt.trials] == [False, True, False, False]


def test_patience_counts_from_the_last_feasible_gain_and_holds_after_a_resume(tmp_path, capsys):
    results = iter([[9, 2]] * 4 + [[5, 0], [6, 0], [4, 0], [4, 0], [1, 2], Failed("bad")])
    for _ in range(2):
        opt = search(constraints={"heat": (None, 1)}, journal=tmp_path / "j")
        run(opt, lambda params: next(results), 50, patience=3)
        assert len(opt.trials) == 10 and "last 3 evaluations brought no gain" in capsys.readouterr().err


def test_added_results_can_be_the_best_but_use_no_patience():
    opt = search({"f": Target(5)})
    opt.add_many([({"x": i / 10, "y": 0}, 5 + i) for i in range(10)])
    run(opt, lambda params: 4, patience=3, progress=False)
    assert len(opt.trials) == 13


def test_patience_ends_a_front_that_is_only_being_filled_in():
    opt = search({"f": "min", "g": "min"})
    run(opt, lambda params: [params["x"], 1 - params["x"]], 1000, patience=10, progress=False)
    assert 20 < len(opt.trials) < 300 and len(opt.front()) == len(opt.trials)


def noisy(seed):
    rng = np.random.default_rng(seed)
    return lambda params: 4 * (params["x"] - 0.3) ** 2 + rng.normal(0, 0.05)


def test_confirm_repeats_promising_points_within_the_budget_and_resumes(tmp_path):
    evaluate, calls = noisy(0), itertools.count()

    def interrupted(params):
        if next(calls) == 17:
            raise KeyboardInterrupt
        return evaluate(params)

    with pytest.raises(KeyboardInterrupt):
        run(search(journal=tmp_path / "j"), interrupted, 20, confirm=5, progress=False)
    for _ in range(2):
        run(opt := search(journal=tmp_path / "j"), evaluate, 20, confirm=5, progress=False)
    points = [trial.params["x"] for trial in opt.trials]
    assert counts(opt) == {"done": 20} and len(set(points[:15])) == 15
    assert set(points[15:]) <= set(sorted(points[:15], key=lambda x: abs(x - 0.3))[:7]) and len(set(points[15:])) > 1


def test_confirm_follows_patience_or_a_used_up_space_only_once():
    opt = Optimizer({"x": Integer(0, 5)}, {"f": "min", "g": "max"}, strategy="random", seed=0)
    for _ in range(2):
        run(opt, lambda params: [params["x"], params["x"] ** 0.5], patience=9, confirm=2, progress=False)
        assert len(opt.trials) == 8


def test_confirm_keeps_time_for_its_repeats(monkeypatch):
    clock, evaluate = [0], noisy(0)
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def slow(params):
        clock[0] += 10
        return evaluate(params)

    run(opt := search(), slow, time_limit=100, confirm=2, progress=False)
    assert (len(opt.trials), len({trial.params["x"] for trial in opt.trials})) == (9, 7)


def test_confirm_says_when_the_budget_has_no_room(capsys):
    with pytest.raises(ValueError, match="count towards the budget of 5"):
        run(opt := search(), noisy(0), 5, confirm=5)
    run(opt, noisy(0), 5)
    run(opt, noisy(0), 5, confirm=2)
    assert "Only 0 of the 2 repeats were made. They count towards the budget" in capsys.readouterr().err
