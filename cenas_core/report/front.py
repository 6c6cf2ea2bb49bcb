"""The results themselves: the front among all trials, and in parallel coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.colors
import plotly.graph_objects as go

from cenas_core.numerics import dominance
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array, Choice
from cenas_core.report import style
from cenas_core.report.snapshot import Search, snapshot
from cenas_core.report.style import escape
from cenas_core.results.standings import Snapshot
from cenas_core.trial import Trial

ABSENT = -0.1  # the height of a line at a variable that its trial lacks
MAX_LINES = 300
MAX_AXES = 10  # or as many as there are objectives


def plot_front(search: Search, x: str | None = None, y: str | None = None) -> go.Figure:
    """Every result over two outcomes, by default the first two objectives. A further objective gives the colour.

    With one objective, it is drawn against the trial's id.
    """
    view = snapshot(search)
    for name in (x, y):
        if name is not None and name not in view.problem.outcomes:
            raise unknown("outcome", name, view.problem.outcomes)
    if not view.done:
        return style.blank("No trial is done yet")
    others = [name for name in view.objectives if name not in (x, y)]
    if x is None and len(others) > (y is None):
        x = others.pop(0)
    if y is None:
        y = others.pop(0) if others else view.objectives[0]
    plot = style.figure(500)

    def draw(trials: Sequence[Trial], name: str, marker: dict[str, Any], **more: Any) -> None:
        if trials:
            shown = style.thinned(trials)
            name += f" ({len(shown):,} of {len(trials):,})" * (len(shown) < len(trials))
            points = {"x": _column(shown, x), "y": _column(shown, y), "mode": "markers", "hoverinfo": "text"}
            plot.add_scatter(name=name, marker=marker, hovertext=list(map(style.hover, shown)), **points | more)

    on_front = {trial.id for trial in view.front}
    rest = [trial for trial in view.feasible if trial.id not in on_front]
    dot = {"size": 7 if len(view.done) < 1000 else 4, "opacity": 0.6}
    draw(view.infeasible, "breaks a limit", dot | {"color": style.RED, "symbol": "x-thin-open"})
    draw(rest, "other results", dot | {"color": style.GREY})
    marker: dict[str, Any] = {"color": style.BLUE, "size": 9 if len(view.front) < 200 else 5}
    if others and len(np.unique(_column(view.front, others[0]))) > 1:
        bar = {"title": {"text": escape(others[0], 30), "side": "right"}, "thickness": 12, "outlinewidth": 0}
        marker |= {"color": _column(style.thinned(view.front), others[0]), "colorscale": style.SCALE, "colorbar": bar}
    # The front is sorted best first on the first objective, and its steps bound the region that it dominates.
    steps = {"mode": "lines+markers", "line": {"shape": "hv", "width": 1, "color": style.BLUE}}
    draw(view.front, "front" if x else "best", marker, **steps if [x, y] == view.objectives else {})
    if view.knee and len(view.objectives) > 1:
        draw([view.knee], "knee", {"color": style.ORANGE, "size": 20, "symbol": "circle-open", "line": {"width": 3}})
    return plot.update_layout(showlegend=True, xaxis=_axis(view, x), yaxis=_axis(view, y))


def _column(trials: Sequence[Trial], name: str | None) -> Array:
    return np.array([trial.id if name is None else trial.values[name] for trial in trials], float)


def title(view: Snapshot, name: str) -> str:
    goal = {"min": " (lower is better)", "max": " (higher is better)"}
    return escape(name, 40) + goal.get(view.problem.objectives.get(name, ""), "")


def _axis(view: Snapshot, name: str | None) -> dict[str, Any]:
    if name is None:
        return {"title": {"text": "trial"}}
    values, front = _column(view.done, name), _column(view.front, name)
    axis: dict[str, Any] = {"title": {"text": title(view, name)}}
    if style.is_wide(values):
        return axis | {"type": "log", "dtick": 1 if values.max() / 1e8 < values.min() else None}
    # A few broken results would squeeze all the others into a line. Zooming out shows them.
    bulk = np.concatenate([front, np.quantile(values, [0.1, 0.9], method="nearest")])
    low, high = float(bulk.min()), float(bulk.max())
    if 0 < 5 * (high - low) < float(values.max()) - float(values.min()):
        inside = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
        pad = (inside.max() - inside.min()) / 20
        axis["range"] = [inside.min() - pad, inside.max() + pad]
        axis["title"]["text"] += f"; {len(values) - len(inside)} out of view"
    return axis


def plot_parallel(search: Search, variables: Sequence[str] | None = None) -> go.Figure:
    """A line for each point of the front, across the objectives (best at the top) and then the variables.

    By default, the first variables that fit. With one objective, the lines are the best tenth of the results.
    """
    view = snapshot(search)
    space = view.problem.space
    for name in variables or []:
        if name not in space.variables:
            raise unknown("variable", name, space.names)
    if view.knee is None:
        return style.blank("No feasible result yet")
    if variables is None:
        variables = space.names[: max(MAX_AXES - len(view.objectives), 0)]
    several = len(view.objectives) > 1
    rows = view.front_rows if several else np.argsort(view.F[:, 0])[: max(len(view.F) // 10, 10)]
    trials = [*style.thinned([view.feasible[i] for i in rows], MAX_LINES), view.knee]
    values = [trial.params | trial.values for trial in trials]
    axes = {name: _scale(view, name, [v.get(name) for v in values]) for name in [*view.objectives, *variables]}
    for height, marks in axes.values():
        marks += [(ABSENT, "absent")] * bool(np.isnan(height).any())
    heights = np.nan_to_num([height for height, _ in axes.values()], nan=ABSENT).T
    lines = []
    for trial, height in reversed(list(zip(trials[:-1], heights, strict=False))):
        colour = plotly.colors.sample_colorscale(plotly.colors.make_colorscale(style.SCALE), [1 - height[0]])[0]
        lines.append(_line(trial, height, colour, 1.2, opacity=0.6, showlegend=False))
    lines.append(_line(view.knee, heights[-1], style.ORANGE, 3.5, name="knee" if several else "best", showlegend=True))
    label = {"showarrow": False, "xanchor": "left", "xshift": 4, "font": {"size": 11}, "bgcolor": style.VEIL}
    ticks = [{"x": j, "y": y, "text": text} | label for j, (_, marks) in enumerate(axes.values()) for y, text in marks]
    names = [f"<b>{escape(name, 16)}</b>" if name in view.objectives else escape(name, 16) for name in axes]
    across = {"tickvals": list(range(len(axes))), "ticktext": names, "gridcolor": style.GREY, "showline": False}
    plot = style.figure(440).add_traces(lines)
    plot.update_layout(xaxis=across | {"range": [-0.2, len(axes) - 0.4]}, margin_l=40, annotations=ticks)
    return plot.update_yaxes(visible=False, range=[min(heights.min(), 0) - 0.06, 1.06])


def _line(trial: Trial, height: Array, colour: str, width: float, **more: Any) -> dict[str, Any]:
    line = {"color": colour, "width": width}
    return {"y": height, "mode": "lines", "line": line, "hovertext": style.hover(trial), "hoverinfo": "text"} | more


def _scale(view: Snapshot, name: str, values: list[Any]) -> tuple[Array, list[tuple[float, str]]]:
    """Heights from 0 to 1, which are NaN where a variable is absent, and the marks of the axis."""
    variable = view.problem.space.variables.get(name)
    if isinstance(variable, Choice):
        levels = {repr(value): (i + 0.5) / variable.levels for i, value in enumerate(variable.values)}
        marks = [(levels[repr(value)], escape(str(value), 14)) for value in style.thinned(variable.values, 12)]
        return np.array([levels.get(repr(value), np.nan) for value in values]), marks
    numbers = np.array([value if isinstance(value, int | float) else np.nan for value in values], float)
    ends = [np.nanmin(v := np.r_[numbers, [variable.low, variable.high] if variable else []]), np.nanmax(v)]
    numbers = np.r_[numbers, ends]
    scaled = np.log(numbers) if ends[0] > 0 and (variable.log if variable else style.is_wide(numbers)) else numbers
    scaled = scaled * (-1 if view.problem.objectives.get(name) == "min" else 1)
    heights = dominance.normalise(scaled[:, None], scaled[-2:, None])[:, 0] + (ends[0] == ends[1])  # one value: on top
    return heights[:-2], [(height, f"{end:.5g}") for height, end in zip(heights[-2:], ends, strict=True)]
