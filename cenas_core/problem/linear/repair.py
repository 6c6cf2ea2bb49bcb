"""Moves points onto the constraints and onto their grids, by as little as a quick method can."""

import numpy as np

from cenas_core.problem.linear.projection import project
from cenas_core.problem.linear.rounding import round_together
from cenas_core.problem.linear.system import Bounded, System
from cenas_core.problem.variables import Array

ALIKE = 8  # grids whose steps change the totals within this factor of each other are rounded together
DIGITS = 11  # of its range, to which a repaired value is rounded


def repair(system: System, points: Bounded, ties: Array) -> Array:
    """Rows `z`, of which some may be unsolved. `ties` has a number in [0, 1) for each entry, to break ties by."""
    points = project(system, points)
    for columns in _coarsest_first(system):
        points = project(system, round_together(system, points, columns, ties[:, columns]))
    return tidied(system, points)


def _coarsest_first(system: System) -> list[Array]:
    """Groups of the columns that have grids. Finer ones can make up for the rounding of coarser ones."""
    effects = abs(system.E) * system.step  # of one step on each total
    largest = effects.max(axis=1, keepdims=True)
    sizes = (effects / np.where(largest > 0, largest, 1)).max(axis=0)
    groups = []
    while sizes.any():
        groups.append(np.flatnonzero(ALIKE * sizes >= sizes.max()))
        sizes[groups[-1]] = 0
    return groups


def tidied(system: System, points: Bounded) -> Array:
    """Without the last digits' noise, which would make many copies of one corner look like different points."""
    scale = np.where(system.log, points.Z, system.high - system.low)
    exponent = np.floor(np.log10(np.where(scale > 0, scale, 1)))
    per_unit = 10.0 ** (DIGITS - exponent).clip(-290, 290)
    Z = np.where(system.step > 0, points.Z, np.rint(points.Z * per_unit) / per_unit)
    on_low, on_high = (abs(points.Z - bound) * per_unit < 1 for bound in (points.low, points.high))
    Z = np.where(on_low, points.low, np.where(on_high, points.high, Z))
    is_variable = np.arange(Z.shape[1]) < system.n_variables
    tidy = points.moved(system.with_totals(Z[:, is_variable])).pinned(
        (on_low | on_high | (system.step > 0)) & is_variable
    )
    Z = project(system, tidy).Z
    return np.where(system.solved(Z)[:, None], Z, points.Z)
