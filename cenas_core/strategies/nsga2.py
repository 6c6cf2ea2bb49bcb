"""NSGA-II (Deb et al., 2002) on any space."""

from typing import NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import dominance, variation
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.first_generation import first_generation, is_first
from cenas_core.strategies.screening import Payoff, Screening
from cenas_core.strategy import History, Points, Proposal, Results

CROSSOVER = 0.9  # the chance of each, for a child
MUTATION = 0.6


def require_few_objectives(problem: Problem) -> None:
    """Each objective makes selection by hypervolume about six times dearer; at 8 it takes seconds a generation."""
    if problem.n_objectives > 6:
        raise ValueError(
            f"selection by hypervolume takes up to 6 objectives, not {problem.n_objectives}; "
            "use 'cenas', or 'nsga2' with its default selection"
        )


class NSGA2State(NamedTuple):
    population: Points  # best first
    payoff: Payoff


@attrs.frozen(kw_only=True)
class NSGA2(Screening):
    """Within a front, survivors are chosen by crowding distance or by their hypervolume contributions."""

    population_size: int = options.whole(20, low=2)
    selection: dominance.Spread = options.one_of("crowding", "hypervolume")

    def start(self, problem: Problem) -> NSGA2State:
        if self.selection == "hypervolume":
            require_few_objectives(problem)
        return NSGA2State(Points.none(problem), Payoff())

    def propose(
        self, state: NSGA2State, history: History, pending: Array, n: int, rng: np.random.Generator
    ) -> Proposal:
        population, size = state.population, self.population_size

        def breed(parents: Array, count: int) -> Array:
            return _children(parents, count, history.problem.space, rng)

        if is_first(population, size):
            return Proposal(first_generation(population, size, breed, history, rng))
        brood = self._brood(
            lambda places, _: breed(population.X, len(places)), size, population, state.payoff, history, rng
        )
        return Proposal(brood.X, brood.note, brood.stats)

    def update(self, state: NSGA2State, results: Results) -> NSGA2State:
        everyone = state.population + results
        survivors = everyone.best(self.population_size, self.selection)
        return NSGA2State(everyone[survivors], state.payoff.after(state.population, results, survivors))


def _children(parents: Array, count: int, space: Space, rng: np.random.Generator) -> Array:
    """By binary tournaments, crossover and mutation. The parents are sorted best first, so the lower row wins."""
    contestants = rng.integers(len(parents), size=(2, 2, count))
    mothers, fathers = parents[contestants.min(axis=0)]
    crossed = rng.random((count, 1)) < CROSSOVER
    children = np.where(crossed, variation.crossover(mothers, fathers, space, rng), mothers)
    mutated = rng.random((count, 1)) < MUTATION
    return np.where(mutated, variation.mutate(children, space, rng, extra=0.6), children)
