"""What all figures share: colours, layout, and text that stays text."""

import functools
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from cenas_core.results.table import note
from cenas_core.trial import Trial, brief

type Spec = dict[str, Any]  # a part of a Plotly figure, as plain data

BLUE, ORANGE, RED, GREEN = "#2563eb", "#ea580c", "#c2413b", "#0d9488"
GREY, INK, GRID = "#a8b1bf", "#1f2937", "#e9ecf1"
VEIL, BAND = "rgba(255,255,255,0.8)", "rgba(37,99,235,0.14)"
SCALE = ["#1e3a8a", "#2563eb", "#0ea5a4", "#84cc16"]
MAX_POINTS = 10_000  # of one kind in one figure
MAX_HOVER = 48  # values in one label
HOVER_LINES = 17  # from which a label sets its values side by side

_AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "linecolor": GREY,
    "automargin": True,
    "title": {"standoff": 10, "font": {"size": 13}},
    "exponentformat": "power",
    "minexponent": 4,
    "separatethousands": True,
    "ticklabelstandoff": 6,
}
_LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
    "margin": {"l": 70, "r": 36, "t": 50, "b": 55},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
    "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}, "align": "left"},
    "hovermode": "closest",
    "modebar": {"orientation": "v"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}

# Plotly reads tags in any text, fills in %{...}, and in a notebook sends $...$ to MathJax.
_ENTITIES = {ord(c): f"&#{ord(c)};" for c in "&<>%$"}


def escape(value: Any, width: int = 60) -> str:
    """A user's name or value as text for a Plotly figure: on one line, cut to `width`, and never read as markup."""
    return brief(value, width).translate(_ENTITIES)


_escaped_name = functools.lru_cache(4 * MAX_HOVER)(escape)


def hover(trial: Trial) -> str:
    remark = note(trial)
    heading = f"<b>Trial {trial.id}</b>" + (f" ({escape(remark)})" if remark else "")
    return "<br>".join([heading, *_hover_lines(trial.values), " ", *_hover_lines(trial.params)])


def _hover_lines(items: Mapping[str, Any]) -> list[str]:
    pairs = [f"{_escaped_name(name, 30)} = {escape(value, 40)}" for name, value in list(items.items())[:MAX_HOVER]]
    if len(items) > MAX_HOVER:
        pairs.append(f"and {len(items) - MAX_HOVER} more")
    across = 1 + len(pairs) // HOVER_LINES
    return pairs if across == 1 else [",  ".join(pairs[i : i + across]) for i in range(0, len(pairs), across)]


def wrapped(text: str, width: int, lines: int) -> str:
    parts = textwrap.wrap(text[:1000], width, max_lines=lines, placeholder=" …")
    return "<br>".join(escape(part, width) for part in parts)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def spread(count: int, most: int) -> list[int]:
    """At most `most` of `count` positions, evenly spread, with both ends."""
    return np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()


def thinned[T](items: Sequence[T], most: int = MAX_POINTS) -> list[T]:
    return [items[i] for i in spread(len(items), most)]


def thinned_name(name: str, shown: int, count: int) -> str:
    """A legend's entry, which owns up to thinning."""
    return f"{name} ({shown:,} of {count:,})" if shown < count else name


def figure(height: int = 420, traces: Sequence[Spec] = (), **layout: Any) -> go.Figure:
    return go.Figure(list(traces), {"template": {"layout": _LAYOUT}, "height": height} | layout)


def blank(reason: str) -> go.Figure:
    """In place of a figure for which there are no data yet."""
    text = {"text": wrapped(reason, 100, 4), "showarrow": False, "xref": "paper", "yref": "paper"}
    return figure(140, xaxis={"visible": False}, yaxis={"visible": False}, annotations=[text])
