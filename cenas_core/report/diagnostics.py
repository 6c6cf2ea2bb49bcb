"""How the search itself went: what failed, and what the strategy measured."""

import re
from collections.abc import Sequence

import attrs
import numpy as np
import plotly.graph_objects as go

from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike
from cenas_core.report.panels import Panel, grid
from cenas_core.report.style import escape
from cenas_core.trial import Batch, Trial, last_line

REASONS = 10
STATISTICS = 8
MAX_BATCHES = 2000
PENALTY = "a penalty value in place of a result"
TITLES = {"auc": "AUC of the classifier", "imbalance": "imbalance of its labels", "skipped": "children skipped"}
_NUMBER = re.compile(r"(?<![\w.])(?<!code )(?<!signal )(0x[\da-f]+|\d+(\.\d+)?(e[+-]?\d+)?)")


@attrs.frozen
class Cause:
    reason: str
    trials: Sequence[Trial]


def causes(findings: Findings) -> list[Cause]:
    """Failed trials by reason, commonest first. Reasons that differ only in their numbers are one."""
    by_pattern: dict[str, list[Trial]] = {}
    for trial in findings.snapshot.trials:
        if trial.status == "failed":
            by_pattern.setdefault(_NUMBER.sub("#", _reason(trial)), []).append(trial)
    found = [Cause(PENALTY, findings.penalised)] if findings.penalised else []
    for pattern, trials in by_pattern.items():
        reasons = set(map(_reason, trials))
        found.append(Cause(reasons.pop() if len(reasons) == 1 else pattern, trials))
    return sorted(found, key=lambda cause: -len(cause.trials))


def _reason(trial: Trial) -> str:
    reason = last_line(trial.error)[:300] or "no reason given"
    return f"retracted: {reason}" if trial.retracted else reason


def plot_failures(search: SearchLike) -> go.Figure:
    """How many trials failed for each reason, which is the last line of the error."""
    found = causes(Findings.of(search))
    if not found:
        return style.blank("No trial has failed.")
    if len(found) > REASONS:
        rest = [trial for cause in found[REASONS - 1 :] for trial in cause.trials]
        found[REASONS - 1 :] = [Cause("other reasons", rest)]
    counts, labels = [len(cause.trials) for cause in found], [style.wrapped(cause.reason, 55, 2) for cause in found]
    bars = {"type": "bar", "x": counts, "text": counts, "orientation": "h", "width": 0.6, "textangle": 0}
    bars |= {"marker": {"color": style.RED}, "hoverinfo": "skip"}
    rows = {"tickvals": list(range(len(found))), "ticktext": labels, "autorange": "reversed", "showgrid": False}
    return style.figure(60 + 40 * len(found), [bars], xaxis={"visible": False}, yaxis=rows, margin={"t": 25, "b": 15})


def plot_batches(search: SearchLike) -> go.Figure:
    """Each of `batch.stats` by batch, such as CENAS's AUC and imbalance by generation. A triangle is an infinity."""
    batches = Findings.of(search).snapshot.batches
    reported = dict.fromkeys(name for batch in batches for name, value in batch.stats.items() if not np.isnan(value))
    if not reported:
        return style.blank("The strategy has reported no statistics.")
    names = sorted(list(reported)[:STATISTICS], key=lambda name: name not in TITLES)
    return grid([_statistic(batches, name) for name in names], 2, 150)


def _statistic(batches: Sequence[Batch], name: str) -> Panel:
    series = [(batch.number, batch.stats[name]) for batch in batches if name in batch.stats]
    x, y = np.array(style.thinned(series, MAX_BATCHES)).T
    finite, infinite = np.isfinite(y), np.isinf(y)
    mode = "lines+markers" if len(x) < 100 or not finite.all() else "lines"
    look = {"mode": mode, "line": {"color": style.BLUE, "width": 1.5}, "marker": {"size": 5}, "hoverinfo": "x+y"}
    traces = [{"x": x, "y": np.where(finite, y, np.nan)} | look]
    if infinite.any():
        above = y[infinite] > 0
        edges = np.where(above, y[finite].max(initial=1), y[finite].min(initial=1))
        marker = {"symbol": np.where(above, "triangle-up", "triangle-down"), "color": style.ORANGE, "size": 9}
        labels = {"hovertext": y[infinite].astype(str), "hoverinfo": "x+text"}
        traces.append({"x": x[infinite], "y": edges, "mode": "markers", "marker": marker} | labels)
    scale = axes.logarithmic(y[finite].min(), y[finite].max()) if axes.is_wide(y[finite]) else {}
    title = TITLES.get(name, escape(name.replace("_", " ")))
    return Panel(traces, axes.counting("batch (generation)", int(np.ptp(x))), axes.Axis(scale), title)
