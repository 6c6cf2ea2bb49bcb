"""Pareto dominance, and the ways of choosing among points that do not dominate each other."""

from typing import Any, Literal

import numpy as np

from cenas_core.numerics.penalties import penalties
from cenas_core.problem.variables import Array

Spread = Literal["crowding", "hypervolume"]
ESTIMATE_WORK = 3e8  # points times directions in an estimate of the hypervolume, which is about a second


def _moocore() -> Any:
    import moocore  # it imports urllib, which would be a fifth of the time of `cenas tell`

    return moocore


def normalise(F: Array, over: Array | None = None) -> Array:
    """Each objective mapped to [0, 1] over the rows of `over`, or its own. A constant one is only shifted."""
    over = F if over is None else over
    low, high = over.min(axis=0) / 2, over.max(axis=0) / 2  # halves cannot overflow
    with np.errstate(over="ignore"):
        return np.clip((F / 2 - low) / np.where(high > low, high - low, 0.5), -1e30, 1e30)


def dominates(A: Array, B: Array) -> Array:
    """Whether each row of A dominates each row of B, as a matrix."""
    return np.all(A[:, None] <= B, axis=2) & np.any(A[:, None] < B, axis=2)


def nondominated(F: Array) -> Array:
    """A mask of the first front. Equal rows all stay."""
    if F.shape[1] == 1 or not len(F):
        return F[:, 0] == F.min(initial=np.inf)
    return _moocore().is_nondominated(F, keep_weakly=True)


def ranks(F: Array, violation: Array | None = None) -> Array:
    """The front of each row, from 0. Infeasible rows come after all feasible ones, in order of their violation."""
    violation = np.zeros(len(F)) if violation is None else violation
    feasible = violation == 0
    rank = np.zeros(len(F), int)
    if feasible.any():
        order = F[feasible, 0] if F.shape[1] == 1 else _moocore().pareto_rank(F[feasible])
        rank[feasible] = np.unique(order, return_inverse=True)[1]
    if not feasible.all():
        rank[~feasible] = rank.max() + feasible.any() + np.unique(violation[~feasible], return_inverse=True)[1]
    return rank


def hypervolume(F: Array, reference: Array) -> float:
    """Exact where that takes seconds, and otherwise an estimate: the exact one would never end, nor heed Ctrl-C."""
    F = F[(reference > F).all(axis=1)]
    if (m := F.shape[1]) == 1 or not len(F):
        return float((reference - F).max(initial=0))
    if m <= 4:
        return float(_moocore().hypervolume(F, ref=reference))
    F = _distinct_front(F)
    if m == 5 or len(F) <= 10 ** (1 + 4 / (m - 4)):  # 1,000 points of 6 objectives, 100 of 8, and 21 of 16
        return _volume_by_halves(F, reference)
    sides = reference - F.min(axis=0)
    directions = int(np.clip(ESTIMATE_WORK / len(F), 2**12, 2**18))
    return float(_moocore().hv_approx((F - reference) / sides, ref=np.zeros(m), nsamples=directions) * sides.prod())


def _distinct_front(F: Array) -> Array:
    return F[_moocore().is_nondominated(F)]


def _volume_by_halves(front: Array, reference: Array) -> float:
    """The exact time grows faster than the square of the points, so a large front's box is cut in two."""
    if len(front) <= 1000:
        return float(_moocore().hypervolume(front, ref=reference))
    levels = [np.unique(column) for column in front.T]
    axis = int(np.argmax([len(values) for values in levels]))
    cut = levels[axis][len(levels[axis]) // 2]
    near_reference, far_points = reference.copy(), front.copy()
    near_reference[axis] = cut
    far_points[:, axis] = np.maximum(front[:, axis], cut)
    near = _volume_by_halves(front[front[:, axis] < cut], near_reference)
    return near + _volume_by_halves(_distinct_front(far_points), reference)


def crowding(F: Array) -> Array:
    """NSGA-II's crowding distance within one front. A repeat of an earlier row gets 0."""
    distinct, first = np.unique(normalise(F), axis=0, return_index=True)
    distance = np.zeros(len(F))
    for column in distinct.T:
        order = np.argsort(column, kind="stable")
        if column[order[0]] < column[order[-1]] or len(distinct) == 1:
            distance[first[order[1:-1]]] += column[order[2:]] - column[order[:-2]]
            distance[first[order[[0, -1]]]] = np.inf
    return distance


def contributions(F: Array) -> Array:
    """The hypervolume that only each point of one front dominates, normalised; infinite for the extremes."""
    volume = _moocore().hv_contributions(normalise(F), ref=np.full(F.shape[1], 2.0))
    volume[F.argmin(axis=0)] = np.inf
    return volume


def survivors(F: Array, violation: Array, n: int, by: Spread = "crowding") -> Array:
    """The rows of the best `n`, best first: whole fronts, then the best spread of the front that overflows."""
    rank = ranks(F, violation)
    if F.shape[1] == 1:
        return np.argsort(rank, kind="stable")[:n]
    chosen: list[int] = []
    for level in range(rank.max(initial=-1) + 1):
        front, room = np.flatnonzero(rank == level), n - len(chosen)
        if room <= 0:
            break
        if len(front) > 2 and not violation[front[0]]:
            while by == "hypervolume" and len(front) > room:  # one at a time, since each removal changes the rest
                front = np.delete(front, len(front) - 1 - contributions(F[front])[::-1].argmin())
            spread = contributions if by == "hypervolume" else crowding
            front = front[np.argsort(-spread(F[front]), kind="stable")]
        chosen += front[:room].tolist()
    return np.array(chosen, int)


def knee(F: Array) -> int:
    """The row of a front that bulges most towards the ideal point, or the most balanced one if none bulges.

    A row with a penalty value would set the scale of its objective, and is left out.
    """
    penalised = penalties(F).any(axis=1)
    rows = np.flatnonzero(~penalised | penalised.all())
    unit = normalise(F[rows])
    total = unit.sum(axis=1)
    extremes = unit.argmin(axis=0)
    bulges = total.min() < total[extremes].min() - 1e-9
    return int(rows[total.argmin() if bulges else np.lexsort([total, unit.max(axis=1)])[0]])


def trade_off(F: Array, radius: float = 0.125) -> Array:
    """For each point of a front, the least ratio of loss to gain in moving to a neighbour. Knees score high.

    It is the trade-off rule of NSGANetV2 (Lu et al., 2020), with at least 2m neighbours. Objectives are minimised.
    """
    unit = normalise(F)
    score = np.zeros(len(F))
    for i, point in enumerate(unit):
        moves = unit[(unit < point).any(axis=1)] - point
        if len(moves):
            distance = np.linalg.norm(moves, axis=1)
            moves = moves[distance <= max(radius, np.sort(distance)[: 2 * F.shape[1]][-1])]
            score[i] = (np.maximum(moves, 0).sum(axis=1) / np.maximum(-moves, 0).sum(axis=1)).min()
    return score
