"""lmm-CMA-ES (Kern et al., 2006): local quadratics rank a generation, which is evaluated until its order settles."""

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import notes
from cenas_core.strategies.cma.cmaes import CMAES
from cenas_core.strategies.cma.search import Descent, Generation
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.surrogates.quadratic import neighbours, predict_locally

MAX_VARIABLES = 30  # a fit costs n⁶


@attrs.frozen(eq=False)
class Round:
    """The part of a note that says how far a generation has come."""

    order: Array  # of its samples by the models, best first
    rounds: int = attrs.field(converter=int)  # its batches so far
    first: int | None = None  # the size of its first batch; given only with that batch


@attrs.frozen(eq=False)
class OpenGeneration:
    """The memo of the search."""

    clock: int  # of the search, for as long as nothing else has moved it
    samples: Array
    first: int
    latest: Round


@attrs.frozen(kw_only=True)
class LMMCMAES(CMAES):
    """A generation takes several batches, between which the models learn from the new results."""

    def start(self, problem: Problem) -> Descent:
        state = super().start(problem)
        if state.box.n > MAX_VARIABLES:
            raise ValueError(f"LMMCMAES takes up to {MAX_VARIABLES} variables, not {state.box.n}; use 'saacmes'")
        return state

    def _generation(self, state: Descent, history: History, n: int, rng: np.random.Generator) -> Proposal:
        archive = state.since_restart(history)[-4 * neighbours(state.box.n) :]
        if len(archive) < neighbours(state.box.n) or archive.failed.all():
            return super()._generation(state, history, n, rng)
        memo: OpenGeneration | None = state.memo
        step = max(state.size // 10, 1)
        first, moved = memo.first if memo else state.size, False
        if memo and memo.clock == state.clock:
            U, rounds = memo.samples, memo.latest.rounds
            order = _rank(state, archive, U)
            unevaluated = order[history.admit(state.box.fold(U[order]))[1]]
            if len(unevaluated) and not _settled(memo.latest.order, order, len(U) - len(unevaluated)):
                offer = state.offer(U, unevaluated[: max(step, n)])
                return attrs.evolve(offer, note=notes.write(Generation(state.stamp), Round(order, rounds + 1)))
            first += step * int(np.sign(rounds - 2))  # so that a generation takes about two batches
            state, moved = attrs.evolve(state, gaussian=state.stepped(state.gaussian, U[order])), True
        U = state.draw(self._count(state, n), history, rng)
        if not len(U):
            return state.offer(U)
        order, first = _rank(state, archive, U), max(min(first, state.size - step), step)
        offer = state.offer(U, order[: max(first, n)], moved)
        return attrs.evolve(offer, note={**offer.note, **notes.write(Round(order, 1, first))})

    def update(self, state: Descent, results: Results) -> Descent:
        generation, latest = notes.read(Generation, results.note), notes.read(Round, results.note)
        if not generation or not latest:
            return state.updated(results)
        if generation.run.clock != state.clock:  # a late batch, which still reaches the models through the history
            return state
        advanced = state.advanced(results, generation)
        if generation.samples is None or latest.first is None:
            return attrs.evolve(advanced, memo=attrs.evolve(state.memo, clock=advanced.clock, latest=latest))
        return attrs.evolve(
            advanced, memo=OpenGeneration(advanced.clock, generation.samples, int(latest.first), latest)
        )


def _rank(state: Descent, archive: Points, U: Array) -> Array:
    """The rows of U, best first. Where some points failed or broke a constraint, ranks stand in for the values."""
    y = dominance.ranks(archive.F, archive.violation) if archive.violation.any() else archive.F[:, 0]
    X, queries = state.gaussian.whiten(state.box.unfold(archive.X)), state.gaussian.whiten(state.box.settle(U))
    return np.argsort(predict_locally(X, y / (np.abs(y).max() or 1), queries), kind="stable")


def _settled(before: Array, now: Array, evaluated: int) -> bool:
    """The best is the same; and so is the set of parents, until a quarter of the generation has been evaluated."""
    mu = len(now) // 2
    return before[0] == now[0] and (4 * evaluated >= len(now) or set(before[:mu]) == set(now[:mu]))
