"""One ranking model, three kinds of preference: extreme points, hypervolume contributions, and a person's word."""

import itertools

import moocore
import numpy as np

from cenas_core import fit_ranking


def objectives(X):
    """Cost and weight of a design. The first variable trades them off, and the second only makes both worse."""
    return np.column_stack([X[:, 0], (1 - X[:, 0]) ** 2]) + X[:, [1]]


rng = np.random.default_rng(0)
X = rng.random((60, 2)) ** [1, 3]
F = objectives(X)
front = np.flatnonzero(moocore.is_nondominated(F))
front = front[np.argsort(F[front, 0])]

# What all three share: each dominated design loses to the nearest design that dominates it.
dominates = (F[:, None] < F).all(axis=2)
distance = np.where(dominates, np.linalg.norm(F[:, None] - F, axis=2), np.inf)
dominance = [(distance[:, j].argmin(), j) for j in np.flatnonzero(dominates.any(axis=0))]

# The two ends of the front are equally good, and better than the rest of it.
extremes = {"better": [(end, j) for end in front[[0, -1]] for j in front[1:-1]], "equal": [front[[0, -1]]]}

# A member of the front is better than the one that contributes the next largest hypervolume.
by_volume = front[np.argsort(-moocore.hv_contributions(F[front], ref=F[front].max(axis=0) + 0.01))]
contributions = {"better": list(itertools.pairwise(by_volume))}

# Someone is shown four designs, and says: the third is best, the second and fourth tie, and the first is worst.
first, second, third, fourth = (front[np.abs(F[front, 0] - cost).argmin()] for cost in (0.1, 0.4, 0.65, 0.9))
stated = {"better": [(third, second), (third, fourth), (second, first)], "equal": [(second, fourth)]}

candidates = rng.random((2000, 2)) ** [1, 3]
for name, pairs in {"extreme points": extremes, "hypervolume": contributions, "stated": stated}.items():
    score = fit_ranking(X, dominance + pairs["better"], pairs.get("equal", []), width=0.5)
    cost, weight = objectives(candidates)[score(candidates).argmax()]
    print(f"{name}: the best of {len(candidates)} untried designs has cost {cost:.2f} and weight {weight:.2f}")
