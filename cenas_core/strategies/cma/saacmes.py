"""Self-adaptive ACM-ES, after Loshchilov, Schoenauer and Sebag (2012): CMA-ES runs on a Rank-SVM for a while."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.numerics.cma import Gaussian
from cenas_core.problem.variables import Array
from cenas_core.strategies import notes, options
from cenas_core.strategies.cma.acmes import learn, pick_ranks
from cenas_core.strategies.cma.cmaes import CMAES
from cenas_core.strategies.cma.search import Descent, Generation
from cenas_core.strategy import History, Points, Proposal, Results
from cenas_core.surrogates.kernel import Score
from cenas_core.surrogates.rank_svm import MAX_SIZE


class RankingModel(NamedTuple):
    share: float  # of the training size
    cost: float
    width: float
    quadratic: float


MODELS = (
    RankingModel(1.0, 1e13, 2, 0.9),  # a quadratic with a smooth correction
    RankingModel(0.6, 1e13, 2, 0.9),  # the same, more local
    RankingModel(1.0, 1e10, 1, 0.0),  # the Gaussian kernel alone
    RankingModel(1.0, 1e5, 1, 0.99),  # a quadratic that forgives noise and ripples
)
DOUBTFUL = 0.33  # the share of pairs ranked wrongly from which no generation runs on the model
USELESS = 0.4  # and from which every sample is evaluated
MAX_MOVED = 100  # variables: a moved distribution goes into the journal, and has n² / 2 numbers
TUNING = 3  # populations' worth of evaluations between comparisons of the models


@attrs.frozen(eq=False)
class Tuning:
    """How well the models rank. It is the memo of the search."""

    error: float = USELESS  # of the model in use on new points, smoothed
    tuned: int = 0  # the results that there were when the models were last compared
    errors: Array = attrs.field(factory=lambda: np.zeros(len(MODELS)))  # of each model in those comparisons, smoothed


@attrs.frozen(eq=False)
class Exam:
    """The part of a note from which `update` learns how well the model has ranked the batch."""

    scores: Array  # of the batch, and then of the results before it
    recent: Array  # those results: a column of violations, and one of objectives
    tuned: int = attrs.field(converter=int)
    errors: Array

    def error(self, results: Results) -> float:
        violations, objectives = self.recent.T
        scores = np.concatenate([self.scores[results.slots], self.scores[-len(self.recent) :]])
        ranks = dominance.ranks(np.append(results.F, objectives)[:, None], np.append(results.violation, violations))
        return ranking_error(scores, ranks, len(results))


def ranking_error(scores: Array, ranks: Array, new: int) -> float:
    """The share of wrong orders among the untied pairs that hold one of the first `new` points; a half if none do."""
    worse_by = np.triu(ranks[:new, None] - ranks, 1)
    pairs = np.count_nonzero(worse_by)
    right = np.count_nonzero(worse_by * np.sign(scores[:new, None] - scores) < 0)
    return 1 - right / pairs if pairs else 0.5


@attrs.frozen(kw_only=True)
class SAACMES(CMAES):
    """The better the model has ranked new points, the longer it runs on it, and the less of a generation it evaluates.

    It sees nothing of the results but their order.
    """

    model_life: int = options.whole(6, low=0, high=100)  # generations on a model that has made no mistake
    training_size: int | None = options.whole(None, low=4, high=MAX_SIZE)  # 20 + 1.4 n (n + 3), at most 700

    def _generation(self, state: Descent, history: History, n: int, rng: np.random.Generator) -> Proposal:
        run = state.since_restart(history)
        if len(run) < 2 * state.size:
            return super()._generation(state, history, n, rng)
        tuning: Tuning = state.memo or Tuning()
        if len(history) >= tuning.tuned + TUNING * state.size:
            tuning = Tuning(tuning.error, len(history), 0.7 * tuning.errors + 0.3 * self._compare(state, run))
        model = int(tuning.errors.argmin())
        score = self._learn(state, run, MODELS[model])
        if score is None:
            return super()._generation(state, history, n, rng)

        life = self._life(tuning.error, state, rng)
        state = attrs.evolve(state, gaussian=_descend(state, score, life, rng))
        U = state.draw(self._count(state, n), history, rng)
        if not len(U):
            return state.offer(U)
        U = U[np.argsort(-score(U), kind="stable")]
        evaluated_share = 0.3 + 0.7 * (tuning.error / USELESS) ** 2
        asked = pick_ranks(max(round(state.size * evaluated_share), n), len(U), 0.4, rng)
        offer = state.offer(U, asked, moved=life > 0, ranking_error=tuning.error, model_life=life, model=model)

        recent = run[-state.size :]
        scores = score(np.vstack([U[asked], state.box.unfold(recent.X)]))
        exam = Exam(scores, np.column_stack([recent.violation, recent.F]), tuning.tuned, tuning.errors)
        return attrs.evolve(offer, note={**offer.note, **notes.write(exam)})

    def _life(self, error: float, state: Descent, rng: np.random.Generator) -> int:
        """The generations to run on the model. They fall linearly with its error, and are rounded at random."""
        life = int(self.model_life * max(1 - error / DOUBTFUL, 0) + rng.random())
        return life if state.box.n <= MAX_MOVED else 0

    def update(self, state: Descent, results: Results) -> Descent:
        state = state.updated(results)
        generation, exam = notes.read(Generation, results.note), notes.read(Exam, results.note)
        if not generation or not exam or generation.run.restarts != state.restarts or -1 in results.slots:
            return state
        before: Tuning = state.memo or Tuning()
        error = 0.8 * before.error + 0.2 * exam.error(results)
        return attrs.evolve(state, memo=Tuning(error, exam.tuned, exam.errors))

    def _learn(self, state: Descent, run: Points, model: RankingModel) -> Score | None:
        n = state.box.n
        size = self.training_size or min(max(20 + 1.4 * n * (n + 3), 4 * state.size), 700)
        points = run[-int(model.share * size) :]
        return learn(state, points, cost=model.cost, width=model.width, quadratic=model.quadratic)

    def _compare(self, state: Descent, run: Points) -> Array:
        """The error of each model on the newest points, when it has learnt from the others."""
        older, newest = run[: -state.size], run[-2 * state.size :][::-1]
        U, ranks = state.box.unfold(newest.X), dominance.ranks(newest.F, newest.violation)
        scores = (self._learn(state, older, model) for model in MODELS)
        return np.array([0.5 if score is None else ranking_error(score(U), ranks, state.size) for score in scores])


def _descend(state: Descent, score: Score, generations: int, rng: np.random.Generator) -> Gaussian:
    """CMA-ES on the model, with a large population since samples are free there.

    Far from its data a model promises gains that are not there. So the step size may grow only slowly, and the run
    ends once the mean has moved about as far as a sample lies.
    """
    gaussian = state.gaussian
    for _ in range(generations):
        U = state.box.sample(gaussian, 4 * state.size, rng)
        moved = state.stepped(gaussian, U[np.argsort(-score(U), kind="stable")])
        gaussian = attrs.evolve(moved, sigma=min(moved.sigma, 1.1 * gaussian.sigma))
        if np.linalg.norm(state.gaussian.whiten(gaussian.mean)) > 0.8 * math.sqrt(state.box.n):
            break
    return gaussian
