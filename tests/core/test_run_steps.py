"""`run` with generators. The tests decide which trials stop, in the rule's place."""

import itertools
import os
import time

import pytest

from cenas_core import Failed, Optimizer, Real, Result, Step, attempt, run


@pytest.fixture
def search(monkeypatch):
    def make(stopping=(), **options):
        monkeypatch.setattr("cenas_core.stopping.StoppingRule.should_stop", lambda self, id: id in stopping)
        opt = Optimizer({"x": Real(0, 99)}, {"f": "min"}, strategy="random", **{"steps": 4} | options)
        for x in range(20):
            opt.enqueue({"x": x})
        return opt

    return make


@pytest.mark.parametrize("workers", [None, 2])
def test_a_stop_runs_finally_and_the_budget_counts_steps(search, tmp_path, workers, capsys):
    def evaluate(params):
        try:
            for epoch in range(1, 5):
                time.sleep(0.005)
                yield 10 - epoch
            return Result(5, {"model": "saved"})
        finally:
            (tmp_path / f"{params['x']:g} at {epoch}").touch()

    run(opt := search(stopping=range(1, 5)), evaluate, 3, workers=workers)
    assert [trial.status for trial in opt.trials] == ["done", *["stopped"] * 4, "done"]
    assert sorted(os.listdir(tmp_path)) == ["0 at 4", "1 at 1", "2 at 1", "3 at 1", "4 at 1", "5 at 4"]
    first = opt.trials[0]
    assert ([point["f"] for point in first.curve.values()], first.info) == ([9, 8, 7, 5], {"model": "saved"})
    assert opt.spent == 3 and first.seconds >= 0.02 and opt.trials[1].seconds >= 0.005
    assert "3.0/3" in (bar := capsys.readouterr().err.split("\r")[-1]) and "2 done, 4 stopped, 0 failed" in bar


@pytest.mark.parametrize(
    ("messages", "status", "steps", "said"),
    [
        ([3, 2], "done", [1, 2], 2),
        ([Step(2, 3), Result(2, {"lr": 1}), 1], "done", [2, 3, 4], 1),
        (itertools.count(), "done", [1, 2, 3, 4], 3),
        ([3, float("nan"), 1], "failed", [1], "nan at step 2"),
        ([3, Failed("too hot"), 1], "failed", [1], "too hot"),
        ([3, {"g": 1}], "failed", [1], "unknown outcome 'g'"),
        ([Step(0, 1)], "failed", [], "counts from 1"),
        ([], "failed", [], "before it yielded"),
    ],
)
def test_what_a_generator_may_yield(search, messages, status, steps, said):
    opt = search()
    opt.add({"x": 50}, 1)
    run(opt, lambda params: (message for message in messages), 2)
    trial = opt.trials[1]
    assert (trial.status, list(trial.curve)) == (status, steps)
    assert trial.values == {"f": said} if status == "done" else said in trial.error


@pytest.mark.parametrize(("end", "error"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: "the model", "TypeError")])
def test_an_error_after_the_last_step_costs_no_result(search, end, error):
    def evaluate(params):
        yield from [4, 3, 2, 1]
        return end()

    with pytest.warns(UserWarning, match=f"trial 0 is done, but then it met {error}"):
        run(opt := search(), evaluate, 1)
    assert opt.best().values == {"f": 1}


@pytest.mark.parametrize(("steps", "status"), [(2, "pending"), (4, "done")])
def test_an_interrupt_keeps_only_a_trial_that_has_reached_its_last_step(search, steps, status):
    def evaluate(params):
        yield from range(steps)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(opt := search(), evaluate, 2)
    assert [trial.status for trial in opt.trials] == [status]
    run(opt, lambda params: (value for value in range(4)), 1)
    assert list(opt.best().curve) == [1, 2, 3, 4]


def test_a_generator_needs_steps_and_is_cleaned_up(search):
    cleaned = []

    def evaluate(params):
        try:
            yield 1
        finally:
            cleaned.append(True)

    with pytest.raises(ValueError, match="Give the Optimizer steps="):
        run(opt := search(steps=None), evaluate, 5)
    assert ([trial.status for trial in opt.trials], cleaned) == (["pending"], [True])


def test_an_evaluator_that_knows_no_steps_runs_a_generator_to_its_end():
    assert attempt(lambda params: (value for value in [3, 2, 1]), {}) == Result(1)
