"""One HTML file that holds its own scripts and data."""

import html
import os
import string
import time
from collections.abc import Mapping
from pathlib import Path

import plotly.graph_objects as go
import plotly.offline

from cenas_core.files import write_whole
from cenas_core.plain import finite
from cenas_core.report import summary
from cenas_core.report.findings import Findings, SearchLike
from cenas_core.report.sections import Section, sections

BUTTONS = [["toImage", "zoom2d", "pan2d", "autoScale2d", "resetScale2d"]]  # none of them leaves the page


def write_report(
    search: SearchLike,
    path: str | os.PathLike[str],
    figures: Mapping[str, go.Figure] | None = None,
    title: str | None = None,
    *,
    reload: float | None = None,
) -> Path:
    """Writes the page, and returns its path. `figures` maps headings to your own Plotly figures.

    With `reload`, the open page reads its file again every so many seconds, and keeps the reader's place.
    """
    findings, path = Findings.of(search), Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):  # and so never the journal, by a slip of the hand
        raise ValueError(f"the report is a web page, so end its name in .html; got {str(path)!r}")
    if not isinstance(figures, Mapping | None) or not all(isinstance(f, go.Figure) for f in (figures or {}).values()):
        raise TypeError("figures must map headings to Plotly figures, as in {'My plot': figure}")
    if reload is not None and (isinstance(reload, bool) or finite(reload, "reload") <= 0):
        raise ValueError(f"reload is the seconds between reloads, such as 10, or None for a still page; got {reload!r}")

    journal, parts = findings.snapshot.journal, list(enumerate(sections(findings, figures or {})))
    page = _template("page.html").substitute(
        title=html.escape(title or (journal.name if journal else "Search report")),
        purpose=summary.purpose(findings),
        answer=summary.answer(findings),
        tiles=summary.tiles(findings),
        links="".join(f'<a href="#s{i}">{summary.text(section.heading, 30)}</a>' for i, section in parts),
        sections="\n".join(_html(section, f"s{i}") for i, section in parts),
        reload=_reloader(float(reload)) if reload else "",
        plotly=plotly.offline.get_plotlyjs(),
    )
    write_whole(path, page.encode(errors="backslashreplace"))
    return path


def _template(name: str) -> string.Template:
    return string.Template(Path(__file__).with_name(name).read_text("utf-8"))


def _reloader(seconds: float) -> str:
    return _template("reload.html").substitute(seconds=f"{seconds:g}", written=time.strftime("%H:%M:%S"))


def _html(section: Section, id: str) -> str:
    plot = ""
    if section.figure is not None:
        config = {"displaylogo": False, "responsive": True, "modeBarButtons": BUTTONS}
        plot = section.figure.to_html(config, include_plotlyjs=False, full_html=False, default_height=450)
        plot = f'<div class="figure">{plot}</div>'
    heading = html.escape(section.heading)
    return f'<section id="{id}"><h2>{heading}</h2><p>{section.note}</p>{plot}{section.below}</section>'
