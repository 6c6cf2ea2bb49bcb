"""Variables with one list of values, such as the operations of a network. How often a value is taken tells much."""

from typing import Any

import numpy as np

from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array, Real


def families(space: Space) -> list[Array]:
    """The columns of each three or more variables that share their values."""
    lists: dict[Any, list[int]] = {}
    for j, variable in enumerate(space.variables.values()):
        if space.levels[j] > 1 and not isinstance(variable, Real):
            lists.setdefault((variable.values, space.categorical[j]), []).append(j)
    return [np.array(columns) for columns in lists.values() if len(columns) > 2]


def owners(space: Space) -> Array:
    """The variable that each column of `Space.features` belongs to."""
    unordered = np.flatnonzero(space.categorical)
    return np.append(np.flatnonzero(~space.categorical), np.repeat(unordered, space.feature_counts[unordered]))


def kindred(space: Space) -> list[Array]:
    """The columns of `Space.features` that mean the same: for each value of a family, or for an ordered one whole."""
    owner = owners(space)
    groups: list[Array] = []
    for family in families(space):
        by_variable = np.flatnonzero(np.isin(owner, family)).reshape(len(family), -1)
        groups += list(by_variable.T)
    return groups


def with_sums(P: Array, groups: list[Array], weight: float = 1) -> Array:
    """Features, and then the sum over each group of columns, scaled to vary `weight` times as much as one of them."""
    return np.column_stack([P, *(P[:, columns].sum(axis=1) * weight / np.sqrt(len(columns)) for columns in groups)])
