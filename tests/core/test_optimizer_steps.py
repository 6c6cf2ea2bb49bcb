"""Reports, stops and the budget as facts of the journal, whatever the stopping rule decides."""

import math

import numpy as np
import pytest

from cenas_core import NSGA2, Integer, Optimizer, RandomSearch, Real, read_journal
from cenas_core.stopping import Ends, StoppingRule


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)

    def make(objectives=None, name="run.jsonl", **options):
        options = {"strategy": "random", "seed": 0, "steps": 10, "journal": tmp_path / name, **options}
        return Optimizer({"x": Real(0, 1)}, objectives or {"loss": "min"}, **options)

    return make


@pytest.fixture
def stops(monkeypatch):
    """The ids that the rule stops at their next report. It forecasts -7 ± 3 for everything."""
    ids = set()

    def forecast(rule, stopped):
        shape = len(stopped), len(rule.problem.outcomes)
        return Ends(np.full(shape, -7.0), np.full(shape, 3.0))

    monkeypatch.setattr(StoppingRule, "should_stop", lambda rule, id: id in ids)
    monkeypatch.setattr(StoppingRule, "forecast", forecast)
    return ids


def spy(seen):
    class Spy(RandomSearch):
        def propose(self, state, history, pending, n, rng):
            seen.append(history)
            return super().propose(state, history, pending, n, rng)

    return Spy()


def test_each_way_that_a_curve_ends(make, stops):
    opt = make()
    done, stopped, diverged, told, running = opt.ask_many(5)
    stops.add(stopped.id)
    assert [opt.report(done, step, 1 / step, seconds=step) for step in (1, 4, 10)] == [True, True, False]
    assert not opt.report(stopped, 2, 0.01, {"model": "1.pt"}, seconds=2.5)
    assert [opt.report(diverged, 1, 5), opt.report(diverged, 3, math.nan)] == [True, False]
    assert opt.report(told, 5, 0.6)
    opt.tell(told, 0.5)
    assert opt.report(running, 1, 0.9)
    for record in (opt, read_journal(opt.path)):
        assert [(t.status, t.values, t.curve, t.seconds, t.cost) for t in record.trials] == [
            ("done", {"loss": 0.1}, {1: {"loss": 1}, 4: {"loss": 0.25}, 10: {"loss": 0.1}}, 10, 1),
            ("stopped", {}, {2: {"loss": 0.01}}, 2.5, 0.2),
            ("failed", {}, {1: {"loss": 5}}, None, 0.3),
            ("done", {"loss": 0.5}, {5: {"loss": 0.6}}, None, 0.5),
            ("pending", {}, {1: {"loss": 0.9}}, None, 0),
        ]
        assert (record.spent, record.best().id, record.trials[2].error) == (2.1, 0, "loss is nan at step 3")
    row = opt.trials.rows()[1]
    assert (row["loss"], row["step"], row["seconds"], row["model"]) == (0.01, 2, 2.5, "1.pt")


def test_a_wrong_report_changes_nothing(make, stops):
    opt = make()
    trial, stopped = opt.ask_many(2)
    stops.add(stopped.id)
    opt.report(trial, 3, 1)
    opt.report(stopped, 1, 1)
    before = opt.path.read_bytes()
    for step, message in [(0, "counts from 1"), (11, "1 to 10"), (3, "release it"), (4.0, "whole number")]:
        with pytest.raises((ValueError, TypeError), match=message):
            opt.report(trial, step, 1)
    for call in (lambda: opt.report(stopped, 2, 1), lambda: opt.tell(stopped, 1)):
        with pytest.raises(ValueError, match="already stopped"):
            call()
    assert opt.path.read_bytes() == before
    with pytest.raises(ValueError, match="steps="):
        (plain := make(name="other", steps=None)).report(plain.ask(), 1, 1)


def test_a_bug_in_the_rule_loses_no_report(make, monkeypatch):
    monkeypatch.setattr(StoppingRule, "should_stop", lambda rule, id: 1 / 0)
    opt = make()
    with pytest.raises(ZeroDivisionError):
        opt.report(opt.ask(), 1, 0.5)
    assert make().trials[0].curve == {1: {"loss": 0.5}}


def test_a_released_trial_starts_its_curve_again(make, stops):
    opt = make()
    opt.report(trial := opt.ask(), 6, 0.5, {"host": "a"}, seconds=9)
    snapshot = opt.snapshot()
    opt.report(trial, 7, 0.4)
    opt.release(trial)
    assert (opt.ask(), trial.curve, trial.info, trial.seconds, opt.spent) == (trial, {}, {}, None, 0)
    assert opt.report(trial, 1, 0.9)
    assert snapshot.trials[0].curve == {6: {"loss": 0.5}}


def test_a_running_trial_hears_of_a_decision_made_elsewhere(make, stops):
    opt, other = make(), make()
    first, second = opt.ask_many(2)
    opt.report(first, 2, 0.5)
    other.stop(first.id, "pruned")
    other.cancel(second.id)
    assert [opt.report(first, 3, 0.4), opt.report(second, 1, 0.4)] == [False, False]
    assert (first.status, first.error, first.step, second.status, opt.spent) == (
        "stopped",
        "pruned",
        2,
        "cancelled",
        0.2,
    )


def test_an_outcome_may_come_at_some_steps_only(make, stops):
    opt = make({"loss": "min", "latency": "min"})
    trial = opt.ask()
    opt.report(trial, 1, {"loss": 1})
    opt.report(trial, 10, {"loss": 0.5})
    assert (trial.status, trial.missing, opt.front()) == ("done", ("latency",), [])
    opt.tell(trial, {"latency": 3})
    assert opt.knee().values == {"loss": 0.5, "latency": 3}


