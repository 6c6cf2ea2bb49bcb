"""A picture of a genotype's two cells."""

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from cenas_nas.spaces.cells.cell import KINDS, NODES, TARGETS, Genotype

PLACES = np.array([(0, 2.2), (0.6, -0.2), (1.9, 3.8), (4.4, 4.0), (6.2, 2.4), (6.6, -0.2)])  # no three are in line
NAMES = ["skip<br>input", "direct<br>input", *map(str, NODES)]
COLOURS = {"sep": "#2563eb", "dil": "#7c3aed", "max": "#ea580c", "avg": "#ca8a04", "ski": "#475569"}
LABEL = np.array([1.3, 0.5])  # the room that one of two lines takes
ALONG = np.array([0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2])  # where on its line a label may go, by preference


def draw(genotype: Genotype) -> go.Figure:
    """A labelled line for each operation but `none`. Data flows from left to right; a cell puts out nodes 2 to 5."""
    figure = make_subplots(cols=2, subplot_titles=["Normal cell", "Reduction cell"], horizontal_spacing=0.03)
    for column, kind in enumerate(KINDS, 1):
        panel = {"row": 1, "col": column}
        labels: dict[tuple[int, int], list[str]] = {}
        for target, (source, operation) in zip(TARGETS, genotype.edges(kind), strict=True):
            if operation != "none":
                labels.setdefault((source, target), []).append(operation)
        taken = list(PLACES)
        for (source, target), operations in sorted(labels.items(), key=lambda item: _length(*item[0])):
            colour, (x, y) = COLOURS[operations[0][:3]], PLACES[[source, target]].T
            figure.add_scatter(x=x, y=y, mode="lines", line={"color": colour}, **panel)
            taken.append(_free_spot(source, target, taken))
            at = {"x": taken[-1][0], "y": taken[-1][1], "showarrow": False}
            text = "<br>".join(operations)
            figure.add_annotation(text=text, font={"color": colour, "size": 11}, bgcolor="white", **at, **panel)
        marker = {"size": [48, 48, *[30] * len(NODES)], "color": "#dcfce7", "opacity": 1, "line": {"width": 1}}
        figure.add_scatter(x=PLACES[:, 0], y=PLACES[:, 1], text=NAMES, mode="markers+text", marker=marker, **panel)
    figure.update_xaxes(visible=False, range=[-0.6, 7.2]).update_yaxes(visible=False, range=[-0.8, 4.4])
    margin = {"l": 0, "r": 0, "t": 30, "b": 0}
    return figure.update_layout(showlegend=False, hovermode=False, plot_bgcolor="white", height=380, margin=margin)


def _length(source: int, target: int) -> float:
    return float(np.hypot(*(PLACES[target] - PLACES[source])))


def _free_spot(source: int, target: int, taken: list[np.ndarray]) -> np.ndarray:
    """The first spot on a line that is clear of nodes and labels, or else the clearest."""
    spots = PLACES[source] + ALONG[:, None] * (PLACES[target] - PLACES[source])
    clearance = (abs(spots[:, None] - taken) / LABEL).max(2).min(1)
    return spots[clearance.clip(max=1).argmax()]
