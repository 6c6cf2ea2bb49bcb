"""The results themselves, with the front among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike, column
from cenas_core.report.panels import Panel, grid
from cenas_core.report.style import Spec, escape
from cenas_core.trial import Trial

RING = {"size": 20, "symbol": "circle-open", "line": {"width": 3}}


def plot_front(search: SearchLike, x: str | None = None, y: str | None = None) -> go.Figure:
    """Every result over two outcomes, by default the first two objectives. A further objective gives the colour.

    With one objective, it is drawn against the trial's id.
    """
    findings = Findings.of(search)
    for name in (x, y):
        if name is not None and name not in findings.problem.outcomes:
            raise unknown("outcome", name, findings.problem.outcomes)
    others = [name for name in findings.objectives if name not in (x, y)]
    if x is None and len(others) > (y is None):
        x = others.pop(0)
    if y is None:
        y = others.pop(0) if others else findings.objectives[0]
    drawable = [trial for trial in findings.results if x not in trial.missing and y not in trial.missing]
    if not drawable:
        return style.blank(findings.why_no_front)

    traces = []

    def draw(trials: Sequence[Trial], name: str, marker: Spec, **more: Any) -> None:
        if shown := style.thinned(trials):
            points = {"x": _positions(shown, x), "y": _positions(shown, y), "mode": "markers", "marker": marker}
            labels = {"hovertext": np.array(list(map(style.hover, shown)), object), "hoverinfo": "text"}
            traces.append({"name": style.thinned_name(name, len(shown), len(trials))} | points | labels | more)

    on_front = {trial.id for trial in findings.front}
    dot = {"size": 7 if len(drawable) < 1000 else 4, "opacity": 0.7}
    lacking = [trial for trial in drawable if trial.missing]
    outside = [trial for trial in findings.feasible + findings.infeasible + lacking if trial.outside]
    draw(findings.infeasible, "breaks a constraint", dot | {"color": style.RED, "symbol": "x-thin-open"})
    draw(lacking, "lacks a measurement", dot | {"color": style.INK, "symbol": "circle-open"})
    draw([t for t in findings.feasible if t.id not in on_front], "other results", dot | {"color": style.GREY})
    draw(outside, "outside the space", {"color": style.GREY, "symbol": "square-open", "size": dot["size"] + 7})
    # The front is sorted best first on the first objective, and its steps bound the region that it dominates.
    has_steps = [x, y] == findings.objectives and not findings.problem.is_target.any()
    steps = {"mode": "lines+markers", "line": {"shape": "hv", "width": 1, "color": style.BLUE}} if has_steps else {}
    several = len(findings.objectives) > 1
    draw(findings.front, "front" if several else "best", _front_marker(findings.front, others), **steps)
    if findings.knee and several:
        draw([findings.knee], "knee", RING | {"color": style.BLUE if findings.noisy else style.ORANGE})
    if findings.noisy:
        draw(findings.ranking[:1], "recommended", RING | {"color": style.ORANGE})
        traces.append(_expected(findings, x, y))
    return grid([Panel(traces, _axis(findings, drawable, x), _axis(findings, drawable, y))], 1, 380)


def _positions(trials: Sequence[Trial], name: str | None) -> Array:
    return np.array([trial.id for trial in trials]) if name is None else column(trials, name)


def _front_marker(front: Sequence[Trial], further: Sequence[str]) -> Spec:
    marker = {"color": style.BLUE, "size": 9 if len(front) < 200 else 5}
    if not further or len(np.unique(values := column(style.thinned(front), further[0]))) < 2:
        return marker
    bar = {"title": {"text": escape(further[0], 30), "side": "right"}, "thickness": 12, "outlinewidth": 0}
    return marker | {"color": values, "colorscale": style.SCALE, "colorbar": bar}


def _expected(findings: Findings, x: str | None, y: str) -> Spec:
    """Where the recommended trial is thought to lie, with its intervals."""
    trace: Spec = {"name": "its 90% interval", "mode": "markers", "hoverinfo": "x+y"}
    trace["marker"] = {"color": style.ORANGE, "symbol": "diamond", "size": 9}
    for axis, name in (("x", x), ("y", y)):
        if name is not None and (estimate := findings.expected.get(name)):
            reach = {"array": [estimate.high - estimate.mean], "arrayminus": [estimate.mean - estimate.low]}
            trace |= {axis: [estimate.mean], f"error_{axis}": reach | {"color": style.ORANGE, "thickness": 1.5}}
        else:
            trace[axis] = _positions(findings.ranking[:1], name)
    return trace


def _axis(findings: Findings, trials: Sequence[Trial], name: str | None) -> axes.Axis:
    if name is None:
        return axes.counting("trial", trials[-1].id - trials[0].id)
    values = column(trials, name)
    view = axes.unsqueezed(values, kept=column(findings.front, name))
    return axes.outcome_axis(findings.problem, name, values, axes.outcome_title(findings.problem, name), view)