def test_the_budget_holds_even_if_every_pending_trial_runs_to_its_end(make, stops):
    stops.update(range(4))
    opt = make()
    with opt.lease() as lease:
        for trial in lease.ask(5, budget=3):
            assert lease.ask(1, budget=3) == []
            opt.report(trial, 6, 1)
        assert (opt.spent, lease.room(3), lease.room(math.inf)) == (1.8, 1, math.inf)
        (last,) = lease.ask(5, budget=3)
        opt.report(last, 2, 1)
    with make().lease() as lease:
        assert [trial.id for trial in lease.ask(5, budget=3)] == [4]  # 3 x 0.6 + 0.2 leaves exactly one


def test_a_repeat_is_never_stopped(make, stops):
    stops.add(1)
    opt = make()
    opt.tell(first := opt.ask(), 1)
    opt.enqueue({"x": 0.5})
    with opt.lease() as lease:
        repeat = lease.repeat(first)
        assert (repeat.id, repeat.params, opt.report(repeat, 1, 9)) == (1, first.params, True)
        assert lease.ask(1)[0].params == {"x": 0.5}


def test_a_forecast_is_evidence_and_never_beats_a_result(make, stops):
    stops.add(2)
    opt = make({"loss": "min", "gain": "max"}, strategy=spy(seen := []))
    opt.add_many([({"x": 0}, [1, -9]), ({"x": 1}, [5, 20])])
    opt.report(opt.ask(), 1, [0, 0])
    opt.ask()
    history, evidence = seen[-1], seen[-1].evidence
    assert (evidence.Y[2].tolist(), evidence.deviation.tolist()) == ([-7, 7], [[0, 0], [0, 0], [3, 3]])
    assert (evidence.failed.tolist(), evidence.complete.tolist()) == ([False] * 3, [True, True, False])
    assert (history.F[2] > [1, 9]).all()
    assert history.F[2] == pytest.approx([1, 9])
    assert [trial.id for trial in opt.front()] == [0, 1]


@pytest.mark.parametrize("steps", [10, None])
def test_curves_from_elsewhere(make, steps):
    opt = make(steps=steps, strategy=NSGA2(population_size=2))
    opt.add({"x": 0.1}, 0.2, curve={5: 0.4, 10: 0.2})
    opt.add({"x": 0.2}, None, {"by": "pruner"}, curve={2: 0.8, 1: 0.9}, seconds=4)
    opt.add({"x": 0.3}, None, curve={None: 0.7})
    opt.add({"x": 0.4}, None, curve={})
    opt.add({"x": 0.5}, None, curve={1: 0.9, 2: math.inf})
    trials = read_journal(opt.path).trials
    assert [(t.status, t.step, t.latest.get("loss")) for t in trials] == [
        ("done", 10, 0.2),
        ("stopped", 2, 0.8),
        ("stopped", 0, 0.7),
        ("stopped", 0, None),
        ("failed", 1, None),
    ]
    assert (trials[1].info, trials[1].seconds, opt.spent) == ({"by": "pruner"}, 4, 3.4 if steps else 5)
    assert opt.evidence()[0].failed.tolist() == [False] * 4 + [True]
    assert opt.ask().id == 5


def test_a_curve_that_comes_whole_is_not_judged(make, stops):
    stops.update({0, 1, 2})
    opt = make()
    done, stopped, diverged = opt.ask_many(3)
    opt.tell(done, 0.2, curve={1: 0.9, 5: math.nan, 10: 0.2})
    opt.stop(stopped, "pruned", curve={1: 0.8, 2: 0.7})
    opt.stop(diverged, "pruned", curve={1: 0.8, 2: math.nan, 3: 0.5})
    ends = [(trial.status, list(trial.curve), trial.cost) for trial in make().trials]
    assert ends == [("done", [1, 10], 1), ("stopped", [1, 2], 0.2), ("failed", [1], 0.2)]


def test_changing_the_steps_keeps_results_and_their_costs(make, stops):
    stops.add(0)
    opt = make()
    stopped, running = opt.ask_many(2)
    opt.report(stopped, 5, 1)
    opt.report(running, 8, 1)
    longer = make(steps=40)
    assert (longer.spent, longer.trials[0].step, longer.trials[1].curve) == (0.5, 5, {})
    assert longer.report(running, 20, 1)
    assert longer.ask().id == 2


def test_a_search_that_is_reopened_at_every_trial_is_identical(make):
    def search(name, reopen):
        def opened():
            options = {"steps": 8, "strategy": NSGA2(population_size=4), "seed": 1, "journal": folder / name}
            return Optimizer({"x": Real(0, 1), "n": Integer(1, 9)}, {"loss": "min"}, **options)

        opt = opened()
        for count in range(24):
            trial, step = opt.ask(), 1
            if reopen and count % 3 == 0 and opt.report(trial, 1, 0.0):  # as if it died after one report
                opt.release(trial)
                trial = (opt := opened()).ask()
            while trial.status == "pending" and opt.report(trial, step, trial.params["x"] + 1 / step):
                step += 1
            opt = opened() if reopen else opt
        return [(trial.params, trial.status, trial.curve) for trial in opt.trials]

    folder = make().path.parent
    whole = search("whole", reopen=False)
    assert {status for _, status, _ in whole} == {"done", "stopped"}
    assert search("cut", reopen=True) == whole
