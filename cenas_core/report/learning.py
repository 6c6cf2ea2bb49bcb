"""Learning curves, and the training that stopping saved."""

import statistics
from collections.abc import Sequence

import attrs
import numpy as np
import plotly.graph_objects as go

from cenas_core.numerics.penalties import penalties
from cenas_core.problem.variables import Array
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike
from cenas_core.report.panels import Panel, grid
from cenas_core.report.style import Spec
from cenas_core.results.standings import Snapshot
from cenas_core.trial import Trial

MAX_CURVES = 150  # of each kind
MAX_STEPS = 100  # of each curve
MAX_OUTCOMES = 4
KINDS = {  # by status, from the back to the front
    "stopped": ("stopped", style.GREY),
    "failed": ("failed", style.RED),
    "done": ("finished", style.BLUE),
    "pending": ("running", style.GREEN),
}


@attrs.frozen
class Saving:
    """What the stopped trials did not run."""

    evaluations: float  # full ones
    share: float  # of what the search would have spent without stopping
    seconds: float | None  # at the pace of the median finished trial

    @classmethod
    def of(cls, snapshot: Snapshot) -> Saving | None:
        saved = sum(max(1 - trial.cost, 0) for trial in snapshot.trials if trial.status == "stopped")
        if not saved:
            return None
        paces = [trial.seconds / trial.cost for trial in snapshot.done if trial.seconds and trial.cost]
        return cls(saved, saved / (saved + snapshot.spent), saved * statistics.median(paces) if paces else None)


@attrs.frozen
class Bundle:
    """The curves of one entry in the legend."""

    name: str
    trials: Sequence[Trial]
    line: Spec
    opacity: float = 1.0


def plot_curves(search: SearchLike) -> go.Figure:
    """What each trial reported by step, for up to four outcomes. A dot ends each curve."""
    findings = Findings.of(search)
    bundles = _bundles(findings)
    panels: list[Panel] = []
    for name in findings.measured:
        if len(panels) < MAX_OUTCOMES and (panel := _panel(findings, bundles, name)):
            panels.append(panel)
    return grid(panels, 2, 330) if panels else style.blank("No trial has reported a step.")


def _bundles(findings: Findings) -> list[Bundle]:
    reporting = [trial for trial in findings.snapshot.trials if trial.step]
    bundles = []
    for status, (name, colour) in KINDS.items():
        trials = [trial for trial in reporting if trial.status == status]
        if shown := style.thinned(trials, MAX_CURVES):
            name = style.thinned_name(name, len(shown), len(trials))
            faint = status == "done" and len(shown) > 10
            line = {"color": colour, "width": 2 if status == "pending" else 1}
            bundles.append(Bundle(name, shown, line, opacity=0.45 if faint else 0.85))
    if reporting and findings.leader and findings.leader.step:
        bundles.append(Bundle(findings.leader_name, [findings.leader], {"color": style.ORANGE, "width": 3}))
    return bundles


def _panel(findings: Findings, bundles: Sequence[Bundle], outcome: str) -> Panel | None:
    tables = [[_reports(trial, outcome) for trial in bundle.trials] for bundle in bundles]
    penalty = _least_penalty([table[:, 2] for bundle in tables for table in bundle])
    tables = [[rows for table in bundle if len(rows := table[abs(table[:, 2]) < penalty])] for bundle in tables]
    curves = [table[:, 2] for bundle in tables for table in bundle]
    if not curves:
        return None
    traces = [trace for drawn in zip(bundles, tables, strict=True) for trace in _traces(*drawn)]

    # Curves that diverge must not set the scale, so the median curve does, with the leader's.
    values = np.concatenate(curves)
    bulk = np.array([statistics.median_low(map(np.min, curves)), statistics.median_high(map(np.max, curves))])
    if findings.leader:
        leading = _reports(findings.leader, outcome)[:, 2]
        bulk = np.append(bulk, leading[abs(leading) < penalty])
    y = axes.outcome_axis(findings.problem, outcome, values, view=axes.near(values, bulk, squeeze=2))
    last = max(findings.snapshot.steps or 0, *(trial.step for bundle in bundles for trial in bundle.trials))
    x = axes.Axis(axes.counting("step", last).spec | {"range": [0, 1.02 * last]})
    return Panel(traces, x, y, f"<b>{axes.outcome_title(findings.problem, outcome)}</b>")


def _least_penalty(curves: Sequence[Array]) -> float:
    """The size from which a reported value is a penalty, of either sign."""
    sizes = np.array([abs(values).max() for values in curves if len(values)])
    return sizes[penalties(sizes)].min(initial=np.inf)


def _reports(trial: Trial, outcome: str) -> Array:
    """A thinned table of the trial's id, the step and the value. `trial.curve` would make a mapping for each step."""
    curve = trial._curve
    if curve is None or outcome not in curve.names:
        return np.empty((0, 3))
    values = np.array(curve.values[curve.names.index(outcome) :: len(curve.names)])
    reported = np.flatnonzero(np.isfinite(values))
    rows = reported[style.spread(len(reported), MAX_STEPS)]
    return np.column_stack([np.full(len(rows), trial.id), np.array(curve.steps)[rows], values[rows]])


def _traces(bundle: Bundle, tables: Sequence[Array]) -> list[Spec]:
    """One line for all the curves, with gaps between them, since a browser is slow with many traces."""
    if not tables:
        return []

    def trace(rows: Array) -> Spec:
        ids, steps, values = rows.T
        label = "<b>Trial %{customdata}</b><br>step %{x}: %{y:.6g}<extra></extra>"
        points = {"x": steps.astype(np.float32), "y": values, "customdata": ids.astype(np.float32)}
        return points | {"name": bundle.name, "opacity": bundle.opacity, "hovertemplate": label}

    gap = np.full((1, 3), np.nan)
    lines = trace(np.vstack([part for table in tables for part in (table, gap)]))
    ends = trace(np.array([table[-1] for table in tables]))
    dot = {"color": bundle.line["color"], "size": 3 + 2 * bundle.line["width"]}
    return [lines | {"mode": "lines", "line": bundle.line}, ends | {"mode": "markers", "marker": dot}]
