"""A picture of a genotype's two cells."""

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from cenas_nas.cell import KINDS, NODES, TARGETS, Genotype

PLACES = np.array([(0, 3.0), (0, 0.6), (2, 3.9), (3, 2.5), (4, 1.1), (5, -0.3), (6.6, 1.8)])
NAMES = ["skip<br>input", "direct<br>input", *map(str, NODES), "output"]
COLOURS = {"sep": "#2563eb", "dil": "#7c3aed", "max": "#ea580c", "avg": "#ca8a04", "ski": "#475569"}


def draw(genotype: Genotype) -> go.Figure:
    """A labelled line for each operation but `none`. Data flows from left to right."""
    figure = make_subplots(cols=2, subplot_titles=["Normal cell", "Reduction cell"], horizontal_spacing=0.03)
    for column, kind in enumerate(KINDS, 1):
        panel = {"row": 1, "col": column}
        labels: dict[tuple[int, int], list[str]] = {}
        for target, (source, operation) in zip(TARGETS, genotype.edges(kind), strict=True):
            if operation != "none":
                labels.setdefault((source, target), []).append(operation)
        for node in NODES:
            x, y = PLACES[[node, -1]].T
            figure.add_scatter(x=x, y=y, mode="lines", line={"color": "#cbd5e1", "dash": "dot"}, **panel)
        for (source, target), operations in labels.items():
            colour, (x, y) = COLOURS[operations[0][:3]], PLACES[[source, target]].T
            figure.add_scatter(x=x, y=y, mode="lines", line={"color": colour}, **panel)
            along = 0.5 if source >= 2 else 0.72 - 0.22 * source
            at = {"x": x[0] + along * (x[1] - x[0]), "y": y[0] + along * (y[1] - y[0]), "showarrow": False}
            text = "<br>".join(operations)
            figure.add_annotation(text=text, font={"color": colour, "size": 11}, bgcolor="white", **at, **panel)
        marker = {"size": [48, 48, *[30] * len(NODES), 52], "color": "#dcfce7", "opacity": 1, "line": {"width": 1}}
        figure.add_scatter(x=PLACES[:, 0], y=PLACES[:, 1], text=NAMES, mode="markers+text", marker=marker, **panel)
    figure.update_xaxes(visible=False, range=[-0.6, 7.2]).update_yaxes(visible=False, range=[-0.8, 4.4])
    margin = {"l": 0, "r": 0, "t": 30, "b": 0}
    return figure.update_layout(showlegend=False, hovermode=False, plot_bgcolor="white", height=380, margin=margin)
