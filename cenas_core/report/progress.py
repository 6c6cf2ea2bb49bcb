"""Is the search still gaining?"""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.report import style
from cenas_core.report.front import title
from cenas_core.report.snapshot import Search, snapshot

STEPS = 300  # at which the hypervolume is computed
EXACT = 3  # objectives; the cost of an exact hypervolume grows exponentially with their number
DIRECTIONS = 2000


def plot_progress(search: Search) -> go.Figure:
    """By trial, the best value so far, or else the hypervolume so far as a share of the present one.

    On each objective, the reference point is the median result, or just beyond the front if that is worse.
    """
    view = snapshot(search)
    if not view.front:
        return style.blank("No feasible result yet")
    ids = np.array([trial.id for trial in view.feasible])
    axis: dict[str, Any]
    if len(view.objectives) == 1:
        y = np.minimum.accumulate(view.F[:, 0]) * view.problem.signs[0]
        axis = {"title": {"text": title(view, view.objectives[0])}, "type": "log" if style.is_wide(y) else "linear"}
    else:
        front = view.F[view.front_rows]
        F = dominance.normalise(view.F, np.vstack([front, np.quantile(view.F, 0.5, axis=0, method="nearest")]))
        reference = np.maximum(F[view.front_rows].max(axis=0) + 0.1, 1)
        rows = np.array(style.thinned(range(len(F)), STEPS))
        exact = len(reference) <= EXACT
        ids, y = ids[rows], _exact(F, reference, rows) if exact else _estimated(F, reference)[rows]
        y = y / y[-1]
        axis = {"title": {"text": "hypervolume" + ", estimated" * (not exact)}, "tickformat": ".0%"}
        axis["range"] = [0, 1.03]
    gains = np.r_[True, y[1:] != y[:-1]]
    line = {"shape": "hv", "color": style.BLUE, "width": 2.5}
    x, y = np.r_[ids[gains], len(view.trials) - 1], np.r_[y[gains], y[-1]]
    plot = style.figure(340).add_scatter(x=x, y=y, line=line, mode="lines", hoverinfo="x+y")
    return plot.update_layout(xaxis_title="trial", yaxis=axis, hovermode="x", margin_t=25)


def _exact(F: Array, reference: Array, rows: Array) -> Array:
    front, volumes = F[:0], []
    for more in np.split(F, rows[:-1] + 1):
        front = np.vstack([front, more])
        front = front[dominance.nondominated(front)]
        volumes.append(dominance.hypervolume(front, reference))
    return np.array(volumes)


def _estimated(F: Array, reference: Array) -> Array:
    """In proportion to the hypervolume after each row: the mean m-th power of its reach along random rays."""
    rays = np.abs(np.random.default_rng(0).standard_normal((F.shape[1], DIRECTIONS)))
    rays /= np.linalg.norm(rays, axis=0)
    power, volumes = np.zeros(DIRECTIONS), []
    for gap in reference - F:
        if gap.min() > 0:
            power = np.maximum(power, (gap[:, None] / rays).min(axis=0) ** len(gap))
        volumes.append(power.mean())
    return np.array(volumes)
