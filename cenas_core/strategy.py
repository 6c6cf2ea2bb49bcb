"""The protocol that every algorithm implements, and the arrays that it sees."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance, variation
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.trial import Exhausted

State = TypeVar("State")
ENUMERATED = 100_000  # a space of up to this many points is listed whole before it is called exhausted


@attrs.frozen(eq=False)
class Points:
    """Evaluated points, a row each. Do not write to the arrays."""

    X: Array  # coordinates
    F: Array  # objectives, all minimised; NaN where the trial failed
    G: Array  # a column for each limit, met where it is at most 0; NaN where the trial failed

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
        """0 where all limits are met, the sum of the excesses where not, and infinity where the trial failed."""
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
    """What `propose` returns. The front snaps the rows of X, and drops those that are not admissible.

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
    evidence: Evidence  # these results and the incomplete ones, for a strategy that fits models
    related: Sequence[Evidence] = ()  # earlier searches of similar problems
    fixed: Mapping[int, float] = attrs.field(factory=dict)  # the coordinates that this ask holds, by column

    def admit(self, X: Array, n: int | None = None) -> tuple[Array, Array]:
        """The first `n` candidates that are new, distinct and within the limits on formulas, and their rows in X.

        They come back snapped and canonical. Formulas run only where they are constrained, and stop after `n`.
        """
        problem = self.problem
        X = problem.space.hold(X, self.fixed) if self.fixed else problem.space.snap(X)
        limited = problem.known_G.any()
        kept: dict[bytes, int] = {}
        for i, broken in enumerate(np.asarray(np.isnan(X).any(axis=1)).tolist()):
            if len(kept) == n:
                break
            if broken:
                continue
            if problem.canonical:
                X[i] = problem.canonical_row(X[i].tobytes())
            key = X[i].tobytes()
            if key not in kept and key not in self.taken and not (limited and self.excess(X[[i]])[0]):
                kept[key] = i
        rows = np.array(list(kept.values()), int)
        return X.take(rows, axis=0), rows

    def excess(self, X: Array) -> Array:
        """By how much snapped points break the limits on formulas."""
        G = self.problem.arrays(self.problem.computed(X))[1][:, self.problem.known_G]
        return np.nan_to_num(np.maximum(G, 0).sum(axis=1), nan=np.inf, posinf=np.inf)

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
        space = self.problem.space
        X = self.gather(lambda count: space.sample(min(count, max(n, 512)), rng), n, rounds=9)
        if len(X) == n:
            return X
        grid = space.grid(ENUMERATED)
        X = self.admit(np.vstack([X, self._descend(rng) if grid is None else rng.permutation(grid)]), n)[0]
        if len(X):
            return X
        if grid is None:
            raise Exhausted("a bounded search found no new point within the limits on formulas, though one may exist")
        raise Exhausted(f"each of the {len(grid)} points of the space has a trial, or breaks a limit on a formula")

    def _descend(self, rng: np.random.Generator) -> Array:
        """Candidates where random points are not admissible: evolve towards the limits on formulas."""
        space = self.problem.space
        X = np.vstack([self.X[-20:], space.snap(space.sample(100, rng))])
        for _ in range(200):
            parents = X[np.argsort(self.excess(X), kind="stable")[:20]]
            a, b, c = parents[rng.integers(len(parents), size=(3, 25))]
            children = np.vstack([variation.mutate(a, space, rng), a + 0.7 * (b - c)])
            X = np.vstack([space.snap(children), parents])
            if len(self.admit(X, 1)[0]):
                break
        return X


@runtime_checkable
class Strategy(Protocol[State]):
    """A frozen value whose fields are its options. It remembers nothing: resuming replays results through `update`.

    An optional class attribute `version` is raised when notes change their meaning.
    """

    def start(self, problem: Problem) -> State:
        """The state before any result. Raises ValueError for a problem that it cannot handle."""

    def propose(self, state: State, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        """The next batch. `n` points are wanted now; more wait their turn, and after fewer it is asked again.

        It changes nothing, and takes all its randomness from `rng`.
        """

    def update(self, state: State, results: Results) -> State:
        """The state after these results. It changes nothing in place, draws no random number and fits no model."""
