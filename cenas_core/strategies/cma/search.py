"""The state of a CMA-ES: how results in any order move its distribution, and when it is time to start again."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from cenas_core.numerics import cma
from cenas_core.numerics.cma import Gaussian
from cenas_core.strategies.cma.box import Box
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.variables import Array

Quality = tuple[float, float]  # violation and objective, which compare as tuples do
FAILED = (math.inf, math.inf)


@attrs.frozen(eq=False)
class Search:
    """Results that come after their generation has closed join it, and its update is made again."""

    box: Box
    gaussian: Gaussian
    size: int  # the population
    active: bool
    anchored: bool  # the start point was chosen, so earlier results do not replace it
    restarts: int = 0
    clock: int = 0  # generations closed and jumps made; a batch proposed at an earlier count is late
    parent: Gaussian | None = None  # the distribution before the newest generation
    generation: Points | None = None  # its samples, best first
    record: Quality = FAILED  # the best ever
    trace: tuple[Quality, ...] = ()  # the best of each recent generation since the last restart
    memo: Mapping[str, Any] = attrs.field(factory=dict)  # what a surrogate carries from batch to batch

    def draw(self, count: int, history: History, rng: np.random.Generator) -> Array:
        """Up to `count` samples whose points may be proposed."""
        U = np.empty((0, self.box.n))
        for attempt in range(7):
            U = np.vstack([U, self.box.sample(self.gaussian, (count - len(U)) * 2**attempt, rng)])
            U = U[history.admit(self.box.fold(U), count)[1]]
            if len(U) == count:
                break
        return U

    def offer(self, U: Array, asked: Array | None = None, moved: bool = False, **stats: float) -> Proposal:
        """A generation as a proposal. With `asked`, only those rows are evaluated, and U is sorted by a surrogate."""
        note: dict[str, Any] = {"samples": U, "run": [self.clock, self.restarts, self.size]}
        if asked is not None:
            note["asked"] = asked
        if moved or self.parent is None:
            note["gaussian"] = self.gaussian.pack()
        spread = float(np.exp(np.log(self.gaussian.deviations / self.box.width).mean()))
        stats = {"step_size": spread, "population_size": len(U), "restarts": self.restarts, **stats}
        return Proposal(self.box.fold(U if asked is None else U[asked]), note, stats)

    def restarted(self, gaussian: Gaussian, size: int) -> "Search":
        gaussian = self.box.confine(gaussian)
        return Search(self.box, gaussian, size, self.active, True, self.restarts + 1, self.clock, record=self.record)

    def stepped(self, gaussian: Gaussian, U: Array, mu: int | None = None) -> Gaussian:
        """The distribution after a generation of samples, sorted best first."""
        rates = cma.rates(self.box.n, len(U), mu or max(len(U) // 2, 1), self.active)
        return self.box.confine(gaussian.updated(U, rates))

    def adopted(self, note: Mapping[str, Array]) -> "Search":
        """With the restart or the move that `propose` made, unless a newer generation has closed since."""
        clock, restarts, size = note["run"].tolist()
        if clock < self.clock or "gaussian" not in note:
            return self
        trace = self.trace if restarts == self.restarts else ()
        gaussian = Gaussian.unpack(note["gaussian"])
        return attrs.evolve(
            self, gaussian=gaussian, restarts=restarts, size=size, trace=trace, parent=None, generation=None
        )

    def told(self, results: Results) -> "Search":
        note = results.note
        if not note or len(results) == 0 or results.slots[0] < 0:
            return self.joined(results)
        clock, restarts, _ = note["run"].tolist()
        points, best = _generation(results, note), _best(results)
        if clock == self.clock:
            self = self.adopted(note)
            trace = (*self.trace[-self._patience :], best)
            return self._selected(self.gaussian, points, best, clock=clock + 1, trace=trace)
        if restarts != self.restarts:
            return attrs.evolve(self, record=min(best, self.record))
        if self.parent is None or self.generation is None:
            return self.joined(results)
        return self._selected(self.parent, self.generation + points, best)

    def joined(self, results: Points) -> "Search":
        """After points from elsewhere. A new record draws the search to it, and other good ones act as parents."""
        if results.failed.all():
            return self
        results = results[~results.failed]
        results = results[results.best(max(self.size // 2, 1))]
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
        rows = everyone.best(max(len(self.generation) // 2, 1))
        return self._selected(self.parent, self.generation + everyone[rows[rows >= len(self.generation)]], best)

    def _selected(self, parent: Gaussian, points: Points, best: Quality, **changes: Any) -> "Search":
        points = points[points.best(len(points))]
        if successes := int((~points.failed).sum()):
            gaussian = self.stepped(parent, points.X, min(successes, len(points) // 2))
        else:  # the mean came from points that worked, so look nearer to it
            gaussian = self.box.confine(attrs.evolve(parent, sigma=parent.sigma * 0.7))
        record = min(best, self.record)
        return attrs.evolve(self, gaussian=gaussian, parent=parent, generation=points, record=record, **changes)

    @property
    def _patience(self) -> int:
        return 120 + 30 * self.box.n // self.size

    def finished(self, tolerance: float) -> bool:
        """The stop tests: nothing but failures, level values, no progress, or steps lost in rounding."""
        trace, window = self.trace, 10 + 30 * self.box.n // self.size
        if trace and min(trace) == FAILED:
            return True
        if len(trace) >= window:
            low, high = min(trace[-window:]), max(trace[-window:])
            if all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(low, high, strict=True)):
                return True
        if len(trace) > self._patience and self.clock % 10 == 0:
            part = len(trace) // 3
            if sorted(trace[-part:])[part // 2] >= sorted(trace[:part])[part // 2]:
                return True
        stuck = self.gaussian.deviations < 10 * self.box.floor(self.gaussian.mean)
        return bool(stuck[~self.box.discrete].all()) and not self.box.discrete.all()


def _best(points: Points) -> Quality:
    qualities = zip(points.violation.tolist(), points.F[:, 0].tolist(), strict=True)
    return min((quality for quality in qualities if quality[0] < math.inf), default=FAILED)


def _generation(results: Results, note: Mapping[str, Array]) -> Points:
    """The samples with their results.

    Where a surrogate sorted the samples, the evaluated ones are sorted again within the places that they hold. Each
    of the others borrows the result of the evaluated one before it, which keeps it in its place.
    """
    if "asked" not in note:
        return Points(note["samples"][results.slots], results.F, results.G)
    U, places = note["samples"].copy(), note["asked"][results.slots]
    order, held = results.best(len(results)), np.sort(places)
    U[held] = U[places[order]]
    lender = order[np.maximum(np.searchsorted(held, np.arange(len(U)), side="right") - 1, 0)]
    return Points(U, results.F[lender], results.G[lender])
