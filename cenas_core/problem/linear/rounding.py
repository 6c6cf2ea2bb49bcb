"""Rounds variables to their grids, and then steps them until the other variables can meet the constraints.

Where fractions in equal steps have one sum, this is the method of the largest remainder.
"""

import attrs
import numpy as np

from cenas_core.problem.linear.system import Bounded, System
from cenas_core.problem.variables import Array

MAX_PAIRED = 30  # variables; among more, trying every pair of steps is too slow
CELLS_AT_ONCE = 2**20  # rows times moves times constraints
NOISE = 1e-7  # a gap of less than this share of a step is rounding


def round_together(system: System, points: Bounded, columns: Array, ties: Array) -> Bounded:
    """With these columns on their grids, and pinned there."""
    step, first = system.step[columns], system.first[columns]
    chosen = np.isin(np.arange(len(system.step)), columns)
    movable = points.low[:, columns] < points.high[:, columns]
    wanted, low, high = ((values[:, columns] - first) / step for values in (points.Z, points.low, points.high))

    def at(positions: Array) -> Bounded:
        Z = points.Z.copy()
        Z[:, columns] = np.where(movable, first + positions * step, Z[:, columns])
        return points.moved(Z).pinned(chosen)

    positions = np.rint(wanted)
    rounded = at(positions)
    least, most = system.reach(rounded.low, rounded.high)
    effects = (system.E[:, columns] * step).T
    unit = np.where(effects.any(axis=0), abs(effects).max(axis=0), np.inf)  # of each constraint: its largest step
    lattice = _Lattice(effects / unit, least / unit, most / unit, np.rint(low), np.rint(high), positions)
    lattice.close_gaps(wanted + 0.01 * (ties - 0.5))
    return at(lattice.positions)


@attrs.frozen(eq=False)
class _Lattice:
    """A greedy search that changes its arrays in place. A row is done once `least <= 0 <= most`."""

    effects: Array  # of one step of each variable on each constraint
    least: Array  # that each equation's left side can be, given the positions
    most: Array
    low: Array  # like `high`, a position
    high: Array
    positions: Array

    def close_gaps(self, wanted: Array) -> None:
        n = len(self.effects)
        rows = np.arange(len(wanted))
        for _ in range(n + 20):
            rows = rows[_gap(self.least[rows], self.most[rows]) > NOISE]
            moved = self._improve(rows, wanted, np.arange(2 * n)[:, None])
            if n <= MAX_PAIRED and not moved.all():
                moved[~moved] = self._improve(rows[~moved], wanted, np.transpose(np.triu_indices(2 * n, 1)))
            if not len(rows := rows[moved]):
                break

    def _improve(self, rows: Array, wanted: Array, moves: Array) -> Array:
        """Makes the move that narrows each row's gap most, and says where one did.

        A move lists steps. Of n variables, step j raises the j-th, and step n + j lowers it.
        """
        n = len(self.effects)
        changes = np.vstack([self.effects, -self.effects])[moves].sum(axis=1)
        moved = []
        for part in np.array_split(rows, 1 + len(rows) * changes.size // CELLS_AT_ONCE):
            least, most, positions = self.least[part], self.most[part], self.positions[part]
            blocked = np.hstack([positions >= self.high[part], positions <= self.low[part]])
            remainder = wanted[part] - positions
            detour = np.where(blocked, np.inf, np.hstack([-remainder, remainder]))[:, moves].sum(axis=2)
            gaps = np.where(np.isinf(detour), np.inf, _gap(least[:, None] + changes, most[:, None] + changes))
            narrowest = gaps.min(axis=1)
            best = np.where(gaps <= narrowest[:, None] + NOISE, detour, np.inf).argmin(axis=1)
            better = narrowest < _gap(least, most) - NOISE
            changed, best = part[better], best[better]
            self.least[changed] += changes[best]
            self.most[changed] += changes[best]
            for steps in moves[best].T:
                self.positions[changed, steps % n] += np.where(steps < n, 1, -1)
            moved.append(better)
        return np.concatenate(moved)


def _gap(least: Array, most: Array) -> Array:
    """How far zero is outside the reach of the equations, summed over them."""
    return np.maximum(np.maximum(least, -most), 0).sum(axis=-1)
