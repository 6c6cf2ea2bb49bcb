"""NSGA-II (Deb et al., 2002) on any space."""

from typing import NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import dominance, variation
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.screening import Payoff, Screening
from cenas_core.strategy import History, Points, Proposal, Results


def require_few_objectives(problem: Problem) -> None:
    """Each objective makes selection by hypervolume about six times dearer; at 8 it takes seconds a generation."""
    if problem.n_objectives > 6:
        raise ValueError(
            f"selection by hypervolume takes up to 6 objectives, not {problem.n_objectives}; "
            "use 'cenas', or 'nsga2' with its default selection"
        )


class State(NamedTuple):
    population: Points  # best first
    payoff: Payoff


@attrs.frozen(kw_only=True)
class NSGA2(Screening):
    """Within a front, survivors are chosen by crowding distance or by their hypervolume contributions."""

    population_size: int = options.whole(20, low=2)
    selection: dominance.Spread = options.one_of("crowding", "hypervolume")

    def start(self, problem: Problem) -> State:
        if self.selection == "hypervolume":
            require_few_objectives(problem)
        return State(Points.none(problem), Payoff())

    def propose(self, state: State, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        population, space = state.population, history.problem.space
        if len(population) < self.population_size or population.failed.all():
            return Proposal(history.sample(self.population_size, rng))

        def breed(places: Array, attempt: int) -> Array:
            a, b = population.X[rng.integers(len(population), size=(2, 2, len(places))).min(axis=0)]  # tournaments
            children = np.where(rng.random((len(a), 1)) < 0.9, variation.crossover(a, b, space, rng), a)
            return np.where(rng.random((len(a), 1)) < 0.6, variation.mutate(children, space, rng, extra=0.6), children)

        brood = self._brood(breed, self.population_size, population, state.payoff, history, rng)
        return Proposal(brood.X, brood.note, brood.stats)

    def update(self, state: State, results: Results) -> State:
        everyone = state.population + results
        survivors = everyone.best(self.population_size, self.selection)
        return State(everyone[survivors], state.payoff.after(state.population, results, survivors))
