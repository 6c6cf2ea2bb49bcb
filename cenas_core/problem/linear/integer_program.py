"""An exact solver, for constraints that the quick repair cannot meet. It tells apart hard and impossible ones."""

import attrs
import numpy as np
import scipy

from cenas_core.problem.linear.system import System
from cenas_core.problem.variables import Array

NODES = 5000  # of branch and bound. Unlike a limit on time, this gives the same answer on every machine
INFEASIBLE = 2  # the status that SciPy gives


@attrs.frozen(eq=False)
class Answer:
    z: Array | None  # a solution, to the solver's own tolerance
    impossible: bool  # it was proved that there is none


def solve(system: System, low: Array, high: Array, on_grid: Array, costs: Array) -> Answer:
    """Any solution within these bounds, with the masked entries on their grids. `costs` steer towards one."""
    on_grid = on_grid & (low < high)
    unit = np.where(on_grid, system.step, high - low)  # the unknowns count these from `low`
    counts = np.where(on_grid, np.rint((high - low) / np.where(on_grid, unit, 1)), 1)
    matrix = system.E * unit
    scale = np.where(matrix != 0, abs(matrix), np.inf).min(axis=1).clip(min=1e-6 * abs(matrix).max(axis=1))
    scale = np.where(np.isfinite(scale), scale, 1)
    wanted = -(system.E @ low) / scale
    result = scipy.optimize.milp(
        costs / counts,
        integrality=on_grid,
        bounds=(0, counts),
        constraints=(matrix / scale[:, None], wanted, wanted),
        options={"node_limit": NODES, "mip_rel_gap": 1e9},
    )
    if result.x is None:
        return Answer(None, result.status == INFEASIBLE)
    return Answer((low + unit * np.where(on_grid, np.rint(result.x), result.x)).clip(low, high), False)
