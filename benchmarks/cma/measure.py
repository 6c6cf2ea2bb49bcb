"""Evaluations and CPU time until a function of a vector falls to a target."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cenas_core import Optimizer, Real


class Outcome(NamedTuple):
    evaluations: int
    solved: bool
    seconds: float  # CPU time, the function's own included


def box(n: int, low: float, high: float) -> dict[str, Real]:
    return {f"x{i}": Real(low, high) for i in range(n)}


def vector(params: dict[str, float]) -> np.ndarray:
    return np.array(list(params.values()))


def solve(strategy, f: Callable, x0, step: float, bound: float, target: float, budget: int, seed: int) -> Outcome:
    """Runs `strategy(start_point=, step_size=)` in a plain loop of ask and tell."""
    began, space = time.process_time(), box(len(x0), -bound, bound)
    chosen = strategy(start_point=dict(zip(space, x0, strict=True)), step_size=step)
    opt = Optimizer(space, {"f": "min"}, strategy=chosen, seed=seed)
    for count in range(1, budget + 1):
        trial = opt.ask()
        opt.tell(trial, value := f(vector(trial.params)))
        if value <= target:
            return Outcome(count, True, time.process_time() - began)
    return Outcome(budget, False, time.process_time() - began)


def row(*cells: object) -> None:
    """A line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
