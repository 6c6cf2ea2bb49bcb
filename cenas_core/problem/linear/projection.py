"""The nearest point that meets the constraints, for many rows at once, as if no variable had a grid.

The nearest point to `z` is `clip(z + S² Eᵀ λ)` for some multipliers λ, where S holds each variable's scale. They are
found by Newton's method on the dual, with an exact line search. With one constraint that is a single step: the
search over breakpoints for the continuous quadratic knapsack problem (Helgason, Kennington and Lall, 1980).
"""

import numpy as np

from cenas_core.problem.linear.system import TOLERANCE, Bounded, System
from cenas_core.problem.variables import Array

TOTAL_SCALE = 30  # a total moves this much more freely than its variables, so it hardly affects the distance
RIDGE = 1e-9  # keeps the Newton step defined where all of a constraint's variables are on their bounds


def project(system: System, points: Bounded) -> Bounded:
    """A row that has no solution within its bounds comes back unsolved."""
    E = system.E
    variances = _variances(system, points)
    unclipped = points.Z.copy()
    rows = np.arange(len(points))
    for _ in range(10 + 4 * len(E)):
        Z = unclipped[rows].clip(points.low[rows], points.high[rows])
        unsolved = ~system.solved(Z, TOLERANCE / 8)
        if not len(rows := rows[unsolved]):
            break
        at, residual = points.moved(unclipped)[rows], Z[unsolved] @ E.T
        multipliers = _newton_step(E, at, variances[rows], residual)
        gradient = multipliers @ E
        length, found = _line_search(at, gradient, variances[rows], shortfall=-(multipliers * residual).sum(axis=1))
        unclipped[rows] += length[:, None] * variances[rows] * gradient
        rows = rows[found]
    return points.moved(unclipped.clip(points.low, points.high))


def _variances(system: System, points: Bounded) -> Array:
    """S². A variable's scale is its range or, on a logarithmic scale, its present value."""
    n = system.n_variables
    scales = np.where(system.log, points.Z, system.high - system.low) * (points.low < points.high)
    scales[:, n:] = 0
    variances = (scales / scales.max(axis=1, keepdims=True).clip(min=1e-300)) ** 2  # only their ratios matter
    variances[:, n:] = TOTAL_SCALE**2 * (variances[:, :n] @ (system.weights**2).T) * (points.low < points.high)[:, n:]
    return variances


def _newton_step(E: Array, at: Bounded, variances: Array, residual: Array) -> Array:
    """The direction of the change in λ that would remove the residual if no entry reached or left a bound."""
    if len(E) == 1:
        return -np.sign(residual)
    free = (at.low <= at.Z) & (at.high >= at.Z)
    hessian = (E * (variances * free)[:, None]) @ E.T
    full = variances @ (E**2).T
    diagonal = np.arange(len(E))
    hessian[:, diagonal, diagonal] += np.where(full > 0, RIDGE * full, 1)
    step = -np.linalg.solve(hessian, residual[..., None])[..., 0]
    return step / abs(step).max(axis=1, keepdims=True)


def _line_search(at: Bounded, gradient: Array, variances: Array, shortfall: Array) -> tuple[Array, Array]:
    """How far to go to make up the shortfall, and whether it can be made up. If it cannot, there is no solution.

    Each entry makes up for it at a constant rate between the lengths at which it enters and leaves its bounds.
    """
    speed = variances * gradient
    rate = speed * gradient
    moving = rate > 1e-24 * rate.max(axis=1, keepdims=True)
    speed = np.where(moving, speed, np.inf)
    to_low, to_high = ((at.low - at.Z) / speed).clip(min=0), ((at.high - at.Z) / speed).clip(min=0)
    enters, leaves = np.minimum(to_low, to_high), np.maximum(to_low, to_high)
    breakpoints = np.sort(np.hstack([enters, leaves]), axis=1)

    def made_up(length: Array) -> Array:
        return (rate * (length[:, None].clip(enters, leaves) - enters)).sum(axis=1)

    # Bisects for the two breakpoints that the answer lies between. Between them, it is linear.
    rows = np.arange(len(at))
    below, above = np.zeros(len(at), int), np.full(len(at), breakpoints.shape[1] - 1)
    for _ in range(breakpoints.shape[1].bit_length()):
        middle = (below + above) // 2
        short = made_up(breakpoints[rows, middle]) < shortfall
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    start, end = breakpoints[rows, below], breakpoints[rows, above]
    at_start, at_end = made_up(start), made_up(end)
    share = np.divide(shortfall - at_start, at_end - at_start, out=np.ones(len(at)), where=at_end > at_start)
    return start + share.clip(0, 1) * (end - start), at_end >= (1 - 1e-6) * shortfall
