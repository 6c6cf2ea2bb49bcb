"""Small figures in rows and columns. Plotly's `make_subplots` checks the whole figure again for each one."""

import math
from collections.abc import Sequence

import attrs
import plotly.graph_objects as go

from cenas_core.report import style
from cenas_core.report.axes import Axis
from cenas_core.report.style import Spec

ROW_GAP = 95  # pixels, for one row's axis and the next one's titles
TOP, LEGEND = 30, 30  # pixels


@attrs.frozen
class Panel:
    traces: Sequence[Spec]
    x: Axis
    y: Axis
    title: str = ""


def grid(panels: Sequence[Panel | None], columns: int, height: int, gap: float = 0.08, foot: int = 60) -> go.Figure:
    """Row by row, each panel `height` pixels high. None leaves a place empty.

    `gap` is the share of the width between two columns, and `foot` the pixels under the last row. Traces of one
    name share an entry in the legend, and those without a name have none.
    """
    rows, columns = math.ceil(len(panels) / columns), min(columns, len(panels))
    whole = rows * (height + ROW_GAP) - ROW_GAP
    width = (1 + gap) / columns - gap
    traces: list[Spec] = []
    named: set[str] = set()
    layout: Spec = {"shapes": [], "annotations": []}
    for i, panel in enumerate(panels):
        if panel is None:
            continue
        number = str(i + 1) if i else ""
        x, y = f"x{number}", f"y{number}"
        left, top = i % columns * (width + gap), 1 - i // columns * (height + ROW_GAP) / whole
        layout[f"xaxis{number}"] = panel.x.spec | {"anchor": y, "domain": [left, min(left + width, 1)]}
        layout[f"yaxis{number}"] = panel.y.spec | {"anchor": x, "domain": [max(top - height / whole, 0), top]}
        layout["shapes"] += [guide.shape(x, y) for guide in panel.x.guides]
        layout["shapes"] += [guide.shape(y, x) for guide in panel.y.guides]
        if panel.title:
            above = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
            layout["annotations"].append({"text": panel.title, "showarrow": False, "yshift": 4} | above)
        for trace in panel.traces:
            name = trace.get("name", "")
            legend = {"legendgroup": name, "showlegend": bool(name) and name not in named}
            traces.append(trace | legend | {"xaxis": x, "yaxis": y})
            named.add(name)
    margin = TOP + LEGEND if any(named) else TOP
    return style.figure(margin + whole + foot, traces, margin={"t": margin, "b": foot}, **layout)


def balanced(count: int, most: int) -> int:
    """The columns, up to `most`, that leave the last row of `count` panels fullest."""
    return math.ceil(count / math.ceil(count / most))
