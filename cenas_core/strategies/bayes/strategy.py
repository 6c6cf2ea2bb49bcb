"""Bayesian optimization by expected improvement, which hands a long continuous search over to s*ACM-ES."""

from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.bayes import design, handover, training
from cenas_core.strategies.bayes.acquisition import Acquisition
from cenas_core.strategies.bayes.models import Models
from cenas_core.strategies.bayes.search import Maximiser
from cenas_core.strategies.bayes.standing import Standing
from cenas_core.strategies.bayes.tuning import Tuning
from cenas_core.strategies.cma.saacmes import SAACMES
from cenas_core.strategies.cma.search import Descent
from cenas_core.strategy import History, Proposal, Results
from cenas_core.surrogates.failures import penalties_as_failures
from cenas_core.surrogates.gp.features import Features

PENDING = 64  # the most pending trials that the models allow for
RECENT = 500  # the most trials that the emptiest place is measured from
FROM_PENDING, FROM_RESULTS = 0.02, 2e-4  # the least distance of a new point, as shares of a range


@attrs.frozen(eq=False)
class State:
    features: Features
    latents: Mapping[str, Array] = attrs.field(factory=dict)  # each model's hyperparameters
    tuned_at: int = 0  # the number of results when they were last tuned
    descent: Descent | None = None  # after the handover


@attrs.frozen(kw_only=True)
class Bayes:
    """The default: any space, any number of objectives, constraints, failures, noise and parallel workers."""

    version: ClassVar[int] = 3
    reads_forecasts: ClassVar[bool] = True
    tuning: ClassVar[Tuning] = Tuning()
    first_points: int = options.whole(3, low=3)
    handover: bool = options.one_of(True, False)

    def start(self, problem: Problem) -> State:
        return State(Features(problem, self.tuning))

    def propose(self, state: State, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        if state.descent:
            return SAACMES().propose(state.descent, history, pending, n, rng)
        if self.handover and handover.is_due(history):
            elite = handover.Elite(history)
            if elite.is_quiet:
                return _hand_over(elite, history, pending, n, rng)
            if len(probe := history.admit(elite.probe(pending, rng), 1)[0]):
                return Proposal(probe)

        problem = history.problem
        evidence, *related = (penalties_as_failures(e, problem) for e in (history.evidence, *history.related))
        lacking = self.first_points - len(evidence) - len(pending)
        if (lacking > 0 or not history.fixed) and len(X := design.openings(history, related)):
            return Proposal(X)
        if lacking > 0:
            return Proposal(design.first_design(history, max(lacking, n), self.tuning, rng))
        if _tell_points_apart(evidence, problem):
            return self._most_promising(state, history, evidence, related, pending[-PENDING:], rng)
        if n > PENDING:
            return Proposal(history.sample(n, rng))
        return Proposal(design.emptiest(history, np.vstack([evidence.X[-RECENT:], pending[-RECENT:]]), rng))

    def _most_promising(
        self,
        state: State,
        history: History,
        evidence: Evidence,
        related: list[Evidence],
        pending: Array,
        rng: np.random.Generator,
    ) -> Proposal:
        problem = history.problem
        leaders = training.leading_rows(evidence, problem, rng)
        seen = evidence[training.training_rows(evidence, leaders, problem)]
        # Tuning is the costly step, and few new results change little.
        retune = len(evidence) >= state.tuned_at + min(state.tuned_at / 12, 20)
        models = Models(state.features, seen, related, pending, state.latents, retune)

        standing = Standing.of(evidence[leaders], seen, models, history)
        acquisition = Acquisition(self.tuning, models, training.as_points(seen, problem), standing.front, pending, rng)

        def apart(X: Array) -> Array:
            crowded = design.within(FROM_PENDING, X, pending, problem.space)
            crowded |= design.within(FROM_RESULTS, X, seen.X, problem.space)
            return np.where(crowded, -1e30, acquisition(X))

        X = Maximiser(apart, history, rng).best(standing.parents, standing.mates, self.tuning.rounds)
        return Proposal(X, models.tuned | ({"tuned at": len(evidence)} if retune else {}))

    def update(self, state: State, results: Results) -> State:
        note, descent = dict(results.note or {}), state.descent
        if descent is None and "handover" in note:
            descent = SAACMES().start_at(state.features.problem, *note["handover"])
        if descent is None:
            tuned_at = int(note.pop("tuned at", state.tuned_at))
            return attrs.evolve(state, latents={**state.latents, **note}, tuned_at=tuned_at)
        if "samples" not in note:  # a late trial from before the handover joins as an added point
            results = attrs.evolve(results, note=None)
        return attrs.evolve(state, descent=SAACMES().update(descent, results))


def _tell_points_apart(evidence: Evidence, problem: Problem) -> bool:
    """Whether some outcome has enough values for a model, and they are not all level."""
    outcomes = np.hstack([evidence.Y[:, ~problem.known_F], evidence.G[:, ~problem.known_G]])
    if not outcomes.shape[1]:
        outcomes = evidence.Y
    columns = (column[np.isfinite(column) & ~evidence.failed] for column in outcomes.T)
    return any(len(values) >= 3 and values.min() < values.max() for values in columns)


def _hand_over(elite: handover.Elite, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
    """The first generation of s*ACM-ES, around the best point and as wide as the next best lie."""
    start = np.array([elite.centre, elite.spread])
    proposal = SAACMES().propose(SAACMES().start_at(history.problem, *start), history, pending, n, rng)
    return attrs.evolve(proposal, note={**proposal.note, "handover": start})
