"""The models of one ask: one for each observed objective and constraint, and one for failure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.problem.variables import Array
from cenas_core.strategy import Points
from cenas_core.surrogates.gp import hints
from cenas_core.surrogates.gp.features import Features, Hint
from cenas_core.surrogates.gp.model import HUGE, GaussianProcess, best_and_spread

CONSTRAINTS = 8  # the most observed constraints that get a model: those broken most often
RELATED = 120  # the most results of a related search that its model learns from
FEWEST = 2  # values that a model needs
FIRST_STEPS, STEPS = 25, 8  # of L-BFGS in a model's first fit, and in a later one, which goes on from the last


class Models:
    """Formulas are computed, never modelled. `tuned` gets the hyperparameters that differ from those in `latents`."""

    def __init__(
        self,
        features: Features,
        seen: Evidence,
        related: Sequence[Evidence],
        pending: Array,
        latents: Mapping[str, Array],
        retune: bool,
    ) -> None:
        self._features, self._latents, self._retune = features, latents, retune
        self.has_quirks = not len(features.smooth)  # with no continuum, what seems noise is a point's own value
        self.tuned: dict[str, Array] = {}
        self.problem = problem = features.problem
        Y, G = (np.where(seen.failed[:, None], np.nan, table) for table in (seen.Y, seen.G))

        self.objectives: dict[int, GaussianProcess] = {}
        self.rows = {j: np.isfinite(Y[:, j]) for j in np.flatnonzero(~problem.known_F).tolist()}
        for j, rows in self.rows.items():
            if rows.sum() >= FEWEST:
                self.objectives[j] = self._fit(
                    f"objective {j}",
                    seen.X[rows],
                    Y[rows, j],
                    deviation=seen.deviation[rows, j],
                    hints=self._hints(related, j),
                    visited=np.vstack([seen.X[~rows], pending]),
                    warped=not problem.is_target[j],
                )

        self.constraints: list[GaussianProcess] = []
        observed = np.flatnonzero(~problem.known_G & (np.isfinite(G).sum(axis=0) >= FEWEST))
        for j in observed[np.argsort((G[:, observed] <= 0).sum(axis=0), kind="stable")[:CONSTRAINTS]]:
            rows = np.isfinite(G[:, j])
            excess = G[rows, j].clip(-HUGE, HUGE)
            excess = np.arcsinh(excess / (3 * np.median(abs(excess)) or abs(excess).max() or 1))
            self.constraints.append(self._fit(f"constraint {j}", seen.X[rows], excess, warped=False, members=1))

        self.failure = None
        if seen.failed.any():
            self.failure = self._fit("failure", seen.X, seen.failed.astype(float), warped=False, members=1)

    def expected(self, X: Array) -> Points:
        """What the models and the formulas expect at these points. G has a column for each constraint's model."""
        problem = self.problem
        Y = problem.signed(problem.computed(X))
        for j, model in self.objectives.items():
            Y[:, j] = model.warp.inverse(model.mean(X))
        G = np.column_stack([X[:, :0], *(model.warp.inverse(model.mean(X)) for model in self.constraints)])
        return Points(X, problem.minimised(np.nan_to_num(Y)), G)

    def _fit(self, name: str, X: Array, y: Array, *, once: bool = False, **options: Any) -> GaussianProcess:
        latent = self._latents.get(name)
        steps = FIRST_STEPS if latent is None else STEPS * (self._retune and not once)
        model = GaussianProcess(self._features, X, y, latent=latent, steps=steps, **options)
        if steps:
            self.tuned[name] = model.latent
        return model

    def _hints(self, related: Sequence[Evidence], j: int) -> list[Hint]:
        """Related searches know better than the bounds where the optimum lies. A target is no optimum of the value."""
        learnt = self._related(related, j)
        if self.problem.is_target[j]:
            return learnt
        return (learnt or hints.centre(self._features)) + hints.guess(self._features)

    def _related(self, related: Sequence[Evidence], j: int) -> list[Hint]:
        """A model of each related search that has enough to say about this objective."""
        models, space = [], self.problem.space
        for k, search in enumerate(related):
            rows = np.flatnonzero(np.isfinite(search.Y[:, j]) & ~search.failed)
            if len(rows) > FEWEST and np.ptp(search.Y[rows, j]):
                some = search[rows[best_and_spread(search.Y[rows, j], RELATED)]]
                X, y = np.where(np.isnan(some.X), space.rest, some.X), some.Y[:, j]
                options = {"deviation": some.deviation[:, j], "warped": not self.problem.is_target[j]}
                models.append(self._fit(f"related {k} {j}", X, y, once=True, members=1, **options))
        return [hints.like(model, self._features.priors.related_pull / len(models)) for model in models]
