"""Which variables matter."""

import plotly.graph_objects as go

from cenas_core.report import style
from cenas_core.report.axes import Axis
from cenas_core.report.findings import Findings, SearchLike
from cenas_core.report.panels import Panel, balanced, grid
from cenas_core.report.style import escape

SHOWN = 12  # variables
TOO_FEW = "The models need 12 results."


def importances(search: SearchLike) -> dict[str, dict[str, float]]:
    """For each objective, the share of its variance over the space that each variable explains, largest first.

    The shares come from the model behind `predict`, and sum to its leave-one-out R², so they are all small where the
    results look like noise. An objective is left out until it has 12 results.
    """
    return Findings.of(search).importances


def plot_importance(search: SearchLike) -> go.Figure:
    """Bars of `importances`, for the 12 variables that matter most."""
    findings = Findings.of(search)
    if not (objectives := findings.importances):
        return style.blank(TOO_FEW)
    names, columns = findings.variables[:SHOWN], balanced(len(objectives), 4)
    largest = max(share for shares in objectives.values() for share in shares.values())
    x = Axis({"tickformat": ".0%", "range": [0, max(0.1, 1.2 * largest)], "visible": False})
    rows = {"tickvals": list(range(len(names))), "ticktext": [escape(name, 30) for name in names]}
    panels = []
    for i, (objective, shares) in enumerate(objectives.items()):
        bars: style.Spec = {
            "type": "bar",
            "x": [shares[name] for name in names],
            "orientation": "h",
            "hoverinfo": "skip",
        }
        bars |= {"marker": {"color": style.BLUE}, "texttemplate": "%{x:.0%}", "textposition": "outside"}
        y = Axis(rows | {"autorange": "reversed", "showgrid": False, "showticklabels": i % columns == 0})
        title = f"<b>{escape(objective, 16)}</b>: {sum(shares.values()):.0%} explained"
        panels.append(Panel([bars], x, y, title))
    return grid(panels, columns, 26 * len(names), gap=0.03, foot=10)
