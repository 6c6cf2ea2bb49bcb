"""A Hypothesis state machine over the whole API. Two optimizers share a journal, and must agree with a plain model."""

import argparse
import math
import statistics
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cenas_core import CENAS, NSGA2, Choice, Exhausted, Failed, Integer, Lost, Optimizer, read_journal, run

KINDS = [None, True, 1, ("a", 2)]
STRATEGIES = st.sampled_from(["random", NSGA2(population_size=3), CENAS(population_size=6)])
VALUES = st.tuples(*[st.sampled_from([0.0, 1.0, 2.0, 3.0, -1e300, 1e-300])] * 2)
POINTS = st.fixed_dictionaries({"n": st.integers(0, 3), "kind": st.sampled_from(KINDS)})
WHO, WHICH = st.integers(0, 1), st.integers(0, 99)


class Search(RuleBasedStateMachine):
    """The model: for each trial its params, a state, and (f, heat) once it is done."""

    @initialize(strategy=STRATEGIES)
    def begin(self, strategy):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "run.jsonl")
        self.params, self.state, self.values, self.queue = [], [], {}, []
        self.high, self.limit, self.strategy = 5, 2.0, strategy
        self.opts = [self.open(), self.open()]

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def open(self):
        return Optimizer(
            {"n": Integer(0, self.high), "kind": Choice(KINDS)},
            {"f": "max", "size": "min"},
            known={"size": lambda p: p["n"] ** 2},
            constraints={"heat": (None, self.limit)},
            strategy=self.strategy,
            journal=self.path,
            seed=0,
        )

    def ids(self, *states):
        return [id for id, state in enumerate(self.state) if state in states]

    def pick(self, which, *states):
        return self.ids(*states)[which % len(self.ids(*states))]

    def withdraw(self):
        for id in self.ids("released"):
            if self.params[id]["n"] > self.high:
                self.state[id] = "retracted"

    def receive(self, trial):
        """Released trials come first, then enqueued points, and then points that are new."""
        if released := self.ids("released"):
            assert trial.id == released[0]
            self.state[trial.id] = "pending"
            return
        assert trial.id == len(self.params)
        assert trial.params["n"] <= self.high
        if self.queue:
            assert repr(trial.params) == repr(self.queue.pop(0))
        else:
            assert repr(trial.params) not in map(repr, self.params)
        self.params.append(trial.params)
        self.state.append("pending")

    def is_used_up(self):
        points = {repr(p) for p in self.params if p["n"] <= self.high}
        return len(points) == (self.high + 1) * len(KINDS) and not self.queue and not self.ids("released")

    @rule(who=WHO, n=st.sampled_from([1, 1, 2, 5, None]))
    def ask(self, who, n):
        self.withdraw()
        try:
            trials = [self.opts[who].ask()] if n == 1 else self.opts[who].ask_many(n)
        except Exhausted:
            trials = []
        for trial in trials:
            self.receive(trial)
        assert len(trials) >= (n or 1) or self.is_used_up()

    @precondition(lambda self: self.ids("pending", "released"))
    @rule(who=WHO, which=WHICH, values=VALUES, how=st.sampled_from(["tell", "tell", "nan", "fail", "release"]))
    def answer(self, who, which, values, how):
        id, opt = self.pick(which, "pending", "released"), self.opts[who]
        if how == "tell":
            opt.tell(id, values)
            self.values[id] = values
        elif how == "nan":
            opt.tell(self.opts[1 - who].trials[id], {"f": math.nan, "heat": 0})
        else:
            getattr(opt, how)(id)
        self.state[id] = {"tell": "done", "release": "released"}.get(how, "failed")

    @precondition(lambda self: self.ids("done", "failed"))
    @rule(who=WHO, which=WHICH)
    def retract(self, who, which):
        self.opts[who].retract(id := self.pick(which, "done", "failed"))
        self.state[id] = "retracted"

    @rule(who=WHO, params=POINTS, values=VALUES)
    def add(self, who, params, values):
        assert self.opts[who].add(params, values).id == len(self.params)
        self.values[len(self.params)] = values
        self.params.append({"n": params["n"], "kind": params["kind"]})
        self.state.append("done")

    @rule(who=WHO, params=POINTS, repeats=st.integers(0, 3))
    def enqueue(self, who, params, repeats):
        self.opts[who].enqueue(params, repeats)
        params = {"n": params["n"], "kind": params["kind"]}
        standing = [self.params[id] for id in self.ids("pending", "released", "done", "failed")] + self.queue
        self.queue += [params] * (repeats - list(map(repr, standing)).count(repr(params)))

    @rule(who=WHO, more=st.integers(1, 3), values=VALUES, how=st.sampled_from(["done", "failed", "lost", "bug"]))
    def run(self, who, more, values, how):
        machine, raised, lost = self, [], []

        class Evaluator:
            capacity = 1

            def submit(self, trial):
                machine.receive(trial)
                self.trial = trial

            def wait(self):
                id = self.trial.id
                if how == "lost" and not lost and id not in machine.once_lost:
                    lost.append(id)
                    machine.once_lost, machine.state[id] = {*machine.once_lost, id}, "released"
                    return [(self.trial, Lost("gone"))]
                if how in ("done", "lost"):
                    machine.state[id], machine.values[id] = "done", values
                    return [(self.trial, values)]
                machine.state[id] = "failed"
                raised.extend([id] * (how == "bug"))
                return [(self.trial, Failed("bad", raised=how == "bug"))]

            def close(self):
                pass

        self.withdraw()
        budget = len(self.params) + more
        try:
            run(self.opts[who], Evaluator(), budget, progress=False)
        except RuntimeError:
            assert len(raised) == 8 or (raised and not self.ids("done"))
            for id in raised:
                self.state[id] = "released"
        else:
            assert not raised or self.ids("done")
            assert len(self.params) == budget or self.is_used_up()

    once_lost = frozenset()

    @rule(who=WHO, which=WHICH, mistake=st.integers(0, 5))
    def blunder(self, who, which, mistake):
        opt, before = self.opts[who], self.path.read_bytes()
        finished = self.pick(which, "done", "failed", "retracted") if self.ids("done", "failed", "retracted") else -1
        with pytest.raises((ValueError, TypeError)):
            [
                lambda: opt.tell(finished, (1, 1)),
                lambda: opt.release(finished),
                lambda: opt.tell(which, {"f": 1}),
                lambda: opt.retract(len(self.params)),
                lambda: opt.add({"n": 99, "kind": None}, (1, 1)),
                lambda: opt.add_many([({"n": 0, "kind": None}, (1, 1)), ({"n": 0, "kind": None}, "1, 1")]),
            ][mistake]()
        assert self.path.read_bytes() == before

    @rule(who=WHO, torn=st.integers(0, 40))
    def crash(self, who, torn):
        with open(self.path, "ab") as file:
            file.write(self.path.read_bytes()[:torn])
        self.opts[who].close()
        self.opts[who] = self.open()

    @rule(high=st.integers(3, 7), limit=st.sampled_from([0.0, 2.0, 5.0]), strategy=STRATEGIES)
    def change_mind(self, high, limit, strategy):
        self.high, self.limit, self.strategy = high, limit, strategy
        self.opts = [self.open(), self.open()]

    @invariant()
    def all_agree_with_the_model(self):
        results = {}
        for id in self.ids("done"):
            results.setdefault(repr(self.params[id]), []).append((*self.values[id], self.params[id]["n"] ** 2))
        means = {key: tuple(map(statistics.mean, zip(*rows, strict=True))) for key, rows in results.items()}
        feasible = {key: (-f, size) for key, (f, heat, size) in means.items() if heat <= self.limit}
        scores = set(feasible.values())
        front = {k for k, a in feasible.items() if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in scores)}
        statuses = [{"released": "pending", "retracted": "failed"}.get(state, state) for state in self.state]
        for view in [*self.opts, read_journal(self.path)]:
            trials = view.trials
            assert [(repr(t.params), t.status) for t in trials] == [*zip(map(repr, self.params), statuses, strict=True)]
            assert all((trials[i].values["f"], trials[i].values["heat"]) == self.values[i] for i in self.ids("done"))
            assert sorted(trial.id for trial in view.pending) == self.ids("pending", "released")
            assert {repr(trial.params) for trial in view.front()} == front
            assert all(trial is trials[trial.id] for batch in view.batches for trial in batch.trials)
        if front:
            assert view.best("f").values["f"] == -min(scores)[0]
            assert repr(view.knee().params) in front


def explore(examples, steps, derandomize=False):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    options |= {"max_examples": examples, "stateful_step_count": steps, "derandomize": derandomize}
    with mock.patch("os.fsync"), warnings.catch_warnings():  # syncing shows only in a power cut, and takes most time
        warnings.filterwarnings("ignore", ".*torn last line")
        run_state_machine_as_test(Search, settings=settings(**options))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000)
    explore(examples := parser.parse_args().examples, steps=60)
    print(f"{examples} searches of up to 60 steps: no disagreement with the model")
