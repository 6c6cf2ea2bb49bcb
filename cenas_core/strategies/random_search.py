"""The baseline, and the smallest example of a strategy."""

import attrs
import numpy as np

from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategy import History, Proposal, Results


@attrs.frozen
class RandomSearch:
    """Uniform points, none of them twice."""

    def start(self, problem: Problem) -> None:
        return None

    def propose(self, state: None, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        return Proposal(history.sample(n, rng))

    def update(self, state: None, results: Results) -> None:
        return None
