"""The state of a CMA-ES: how results in any order move its distribution, and when it is time to start again."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from cenas_core.numerics import cma
from cenas_core.numerics.cma import Gaussian
from cenas_core.problem.variables import Array
from cenas_core.strategies.cma.box import Box
from cenas_core.strategy import History, Points, Proposal, Results

Quality = tuple[float, float]  # violation and objective, which compare as tuples do
FAILED = (math.inf, math.inf)


@attrs.frozen(eq=False)
class Descent:
    """Results that come after their generation has closed join it, and its update is made again."""

    box: Box
    gaussian: Gaussian
    size: int  # the population
    active: bool
    anchored: bool  # the start point was chosen, so earlier results do not replace it
    restarts: int = 0
    clock: int = 0  # generations closed and jumps made; a batch proposed at an earlier count is late
    born: int = 0  # the results that there were at the last restart
    parent: Gaussian | None = None  # the distribution before the newest generation
    generation: Points | None = None  # its samples, with their results
    record: Quality = FAILED  # the best ever
    trace: tuple[Quality, ...] = ()  # the best of each recent population's worth of evaluations, since the restart
    spent: int = 0  # evaluations in the last entry of the trace
    memo: Mapping[str, Any] = attrs.field(factory=dict)  # what a surrogate carries from batch to batch

    def draw(self, count: int, history: History, rng: np.random.Generator) -> Array:
        """Up to `count` samples whose points may be proposed."""
        U = self.box.sample(self.gaussian, count, rng)
        for attempt in range(1, 8):
            U = U[history.admit(self.box.fold(U), count)[1]]
            if len(U) == count or attempt == 7:
                break
            U = np.vstack([U, self.box.sample(self.gaussian, (count - len(U)) * 2**attempt, rng)])
        return U

    def offer(self, U: Array, asked: Array | None = None, moved: bool = False, **stats: float) -> Proposal:
        """A generation as a proposal. With `asked`, only those rows are evaluated, and U is sorted by a surrogate."""
        note: dict[str, Any] = {"samples": U, "run": [self.clock, self.restarts, self.size, self.born]}
        if asked is not None:
            note["asked"] = asked
        if moved or self.parent is None:
            note["gaussian"] = self.gaussian.pack()
        spread = math.exp(sum(np.log(self.gaussian.deviations / self.box.width).tolist()) / self.box.n)
        stats = {"step_size": spread, "population_size": len(U), "restarts": self.restarts, **stats}
        return Proposal(self.box.fold(U if asked is None else U[asked]), note, stats)

    def restarted(self, gaussian: Gaussian, size: int, history: History) -> Descent:
        counts = self.restarts + 1, self.clock, len(history)
        return Descent(self.box, gaussian, size, self.active, True, *counts, record=self.record)

    def since_restart(self, history: History) -> Points:
        """What a surrogate learns from. Points of earlier runs would only lead it back to where they ended."""
        return history[self.born :]

    def stepped(self, gaussian: Gaussian, U: Array, mu: int | None = None) -> Gaussian:
        """The distribution after a generation of samples, sorted best first."""
        rates = cma.rates(self.box.n, len(U), mu or max(len(U) // 2, 1), self.active)
        return self.box.confine(gaussian.updated(U, rates))

    def advanced(self, results: Results, note: Mapping[str, Array]) -> Descent:
        """With the restart or the move that `propose` made for this batch, and with the batch in the trace."""
        clock, restarts, size, born = note["run"].tolist()
        gaussian = Gaussian.unpack(note["gaussian"]) if "gaussian" in note else self.gaussian
        best = _best(results)
        if restarts != self.restarts:
            self = Descent(self.box, gaussian, size, self.active, True, restarts, clock, born, record=self.record)
        if self.trace and self.spent < self.size:
            trace, spent = (*self.trace[:-1], min(self.trace[-1], best)), self.spent + len(results)
        else:
            trace, spent = (*self.trace[-self._patience :], best), len(results)
        changes: dict[str, Any] = {"trace": trace, "spent": spent, "record": min(best, self.record)}
        return attrs.evolve(self, gaussian=gaussian, parent=gaussian, generation=None, clock=clock + 1, **changes)

    def told(self, results: Results) -> Descent:
        """After a generation that `offer` proposed, or after points from elsewhere."""
        note = results.note
        if not note or not len(results) or -1 in results.slots:
            return self.joined(results)
        clock, restarts = note["run"][:2]
        if clock == self.clock:
            advanced = self.advanced(results, note)
            return advanced._selected(advanced.gaussian, _generation(results, note), advanced.record)
        if restarts != self.restarts:
            return attrs.evolve(self, record=min(_best(results), self.record))
        if self.parent is None or self.generation is None:
            return self.joined(results)
        return self._selected(self.parent, self.generation + _generation(results, note), _best(results))

    def joined(self, results: Points) -> Descent:
        """After points from elsewhere. A new record draws the search to it, and other good ones act as parents."""
        if results.failed.all():
            return self
        results = results[~results.failed]
        results = results[_order(results)[: self.size // 2]]
        points, best = Points(self.box.unfold(results.X), results.F, results.G), _best(results)
        if best < self.record and (self.clock or not self.anchored):
            far = np.linalg.norm(self.gaussian.whiten(points.X[:1])) > math.sqrt(self.box.n) + 2
            if far or self.generation is None:
                gaussian = self.box.confine(self.gaussian.moved(points.X[0], np.ones(self.box.n)))
                fresh: dict[str, Any] = {"parent": None, "generation": None, "trace": (), "clock": self.clock + 1}
                return attrs.evolve(self, gaussian=gaussian, record=best, **fresh)
        if self.parent is None or self.generation is None:
            return attrs.evolve(self, record=min(best, self.record))
        everyone = self.generation + points
        rows = _order(everyone)[: max(len(self.generation) // 2, 1)]
        return self._selected(self.parent, self.generation + everyone[rows[rows >= len(self.generation)]], best)

    def _selected(self, parent: Gaussian, points: Points, best: Quality) -> Descent:
        if successes := len(points) - int(np.count_nonzero(points.failed)):
            gaussian = self.stepped(parent, points.X[_order(points)], min(successes, len(points) // 2))
        else:  # the mean came from points that worked, so look nearer to it
            gaussian = self.box.confine(attrs.evolve(parent, sigma=parent.sigma * 0.7))
        return attrs.evolve(self, gaussian=gaussian, parent=parent, generation=points, record=min(best, self.record))

    @property
    def _patience(self) -> int:
        return 120 + 30 * self.box.n // self.size

    def finished(self, tolerance: float) -> bool:
        """The stop tests: nothing but failures, level values, no progress, or steps lost in rounding."""
        trace, window = self.trace, 10 + 30 * self.box.n // self.size
        if trace and trace[-1] == FAILED == min(trace):
            return True
        if len(trace) >= window:
            low, high = min(trace[-window:]), max(trace[-window:])
            if all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(low, high, strict=True)):
                return True
        if self.clock % 5:  # the other tests are dearer, and can wait
            return False
        if len(trace) > self._patience:
            part = len(trace) // 3
            if sorted(trace[-part:])[part // 2] >= sorted(trace[:part])[part // 2]:
                return True
        stuck = self.gaussian.deviations < 10 * self.box.floor(self.gaussian.mean)
        return bool(stuck[~self.box.discrete].all()) and not self.box.discrete.all()


def _order(points: Points) -> Array:
    """Best first. Ties keep their places."""
    if not points.G.size:  # a failure is NaN, which sorts last
        return points.F[:, 0].argsort(kind="stable")
    return np.lexsort([points.F[:, 0], points.violation])


def _best(points: Points) -> Quality:
    row = _order(points)[0] if len(points) else None
    if row is None or math.isnan(value := float(points.F[row, 0])):
        return FAILED
    return sum(max(excess, 0.0) for excess in points.G[row].tolist()), value


def _generation(results: Results, note: Mapping[str, Array]) -> Points:
    """The samples with their results.

    Where a surrogate sorted the samples, the evaluated ones are sorted again within the places that they hold. Each
    of the others borrows the result of the evaluated one before it, which keeps it in its place.
    """
    if "asked" not in note:
        return Points(note["samples"][results.slots], results.F, results.G)
    U, places = note["samples"].copy(), note["asked"][results.slots]
    order, held = _order(results), np.sort(places)
    U[held] = U[places[order]]
    lender = order[np.maximum(np.searchsorted(held, np.arange(len(U)), side="right") - 1, 0)]
    return Points(U, results.F[lender], results.G[lender])
