"""How the search itself went: what failed, and what the strategy measured."""

import re

import numpy as np
import plotly.graph_objects as go
import plotly.subplots

from cenas_core.report import style
from cenas_core.report.snapshot import Search, snapshot
from cenas_core.report.style import escape
from cenas_core.results.standings import Snapshot
from cenas_core.trial import Trial, last_line

REASONS = 10
STATISTICS = 8
TITLES = {"auc": "AUC of the classifier", "imbalance": "imbalance of its labels", "skipped": "children skipped"}
_NUMBER = re.compile(r"(?<![\w.])(?<!code )(?<!signal )(0x[\da-f]+|\d+(\.\d+)?(e[+-]?\d+)?)")


def failures(view: Snapshot) -> list[tuple[str, list[Trial]]]:
    """Failed trials by reason, commonest first. Reasons that differ only in their numbers are one."""
    groups: dict[str, list[Trial]] = {}
    for trial in view.trials:
        if trial.status == "failed":
            reason = "retracted: " * trial.retracted + (last_line(trial.error)[:300] or "no reason given")
            groups.setdefault(_NUMBER.sub("#", reason), []).append(trial)

    def name(pattern: str, trials: list[Trial]) -> str:
        lines = {last_line(trial.error)[:300] for trial in trials}
        return "retracted: " * trials[0].retracted + lines.pop() if len(lines) == 1 and "" not in lines else pattern

    return sorted(((name(*group), group[1]) for group in groups.items()), key=lambda group: -len(group[1]))


def plot_failures(search: Search) -> go.Figure:
    """How many trials failed for each reason, which is the last line of the error."""
    counts = [(reason, len(trials)) for reason, trials in failures(snapshot(search))]
    if not counts:
        return style.blank("No trial has failed")
    if len(counts) > REASONS:
        counts[REASONS - 1 :] = [("other reasons", sum(count for _, count in counts[REASONS - 1 :]))]
    x, labels = [count for _, count in counts], [style.wrapped(reason, 55, 2) for reason, _ in counts]
    plot = style.figure(80 + 40 * len(counts))
    plot.add_bar(x=x, text=x, orientation="h", marker_color=style.RED, width=0.6, hoverinfo="skip", textangle=0)
    plot.update_yaxes(tickvals=list(range(len(x))), ticktext=labels, autorange="reversed", showgrid=False)
    return plot.update_layout(xaxis_visible=False, margin={"t": 25, "b": 15})


def plot_batches(search: Search) -> go.Figure:
    """Each of `batch.stats` by batch, such as CENAS's AUC and imbalance by generation. A triangle is an infinity."""
    batches = snapshot(search).batches
    names = list(dict.fromkeys(k for batch in batches for k, v in batch.stats.items() if not np.isnan(v)))[:STATISTICS]
    if not names:
        return style.blank("The strategy has reported no statistics")
    names.sort(key=lambda name: name not in TITLES)
    rows, columns = (len(names) + 1) // 2, min(len(names), 2)
    titles = [TITLES.get(name, escape(name.replace("_", " "))) for name in names]
    grid = plotly.subplots.make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=0.36 / rows)
    for i, name in enumerate(names):
        cell = {"row": i // 2 + 1, "col": i % 2 + 1}
        x, y = np.array(style.thinned([(b.number, b.stats[name]) for b in batches if name in b.stats], 2000)).T
        finite = np.isfinite(y)
        mode = "lines+markers" if len(x) < 100 or not finite.all() else "lines"
        line = {"line": {"color": style.BLUE, "width": 1.5}, "marker_size": 5, "mode": mode, "hoverinfo": "x+y"}
        grid.add_scatter(x=x, y=np.where(finite, y, np.nan), **line, **cell)
        if (off := np.isinf(y)).any():
            ends = np.where(y[off] > 0, y[finite].max(initial=1), y[finite].min(initial=1))
            marker = {"symbol": np.where(y[off] > 0, "triangle-up", "triangle-down"), "color": style.ORANGE, "size": 9}
            text = {"hovertext": y[off].astype(str), "hoverinfo": "x+text"}
            grid.add_scatter(x=x[off], y=ends, mode="markers", marker=marker, **text, **cell)
        grid.update_yaxes(type="log" if style.is_wide(y[finite]) else "linear", **cell)
    grid.update_xaxes(matches="x").update_xaxes(title_text="batch (generation)", row=rows)
    return style.figure(70 + 210 * rows, grid).update_layout(showlegend=False).update_annotations(font_size=13)
