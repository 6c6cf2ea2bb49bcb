"""The state of a CMA-ES: how results in any order move its distribution, and when it is time to start again."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import cma
from cenas_core.numerics.cma import Gaussian
from cenas_core.problem.variables import Array
from cenas_core.strategies import notes
from cenas_core.strategies.cma.box import Box
from cenas_core.strategy import History, Points, Proposal, Results


class Quality(NamedTuple):
    """Less is better, as tuples compare."""

    violation: float
    objective: float


FAILED = Quality(math.inf, math.inf)


class Stamp(NamedTuple):
    """Where a `Descent` stood when it proposed a batch. The fields are its own."""

    clock: int
    restarts: int
    size: int
    born: int


def _stamp(counts: Stamp | Array) -> Stamp:
    return Stamp(*map(int, counts))


@attrs.frozen(eq=False)
class Generation:
    """The note of a batch."""

    run: Stamp = attrs.field(converter=_stamp)
    samples: Array | None = None  # before they were folded; None for a further batch of an open generation
    asked: Array | None = None  # the rows of the samples that are evaluated, where a surrogate has sorted them
    gaussian: Array | None = None  # packed, where `propose` has restarted or moved it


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
    memo: Any = None  # the record that a variant with a surrogate carries from batch to batch

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.clock, self.restarts, self.size, self.born)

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
        gaussian = self.gaussian.pack() if moved or self.parent is None else None
        note = notes.write(Generation(self.stamp, U, asked, gaussian))
        shares = self.gaussian.deviations / self.box.width
        geometric_mean = math.exp(sum(np.log(shares).tolist()) / self.box.n)
        stats = {"step_size": geometric_mean, "population_size": len(U), "restarts": self.restarts, **stats}
        return Proposal(self.box.fold(U if asked is None else U[asked]), note, stats)

    def restarted(self, gaussian: Gaussian, stamp: Stamp) -> Descent:
        return Descent(self.box, gaussian, active=self.active, anchored=True, record=self.record, **stamp._asdict())

    def since_restart(self, history: History) -> Points:
        """What a surrogate learns from. Points of earlier runs would only lead it back to where they ended."""
        return history[self.born :]

    def stepped(self, gaussian: Gaussian, U: Array, mu: int | None = None) -> Gaussian:
        """The distribution after a generation of samples, sorted best first."""
        rates = cma.rates(self.box.n, len(U), mu or max(len(U) // 2, 1), self.active)
        return self.box.confine(gaussian.updated(U, rates))

    def advanced(self, results: Results, note: Generation) -> Descent:
        """With the restart or the move that `propose` made for this batch, and with the batch in the trace."""
        gaussian = self.gaussian if note.gaussian is None else Gaussian.unpack(note.gaussian)
        best = _best(results)
        if note.run.restarts != self.restarts:
            self = self.restarted(gaussian, note.run)
        if self.trace and self.spent < self.size:
            trace, spent = (*self.trace[:-1], min(self.trace[-1], best)), self.spent + len(results)
        else:
            trace, spent = (*self.trace[-self._patience :], best), len(results)
        return attrs.evolve(
            self,
            gaussian=gaussian,
            parent=gaussian,
            generation=None,
            clock=note.run.clock + 1,
            trace=trace,
            spent=spent,
            record=min(best, self.record),
        )

    def updated(self, results: Results) -> Descent:
        """After a generation that `offer` proposed, or after points from elsewhere."""
        note = notes.read(Generation, results.note)
        if note is None or not len(results) or -1 in results.slots:
            return self.joined(results)
        if note.run.clock == self.clock:
            advanced = self.advanced(results, note)
            return advanced._selected(advanced.gaussian, _samples(results, note), advanced.record)
        if note.run.restarts != self.restarts:  # a late batch of a run that has ended
            return attrs.evolve(self, record=min(_best(results), self.record))
        if self.parent is None or self.generation is None:
            return self.joined(results)
        return self._selected(self.parent, self.generation + _samples(results, note), _best(results))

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
                return self._jumped(points.X[0], best)
        if self.parent is None or self.generation is None:
            return attrs.evolve(self, record=min(best, self.record))
        everyone = self.generation + points
        parents = _order(everyone)[: max(len(self.generation) // 2, 1)]
        newcomers = everyone[parents[parents >= len(self.generation)]]
        return self._selected(self.parent, self.generation + newcomers, best)

    def _jumped(self, mean: Array, record: Quality) -> Descent:
        gaussian = self.box.confine(self.gaussian.moved(mean, np.ones(self.box.n)))
        return attrs.evolve(
            self, gaussian=gaussian, record=record, parent=None, generation=None, trace=(), clock=self.clock + 1
        )

    def _selected(self, parent: Gaussian, points: Points, best: Quality) -> Descent:
        if successes := len(points) - int(np.count_nonzero(points.failed)):
            gaussian = self.stepped(parent, points.X[_order(points)], min(successes, len(points) // 2))
        else:  # the mean came from points that worked, so look nearer to it
            gaussian = self.box.confine(attrs.evolve(parent, sigma=parent.sigma * 0.7))
        return attrs.evolve(self, gaussian=gaussian, parent=parent, generation=points, record=min(best, self.record))

    def finished(self, tolerance: float) -> bool:
        """The stop tests, after Hansen's tutorial (2016). The dearer ones run every fifth generation."""
        only_failures = bool(self.trace) and self.trace[-1] == FAILED == min(self.trace)
        if only_failures or self._on_plateau(tolerance):
            return True
        return self.clock % 5 == 0 and (self._stagnates() or self._lost_in_rounding())

    def _on_plateau(self, tolerance: float) -> bool:
        window = 10 + 30 * self.box.n // self.size
        if len(self.trace) < window:
            return False
        best, worst = min(self.trace[-window:]), max(self.trace[-window:])
        return all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(best, worst, strict=True))

    @property
    def _patience(self) -> int:
        return 120 + 30 * self.box.n // self.size

    def _stagnates(self) -> bool:
        """The median of the newest third of the trace is no better than that of the oldest."""
        if len(self.trace) <= self._patience:
            return False
        third = len(self.trace) // 3
        return sorted(self.trace[-third:])[third // 2] >= sorted(self.trace[:third])[third // 2]

    def _lost_in_rounding(self) -> bool:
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
    return Quality(sum(max(excess, 0.0) for excess in points.G[row].tolist()), value)


def _samples(results: Results, note: Generation) -> Points:
    """The samples with their results.

    Where a surrogate sorted the samples, the evaluated ones are sorted again within the places that they hold. Each
    of the others borrows the result of the evaluated one before it, which keeps it in its place.
    """
    assert note.samples is not None
    if note.asked is None:
        return Points(note.samples[results.slots], results.F, results.G)
    U, places = note.samples.copy(), note.asked[results.slots]
    best_first, held = _order(results), np.sort(places)
    U[held] = U[places[best_first]]
    evaluated_before = np.searchsorted(held, np.arange(len(U)), side="right")
    lenders = best_first[np.maximum(evaluated_before - 1, 0)]
    return Points(U, results.F[lenders], results.G[lenders])
