"""What all figures share: colours, layout, and text that stays text."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from cenas_core.problem.variables import Array
from cenas_core.trial import Trial, brief

BLUE, ORANGE, RED, GREY, INK, GRID = "#2563eb", "#ea580c", "#c2413b", "#a8b1bf", "#1f2937", "#e9ecf1"
VEIL = "rgba(255,255,255,0.8)"
SCALE = ["#1e3a8a", "#2563eb", "#0ea5a4", "#84cc16"]
MAX_POINTS = 10_000  # of one kind in one figure
MAX_HOVER = 48  # values in one label

# Plotly reads tags in any text, fills in %{...}, and in a notebook sends $...$ to MathJax.
_ENTITIES = {ord(c): f"&#{ord(c)};" for c in "&<>%$"}


def escape(value: Any, width: int = 60) -> str:
    """A user's name or value as text for a Plotly figure: on one line, cut to `width`, and never read as markup."""
    return brief(value, width).translate(_ENTITIES)


def hover(trial: Trial) -> str:
    def pairs(items: dict[str, Any]) -> list[str]:
        shown = [f"{escape(name, 30)} = {escape(value, 40)}" for name, value in list(items.items())[:MAX_HOVER]]
        shown += [f"and {len(items) - MAX_HOVER} more"] * (len(items) > MAX_HOVER)
        across = 1 + len(shown) // 17
        return [",  ".join(shown[i : i + across]) for i in range(0, len(shown), across)]

    return "<br>".join([f"<b>Trial {trial.id}</b>", *pairs(trial.values), " ", *pairs(trial.params)])


def wrapped(text: str, width: int, lines: int) -> str:
    return "<br>".join(map(escape, textwrap.wrap(text[:1000], width, max_lines=lines, placeholder=" …")))


def thinned(items: Sequence[Any], most: int = MAX_POINTS) -> list[Any]:
    """At most `most` of the items, evenly spread, with both ends."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def is_wide(values: Array) -> bool:
    """Whether these values need a logarithmic axis."""
    return bool(len(values) and values.min() > 0 and values.max() / 200 > values.min())


def figure(height: int = 420, base: go.Figure | None = None) -> go.Figure:
    axis = {"gridcolor": GRID, "zeroline": False, "linecolor": GREY, "automargin": True, "exponentformat": "power"}
    axis |= {"title": {"standoff": 12}, "minexponent": 4, "separatethousands": True, "ticklabelstandoff": 6}
    layout = {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "margin": {"l": 70, "r": 30, "t": 50, "b": 55},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}, "align": "left"},
        "hovermode": "closest",
        "xaxis": axis,
        "yaxis": axis,
    }
    plot = go.Figure() if base is None else base
    plot.layout.template = {"layout": layout}
    return plot.update_layout(height=height)


def blank(reason: str) -> go.Figure:
    """In place of a figure for which there are no data yet."""
    empty = figure(140).update_layout(xaxis_visible=False, yaxis_visible=False)
    return empty.add_annotation(text=reason, showarrow=False, xref="paper", yref="paper")
