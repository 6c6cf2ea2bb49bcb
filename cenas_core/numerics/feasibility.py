"""Finding points that meet constraints on formulas which can only be called, where random points do not."""

from collections.abc import Iterator

import numpy as np

from cenas_core.numerics import variation
from cenas_core.problem.definition import Problem
from cenas_core.problem.formulas import Linear
from cenas_core.problem.space import Held
from cenas_core.problem.variables import Array

GENERATIONS = 200
PARENTS = 20
NUDGE = 1e-6  # of each range


def approach(problem: Problem, known: Array, held: Held, rng: np.random.Generator) -> Iterator[Array]:
    """Generations that evolve towards the constraints, from random points and the newest `known` ones.

    Half the children are mutants, and half come from differential evolution (Storn and Price, 1997).
    """
    space = problem.space
    X = _placed(problem, np.vstack([known[-PARENTS:], space.sample(100, rng)]), held)
    for _ in range(GENERATIONS):
        parents = X[np.argsort(problem.formula_excess(X), kind="stable")[:PARENTS]]
        a, b, c = parents[rng.integers(len(parents), size=(3, 25))]
        children = np.vstack([variation.mutate(a, space, rng), a + 0.7 * (b - c)])
        X = np.vstack([_placed(problem, children, held), parents])
        yield X


def _placed(problem: Problem, X: Array, held: Held) -> Array:
    """A point that cannot be repaired is kept, since its children may come nearer."""
    placed = problem.place(X, held)
    return np.where(np.isnan(placed), problem.space.snap(X, held), placed)


def require_searchable(problem: Problem) -> None:
    """Raises for an equality on a plain function that holds only on a surface, which no search can stay on.

    One that holds on a region is fine: a sum of integers, a flag, or a sum that `canonical` makes right.
    """
    if problem.space.discrete.all():
        return
    for name, (low, high) in problem.constraints.items():
        formula = problem.known.get(name)
        if low is None or low != high or formula is None or isinstance(formula, Linear):
            continue
        if _is_surface(problem, name):
            raise ValueError(
                f"the equality {name!r} = {low:.12g} cannot be searched: its formula is a plain function, which almost "
                "no point meets exactly. If it is a weighted sum, declare it as one, as in "
                f"known={{{name!r}: Linear({{'a': 1, 'b': 1}})}}. Otherwise compute one variable from the others in "
                "your evaluation, or give the constraint a range"
            )


def _is_surface(problem: Problem, name: str) -> bool:
    """Whether the formula changes with every nudge, even at the points that come nearest to meeting the equality."""
    space, rng = problem.space, np.random.default_rng(0)
    sides = [side.outcome == name for side in problem.sides]

    def results(X: Array) -> list[dict[str, float]]:
        rows = [problem.canonical_row(x.tobytes()) for x in X] if problem.canonical else X
        return problem.computed(np.array(rows))

    def excess(found: list[dict[str, float]]) -> Array:
        return problem.arrays(found)[1][:, sides].max(axis=1)

    nearby = []
    for X in approach(problem, space.rest[None], {}, rng):
        best = X[np.nan_to_num(excess(results(X)), nan=np.inf).argmin()]
        nudges = NUDGE * space.width * ~space.discrete * rng.standard_normal((16, len(space)))
        inside = (best + nudges > space.low) & (best + nudges < space.high)
        nearby = results(space.snap(best + np.where(inside, nudges, -nudges)))
        if (excess(nearby) <= 0).any():
            return False
    return len({result[name] for result in nearby}) > 1
