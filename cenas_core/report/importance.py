"""Which variables matter."""

import numpy as np
import plotly.graph_objects as go
import plotly.subplots
import scipy

from cenas_core.problem.variables import Array
from cenas_core.report import style
from cenas_core.report.snapshot import Search, snapshot
from cenas_core.report.style import escape

FEWEST, MOST = 12, 1000  # results that a model is fitted to
SHUFFLED = 40  # variables; those that the trees use least count as 0
SHOWN = 12
FOLDS = 3


def importances(search: Search) -> dict[str, dict[str, float]]:
    """For each objective, how much of its variance between trials each variable explains, largest first.

    Trees learn the objective's ranks. A variable's share is how much their error on held-out trials grows when it is
    shuffled. The shares sum to the held-out R², so they are all small where the results look like noise.
    Empty before 12 results.
    """
    view = snapshot(search)
    space = view.problem.space
    trials = [trial for trial in style.thinned(view.done, MOST) if trial.params in space]
    if len(trials) < FEWEST:
        return {}
    X = space.unit(space.encode([trial.params for trial in trials]))
    shares = {name: _shares(X, np.array([trial.values[name] for trial in trials])) for name in view.objectives}
    return {name: {space.names[j]: float(s[j]) for j in np.argsort(-s, kind="stable")} for name, s in shares.items()}


def _shares(X: Array, values: Array) -> Array:
    from sklearn.ensemble import ExtraTreesRegressor

    y = scipy.stats.rankdata(values)
    rng = np.random.default_rng(0)
    growth, error = np.zeros(X.shape[1]), 0.0
    for held in np.array_split(rng.permutation(len(X)), FOLDS):
        trees = ExtraTreesRegressor(30, min_samples_leaf=2, max_features=min(X.shape[1], 50), random_state=0)
        trees.fit(np.delete(X, held, axis=0), np.delete(y, held))
        rows = np.resize(held, len(held) * (300 // len(held) + 1))  # few trials are shuffled several times
        columns = np.argsort(-trees.feature_importances_)[:SHUFFLED]
        copies = np.tile(X[rows], (len(columns) + 1, 1, 1))
        for shuffled, j in zip(copies[1:], columns, strict=True):
            shuffled[:, j] = rng.choice(X[:, j], len(rows))
        errors = ((trees.predict(np.concatenate(copies)).reshape(len(copies), -1) - y[rows]) ** 2).mean(axis=1)
        growth[columns] += errors[1:] - errors[0]
        error += errors[0] / FOLDS
    growth = np.maximum(growth, 0)
    return growth / growth.sum() * max(1 - error / y.var(), 0) if growth.any() else growth


def plot_importance(search: Search) -> go.Figure:
    """Bars of `importances`, for the 12 variables that matter most."""
    return bars(importances(search))


def leading(shares: dict[str, dict[str, float]]) -> list[str]:
    """The variables, by their largest share of any objective."""
    return sorted(next(iter(shares.values()), []), key=lambda name: -max(s[name] for s in shares.values()))


def bars(shares: dict[str, dict[str, float]]) -> go.Figure:
    if not shares:
        return style.blank(f"This needs {FEWEST} results")
    names = leading(shares)[:SHOWN]
    rows = -(-len(shares) // 4)
    columns = -(-len(shares) // rows)
    titles = [f"<b>{escape(name, 20)}</b><br>{sum(s.values()):.0%} explained" for name, s in shares.items()]
    grid = plotly.subplots.make_subplots(
        rows, columns, shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04, vertical_spacing=0.35 / rows
    )
    for i, share in enumerate(shares.values()):
        bar = go.Bar(x=[share[name] for name in names], orientation="h", marker_color=style.BLUE, hoverinfo="x")
        grid.add_trace(bar, i // columns + 1, i % columns + 1)
    plot = style.figure(rows * (120 + 24 * len(names)), grid).update_annotations(font_size=13)
    plot.update_xaxes(tickformat=".0%", range=[0, max(0.1, *(1.05 * max(s.values()) for s in shares.values()))])
    labels = [escape(name, 30) for name in names]
    plot.update_yaxes(tickvals=list(range(len(names))), ticktext=labels, autorange="reversed", showgrid=False)
    return plot.update_layout(showlegend=False, margin_b=35)
