"""The protocol that every algorithm implements, and the arrays that it sees."""

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance, feasibility
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.trial import Exhausted

ENUMERATED = 100_000  # a space of up to this many points is listed whole before it is called exhausted


@attrs.frozen(eq=False)
class Points:
    """Evaluated points, a row each. Do not write to the arrays."""

    X: Array  # coordinates
    F: Array  # objectives, all minimised; NaN where the trial failed
    G: Array  # a column for each end of a constraint, met where it is at most 0; NaN where the trial failed

    @classmethod
    def none(cls, problem: Problem) -> Points:
        return Points(np.empty((0, len(problem.space))), *problem.arrays([]))

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> Points:
        return Points(self.X[rows], self.F[rows], self.G[rows])

    def __add__(self, other: Points) -> Points:
        return Points(np.vstack([self.X, other.X]), np.vstack([self.F, other.F]), np.vstack([self.G, other.G]))

    @property
    def failed(self) -> Array:
        return np.isnan(self.F[:, 0])

    @property
    def violation(self) -> Array:
        """0 where all constraints are met, the sum of the excesses where not, and infinity where the trial failed."""
        return np.where(self.failed, np.inf, np.maximum(self.G, 0).sum(axis=1))

    def best(self, n: int, by: dominance.Spread = "crowding") -> Array:
        """The rows of the best `n`, best first, by the survival step of NSGA-II."""
        return dominance.survivors(self.F, self.violation, n, by)


@attrs.frozen(eq=False)
class Results(Points):
    """What `update` gets: a closed batch in id order, or else added and late points, for which `note` is None.

    A batch may lack rows (late, retracted or never handed out), may be empty, and may have been proposed from an
    older state than the one that it updates.
    """

    note: Mapping[str, Array] | None  # the proposal's note; a number comes back as an array of no dimensions
    slots: Array  # for each row, its row in the proposal's X; -1 if it was not proposed by the strategy


@attrs.frozen(eq=False)
class Proposal:
    """What `propose` returns. The optimizer passes the rows of X through `History.admit`.

    If none is left, it takes one random point instead, which comes back with this note and the slot -1.
    """

    X: Array
    note: Mapping[str, Any] = attrs.field(factory=dict)  # numbers and arrays that `update` needs
    stats: Mapping[str, float] = attrs.field(factory=dict)  # for the user, as `batch.stats`


@attrs.frozen(eq=False)
class History(Points):
    """Every result so far in the order of arrival, and the one test of which candidates may be proposed."""

    problem: Problem
    taken: Container[bytes]  # the coordinates of every trial, pending and retracted ones too
    _gather_evidence: Callable[[], Evidence]
    related: Sequence[Evidence] = ()  # earlier searches of similar problems
    fixed: Mapping[int, float] = attrs.field(factory=dict)  # the coordinates that this ask holds, by column

    @functools.cached_property
    def evidence(self) -> Evidence:
        """These results and the incomplete ones, for a strategy that fits models. Only it pays for the forecasts."""
        return self._gather_evidence()

    def admit(self, X: Array, n: int | None = None) -> tuple[Array, Array]:
        """The first `n` candidates that are new, distinct and within the constraints on formulas, and their rows in X.

        They come back as `place` gives them, and in canonical form. Plain functions run only where they are
        constrained, and stop after `n`.
        """
        problem = self.problem
        X = self.place(X)
        must_call = problem.has_opaque_constraints or bool(problem.canonical and problem.polytope)
        kept: dict[bytes, int] = {}
        for i in np.flatnonzero(~np.isnan(X).any(axis=1)).tolist():
            if len(kept) == n:
                break
            if problem.canonical:
                X[i] = problem.canonical_row(X[i].tobytes())
                if any(not math.isclose(X[i, j], held, rel_tol=1e-14) for j, held in self.fixed.items()):
                    continue
            key = X[i].tobytes()
            if key not in kept and key not in self.taken and not (must_call and self.excess(X[[i]])[0]):
                kept[key] = i
        rows = np.array(list(kept.values()), int)
        return X.take(rows, axis=0), rows

    def place(self, X: Array) -> Array:
        """Each row snapped, with the held coordinates, and moved onto the Linear constraints; NaN if it cannot be."""
        return self.problem.place(X, self.fixed)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Up to `n` placed points, spread evenly. Unlike those of `sample`, they need not be admissible."""
        return self.problem.draw(n, rng, self.fixed)

    @property
    def tied(self) -> list[int]:
        """The columns that `place` may change by more than snapping does."""
        polytope = self.problem.polytope
        return sorted({*self.fixed, *(polytope.columns.tolist() if polytope else [])})

    def excess(self, X: Array) -> Array:
        """By how much snapped points break the constraints on formulas."""
        return self.problem.formula_excess(X)

    def gather(self, draw: Callable[[int], Array], n: int, rounds: int = 6) -> Array:
        """Up to `n` admissible points from `draw(count)`, which is asked for more each round."""
        X = self.X[:0]
        for attempt in range(rounds):
            X = self.admit(np.concatenate([X, draw((n - len(X)) * 2**attempt)]), n)[0]
            if len(X) == n:
                break
        return X

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """From 1 to `n` random admissible points. Raises Exhausted if there is none."""
        X = self.gather(lambda count: self.draw(min(count, max(n, 512)), rng), n, rounds=9)
        if len(X) == n:
            return X
        listed = self.problem.every_point(ENUMERATED, self.fixed)
        X = self.admit(np.vstack([X, self._seek(rng) if listed is None else rng.permutation(listed)]), n)[0]
        if len(X):
            return X
        held = " with the held values" if self.fixed else ""
        if listed is None:
            raise Exhausted(
                f"a bounded search found no new point{held} within the constraints on formulas, though one may exist"
            )
        raise Exhausted(f"each of the {len(listed)} points of the space{held} has a trial, or breaks a constraint")

    def _seek(self, rng: np.random.Generator) -> Array:
        """Candidates where random points are not admissible."""
        generations = feasibility.approach(self.problem, self.X, self.fixed, rng)
        return next((X for X in generations if len(self.admit(X, 1)[0])), self.X[:0])


@runtime_checkable
class Strategy[State](Protocol):
    """A frozen value whose fields are its options. It remembers nothing: resuming replays results through `update`.

    It may have two class attributes. `version` is raised when notes change their meaning. `reads_forecasts` says that
    it learns from the stopped trials in `History.evidence`, so that the stopping rule may stop a leader for a while.
    """

    def start(self, problem: Problem) -> State:
        """The state before any result. Raises ValueError for a problem that it cannot handle."""

    def propose(self, state: State, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        """The next batch. `n` points are wanted now; more wait their turn, and after fewer it is asked again.

        It changes nothing, and takes all its randomness from `rng`.
        """

    def update(self, state: State, results: Results) -> State:
        """The state after these results. It changes nothing in place, draws no random number and fits no model."""
