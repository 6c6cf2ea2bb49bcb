"""Where the search stands: the front that a candidate must improve, and the results that candidates are bred from."""

from typing import NamedTuple, Self

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.strategies.bayes.models import Models
from cenas_core.strategies.bayes.training import as_points
from cenas_core.strategy import History, Points

PARENTS = [0, 0, 0, 1, 2]  # places in the ranking, where there is no front to spread along


class Standing(NamedTuple):
    front: Array  # objectives; empty while no result is feasible
    parents: Array
    mates: Array

    @classmethod
    def of(cls, leaders: Evidence, seen: Evidence, models: Models, history: History) -> Self:
        problem = history.problem
        leading, ranked = as_points(leaders, problem), as_points(seen, problem)
        if history.fixed:  # today's trials are to be the best that the held values allow
            placed = history.place(seen.X[~seen.failed])
            if len(placed := placed[~np.isnan(placed).any(axis=1)]):
                leading = ranked = models.expected(placed)
        elif problem.n_objectives == 1 and len(X := seen.X[seen.complete & (ranked.violation == 0)]):
            leading = Points(X, models.expected(X).F, X[:, :0])  # the best observed value is often a lucky one

        feasible = leading.F[leading.violation == 0]
        ranks = dominance.ranks(ranked.F, ranked.violation)
        if problem.n_objectives > 1 and len(feasible):
            parents = ranked.X[ranks == 0]
        else:
            parents = ranked.X[np.argsort(ranks, kind="stable").take(PARENTS, mode="clip")]
        return cls(feasible[dominance.nondominated(feasible)], parents, ranked.X[ranks <= 1])
