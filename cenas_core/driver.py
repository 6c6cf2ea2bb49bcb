"""Runs a strategy on a ledger: trials become arrays, are replayed through `update`, and `propose` gives a batch."""

import functools
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import threadpoolctl

from cenas_core.evidence import Evidence
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array, Real
from cenas_core.storage import events as ev
from cenas_core.storage.ledger import Delivery, Ledger
from cenas_core.strategy import History, Results, Strategy
from cenas_core.trial import Trial

# The thread count is the process's, so limits on it must nest. A forked process needs a lock of its own.
_BLAS_IN_USE: dict[int, threading.RLock] = {}


@functools.cache
def _blas() -> list[threadpoolctl.LibController]:
    import scipy.linalg  # noqa: F401  loads SciPy's own BLAS, so that the controller finds it

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def _one_thread() -> Iterator[None]:
    """One BLAS thread is faster on matrices this small, leaves the cores to evaluations, and repeats exactly."""
    with _BLAS_IN_USE.setdefault(os.getpid(), threading.RLock()):
        before = [(blas, threads) for blas in _blas() if (threads := blas.num_threads) != 1]
        try:
            for blas, _ in before:
                blas.set_num_threads(1)
            yield
        finally:
            for blas, threads in before:
                blas.set_num_threads(threads)


def _grown(table: Array, rows: int) -> Array:
    return table if rows <= len(table) else np.resize(table, (2 * rows, table.shape[1]))


class Driver:
    """All that it holds follows from the ledger, and is only kept so that an ask need not derive it again."""

    def __init__(self, problem: Problem, strategy: Strategy[Any], seed: int | None) -> None:
        self.problem, self.strategy, self.seed = problem, strategy, seed
        self._rounds = any(isinstance(variable, Real) for variable in problem.space.variables.values())
        self._start = strategy.start(problem)
        self._source: tuple[Ledger, int] | None = None

    def _reset(self) -> None:
        self._state = self._start
        self._X = np.empty((0, len(self.problem.space)))  # by trial id, with room to grow
        self._outside: set[int] = set()  # trials that are not in the present space
        self._taken: set[bytes] = set()
        self._encoded = self._finished = self._delivered = self._size = 0
        F, G = self.problem.arrays([])
        self._tables = [np.empty((0, len(self.problem.space))), F, G]  # the history, with room to grow
        self._places: dict[int, int] = {}  # a trial's row in the history

    def propose(self, ledger: Ledger, n: int) -> ev.Propose:
        if self._source != (ledger, ledger.revision):
            self._reset()
        self._source = None  # until it has caught up whole
        with _one_thread():
            history = self._catch_up(ledger)
            self._source = (ledger, ledger.revision)
            state = self._update(self._state, ledger.loose, ledger) if ledger.loose else self._state
            ids = [id for id in ledger.pending if id not in self._outside] if self._outside else ledger.pending
            pending = self._X[np.fromiter(ids, int, len(ids))]
            seed = int.from_bytes(ledger.search.encode()) if self.seed is None else self.seed
            rng = np.random.default_rng([seed, len(ledger.batches)])
            proposal = self.strategy.propose(state, history, pending, n, rng)
        X = np.asarray(proposal.X, float)
        if X.size and X.shape[1:] != (len(self.problem.space),):
            raise ValueError(f"a proposal needs a row for each point and a column for each variable, not {X.shape}")
        X, slots = history.admit(X.reshape(-1, len(self.problem.space)))
        points = self._points(X, slots.tolist())
        for _ in range(1000):
            if points:
                stats: Any = {
                    str(k): float(v) if math.isfinite(v) else str(float(v)) for k, v in proposal.stats.items()
                }
                return ev.Propose(points, {name: ev.Packed.of(value) for name, value in proposal.note.items()}, stats)
            points = self._points(history.sample(1, rng), [-1])
        raise ValueError("the known formulas gave NaN or infinity at 1000 random points; make them finite")

    def _points(self, X: Array, slots: list[int]) -> list[ev.Point]:
        """Those with finite formulas. Rounding can give two coordinates one value, so they are told apart again."""
        decoded = self.problem.space.decode(X)
        again = self.problem.space.encode(decoded) if self._rounds else X
        points = zip(map(ev.Point, decoded, self.problem.computed(X), slots, strict=True), again, strict=True)
        new = {row.tobytes(): point for point, row in points if all(map(math.isfinite, point.known.values()))}
        return [point for key, point in new.items() if key not in self._taken]

    def _inside(self, trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.id not in self._outside and not trial.retracted]

    def _catch_up(self, ledger: Ledger) -> History:
        space = self.problem.space
        fresh = {trial.id: trial.params for trial in ledger.trials[self._encoded :]}
        for id in range(self._encoded, ledger.inherited):
            try:
                fresh[id] = space.check(fresh[id])
            except TypeError, ValueError:
                self._outside.add(id)
                del fresh[id]
        self._encoded = len(ledger.trials)
        self._X = _grown(self._X, self._encoded)
        self._X[np.fromiter(fresh, int)] = rows = space.encode(list(fresh.values()))
        for id, row in zip(fresh, rows, strict=True):
            self._taken.add(row.tobytes())
            if self.problem.canonical and id < ledger.inherited:
                self._taken.add(self.problem.canonical_row(row.tobytes()).tobytes())
        self._append(self._inside(ledger.finished[self._finished :]))
        self._finished = len(ledger.finished)
        for delivery in ledger.deliveries[self._delivered :]:
            self._state = self._update(self._state, delivery, ledger)
        self._delivered = len(ledger.deliveries)
        X, F, G = (table[: self._size] for table in self._tables)
        X.flags.writeable = F.flags.writeable = G.flags.writeable = False
        failed = np.isnan(F[:, 0])
        return History(X, F, G, self.problem, self._taken, Evidence(X, F, G, np.zeros(F.shape), failed, ~failed))

    def _append(self, trials: list[Trial]) -> None:
        if not trials:
            return
        end = self._size + len(trials)
        self._tables = [_grown(table, end) for table in self._tables]
        X = self._X.take([trial.id for trial in trials], axis=0)
        F, G = self.problem.arrays([trial.values for trial in trials])
        for table, rows in zip(self._tables, (X, F, G), strict=True):
            table[self._size : end] = rows
        self._places.update((trial.id, place) for place, trial in enumerate(trials, self._size))
        self._size = end

    def _update(self, state: Any, delivery: Delivery, ledger: Ledger) -> Any:
        ids = [trial.id for trial in self._inside(delivery.trials)]
        if delivery.note is None and not ids:
            return state
        places = np.array([self._places[id] for id in ids], int)
        X, F, G = (table.take(places, axis=0) for table in self._tables)
        note = None if delivery.note is None else {name: packed.array() for name, packed in delivery.note.items()}
        slots = np.array([-1 if note is None else ledger.slots[id] for id in ids], int)
        return self.strategy.update(state, Results(X, F, G, note, slots))
