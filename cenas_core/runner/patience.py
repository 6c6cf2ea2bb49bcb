"""Whether a search has stopped gaining. It follows from the journal, so it holds for resumed and shared runs."""

import numpy as np

from cenas_core.results.record import Record
from cenas_core.storage.points import point_key
from cenas_core.trial import Trial

MARGIN = 0.02  # of the front's interquartile range in each objective


class Patience:
    """Counts the evaluations since the last gain: a feasible result that no earlier one is about as good as.

    A front can be filled in for ever, so a gain must beat each of its points by a margin in some objective. That is
    the additive ε-dominance of Laumanns, Thiele, Deb and Zitzler (2002). With one objective the front is one point,
    so there is no margin.
    """

    def __init__(self, record: Record, evaluations: int) -> None:
        self._record, self.evaluations = record, evaluations
        self._problem = record.problem
        self._front = np.empty((0, self._problem.n_objectives))
        self._since_gain = 0.0
        self._seen = 0
        self._unfinished: list[Trial] = []
        self._points: set[bytes] = set()

    def has_run_out(self) -> bool:
        trials = self._record.trials
        candidates, self._seen = [*self._unfinished, *trials[self._seen :]], len(trials)
        self._unfinished = [trial for trial in candidates if trial.status == "pending"]
        for trial in candidates:
            if trial.status not in ("pending", "cancelled") and not trial.retracted:
                self._count(trial)
        return self._since_gain >= self.evaluations

    def _count(self, trial: Trial) -> None:
        """Only the strategy's own proposals use up patience, and only once there is a result to beat."""
        if (point := point_key(trial.params)) in self._points:  # a repeat gains only by luck
            return
        self._points.add(point)
        if trial.status == "done" and self._gains(trial):
            self._since_gain = 0
        elif len(self._front) and trial.batch is not None:
            self._since_gain += trial.cost

    def _gains(self, trial: Trial) -> bool:
        (objectives,), _ = self._problem.arrays([trial.values])
        if np.isnan(objectives).any() or not self._problem.meets_constraints(trial.values):
            return False
        if len(front := self._front):
            lower, upper = np.percentile(front, [25, 75], axis=0)
            if (front - MARGIN * (upper - lower) <= objectives).all(axis=1).any():
                return False
        self._front = np.vstack([front[~(objectives <= front).all(axis=1)], objectives])
        return True
