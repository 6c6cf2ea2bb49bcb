"""What the models expect along each variable."""

import itertools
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
MAX_SWEEPS = 24  # among which each outcome's panels are chosen
MAX_TICKS = 100  # that show where the results lie


@attrs.frozen
class Response:
    """One outcome's estimates at the points of a sweep."""

    along: Sweep
    mean: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, along: Sweep, estimates: Sequence[Estimate]) -> Response:
        return cls(along, *np.array([(estimate.mean, estimate.low, estimate.high) for estimate in estimates]).T)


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
    sweeps = [
        along for name in variables or findings.variables[:MAX_SWEEPS] if (along := sweep(problem, name, ranking))
    ]
    responses = _responses(findings, sweeps, outcomes or (findings.measured or findings.objectives)[:MAX_ROWS])
    if not responses:
        return style.blank("There is no variable to move, or no outcome with enough results.")

    count = len(sweeps) if variables else min(len(sweeps), COLUMNS * min(max(MAX_ROWS // len(responses), 1), 3))
    columns = balanced(count, COLUMNS)
    panels: list[Panel | None] = []
    for outcome, candidates in responses.items():
        shown = candidates if variables else _strongest(findings, outcome, candidates)[:count]
        y = _shared_axis(findings, outcome, shown)
        unlabelled = attrs.evolve(y, spec=y.spec | {"showticklabels": False})
        for i, response in enumerate(shown):
            panel = _panel(findings, response, unlabelled if i % columns else y, ranking[0])
            panels.append(panel if i else attrs.evolve(panel, title=f"<b>{axes.outcome_title(problem, outcome)}</b>"))
        panels += [None] * (-count % columns)
    return grid(panels, columns, 170, gap=0.035)


def _responses(findings: Findings, sweeps: Sequence[Sweep], outcomes: Sequence[str]) -> dict[str, list[Response]]:
    """For each of the outcomes that has a model."""
    try:
        predictions = iter(findings.snapshot.estimates.predict_many([p for along in sweeps for p in along.points]))
    except ValueError:  # only formulas have values enough
        return {}
    responses: dict[str, list[Response]] = {}
    for along in sweeps:
        rows = list(itertools.islice(predictions, len(along.points)))
        for name in dict.fromkeys(outcomes):
            if name in rows[0]:
                responses.setdefault(name, []).append(Response.of(along, [row[name] for row in rows]))
    return responses


def _strongest(findings: Findings, outcome: str, responses: Sequence[Response]) -> list[Response]:
    """By the variables' importances or, for an outcome that has none, by how far the curve rises and falls."""
    if shares := findings.importances.get(outcome):
        return sorted(responses, key=lambda response: -shares[response.along.variable])
    return sorted(responses, key=lambda response: float(response.mean.min()) - float(response.mean.max()))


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
    low, high = float(known.min()), float(known.max())
    margin = 0 if axes.is_wide(known) else high / 4 - low / 4
    view = np.concatenate([means, ends]).clip(low - margin, high + margin)
    return axes.outcome_axis(findings.problem, outcome, view, view=view[np.isfinite(view)])


def _panel(findings: Findings, response: Response, y: axes.Axis, first: Trial) -> Panel:
    """`first` is the trial that the curves go through, wherever it has their variable."""
    along = response.along
    name, variable = along.variable, findings.problem.space.variables[along.variable]
    values = [point[name] for point in along.points]
    title = escape(name, 24) if along.through is first else f"{escape(name, 14)} (at trial {along.through.id})"
    curve: Spec = {"name": "expected", "y": response.mean, "hovertext": _labels(response), "hoverinfo": "text"}
    curve |= {"line": {"color": style.BLUE, "width": 2}, "marker": {"color": style.BLUE, "size": 6}}

    if isinstance(variable, Choice):
        places: list[float] = list(range(len(values)))
        reach = {"array": response.high - response.mean, "arrayminus": response.mean - response.low}
        traces = [curve | {"x": places, "mode": "markers", "error_y": reach | {"color": style.BLUE, "thickness": 1.2}}]
        ticks = {"tickvals": places, "ticktext": [escape(str(value), 10) for value in values], "tickfont": {"size": 11}}
        x = axes.titled(title, showgrid=False, range=[-0.5, len(values) - 0.5], **ticks)
    else:
        places = values
        mode = "lines+markers" if len(values) <= MAX_CHOICES else "lines"
        traces = [_band(places, response), curve | {"x": places, "mode": mode}, _rug(findings, name, y)]
        if variable.log:
            x = axes.titled(title, **axes.logarithmic(variable.low, variable.high, labels=3))
        else:
            x = axes.counting(title, variable.high - variable.low if isinstance(variable, Integer) else math.inf)

    own: Spec = {"x": [places[along.own]], "y": [response.mean[along.own]], "mode": "markers", "hoverinfo": "skip"}
    if along.through is first:
        own |= {"name": f"trial {first.id}", "marker": {"color": style.ORANGE, "size": 10}}
    else:
        own |= {"marker": {"color": style.ORANGE, "size": 10, "symbol": "circle-open"}}
    return Panel([*traces, own], x, y)


def _labels(response: Response) -> list[str]:
    name = response.along.variable
    rows = zip(response.along.points, response.mean, response.low, response.high, strict=True)
    return [
        f"{escape(name, 30)} = {escape(point[name], 40)}<br>{mean:.5g} ({low:.5g} to {high:.5g})"
        for point, mean, low, high in rows
    ]


def _band(places: list[float], response: Response) -> Spec:
    outline = {"x": places + places[::-1], "y": np.append(response.high, response.low[::-1]), "mode": "none"}
    return outline | {"name": "90% interval", "fill": "toself", "fillcolor": style.BAND, "hoverinfo": "skip"}


def _rug(findings: Findings, name: str, y: axes.Axis) -> Spec:
    """Ticks along the foot of a panel, at the values that have been tried."""
    trials = [trial for trial in findings.snapshot.trials if trial.status in ("done", "stopped")]
    values = (trial.params.get(name) for trial in style.thinned(trials, MAX_TICKS))
    tried = sorted({value for value in values if isinstance(value, int | float)})
    foot = y.spec["range"][0]
    ticks = {"x": tried, "y": [10**foot if y.spec.get("type") == "log" else foot] * len(tried), "hoverinfo": "skip"}
    return ticks | {
        "name": "tried",
        "mode": "markers",
        "marker": {"symbol": "line-ns-open", "color": style.GREY, "size": 12},
    }
