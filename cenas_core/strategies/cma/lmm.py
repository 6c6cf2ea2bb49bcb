"""lmm-CMA-ES (Kern et al., 2006): local quadratics rank a generation, which is evaluated until its order settles."""

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies.cma.cmaes import CMAES
from cenas_core.strategies.cma.search import Descent
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.surrogates.quadratic import neighbours, predict_locally

MAX_VARIABLES = 30  # a fit costs n⁶


@attrs.frozen(kw_only=True)
class LMMCMAES(CMAES):
    """A generation takes several batches. The memo holds the open one: its samples, their order, the rounds so far."""

    def start(self, problem: Problem) -> Descent:
        state = super().start(problem)
        if state.box.n > MAX_VARIABLES:
            raise ValueError(f"LMMCMAES takes up to {MAX_VARIABLES} variables, not {state.box.n}; use 'saacmes'")
        return state

    def _generation(self, state: Descent, history: History, n: int, rng: np.random.Generator) -> Proposal:
        archive = state.since_restart(history)[-4 * neighbours(state.box.n) :]
        if len(archive) < neighbours(state.box.n) or archive.failed.all():
            return super()._generation(state, history, n, rng)
        memo, step = state.memo, max(state.size // 10, 1)
        first, moved = int(memo.get("first", state.size)), False
        if memo.get("clock") == state.clock:
            U = memo["samples"]
            order = _rank(state, archive, U)
            left = order[history.admit(state.box.fold(U[order]))[1]]
            if len(left) and not _settled(memo["order"], order, len(U) - len(left)):
                note = {"order": order, "rounds": memo["rounds"] + 1}
                offer = state.offer(U, left[: max(step, n)])
                return attrs.evolve(offer, note={"run": offer.note["run"], **note})
            first += step * int(np.sign(memo["rounds"] - 2))
            state, moved = attrs.evolve(state, gaussian=state.stepped(state.gaussian, U[order])), True
        U = state.draw(self._count(state, n), history, rng)
        if not len(U):
            return state.offer(U)
        order, first = _rank(state, archive, U), max(min(first, state.size - step), step)
        offer = state.offer(U, order[: max(first, n)], moved)
        return attrs.evolve(offer, note={**offer.note, "order": order, "rounds": 1, "first": first})

    def update(self, state: Descent, results: Results) -> Descent:
        note = results.note
        if not note or "order" not in note:
            return state.told(results)
        if note["run"][0] != state.clock:  # a late batch, which still reaches the models through the history
            return state
        advanced = state.advanced(results, note)
        return attrs.evolve(advanced, memo={**state.memo, **note, "clock": advanced.clock})


def _rank(state: Descent, archive: Points, U: Array) -> Array:
    """The rows of U, best first. Where some points failed or broke a limit, ranks stand in for the values."""
    y = dominance.ranks(archive.F, archive.violation) if archive.violation.any() else archive.F[:, 0]
    X, queries = state.gaussian.whiten(state.box.unfold(archive.X)), state.gaussian.whiten(state.box.settle(U))
    return np.argsort(predict_locally(X, y / (np.abs(y).max() or 1), queries), kind="stable")


def _settled(before: Array, now: Array, evaluated: int) -> bool:
    """The best is the same; and so is the set of parents, until a quarter of the generation has been evaluated."""
    mu = len(now) // 2
    return before[0] == now[0] and (4 * evaluated >= len(now) or set(before[:mu]) == set(now[:mu]))
