"""The best results in parallel coordinates. Plotly's own kind of figure for this needs WebGL."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import plotly.colors
import plotly.graph_objects as go

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem, Target
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array, Choice
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike
from cenas_core.report.style import Spec, escape
from cenas_core.trial import Trial

ABSENT = -0.1  # the height of a line at a variable that its trial lacks
MAX_LINES = 300
MAX_AXES = 10  # or as many as there are objectives
MAX_MARKS = 12  # on the axis of a Choice


@attrs.frozen
class Upright:
    """One of the parallel axes. Heights are from 0 to 1, and NaN where a variable is absent."""

    heights: Array
    marks: list[tuple[float, str]]


def plot_parallel(search: SearchLike, variables: Sequence[str] | None = None) -> go.Figure:
    """A line for each point of the front, across the objectives (best at the top) and then the variables.

    By default, the first variables that fit. With one objective, the lines are the best tenth of the results.
    """
    findings = Findings.of(search)
    problem, objectives = findings.problem, findings.objectives
    for name in variables or []:
        if name not in problem.space.variables:
            raise unknown("variable", name, problem.space.names)
    if findings.leader is None:
        return style.blank(findings.why_no_front)
    if variables is None:
        variables = fitting(findings, problem.space.names)

    best_tenth = np.argsort(findings.F[:, 0])[: max(len(findings.F) // 10, 10)].tolist()
    rows = style.thinned(findings.front_rows if len(objectives) > 1 else best_tenth, MAX_LINES)[::-1]  # best on top
    trials = [*(findings.feasible[i] for i in rows), findings.leader]
    cells = [trial.params | trial.values for trial in trials]
    uprights = {name: _upright(problem, name, [row.get(name) for row in cells]) for name in [*objectives, *variables]}
    heights = np.nan_to_num([upright.heights for upright in uprights.values()], nan=ABSENT).T

    shades = dominance.normalise(findings.F[rows, :1])[:, 0].tolist()
    colours = plotly.colors.sample_colorscale(plotly.colors.make_colorscale(style.SCALE), shades)
    faint = {"opacity": 0.6, "showlegend": False}
    lines = [_line(*line, width=1.2) | faint for line in zip(trials, heights, colours, strict=False)]
    lines.append(_line(findings.leader, heights[-1], style.ORANGE, width=3.5) | {"name": findings.leader_name})

    names = [f"<b>{escape(name, 16)}</b>" if name in objectives else escape(name, 16) for name in uprights]
    across = {"tickvals": list(range(len(names))), "ticktext": names, "range": [-0.2, len(names) - 0.4]}
    return style.figure(
        440,
        lines,
        xaxis=across | {"gridcolor": style.GREY, "showline": False},
        yaxis={"visible": False, "range": [min(heights.min(), 0) - 0.06, 1.06]},
        annotations=[label for place, upright in enumerate(uprights.values()) for label in _labels(place, upright)],
        margin={"l": 40},
    )


def fitting(findings: Findings, variables: Sequence[str]) -> Sequence[str]:
    """The first variables, as many as fit beside the objectives."""
    return variables[: max(MAX_AXES - len(findings.objectives), 0)]


def _line(trial: Trial, heights: Array, colour: str, width: float) -> Spec:
    label = {"hovertext": style.hover(trial), "hoverinfo": "text"}
    return {"y": heights, "mode": "lines", "line": {"color": colour, "width": width}} | label


def _labels(place: int, upright: Upright) -> list[Spec]:
    marks = [*upright.marks, (ABSENT, "absent")] if np.isnan(upright.heights).any() else upright.marks
    look = {"showarrow": False, "xanchor": "left", "xshift": 4, "font": {"size": 11}, "bgcolor": style.VEIL}
    return [{"x": place, "y": height, "text": text} | look for height, text in marks]


def _upright(problem: Problem, name: str, values: list[Any]) -> Upright:
    variable, goal = problem.space.variables.get(name), problem.objectives.get(name)
    if isinstance(variable, Choice):
        levels = {repr(value): (i + 0.5) / variable.levels for i, value in enumerate(variable.values)}
        marks = [(levels[repr(value)], escape(str(value), 14)) for value in style.thinned(variable.values, MAX_MARKS)]
        return Upright(np.array([levels.get(repr(value), np.nan) for value in values]), marks)

    numbers = np.array([value if isinstance(value, int | float) else np.nan for value in values], float)
    target = [goal.value] if isinstance(goal, Target) else []
    spanned = np.concatenate([numbers, [variable.low, variable.high] if variable else target])
    low, high = np.nanmin(spanned), np.nanmax(spanned)
    labels = {low: f"{low:.5g}", high: f"{high:.5g}"} | {value: str(goal) for value in target}
    numbers = np.append(numbers, list(labels))
    if low > 0 and (variable.log if variable else axes.is_wide(numbers)):
        numbers = np.log(numbers)
    signed = -numbers[:, None] if goal == "min" else numbers[:, None]
    heights = dominance.normalise(signed, over=signed[len(values) :])[:, 0] + (low == high)  # a lone value is on top
    return Upright(heights[: len(values)], list(zip(heights[len(values) :], labels.values(), strict=True)))
