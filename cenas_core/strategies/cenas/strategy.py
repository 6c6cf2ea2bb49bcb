"""Algorithm 1: the main loop of CENAS. One generation is one `propose` and one `update`."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import scipy

from cenas_core.numerics import dominance, variation
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Params, Space
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.cenas import labels, references, selection
from cenas_core.strategies.first_generation import first_generation, is_first
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.surrogates.esvm import train_ensemble
from cenas_core.surrogates.families import kindred, with_sums
from cenas_core.surrogates.rasm import fit_rasm

ARCHIVE = 500  # the most recent results that the classifier learns from, beside the population
COUNTS = 2.0  # the weight of how often a family takes each value, beside the variables themselves


def _named_or(attribute: str, *names: str | None) -> Any:
    """A field for one of the names, or for a researcher's own part, which has that attribute."""

    def check(_: object, field: attrs.Attribute[Any], value: Any) -> None:
        if not (value in names if isinstance(value, str | None) else hasattr(value, attribute)):
            raise ValueError(f"{field.name} must be one of {list(names)}, or have {attribute}(); got {value!r}")

    return attrs.field(default=names[0], validator=check)


@attrs.frozen(kw_only=True)
class CENAS:
    """Pareto evolution in which a classifier skips the children that it expects to be dominated."""

    population_size: int = options.whole(12, low=2)
    offspring: int = options.whole(32)
    classifier: Any = _named_or("fit", "esvm", "rasm", None)
    ensemble_size: int = options.whole(7)
    auc_threshold: float = options.real(0.5, high=1)
    references: Any = _named_or("__call__", "clusters", "random", "knees")
    cluster_threshold: int = options.whole(3)
    domination: str = options.one_of("alpha", "pareto")
    imbalance_limit: float = options.real(4, low=1)
    archive: str = options.one_of("all", "paper")
    mutation_rate: float = options.real(0.04, high=1)
    mutation: Callable[[Params, np.random.Generator], Params] | None = _named_or("__call__", None)

    def start(self, problem: Problem) -> Points:
        return Points.none(problem)

    def propose(self, state: Points, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        if is_first(state, self.population_size):

            def breed(parents: Array, count: int) -> Array:
                return self._mutate(parents[rng.integers(len(parents), size=count)], history.problem.space, rng)

            return Proposal(first_generation(state, self.population_size, breed, history, rng))
        leaders = state[state.violation == state.violation[0]]  # the feasible members, or else the least infeasible
        F = dominance.normalise(leaders.F)
        boundary = self._references(F, rng)
        nearest = np.linalg.norm(boundary[:, None] - F, axis=2).argmin(axis=1)  # a centre is no design; these are
        children = self._reproduce(state[~state.failed] + leaders[nearest], history, rng)
        if not len(children):
            return Proposal(history.sample(self.offspring, rng))

        archive = state[: len(state) // 2] if self.archive == "paper" else history[-ARCHIVE:]
        good, alpha = self._label(archive, leaders, boundary)
        scores, auc = self._classify(children, archive, good, history.problem.space, rng)
        kept = children[selection.filter_offspring(scores, auc, self.auc_threshold)]
        stats = {"auc": auc, "imbalance": labels.imbalance_rate(good), "alpha": alpha}
        return Proposal(kept, stats=stats | {"skipped": len(children) - len(kept)})

    def update(self, state: Points, results: Results) -> Points:
        return selection.select_survivors(state, results, self.population_size)

    def _references(self, F: Array, rng: np.random.Generator) -> Array:
        if callable(self.references):
            points = np.asarray(self.references(F.copy(), rng), float)
            if points.shape[1:] != F.shape[1:] or not len(points):
                raise ValueError(f"references must return rows of {F.shape[1]} objectives, not shape {points.shape}")
            return points
        if self.references == "knees":
            return references.knee_references(F)
        points = references.select_references(F, self.cluster_threshold)
        return references.random_references(F, len(points), rng) if self.references == "random" else points

    def _label(self, archive: Points, leaders: Points, boundary: Array) -> tuple[Array, float]:
        """Algorithm 3: which samples are good, and α. One that is less feasible than the leaders is poor."""
        eligible = archive.violation <= leaders.violation[0]
        good, alpha = np.zeros(len(archive), bool), 0.0
        if eligible.any():
            limit = self.imbalance_limit if self.domination == "alpha" else math.inf
            samples = np.minimum(dominance.normalise(archive.F[eligible], leaders.F), 1)  # or α < 0 calls outliers good
            good[eligible], alpha = labels.label_samples(samples, boundary, limit)
        return good, alpha

    def _classify(
        self, children: Array, archive: Points, good: Array, space: Space, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Algorithms 4 and 5: a score for each child, and the classifier's AUC on samples that it has not seen."""
        undecided = np.ones(len(children))
        if self.classifier is None or min(good.sum(), (~good).sum()) < 2:
            return undecided, math.nan
        groups = kindred(space)
        X, unseen = (with_sums(space.features(rows), groups, COUNTS) for rows in (archive.X, children))
        train, validation = labels.divide_data(good, rng)
        classify = self._train(X[train], archive[train], good[train], rng)
        auc = selection.area_under_curve(classify(X[validation]), good[validation])
        if auc < self.auc_threshold:
            return undecided, auc
        return self._train(X, archive, good, rng)(unseen), auc  # the validation rows have done their job

    def _mutate(self, X: Array, space: Space, rng: np.random.Generator) -> Array:
        if self.mutation is None:
            wide_for_reals = np.where(space.discrete, 20, 1)
            return variation.mutate(X, space, rng, extra=self.mutation_rate * len(space), eta=wide_for_reals)
        return space.encode([space.check(self.mutation(params, rng)) for params in space.decode(X)])

    def _reproduce(self, parents: Points, history: History, rng: np.random.Generator) -> Array:
        """Mutants of the parents. Where those are all taken, mutations add up until a child is new."""
        children = parents.X[:0]
        candidates = parents.X[rng.integers(len(parents), size=8 * self.offspring)]
        for _ in range(10):
            candidates = self._mutate(candidates, history.problem.space, rng)
            children = history.admit(np.vstack([children, candidates]), self.offspring)[0]
            if len(children) == self.offspring:
                break
        return children

    def _train(self, X: Array, samples: Points, good: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
        """A function from rows of features to scores, where more than a half means good."""
        if self.classifier == "esvm":
            return train_ensemble(X, good, rng, self.ensemble_size)
        if self.classifier == "rasm":
            score = fit_rasm(X, samples.F, samples.violation)
            threshold = np.quantile(score(X), 1 - good.mean())  # calls as many samples good as the labels do
            return lambda rows: 0.5 + np.arctan(score(rows) - threshold) / np.pi
        from sklearn.base import clone

        model = clone(self.classifier)
        seeds = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31)))).fit(X, good)
        if hasattr(model, "predict_proba"):
            return lambda rows: model.predict_proba(rows)[:, 1]
        return lambda rows: scipy.special.expit(model.decision_function(rows))
