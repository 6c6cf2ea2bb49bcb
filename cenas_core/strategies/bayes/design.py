"""Points that need no model: what the user knows, a first design, and the emptiest places."""

import re
from collections.abc import Sequence

import numpy as np
import scipy

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array, Choice
from cenas_core.strategies.bayes.tuning import Tuning
from cenas_core.strategy import History
from cenas_core.surrogates.families import families

RELATED = 3  # the most related searches whose best points are tried


def openings(history: History, related: Sequence[Evidence]) -> Array:
    """The user's guess and the best point of each related search, unless they have been tried."""
    problem, space = history.problem, history.problem.space
    guess = np.where(np.isnan(space.guess), space.rest, space.guess)
    rows = [] if np.isnan(space.guess).all() else [guess]
    for search in related[:RELATED]:
        F = problem.minimised(search.Y)
        F = F[:, np.isfinite(F).any(axis=0)]
        usable = np.flatnonzero(np.isfinite(F).all(axis=1) & ~search.failed & ~(search.G > 0).any(axis=1))
        if F[usable].size:
            front = usable[dominance.nondominated(F[usable])]
            best = search.X[front[dominance.knee(F[front])]]
            rows.append(np.where(np.isnan(best), guess, best))
    return history.admit(np.array(rows))[0] if rows else history.X[:0]


def first_design(history: History, size: int, tuning: Tuning, rng: np.random.Generator) -> Array:
    """The middle of the space, points at which each family of choices agrees, and a Latin hypercube up to `size`.

    Random points all lie near a family's average. A network with one operation throughout shows what that one does.
    """
    space, rows = history.problem.space, []
    if not space.categorical.all():
        rows.append(np.where(space.categorical, rng.random(len(space)), 0.5))
    related = [f for f in families(space) if _are_related(f, space)]
    levels = {tuple(f): space.levels[f[0]] if space.categorical[f[0]] else 0 for f in related}  # 0: least and most
    for i in rng.permutation(max((count or 2 for count in levels.values()), default=0))[: tuning.agreeing_points]:
        rows.append(rng.random(len(space)))
        for family, count in levels.items():
            rows[-1][list(family)] = (i % count + 0.5) / count if count else i % 2
    hypercube = scipy.stats.qmc.LatinHypercube(len(space), rng=rng).random(max(size - len(rows), 0))
    X = space.low + space.width * np.vstack([*rows, hypercube])
    if history.problem.polytope:  # projecting the box would crowd the corners of a mixture
        drawn = np.resize(history.sample(len(hypercube) or 1, rng), hypercube.shape)
        X[len(rows) :, history.tied] = drawn[:, history.tied]
    return X


def _are_related(family: Array, space: Space) -> bool:
    """Numbers can share a range by chance, and be ruinous at their joint extreme. Numbered choices are no accident."""
    names = [space.names[j] for j in family]
    numbered = len({re.sub(r"\d+", "", name) for name in names}) <= len(names) / 3
    return bool(space.categorical[family[0]]) or (numbered and isinstance(space.variables[names[0]], Choice))


def within(radius: float, X: Array, others: Array, space: Space) -> Array:
    """A mask of the rows of X that one of the others equals but for this share of each range."""
    scale = np.where(space.categorical, 1, space.width)
    return (scipy.spatial.distance.cdist(X / scale, others / scale, "chebyshev") < radius).any(axis=1)


def emptiest(history: History, tried: Array, rng: np.random.Generator) -> Array:
    """Of some random points, the farthest from all that were tried (Mitchell's best candidate, 1991)."""
    space = history.problem.space
    X = history.sample(30, rng)
    offsets = (X[:, None] - tried) / space.width
    squares = np.where(space.categorical, 0.25 * (offsets != 0), offsets**2).sum(axis=2)
    return X[[(1 / (squares + 1e-12) ** 3).sum(axis=1).argmin()]]
