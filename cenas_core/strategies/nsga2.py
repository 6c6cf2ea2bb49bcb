"""NSGA-II (Deb et al., 2002) on any space."""

import attrs
import numpy as np

from cenas_core.numerics import dominance, variation
from cenas_core.problem import Problem
from cenas_core.strategies import options
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.variables import Array


@attrs.frozen(kw_only=True)
class NSGA2:
    """Its state is the population, best first."""

    population_size: int = options.whole(20, low=2)
    selection: dominance.Spread = options.one_of("crowding", "hypervolume")

    def start(self, problem: Problem) -> Points:
        return Points.none(problem)

    def propose(self, state: Points, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        if len(state) < self.population_size or state.failed.all():
            return Proposal(history.sample(self.population_size, rng))
        space = history.problem.space

        def breed(count: int) -> Array:
            a, b = state.X[rng.integers(len(state), size=(2, 2, count)).min(axis=0)]  # binary tournaments
            children = np.where(rng.random((count, 1)) < 0.9, variation.crossover(a, b, space, rng), a)
            return np.where(rng.random((count, 1)) < 0.6, variation.mutate(children, space, rng, extra=0.6), children)

        return Proposal(history.gather(breed, self.population_size))

    def update(self, state: Points, results: Results) -> Points:
        everyone = state + results
        return everyone[everyone.best(self.population_size, self.selection)]
