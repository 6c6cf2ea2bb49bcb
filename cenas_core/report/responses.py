"""What the models expect along each variable."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
import plotly.graph_objects as go

from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array, Choice, Integer
from cenas_core.report import axes, style
from cenas_core.report.findings import Findings, SearchLike, column
from cenas_core.report.importance import TOO_FEW
from cenas_core.report.panels import Panel, balanced, grid
from cenas_core.report.style import Spec, escape
from cenas_core.report.sweeps import MAX_CHOICES, Sweep, sweep
from cenas_core.trial import Trial

if TYPE_CHECKING:
    from cenas_core.results.estimates import Estimate

COLUMNS = 4
MAX_ROWS = 4  # unless the user names more
MAX_TICKS = 100  # that show where the results lie


@attrs.frozen
class Response:
    """One outcome's estimates at the points of a sweep."""

    mean: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Response:
        return cls(*np.array([(estimate.mean, estimate.low, estimate.high) for estimate in estimates]).T)


def plot_responses(
    search: SearchLike, variables: Sequence[str] | None = None, outcomes: Sequence[str] | None = None
) -> go.Figure:
    """Each outcome's expected value and 90% interval as one variable moves, through the recommended trial.

    By default, the first four measured outcomes, along the variables that matter most.
    """
    findings = Findings.of(search)
    problem = findings.problem
    for kind, given, names in (("variable", variables, problem.space.names), ("outcome", outcomes, problem.outcomes)):
        for name in given or []:
            if name not in names:
                raise unknown(kind, name, names)
    ranking = findings.ranking or _nearest_to_feasible(findings)
    if not findings.importances or not ranking:
        return style.blank(TOO_FEW)
    estimates = findings.snapshot.estimates
    modelled = estimates.predict(ranking[0].params)
    outcomes = [name for name in outcomes or (findings.measured or findings.objectives)[:MAX_ROWS] if name in modelled]
    room = COLUMNS * min(MAX_ROWS // max(len(outcomes), 1), 3)
    sweeps = [found for name in variables or findings.variables[:room] if (found := sweep(problem, name, ranking))]
    if not sweeps or not outcomes:
        return style.blank("There is no variable to move, or no outcome with enough results.")

    predictions = [estimates.predict_many(along.points) for along in sweeps]
    columns = balanced(len(sweeps), COLUMNS)
    panels: list[Panel | None] = []
    for outcome in outcomes:
        responses = [Response.of([point[outcome] for point in along]) for along in predictions]
        y = _shared_axis(findings, outcome, responses)
        for i, (along, response) in enumerate(zip(sweeps, responses, strict=True)):
            panel = _panel(findings, along, response, y if i % columns == 0 else _unlabelled(y), ranking[0])
            title = f"<b>{axes.outcome_title(problem, outcome)}</b>" if i == 0 else ""
            panels.append(attrs.evolve(panel, title=title))
        panels += [None] * (-len(sweeps) % columns)
    return grid(panels, columns, 170, gap=0.03)


def _nearest_to_feasible(findings: Findings) -> list[Trial]:
    """While no result meets the constraints: those in the space, by the sum of their ranks in each excess."""
    trials = [trial for trial in findings.infeasible if not trial.outside]
    excess = np.maximum(findings.problem.arrays([trial.values for trial in trials])[1], 0)
    ranks = sum((np.searchsorted(np.sort(side), side) for side in excess.T), np.zeros(len(trials)))
    return [trials[i] for i in np.argsort(ranks, kind="stable")]


def _shared_axis(findings: Findings, outcome: str, responses: Sequence[Response]) -> axes.Axis:
    """One range for all of an outcome's panels, so that their slopes compare. A band may run out of it."""
    means = np.concatenate([response.mean for response in responses])
    ends = np.concatenate([end for response in responses for end in (response.low, response.high)])
    known = np.concatenate([means, column(findings.results, outcome)])
    known = known[np.isfinite(known)]
    shown = np.concatenate([means, ends]).clip(known.min(), known.max())
    return axes.outcome_axis(findings.problem, outcome, shown, fixed=True)


def _unlabelled(axis: axes.Axis) -> axes.Axis:
    return attrs.evolve(axis, spec=axis.spec | {"showticklabels": False})


def _panel(findings: Findings, along: Sweep, response: Response, y: axes.Axis, first: Trial) -> Panel:
    name, variable = along.variable, findings.problem.space.variables[along.variable]
    values = [point[name] for point in along.points]
    title = escape(name, 24) + ("" if along.through is first else f" (at trial {along.through.id})")
    texts = zip(values, response.mean.tolist(), response.low.tolist(), response.high.tolist(), strict=True)
    labels = [
        f"{escape(name, 30)} = {escape(at, 40)}<br>{mean:.4g} ({low:.4g} to {high:.4g})"
        for at, mean, low, high in texts
    ]
    curve = {"name": "expected", "y": response.mean, "hovertext": labels, "hoverinfo": "text"}
    curve |= {"line": {"color": style.BLUE, "width": 2}, "marker": {"color": style.BLUE, "size": 6}}

    if isinstance(variable, Choice):
        places = list(range(len(values)))
        reach = {"array": response.high - response.mean, "arrayminus": response.mean - response.low}
        traces = [curve | {"x": places, "mode": "markers", "error_y": reach | {"color": style.BLUE, "thickness": 1.2}}]
        ticks = {"tickvals": places, "ticktext": [escape(str(value), 10) for value in values], "tickfont": {"size": 11}}
        x = axes.titled(title, showgrid=False, range=[-0.5, len(values) - 0.5], **ticks)
    else:
        places = values
        mode = "lines+markers" if len(values) <= MAX_CHOICES else "lines"
        traces = [_band(places, response), curve | {"x": places, "mode": mode}, _rug(findings, name, y)]
        x = axes.counting(title, variable.high - variable.low if isinstance(variable, Integer) else math.inf)
        if variable.log:
            x = axes.titled(title, **axes.logarithmic(variable.low, variable.high))

    own = {"x": [places[along.own]], "y": [response.mean[along.own]], "mode": "markers", "hoverinfo": "skip"}
    own["marker"] = {"color": style.ORANGE, "size": 10, "symbol": "circle" if along.through is first else "circle-open"}
    legend = {"name": f"trial {first.id}"} if along.through is first else {}
    return Panel([*traces, own | legend], x, y)


def _band(places: list[float], response: Response) -> Spec:
    outline = {"x": places + places[::-1], "y": np.append(response.high, response.low[::-1]), "mode": "none"}
    return outline | {"name": "90% interval", "fill": "toself", "fillcolor": style.BAND, "hoverinfo": "skip"}


def _rug(findings: Findings, name: str, y: axes.Axis) -> Spec:
    """Ticks along the foot of a panel, at the values that have been tried."""
    values = (trial.params.get(name) for trial in style.thinned(findings.results, MAX_TICKS))
    tried = sorted({value for value in values if isinstance(value, int | float)})
    foot = y.spec["range"][0]
    ticks = {"x": tried, "y": [10**foot if y.spec.get("type") == "log" else foot] * len(tried), "hoverinfo": "skip"}
    return ticks | {
        "name": "tried",
        "mode": "markers",
        "marker": {"symbol": "line-ns-open", "color": style.GREY, "size": 12},
    }
