"""Runs a strategy on a ledger: trials become arrays, are replayed through `update`, and `propose` gives a batch."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.numerics.feasibility import require_searchable
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Array, Real
from cenas_core.results.blas import one_thread
from cenas_core.results.coordinates import NEAR
from cenas_core.results.observations import Observations, expected
from cenas_core.results.rows import Rows, after
from cenas_core.storage import events as ev
from cenas_core.storage.deliveries import Delivery
from cenas_core.storage.ledger import Ledger
from cenas_core.strategy import History, Results, Strategy
from cenas_core.trial import Exhausted, Trial

ATTEMPTS = 1000  # random points that are tried when none of a proposal is admissible


class Driver:
    """All that it holds follows from the ledger, and is only kept so that an ask need not derive it again."""

    def __init__(
        self, observations: Observations, strategy: Strategy[Any], seed: int | None, related: Sequence[Evidence]
    ) -> None:
        self.observations, self.strategy, self.seed, self.related = observations, strategy, seed, related
        self.problem = problem = observations.problem
        self._rounds = any(isinstance(variable, Real) for variable in problem.space.variables.values())
        require_searchable(problem)
        self._start = strategy.start(problem)
        self._source: tuple[Ledger, int] | None = None

    def _reset(self) -> None:
        self._state = self._start
        F, G = self.problem.arrays([])
        self._X, self._F, self._G = Rows(np.empty((0, len(self.problem.space)))), Rows(F), Rows(G)  # the history
        self._places: dict[int, int] = {}  # a trial's row in it
        self._strayed: set[int] = set()  # trials that were made far from where they were asked
        self._front = F  # of the measured results, as it stood when a stopped trial last needed it
        self._unsorted: list[Array] = []  # the feasible ones since
        self._finished = self._delivered = 0

    def propose(self, ledger: Ledger, n: int, fixed: Params | None = None) -> ev.Propose:
        """The strategy's next batch, in which the `fixed` variables have those values."""
        held = self.problem.held(fixed) if fixed else {}
        seed = int.from_bytes(ledger.search.encode()) if self.seed is None else self.seed
        rng = np.random.default_rng([seed, len(ledger.batches), *([len(ledger.trials)] if fixed else [])])
        with one_thread():
            history = self._history(ledger, held)
            loose = ledger.deliveries.loose
            state = self._update(self._state, loose, ledger) if loose else self._state
            proposal = self.strategy.propose(state, history, self._pending(ledger), n, rng)
        X = np.asarray(proposal.X, float)
        if X.size and X.shape[1:] != (len(self.problem.space),):
            raise ValueError(f"a proposal needs a row for each point and a column for each variable, not {X.shape}")
        X, slots = history.admit(X.reshape(-1, len(self.problem.space)))
        points = self._points(X, slots.tolist(), history, fixed) or self._random_point(history, fixed, rng)
        note = {name: ev.Packed.of(value) for name, value in proposal.note.items()}
        return ev.Propose(points, note, _stats(proposal.stats))

    def _random_point(self, history: History, fixed: Params | None, rng: np.random.Generator) -> list[ev.Point]:
        for _ in range(ATTEMPTS):
            if points := self._points(history.sample(1, rng), [-1], history, fixed):
                return points
        if fixed:
            raise Exhausted(f"no new point in canonical form, and with finite formulas, was found at {fixed}")
        raise ValueError(f"the known formulas gave NaN or infinity at {ATTEMPTS} random points; make them finite")

    def _points(self, X: Array, slots: list[int], history: History, fixed: Params | None) -> list[ev.Point]:
        """Those with finite formulas. Rounding can give two coordinates one value, so they are told apart again."""
        problem = self.problem
        if fixed:
            kept = (X[:, list(history.fixed)] == list(history.fixed.values())).all(axis=1)  # `canonical` may move it
            X, slots = X[kept], np.compress(kept, slots).tolist()
            decoded = [params | fixed for params in problem.space.decode(X)]
            known = [problem.compute(params) for params in decoded]
        else:
            decoded, known = problem.space.decode(X), problem.computed(X)
        rows = problem.space.encode(decoded) if self._rounds else X
        points = {
            row.tobytes(): ev.Point(params, values, slot)
            for row, params, values, slot in zip(rows, decoded, known, slots, strict=True)
            if all(map(math.isfinite, values.values()))
        }
        return [point for key, point in points.items() if key not in history.taken]

    def _pending(self, ledger: Ledger) -> Array:
        ids = [id for id, trial in ledger.pending.items() if not trial.outside]
        return self.observations.coordinates.of(ids)

    def _history(self, ledger: Ledger, held: Mapping[int, float]) -> History:
        self.observations.catch_up(ledger)
        if self._source != (ledger, ledger.revision):
            self._reset()
        self._source = None  # until it has caught up whole
        self._append(after(ledger.finished, self._finished))
        for delivery in ledger.deliveries.closed[self._delivered :]:
            self._state = self._update(self._state, delivery, ledger)
        self._finished, self._delivered = len(ledger.finished), len(ledger.deliveries.closed)
        self._source = ledger, ledger.revision
        X, F, G = self._X.frozen(), self._F.frozen(), self._G.frozen()
        evidence = functools.partial(self.observations.evidence, ledger)
        return History(X, F, G, self.problem, self.observations.coordinates.taken, evidence, self.related, held)

    def _append(self, trials: list[Trial]) -> None:
        """A result just outside the space stands at the nearest point in it. One further out is evidence only."""
        coordinates, space = self.observations.coordinates, self.problem.space
        trials = [trial for trial in trials if not trial.retracted and trial.id not in coordinates.unplaced]
        if not trials:
            return
        X = coordinates.of([trial.id for trial in trials])
        F, G = self.problem.arrays([expected(trial) for trial in trials])
        usable, feasible = np.ones(len(trials), bool), (G <= 0).all(axis=1) & ~np.isnan(F[:, 0])
        if outside := [row for row, trial in enumerate(trials) if trial.outside]:
            usable[outside] = coordinates.near_space(X[outside])
            X[outside] = space.snap(X[outside])
        for row in np.flatnonzero(usable).tolist():
            trial = trials[row]
            if trial.status == "stopped":
                F[row], G[row] = self._behind_front(F[row]), np.nan_to_num(G[row])
                if np.isnan(F[row]).any():
                    usable[row] = False
                    continue
            elif feasible[row]:
                self._unsorted.append(F[row])
            self._places[trial.id] = len(self._places)
            if trial._asked and self._has_strayed(trial):
                self._strayed.add(trial.id)
        for rows, new in ((self._X, X), (self._F, F), (self._G, G)):
            rows.extend(new[usable])

    def _behind_front(self, forecast: Array) -> Array:
        """The nearest objectives to a forecast that an earlier result dominates. What it lacks is that result's."""
        if self._unsorted:
            candidates = np.vstack([self._front, *self._unsorted])
            self._front, self._unsorted = candidates[dominance.nondominated(candidates)], []
        if not len(front := self._front):
            return forecast
        scale = np.ptp(front, axis=0)
        shifts = np.fmax(front - forecast, 0) / np.where(scale > 0, scale, 1)
        return np.fmax(forecast, np.nextafter(front[shifts.sum(axis=1).argmin()], np.inf))

    def _has_strayed(self, trial: Trial) -> bool:
        space = self.problem.space
        if trial.asked not in space:
            return True
        asked, made = space.encode([space.check(trial.asked)]), self.observations.coordinates.of([trial.id])
        distance = abs(asked - made)[0] / space.width
        return bool((distance > np.where(space.categorical, 0, NEAR)).any())

    def _update(self, state: Any, delivery: Delivery, ledger: Ledger) -> Any:
        ids = [id for id in delivery.trials if id in self._places]
        if delivery.note is not None:
            drawn = [id for id in ids if id not in self._strayed]
            note = {name: packed.array() for name, packed in delivery.note.items()}
            state = self.strategy.update(state, self._results(drawn, note, [ledger.slots[id] for id in drawn]))
            ids = [id for id in ids if id in self._strayed]
        return self.strategy.update(state, self._results(ids, None, [-1] * len(ids))) if ids else state

    def _results(self, ids: list[int], note: dict[str, Array] | None, slots: list[int]) -> Results:
        places = np.array([self._places[id] for id in ids], int)
        X, F, G = (rows.array.take(places, axis=0) for rows in (self._X, self._F, self._G))
        return Results(X, F, G, note, np.array(slots, int))


def _stats(stats: Mapping[str, float]) -> ev.Stats:
    """JSON has no NaN or infinity, so those become text."""
    plain: Any = {str(name): float(v) if math.isfinite(v) else str(float(v)) for name, v in stats.items()}
    return plain
