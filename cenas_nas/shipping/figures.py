"""The trained models, as Plotly figures for the report."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from cenas_core.report import escape
from cenas_core.report.style import BLUE, GREY, ORANGE, RED, figure
from cenas_nas.shipping.confusion import MOSTLY_MISSED, Confusion, Rate

MOST_CLASSES = 40  # in a figure. Of more, it shows those with the lowest recall.
COST_TITLES = {
    "params": "parameters",
    "macs": "multiply-adds",
    "latency": "latency (ms)",
    "size": "file size (bytes)",
    "ram": "peak activation memory (bytes)",
}


class Shown(NamedTuple):
    """A trained model, with its answers on the test images."""

    name: str
    costs: Mapping[str, float]
    confusion: Confusion


def model_figures(models: Sequence[Shown], classes: Sequence[str], metric: str, best: str) -> dict[str, go.Figure]:
    """By title. `best` names the model that is shown first, and the first of the costs is the first on the axis."""
    models = sorted(models, key=lambda model: model.name != best)
    recalls = models[0].confusion.recalls
    labels = sorted(sorted(recalls, key=recalls.__getitem__)[:MOST_CLASSES])
    of_some = f" (the {MOST_CLASSES} hardest classes)" if len(labels) < len(recalls) else ""
    return {
        "Trained models on the test images, with 95% intervals": _trade_off(models, metric),
        f"Recall of each class{of_some}": _recalls(models, classes, labels),
        f"Confusion matrix{of_some}": _confusions(models, classes, labels),
    }


def _trade_off(models: Sequence[Shown], metric: str) -> go.Figure:
    rates = [model.confusion.rate(metric) for model in models]
    costs = {name: [model.costs[name] for model in models] for name in models[0].costs}
    titles = {name: COST_TITLES.get(name, name) for name in costs}
    hovers = [
        "<br>".join([escape(model.name), str(rate), *(f"{titles[name]}: {model.costs[name]:,}" for name in costs)])
        for model, rate in zip(models, rates, strict=True)
    ]
    first = next(iter(costs))
    plot = figure().add_scatter(
        x=costs[first],
        y=[rate.value for rate in rates],
        error_y=_bars(rates),
        mode="markers+text",
        marker={"size": 10, "color": [ORANGE, *[BLUE] * (len(models) - 1)]},
        text=[escape(model.name) + " (best)" * (model is models[0]) for model in models],
        textposition="top right",
        hovertext=hovers,
        hoverinfo="text",
        cliponaxis=False,
    )
    views = {titles[name]: [{"x": [values]}, {"xaxis.title.text": titles[name]}] for name, values in costs.items()}
    accuracy = "balanced accuracy" if metric == "balanced_accuracy" else "accuracy"
    plot.update_xaxes(type="log", title=titles[first], exponentformat="SI", minexponent=3, minorloglabels="complete")
    plot.update_yaxes(tickformat=".1~%", title=f"test {accuracy}")
    return _with_menu(plot, views)


def _recalls(models: Sequence[Shown], classes: Sequence[str], labels: list[int]) -> go.Figure:
    plot = figure(160 + 22 * len(labels))
    for model in models:
        recalls = model.confusion.recalls
        rates = [recalls[label] for label in labels]
        plot.add_bar(
            x=[rate.value for rate in rates],
            error_x=_bars(rates),
            orientation="h",
            marker_color=[RED if rate.value < MOSTLY_MISSED else BLUE for rate in rates],
            hovertext=[f"{escape(classes[label])}: {recalls[label]}" for label in labels],
            hoverinfo="text",
        )
    plot.update_xaxes(range=[0, 1], tickformat=".0%", title=f"recall on the test images; red below {MOSTLY_MISSED:.0%}")
    return _one_at_a_time(plot.update_yaxes(autorange="reversed", **_ticks(classes, labels)), models)


def _confusions(models: Sequence[Shown], classes: Sequence[str], labels: list[int]) -> go.Figure:
    plot = figure(240 + min(36 * len(labels), 640))
    for model in models:
        counts = model.confusion.matrix[np.ix_(labels, labels)]
        plot.add_heatmap(
            z=(counts / model.confusion.images[labels, None]).round(3).tolist(),
            text=counts.tolist(),
            texttemplate="%{text}" if len(labels) <= 20 else None,
            hovertemplate="%{text} images of %{y} taken for %{x}<extra></extra>",
            colorscale=["white", BLUE],
            zmin=0,
            zmax=1,
            colorbar={"tickformat": ".0%", "title": "of the class"},
        )
    plot.update_xaxes(title="answered", **_ticks(classes, labels))
    return _one_at_a_time(plot.update_yaxes(title="true", autorange="reversed", **_ticks(classes, labels)), models)


def _bars(rates: Sequence[Rate]) -> dict[str, Any]:
    value, low, high = np.transpose(rates)
    return {"array": (high - value).tolist(), "arrayminus": (value - low).tolist(), "color": GREY}


def _ticks(classes: Sequence[str], labels: list[int]) -> dict[str, Any]:
    return {"tickvals": list(range(len(labels))), "ticktext": [escape(classes[label], 30) for label in labels]}


def _one_at_a_time(plot: go.Figure, models: Sequence[Shown]) -> go.Figure:
    """Of a figure with a trace for each model."""
    plot.update_traces(visible=False, showlegend=False).data[0].visible = True
    views = {escape(model.name): [{"visible": [other is model for other in models]}] for model in models}
    return _with_menu(plot, views)


def _with_menu(plot: go.Figure, views: Mapping[str, list[Any]]) -> go.Figure:
    buttons = [{"label": label, "method": "update", "args": changes} for label, changes in views.items()]
    menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.02, "yanchor": "bottom"}
    return plot.update_layout(updatemenus=[menu])
