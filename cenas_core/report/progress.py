"""Is the search still gaining?"""

import numpy as np
import plotly.graph_objects as go

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike, column
from cenas_core.report.panels import Panel, grid

STEPS = 300  # at which the hypervolume is computed
EXACT = 3  # objectives; the cost of an exact hypervolume grows exponentially with their number
DIRECTIONS = 2000


def plot_progress(search: SearchLike) -> go.Figure:
    """Against the budget spent, the best value so far, or else the hypervolume so far as a share of the present one.

    On each objective, the reference point is the median result, or just beyond the front if that is worse.
    """
    findings = Findings.of(search)
    if not findings.front:
        return style.blank(findings.why_no_front)
    snapshot = findings.snapshot
    rows, y, axis = _best_so_far(findings) if len(findings.objectives) == 1 else _hypervolume_so_far(findings)
    spent = np.cumsum([trial.cost for trial in snapshot.trials])[[findings.feasible[i].id for i in rows]]
    gains = np.append(True, y[1:] != y[:-1])
    line = {"x": np.append(spent[gains], snapshot.spent), "y": np.append(y[gains], y[-1]), "hoverinfo": "x+y"}
    line |= {"mode": "lines", "line": {"shape": "hv", "color": style.BLUE, "width": 2.5}}
    budget = axes.counting("budget spent, in full evaluations" if snapshot.steps else "evaluations", snapshot.spent)
    return grid([Panel([line], budget, axis)], 1, 260).update_layout(hovermode="x")


def _best_so_far(findings: Findings) -> tuple[Array, Array, axes.Axis]:
    """The feasible rows that beat all before them, and what they measured."""
    (name,), best = findings.objectives, np.minimum.accumulate(findings.F[:, 0])
    rows = np.flatnonzero(np.append(True, best[1:] < best[:-1]))
    values = column([findings.feasible[i] for i in rows], name)
    return (
        rows,
        values,
        axes.outcome_axis(findings.problem, name, values, title=axes.outcome_title(findings.problem, name)),
    )


def _hypervolume_so_far(findings: Findings) -> tuple[Array, Array, axes.Axis]:
    median = np.quantile(findings.F, 0.5, axis=0, method="nearest")
    F = dominance.normalise(findings.F, over=np.vstack([findings.F[findings.front_rows], median]))
    reference = np.maximum(F[findings.front_rows].max(axis=0) + 0.1, 1)
    rows = np.array(style.spread(len(F), STEPS))
    if len(reference) <= EXACT:
        title, volumes = "hypervolume", _exact(F, reference, rows)
    else:
        title, volumes = "hypervolume, estimated", _estimated(F, reference)[rows]
    return rows, volumes / volumes[-1], axes.titled(title, tickformat=".0%", range=[0, 1.03])


def _exact(F: Array, reference: Array, rows: Array) -> Array:
    """The hypervolume after each of these rows."""
    front, volumes = F[:0], []
    for more in np.split(F, rows[:-1] + 1):
        front = np.vstack([front, more])
        front = front[dominance.nondominated(front)]
        volumes.append(dominance.hypervolume(front, reference))
    return np.array(volumes)


def _estimated(F: Array, reference: Array) -> Array:
    """In proportion to the hypervolume of m objectives after each row.

    That is the mean m-th power of the front's reach along random rays from the reference (Deng and Zhang, 2019).
    """
    rays = np.abs(np.random.default_rng(0).standard_normal((F.shape[1], DIRECTIONS)))
    rays /= np.linalg.norm(rays, axis=0)
    power, volumes = np.zeros(DIRECTIONS), []
    for gap in reference - F:
        if gap.min() > 0:
            reach = (gap[:, None] / rays).min(axis=0)
            power = np.maximum(power, reach ** len(gap))
        volumes.append(power.mean())
    return np.array(volumes)
