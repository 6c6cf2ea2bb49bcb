"""One HTML file that holds its own scripts and data."""

import html
import os
import string
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import plotly.graph_objects as go
import plotly.offline

from cenas_core.files import write_whole
from cenas_core.report import diagnostics, importance, style
from cenas_core.report.front import MAX_AXES, plot_front, plot_parallel
from cenas_core.report.progress import plot_progress
from cenas_core.report.snapshot import Search, snapshot
from cenas_core.results.standings import Snapshot
from cenas_core.results.table import Trials
from cenas_core.trial import brief

MAX_ROWS = 200  # of the front's table
BUTTONS = [["toImage", "zoom2d", "pan2d", "autoScale2d", "resetScale2d"]]  # none of them leaves the page


def write_report(
    search: Search,
    path: str | os.PathLike[str],
    figures: Mapping[str, go.Figure] | None = None,
    title: str | None = None,
) -> Path:
    """Writes the page, and returns its path. `figures` maps headings to your own Plotly figures."""
    view, path = snapshot(search), Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):  # and so never the journal, by a slip of the hand
        raise ValueError(f"the report is a web page, so end its name in .html; got {str(path)!r}")
    if not isinstance(figures, Mapping | None) or not all(isinstance(f, go.Figure) for f in (figures or {}).values()):
        raise TypeError("figures must map headings to Plotly figures, as in {'My plot': figure}")
    counts = Counter(trial.status for trial in view.trials)
    tiles = {status: counts[status] for status in ("done", "failed", "pending")}
    tiles |= {"break a limit": len(view.infeasible)} if view.infeasible else {}
    tiles |= {"on the front": len(view.front)} if len(view.objectives) > 1 else {}
    goals = ", ".join(f"{goal}imise {name}" for name, goal in view.problem.objectives.items())
    page = string.Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
        title=html.escape(title or (view.journal.name if view.journal else "Search report")),
        summary=html.escape(f"{view.strategy}: {goals}. Variables: {len(view.problem.space)}."),
        tiles="".join(f"<li><b>{count:,}</b>{label}</li>" for label, count in tiles.items()),
        sections="\n".join(_sections(view, figures or {})),
        plotly=plotly.offline.get_plotlyjs(),
    )
    write_whole(path, page.encode(errors="backslashreplace"))
    return path


def _sections(view: Snapshot, figures: Mapping[str, go.Figure]) -> Iterator[str]:
    several = len(view.objectives) > 1
    note = (
        "No result beats a point of the front on every objective. The knee, in orange, is the best compromise. "
        * several
    )
    note += "Point at a result to see its parameters."
    yield _section("The front" if several else "Results", note, plot_front(view), _table(view))
    for heading, figure in figures.items():
        yield _section(heading, "", figure)
    shares = importance.importances(view)
    if view.front:
        lines = plot_parallel(view, importance.leading(shares)[: max(MAX_AXES - len(view.objectives), 0)] or None)
        note = "The volume that the front dominated, as a share of the present one." if several else "The best so far."
        yield _section("Progress", f"{note} A long flat end means that the search has settled.", plot_progress(view))
        note = "The front" if several else "The best results"
        yield _section("Parallel coordinates", f"{note}, a line each. Objectives are best at the top.", lines)
    if shares:
        note = "The share of each objective's variation between these trials that a variable explains."
        yield _section("Which variables matter", note, importance.bars(shares))
    if groups := diagnostics.failures(view):
        examples = "".join(
            f"<details><summary>Trial {trials[0].id}{f' and {len(trials) - 1:,} more' * (len(trials) > 1)}: "
            f"{html.escape(brief(reason, 110))}</summary><pre>{html.escape(repr(trials[0].params))}\n\n"
            f"{html.escape(trials[0].error or '')}</pre></details>"
            for reason, trials in groups[: 3 * diagnostics.REASONS]
        )
        yield _section("Failures", "Open a reason for its full text.", diagnostics.plot_failures(view), examples)
    if (batches := diagnostics.plot_batches(view)).data:
        yield _section("Inside the strategy", "What it measured while it made each batch.", batches)


def _table(view: Snapshot) -> str:
    if view.knee is None:
        return ""
    rows = Trials([view.knee, *style.thinned([trial for trial in view.front if trial is not view.knee], MAX_ROWS - 1)])
    more = f"<p>{len(rows)} of {len(view.front):,} points. <code>cenas front --csv</code> lists all.</p>"
    return f'<div class="table">{rows.html(marked=view.knee)}</div>' + more * (len(rows) < len(view.front))


def _section(heading: str, note: str, figure: go.Figure, after: str = "") -> str:
    config = {"displaylogo": False, "responsive": True, "modeBarButtons": BUTTONS}
    plot = figure.to_html(config, include_plotlyjs=False, full_html=False, default_height=450)
    return f"<section><h2>{html.escape(str(heading))}</h2><p>{note}</p>{plot}{after}</section>"
