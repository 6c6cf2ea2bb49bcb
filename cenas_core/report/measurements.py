"""The measurements up close: against the limits of their constraints, and against their own repeats."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from cenas_core.problem.variables import Array
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike, column
from cenas_core.report.panels import Panel, balanced, grid
from cenas_core.report.style import Spec, escape
from cenas_core.storage.points import point_key
from cenas_core.trial import Trial

MAX_PANELS = 6
MAX_DOTS = 1000  # of one kind in one panel
MAX_REPEATED = 20  # points


def plot_constraints(search: SearchLike) -> go.Figure:
    """Each constrained outcome by trial, with its limits. Of more than six, those that are broken most often."""
    findings = Findings.of(search)
    problem, results = findings.problem, findings.results
    G = problem.arrays([trial.values for trial in results])[1]
    broken = {side.outcome: np.zeros(len(results), bool) for side in problem.sides}
    for side, excess in zip(problem.sides, G.T, strict=True):
        broken[side.outcome] |= excess > 0
    # A total that the search holds exactly, and that no result breaks, would be a flat line.
    held = {name for name, (low, high) in problem.constraints.items() if low == high and name in problem.known}
    names = [name for name in broken if name not in held or broken[name].any()]
    names.sort(key=lambda name: -broken[name].sum())
    if not names or not results:
        return style.blank("No result has a constrained outcome.")
    panels = [_constraint(findings, name, broken[name]) for name in names[:MAX_PANELS]]
    return grid(panels, 2, 220)


def _constraint(findings: Findings, name: str, broken: Array) -> Panel:
    ids, values = np.array([trial.id for trial in findings.results]), column(findings.results, name)
    measured = ~np.isnan(values)
    met = measured & ~broken

    def dots(mask: Array, legend: str, marker: Spec) -> Spec:
        rows = np.flatnonzero(mask)[style.spread(mask.sum(), MAX_DOTS)]
        label = "<b>Trial %{x}</b><br>%{y:.6g}<extra></extra>"
        size = {"size": 7 if len(ids) < 300 else 4, "opacity": 0.75}
        points = {"x": ids[rows], "y": values[rows], "mode": "markers", "hovertemplate": label}
        return points | {"name": legend, "marker": marker | size}

    traces = [
        dots(met, "meets it", {"color": style.BLUE}),
        dots(broken, "breaks it", {"color": style.RED, "symbol": "x-thin-open"}),
    ]
    title = (
        f"<b>{escape(name, 24)}</b> {axes.limits(findings.problem, name)}: met by {met.sum():,} of {measured.sum():,}"
    )
    y = axes.outcome_axis(findings.problem, name, values, escape(name, 16), axes.unsqueezed(values))
    return Panel([trace for trace in traces if len(trace["x"])], axes.counting("trial", int(np.ptp(ids))), y, title)


def plot_repeats(search: SearchLike) -> go.Figure:
    """The results at each point that was measured more than once, with their mean, the best points first."""
    findings = Findings.of(search)
    points: dict[bytes, list[Trial]] = {}
    for trial in findings.results:
        points.setdefault(point_key(trial.params), []).append(trial)
    repeated = [trials for trials in points.values() if len(trials) > 1]
    repeated.sort(key=lambda trials: _first_objective(findings, trials))
    panels = [panel for name in findings.measured[:MAX_PANELS] if (panel := _repeats(findings, repeated, name))]
    return grid(panels, balanced(len(panels), 3), 220) if panels else style.blank("No point has been measured twice.")


def _first_objective(findings: Findings, repeats: Sequence[Trial]) -> float:
    """Of the mean result, where less is better."""
    name = findings.objectives[0]
    values = [trial.values[name] for trial in repeats if name not in trial.missing]
    return findings.problem.arrays([{name: statistics.mean(values)}])[0][0, 0] if values else math.inf


def _repeats(findings: Findings, repeated: Sequence[Sequence[Trial]], name: str) -> Panel | None:
    measured = ([trial for trial in trials if name not in trial.missing] for trials in repeated)
    groups = [group for group in measured if len(group) > 1]
    if not groups:
        return None
    samples = [column(group, name).tolist() for group in groups]
    means, drawn = list(map(statistics.mean, samples)), groups[:MAX_REPEATED]

    places, trials = [], []
    for place, group in enumerate(drawn):
        shown = style.thinned(group, MAX_DOTS // MAX_REPEATED)
        places += (place + np.linspace(-0.12, 0.12, len(shown))).tolist()  # side by side, so that ties can be counted
        trials += shown
    dots = {"x": places, "y": column(trials, name), "hovertext": list(map(style.hover, trials)), "hoverinfo": "text"}
    dots |= {"name": "result", "mode": "markers", "marker": {"color": style.BLUE, "size": 7, "opacity": 0.7}}
    dash = {"symbol": "line-ew-open", "size": 22, "color": style.INK, "line": {"width": 2}}
    bars = {"name": "mean", "y": means[: len(drawn)], "mode": "markers", "marker": dash, "hoverinfo": "y"}

    ticks = {"tickvals": list(range(len(drawn))), "ticktext": [str(group[0].id) for group in drawn]}
    label = style.thinned_name("points, by their first trial", len(drawn), len(groups))
    x = axes.titled(label, showgrid=False, range=[-0.6, len(drawn) - 0.4], **ticks)
    title = f"<b>{escape(name, 16)}</b>: standard deviation {_pooled_deviation(samples, means):.3g}"
    return Panel([dots, bars], x, axes.outcome_axis(findings.problem, name, column(trials, name)), title)


def _pooled_deviation(samples: Sequence[Sequence[float]], means: Sequence[float]) -> float:
    """The root of the squares about each sample's own mean, over their degrees of freedom."""
    residuals = [value - mean for sample, mean in zip(samples, means, strict=True) for value in sample]
    return math.hypot(*residuals) / math.sqrt(len(residuals) - len(samples))
