"""CMA-ES (Hansen and Ostermeier, 2001), with the active update (Jastrebski and Arnold, 2006) and restarts that
double the population (Auger and Hansen, 2005).
"""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from cenas_core.numerics.cma import Gaussian, default_population
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.cma.box import STEP, Box, read_start, require_ordered
from cenas_core.strategies.cma.search import Descent, Stamp
from cenas_core.strategy import History, Proposal, Results

LARGEST = 4096  # restarts double the population up to this


@attrs.frozen(kw_only=True)
class CMAES:
    """One objective on ordered variables. A variant with a surrogate overrides `_generation`.

    `start_point` maps names to values, and `step_size` is a number or maps names to numbers, all in the user's units.
    By default the search starts at the best result so far, or else at the guess or in the middle. Its default
    step is a fifth of each range.
    """

    start_point: Mapping[str, Any] | None = options.point()
    step_size: float | Mapping[str, float] | None = options.sizes()
    population_size: int | None = options.whole(None, low=2)
    active: bool = options.one_of(True, False)
    restarts: bool = options.one_of(True, False)
    tolerance: float = options.real(1e-12, high=1)  # values within this share of each other are level

    def start(self, problem: Problem) -> Descent:
        name = type(self).__name__
        if problem.n_objectives > 1:
            raise ValueError(f"{name} takes one objective, not {problem.n_objectives}; use 'mocmaes' or 'cenas'")
        require_ordered(problem.space, name)
        mean, steps = read_start(problem.space, self.start_point, self.step_size)
        return attrs.evolve(self.start_at(problem, mean, steps), anchored=bool(self.start_point))

    def start_at(self, problem: Problem, mean: Array, step: float | Array, covariance: Array | None = None) -> Descent:
        """A state for a strategy that hands over to this one, and then delegates `propose` and `update`.

        All is in coordinates. Samples are mean + step * N(0, covariance), with one step or one for each variable.
        """
        box = Box(problem)
        C = np.eye(box.n) if covariance is None else covariance[np.ix_(box.free, box.free)]
        centre = box.unfold(box.place(mean[None]) if problem.polytope else mean[None])[0]
        steps = np.broadcast_to(step, mean.shape)[box.free]
        gaussian = box.confine(Gaussian.of(centre, 1.0, C).moved(centre, steps))
        return Descent(box, gaussian, self.population_size or default_population(box.n), self.active, anchored=True)

    def propose(self, state: Descent, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        if self.restarts and state.finished(self.tolerance):
            grows = state.gaussian.age and 2 * state.size <= LARGEST  # a start at which all failed was not too small
            state = self._restart(state, history, 2 * state.size if grows else state.size, STEP, rng)
        for attempt in range(6):
            proposal = self._generation(state, history, n, rng)
            if len(proposal.X):
                return proposal
            # Every point in reach is taken, or breaks a constraint on a formula. Each new start reaches less far.
            state = self._restart(state, history, state.size, STEP / 4**attempt, rng)
        return Proposal(history.sample(1, rng))

    def update(self, state: Descent, results: Results) -> Descent:
        return state.updated(results)

    def _restart(self, state: Descent, history: History, size: int, step: float, rng: np.random.Generator) -> Descent:
        """At a random point: the user's start point and step would only lead to the same end again."""
        start = self.start_at(history.problem, history.sample(1, rng)[0], step * history.problem.space.width)
        return state.restarted(start.gaussian, Stamp(state.clock, state.restarts + 1, size, born=len(history)))

    def _generation(self, state: Descent, history: History, n: int, rng: np.random.Generator) -> Proposal:
        return state.offer(state.draw(self._count(state, n), history, rng))

    def _count(self, state: Descent, n: int) -> int:
        """A generation grows to the number of points that are wanted at once, unless the user has set its size."""
        return state.size if self.population_size else max(state.size, min(n, LARGEST))
