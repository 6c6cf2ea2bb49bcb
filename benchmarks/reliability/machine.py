"""A Hypothesis state machine over the whole API. Two optimizers share a journal, and must agree with a plain model."""

import argparse
import math
import statistics
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import attrs
import numpy as np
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
STEPS = 4
WHO, WHICH = st.integers(0, 1), st.integers(0, 99)


def agrees(params, fixed):
    return not fixed or params["n"] == fixed["n"]


class Search(RuleBasedStateMachine):
    """The model: for each trial its params, a state, its curve, and (f, heat) once it is done."""

    @initialize(strategy=STRATEGIES)
    def begin(self, strategy):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "run.jsonl")
        self.params, self.state, self.values, self.queue = [], [], {}, []
        self.curves, self.costs, self.asked, self.once_lost = {}, {}, {}, set()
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
            steps=STEPS,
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
                self.end(id, "retracted")

    def end(self, id, state, step=None):
        self.state[id] = state
        self.costs[id] = 0 if state == "cancelled" else (step or max(self.curves.get(id, []), default=STEPS)) / STEPS

    def release(self, id):
        self.state[id] = "released"
        self.curves.pop(id, None)
        self.costs.pop(id, None)

    def create(self, params, state):
        self.params.append({"n": params["n"], "kind": params["kind"]})
        self.state.append(state)

    def occupied(self):
        return [params for params, state in zip(self.params, self.state, strict=True) if state != "cancelled"]

    def receive(self, trial, fixed=None):
        """Released trials come first, then enqueued points, and then points that are new."""
        assert agrees(trial.params, fixed)
        if released := [id for id in self.ids("released") if agrees(self.params[id], fixed)]:
            assert trial.id == released[0]
            self.release(trial.id)
            self.state[trial.id] = "pending"
            return
        assert trial.id == len(self.params)
        assert trial.params["n"] <= self.high
        if places := [place for place, params in enumerate(self.queue) if agrees(params, fixed)]:
            assert repr(trial.params) == repr(self.queue.pop(places[0]))
        else:
            assert repr(trial.params) not in map(repr, self.occupied())
        self.create(trial.params, "pending")

    def is_used_up(self, fixed=None):
        points = {repr(p) for p in self.occupied() if p["n"] <= self.high and agrees(p, fixed)}
        waiting = [p for p in self.queue + [self.params[id] for id in self.ids("released")] if agrees(p, fixed)]
        return len(points) == (1 if fixed else self.high + 1) * len(KINDS) and not waiting

    @rule(who=WHO, n=st.sampled_from([1, 1, 2, 5, None]), fixed=st.sampled_from([None, None, {"n": 1}, {"n": 2}]))
    def ask(self, who, n, fixed):
        self.withdraw()
        try:
            trials = [self.opts[who].ask(fixed=fixed)] if n == 1 else self.opts[who].ask_many(n, fixed=fixed)
        except Exhausted:
            trials = []
        for trial in trials:
            self.receive(trial, fixed)
        assert len(trials) >= (n or 1) or self.is_used_up(fixed)

    @precondition(lambda self: self.ids("pending", "released"))
    @rule(who=WHO, which=WHICH, how=st.sampled_from(["nan", "fail", "release", "cancel", "stop"]))
    def give_up(self, who, which, how):
        id, opt = self.pick(which, "pending", "released"), self.opts[who]
        if how == "nan":
            opt.tell(self.opts[1 - who].trials[id], {"f": math.nan, "heat": 0})
        else:
            getattr(opt, how)(id)
        if how == "release":
            self.release(id)
        else:
            self.end(id, {"cancel": "cancelled", "stop": "stopped"}.get(how, "failed"))

    @precondition(lambda self: self.ids("pending", "released"))
    @rule(who=WHO, which=WHICH, values=VALUES, heat=st.booleans(), made=st.sampled_from([None, None, 0, 3]))
    def tell(self, who, which, values, heat, made):
        id = self.pick(which, "pending", "released")
        self.values[id] = values[0], values[1] if heat else None
        self.opts[who].tell(id, self.values[id], params=None if made is None else {"n": made})
        if made is not None:
            self.asked.setdefault(id, self.params[id])
            self.params[id] = self.params[id] | {"n": made}
        self.end(id, "done")

    @precondition(lambda self: self.ids("pending"))
    @rule(who=WHO, which=WHICH, values=VALUES, stride=st.integers(1, 3), diverges=st.sampled_from([0, 0, 0, 1]))
    def report(self, who, which, values, stride, diverges):
        id = self.pick(which, "pending")
        step = min(max(self.curves.get(id, [0])) + stride, STEPS)
        going = self.opts[who].report(id, step, (math.inf, 0) if diverges else values)
        if diverges:
            self.end(id, "failed", step)
        else:
            self.curves.setdefault(id, {})[step] = dict(zip(("f", "heat"), values, strict=True))
            self.values[id] = values
            if not going:
                self.end(id, "done" if step == STEPS else "stopped")
        assert not (going and (diverges or step == STEPS))

    @precondition(lambda self: self.ids("done"))
    @rule(who=WHO, which=WHICH, values=VALUES)
    def fill_or_correct(self, who, which, values):
        id = self.pick(which, "done")
        if self.values[id][1] is None:
            self.opts[who].tell(id, {"heat": values[1]})
            self.values[id] = self.values[id][0], values[1]
        else:
            self.opts[who].correct(id, {"f": values[0]})
            self.values[id] = values[0], self.values[id][1]

    @precondition(lambda self: self.ids("failed", "cancelled", "retracted"))
    @rule(who=WHO, which=WHICH)
    def retry(self, who, which):
        id = self.pick(which, "failed", "cancelled", "retracted")
        if self.params[id]["n"] <= 3:  # in every space of this search
            self.opts[who].retry(id)
            self.release(id)
            self.once_lost.discard(id)

    @precondition(lambda self: self.ids("done", "failed", "stopped"))
    @rule(who=WHO, which=WHICH)
    def retract(self, who, which):
        self.opts[who].retract(id := self.pick(which, "done", "failed", "stopped"))
        self.state[id] = "retracted"

    @rule(who=WHO, params=POINTS, values=VALUES, outside=st.sampled_from([False, False, True]))
    def add(self, who, params, values, outside):
        id, params = len(self.params), params | {"n": self.high + 1} if outside else params
        assert self.opts[who].add(params, values).id == id
        self.create(params, "pending")
        self.values[id] = values
        self.end(id, "done")

    @rule(who=WHO, params=POINTS, repeats=st.integers(0, 3))
    def enqueue(self, who, params, repeats):
        self.opts[who].enqueue(params, repeats)
        params = {"n": params["n"], "kind": params["kind"]}
        standing = self.ids("pending", "released", "done", "failed", "stopped")
        count = sum(repr(params) in (repr(self.params[id]), repr(self.asked.get(id))) for id in standing)
        self.queue += [params] * (repeats - count - list(map(repr, self.queue)).count(repr(params)))

    def committed(self):
        return sum(self.costs.values()) + len(self.ids("pending", "released"))

    @rule(who=WHO, more=st.integers(1, 3), values=VALUES, how=st.sampled_from(["done", "failed", "lost"]))
    def run(self, who, more, values, how):
        machine = self

        class Evaluator:
            capacity = 1

            def submit(self, trial):
                machine.receive(trial)
                self.trial = trial

            def wait(self):
                id = self.trial.id
                if how == "lost" and id not in machine.once_lost:
                    machine.once_lost.add(id)
                    machine.release(id)
                    return [(self.trial, Lost("gone"))]
                machine.end(id, "failed" if how == "failed" else "done")
                machine.values[id] = values
                return [(self.trial, Failed("bad") if how == "failed" else values)]

            def close(self):
                pass

        self.withdraw()
        budget = math.ceil(self.committed()) + more
        run(self.opts[who], Evaluator(), budget, progress=False)
        assert budget - 1 < self.committed() <= budget or self.is_used_up()

    @rule(who=WHO, params=POINTS)
    def abandon_a_transaction(self, who, params):
        opt, before = self.opts[who], self.path.read_bytes()
        with suppress(KeyboardInterrupt), opt.transaction():
            opt.cancel(self.ids("failed"))
            for id in self.ids("pending"):
                opt.tell(id, (1, 1), params=params)
            opt.add(params, None, curve={1: (0, 0)})
            raise KeyboardInterrupt
        assert self.path.read_bytes() == before

    @rule(who=WHO, which=WHICH, mistake=st.integers(0, 5))
    def blunder(self, who, which, mistake):
        opt, before = self.opts[who], self.path.read_bytes()
        finished = self.pick(which, "done", "failed", "retracted") if self.ids("done", "failed", "retracted") else -1
        with pytest.raises((ValueError, TypeError)):
            [
                lambda: opt.tell(finished, (7, 7)),
                lambda: opt.release(finished),
                lambda: opt.tell(which, {"f": 7}),
                lambda: opt.retract(len(self.params)),
                lambda: opt.add({"n": 0, "kind": "other"}, (1, 1)),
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
        means = {
            key: [statistics.mean(value for value in column if value is not None) for column in zip(*rows, strict=True)]
            for key, rows in results.items()
            if any(None not in row for row in rows)
        }
        feasible = {key: (-f, size) for key, (f, heat, size) in means.items() if heat <= self.limit}
        scores = set(feasible.values())
        front = {k for k, a in feasible.items() if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in scores)}
        statuses = [{"released": "pending", "retracted": "failed"}.get(state, state) for state in self.state]
        for view in [*self.opts, read_journal(self.path)]:
            trials = view.trials
            assert [(repr(t.params), t.status) for t in trials] == [*zip(map(repr, self.params), statuses, strict=True)]
            for id in self.ids("done"):
                assert (trials[id].values["f"], trials[id].values.get("heat")) == self.values[id]
            assert {trial.id: trial.curve for trial in trials if trial.curve} == self.curves
            assert [trial.outside for trial in trials] == [params["n"] > self.high for params in self.params]
            assert (
                view.spent
                == sum(self.costs.values()) + sum(max(self.curves.get(id, [0])) for id in self.ids("pending")) / STEPS
            )
            assert sorted(trial.id for trial in view.pending) == self.ids("pending", "released")
            assert {repr(trial.params) for trial in view.front()} == front
            assert all(trial is trials[trial.id] for batch in view.batches for trial in batch.trials)
        if front:
            assert view.best("f").values["f"] == -min(scores)[0]
            assert repr(view.knee().params) in front

    @rule(who=WHO)
    def resume(self, who):
        """What an optimizer has derived bit by bit equals what a new one derives at once."""
        seen = []
        for opt in (self.opts[who], self.open()):
            evidence, trials = opt.evidence()
            assert sorted(trial.id for trial in trials) == self.ids("done", "failed", "stopped")
            with suppress(Exhausted), opt.transaction():
                seen.append([attrs.astuple(evidence)])
                seen[-1] += [trial.params for trial in opt.ask_many(len(self.queue) + len(opt.pending) + 7)]
                raise Exhausted
        np.testing.assert_equal(*seen)


def explore(examples, steps, derandomize=False):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    options |= {"max_examples": examples, "stateful_step_count": steps, "derandomize": derandomize}
    with mock.patch("os.fsync"), warnings.catch_warnings():  # syncing shows only in a power cut, and takes most time
        warnings.filterwarnings("ignore", ".*(torn last line|far outside)")
        run_state_machine_as_test(Search, settings=settings(**options))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000)
    explore(examples := parser.parse_args().examples, steps=60)
    print(f"{examples} searches of up to 60 steps: no disagreement with the model")
