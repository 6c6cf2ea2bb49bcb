"""A task is a function on a space, with a measure of regret that is comparable between tasks."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import moocore
import numpy as np

from benchmarks.cache import cached
from cenas_core import Optimizer
from cenas_core.problem.space import Space

FLOOR = 3e-3  # a smaller regret is of no use to anyone


@dataclass
class Task:
    name: str
    variables: dict
    f: Callable  # rows of coordinates -> rows of minimised objectives, without noise
    budget: int
    batch: int = 1
    noise: float = 0  # as a share of the gap from the best value to the typical one
    formulas: tuple = ()  # the objectives that are declared as known
    related: list = field(default_factory=list)  # tasks that have been searched before
    generations: int = 30  # of the evolution that finds the best front, after 20,000 random points
    whole_front: bool = False  # the volume reaches just past the front's ends, and not to the typical result

    def __post_init__(self):
        self.space = Space(self.variables)

    def __call__(self, params: dict) -> np.ndarray:
        return self.f(self.space.encode([params]))[0]

    @functools.cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """The best front, and the median of random points."""
        return tuple(map(np.array, cached(self.name, self._survey, [__file__, inspect.getfile(self.f)])))

    def _survey(self) -> list:
        space, rng = self.space, np.random.default_rng(0)
        X = space.snap(space.sample(20_000, rng))
        F = self.f(X)
        typical = np.median(F, axis=0)
        for generation in range(self.generations):
            elite = moocore.is_nondominated(F) if F.shape[1] > 1 else F[:, 0].argsort()[:60]
            X, F = X[elite], F[elite]
            mothers, fathers = rng.choice(X, (2, 1000))
            steps = rng.standard_cauchy(mothers.shape) * space.width * 0.2 * 0.9**generation
            changes = rng.choice(3, mothers.shape, p=[0.6, 0.15, 0.25])
            children = space.snap(np.choose(changes, [mothers, fathers, mothers + steps]))
            X, F = np.vstack([X, children]), np.vstack([F, self.f(children)])
        return [(F[moocore.is_nondominated(F)] if F.shape[1] > 1 else F.min(axis=0)[None]).tolist(), typical.tolist()]

    def regrets(self, points: list[dict]) -> np.ndarray:
        """After each evaluation: the share that is missing of the gap, or volume, from typical to best."""
        front, typical = self.landmarks
        ideal = front.min(axis=0)
        span = 1.1 * np.ptp(front, axis=0) if self.whole_front else typical - ideal
        F = (self.f(self.space.encode(points)) - ideal) / span
        if len(ideal) == 1:
            return np.minimum.accumulate(F[:, 0]).clip(FLOOR, 1)
        volume = moocore.Hypervolume(ref=np.ones(len(ideal)))
        best = volume((front - ideal) / span)
        return np.array([1 - volume(F[: i + 1]) / best for i in range(len(F))]).clip(FLOOR, 1)

    def optimizer(self, **options) -> Optimizer:
        names = [f"f{j}" for j in range(len(self.landmarks[1]))]
        known = {names[j]: lambda params, j=j: self(params)[j] for j in self.formulas}
        return Optimizer(self.variables, dict.fromkeys(names, "min"), known=known, **options)

    @functools.cached_property
    def earlier_search(self) -> Optimizer:
        opt = self.optimizer(strategy="nsga2", seed=0)
        for _ in range(50):
            opt.tell(trial := opt.ask(), self(trial.params))
        return opt

    def search(self, strategy, seed: int) -> np.ndarray:
        """The regrets of one search by a strategy of ours."""
        related = {"related": [task.earlier_search for task in self.related]} if self.related else {}
        opt, rng = self.optimizer(strategy=strategy, seed=seed, **related), np.random.default_rng(seed)
        front, typical = self.landmarks
        ideal, solved = front.min(axis=0), False
        while len(opt.trials) < self.budget and not solved:
            for trial in opt.ask_many(self.batch):
                values = self(trial.params)
                solved |= len(values) == 1 and (values - ideal)[0] <= FLOOR * (typical - ideal)[0]
                opt.tell(trial, np.delete(values + rng.normal(0, self.noise * (typical - ideal)), self.formulas))
        regrets = self.regrets([trial.params for trial in opt.trials])[: self.budget]
        return np.pad(regrets, (0, self.budget - len(regrets)), "edge")
