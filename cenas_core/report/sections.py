"""What the page shows below its summary, in order. A section with nothing to show is left out."""

import html
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
import plotly.graph_objects as go

from cenas_core.report import diagnostics, style
from cenas_core.report.findings import Findings
from cenas_core.report.front import plot_front
from cenas_core.report.importance import plot_importance
from cenas_core.report.learning import Saving, plot_curves
from cenas_core.report.measurements import plot_constraints, plot_repeats
from cenas_core.report.parallel import fitting, plot_parallel
from cenas_core.report.progress import plot_progress
from cenas_core.report.responses import plot_responses
from cenas_core.report.style import counted
from cenas_core.report.summary import duration, text
from cenas_core.results import table
from cenas_core.trial import Trial

MAX_ROWS, MAX_CELLS = 200, 20_000  # of a table
BEST_ROWS = 10  # with one objective
EXPLAINED = 0.3  # the share of an objective's variance under which its model is said to know little


@attrs.frozen
class Section:
    heading: str  # plain text
    note: str = ""  # HTML, as is `below`
    figure: go.Figure | None = None
    below: str = ""


def sections(findings: Findings, figures: Mapping[str, go.Figure]) -> Iterator[Section]:
    def drawn(*candidates: Section) -> list[Section]:
        return [section for section in candidates if section.figure is not None and section.figure.data]

    yield from drawn(_results(findings))
    yield from (Section(str(heading), figure=figure) for heading, figure in figures.items())
    yield from drawn(
        _progress(findings),
        _curves(findings),
        Section(
            "Constraints", "Each constrained outcome by trial. A dashed line is a limit.", plot_constraints(findings)
        ),
        _importance(findings),
        _responses(findings),
        Section("Repeats", "How far the results at one and the same point differ.", plot_repeats(findings)),
        _parallel(findings),
        _failures(findings),
        Section("Inside the strategy", "What it measured as it made each batch.", diagnostics.plot_batches(findings)),
    )
    if trials := findings.snapshot.trials:
        newest = trials[::-1][: _room(findings)]
        more = f" These are {len(newest)} of {len(trials):,}; <code>cenas trials --csv</code> lists all."
        yield Section("Trials", "The newest come first." + more * (len(newest) < len(trials)), below=_table(newest))


def _results(findings: Findings) -> Section:
    note = "Point at a result to see its parameters."
    if findings.penalised:
        note += f" The figures leave out {counted(len(findings.penalised), 'result')} with a penalty value."
    if len(findings.objectives) == 1:
        best = [findings.feasible[i] for i in np.argsort(findings.F[:, 0], kind="stable")[:BEST_ROWS]]
        return Section("Results", note, plot_front(findings), _table(best, findings.leader))
    note = f"No result beats a point of the front on every objective. Its knee is the best compromise. {note}"
    knee = [findings.knee] if findings.knee else []
    rows = knee + style.thinned([trial for trial in findings.front if trial is not findings.knee], _room(findings) - 1)
    below = _table(rows, findings.leader)
    if len(rows) < len(findings.front):
        below += f"<p>These are {len(rows)} of {len(findings.front):,}; <code>cenas front --csv</code> lists all.</p>"
    return Section("The front", note, plot_front(findings), below)


def _progress(findings: Findings) -> Section:
    if len(findings.objectives) > 1:
        note = "The volume that the front dominated, as a share of the present one."
    else:
        note = "The best result so far."
    note += " A long flat end means that the search has settled."
    if findings.noisy:
        note += " It follows what was measured, luck included."
    return Section("Progress", note, plot_progress(findings))


def _curves(findings: Findings) -> Section:
    note = "What each trial reported as it ran."
    if saving := Saving.of(findings.snapshot):
        spent = findings.snapshot.spent
        note += (
            f" Stopping saved {saving.share:.0%} of the training: the search cost {spent:,.1f} full evaluations"
            f" in place of {spent + saving.evaluations:,.1f}."
        )
        if saving.seconds:
            note += f" At the pace of the finished trials, it saved about {duration(saving.seconds)}."
    return Section("Learning curves", note, plot_curves(findings))


def _importance(findings: Findings) -> Section:
    note = "The share of each objective's variance over the whole space that a variable explains."
    if vague := [text(name) for name, shares in findings.importances.items() if sum(shares.values()) < EXPLAINED]:
        note += f" The model explains little of {', '.join(vague)} so far, so do not rely on its shares or curves."
    return Section("Which variables matter", note, plot_importance(findings))


def _responses(findings: Findings) -> Section:
    note = "What the models expect as one variable moves and the others stay at the orange trial's values."
    if findings.problem.polytope:
        note += " The other variables of a mixture, or of another Linear constraint, move as little as they must."
    return Section("Response curves", note, plot_responses(findings))


def _parallel(findings: Findings) -> Section:
    lines = "point of the front" if len(findings.objectives) > 1 else "of the best results"
    note = f"A line for each {lines}. Objectives are best at the top"
    note += ", or at their target." if findings.problem.is_target.any() else "."
    return Section("Parallel coordinates", note, plot_parallel(findings, fitting(findings, findings.variables)))


def _failures(findings: Findings) -> Section:
    examples = "".join(map(_example, diagnostics.causes(findings)[: 3 * diagnostics.REASONS]))
    return Section("Failures", "Open a reason for its full text.", diagnostics.plot_failures(findings), examples)


def _example(cause: diagnostics.Cause) -> str:
    first, *others = cause.trials
    who = f"Trial {first.id} and {len(others):,} more" if others else f"Trial {first.id}"
    details = html.escape(f"{first.params!r}\n\n{first.error or first.values or ''}")
    return f"<details><summary>{who}: {text(cause.reason, 110)}</summary><pre>{details}</pre></details>"


def _room(findings: Findings) -> int:
    """The rows that a table may have."""
    return min(MAX_ROWS, MAX_CELLS // (len(findings.problem.space) + len(findings.problem.outcomes)))


def _table(trials: Sequence[Trial], leader: Trial | None = None) -> str:
    """The leader's row is marked, and is put first if it is not among the trials."""
    if leader and all(trial.id != leader.id for trial in trials):
        trials = [leader, *trials]
    ends_in_notes = any(map(table.note, trials)) and not any(trial.error for trial in trials)
    classes = "table noted" if ends_in_notes else "table"
    return f'<div class="{classes}">{table.Trials(trials).html(marked=leader)}</div>' if trials else ""
