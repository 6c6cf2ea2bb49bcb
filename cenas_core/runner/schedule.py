"""What a run evaluates next: the search's own trials, and then the repeats that confirm its result."""

import math
import time

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.runner.confirmation import ask_repeats, repeats_made
from cenas_core.runner.patience import Patience
from cenas_core.trial import Exhausted, Trial


class Schedule:
    """The repeats come out of the budget and the time limit, so the search proper ends that much earlier."""

    def __init__(
        self, opt: Optimizer, lease: Lease, budget: float, deadline: float, patience: int | None, confirm: int
    ) -> None:
        self._opt, self._lease = opt, lease
        self._budget, self._deadline, self._confirm = budget, deadline, confirm
        self._patience = None if patience is None else Patience(opt, patience)
        self._start, self._spent_before = time.monotonic(), opt.spent
        self._exhausted = ""
        self._confirming = self._has_asked = False

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def ask(self, capacity: int, running: int) -> list[Trial]:
        """Trials for the free workers. Released ones come first, in either phase."""
        free = capacity - running
        trials = self._ask_search(free, capacity) or self._ask_released(free, running)
        if self._confirm and not trials and (self._confirming or not running):
            self._confirming = True
            trials = ask_repeats(self._opt, self._lease, free, self._confirm, self._budget)
        self._has_asked |= bool(trials)
        return trials

    def _ask_search(self, most: int, capacity: int) -> list[Trial]:
        if self._confirming or self._why_search_is_over() or self._is_time_to_confirm(capacity):
            return []
        try:
            return self._lease.ask(most, self._budget - self._confirm)
        except Exhausted as error:
            self._exhausted = f"The search is over: {error}."
            return []

    def _ask_released(self, most: int, running: int) -> list[Trial]:
        """No new trial fits in a budget of just what is already spent or begun."""
        if len(self._opt.pending) <= running:
            return []
        with self._opt.locked():
            committed = sum(1 if trial.status == "pending" else trial.cost for trial in self._opt.trials)
            return self._lease.ask(most, min(committed, self._budget))

    def _why_search_is_over(self) -> str:
        if self._patience and self._patience.has_run_out():
            return f"The search is over: its last {self._patience.evaluations} evaluations brought no gain."
        return self._exhausted

    def _is_time_to_confirm(self, capacity: int) -> bool:
        """At this run's pace, the running trials and the repeats take the time that is left."""
        if not self._confirm or self._deadline == math.inf or (spent := self._opt.spent - self._spent_before) < 1:
            return False
        now = time.monotonic()
        return now + (self._confirm + capacity) * (now - self._start) / spent >= self._deadline

    def ending(self) -> str:
        """What the user should know about the way that the run ended."""
        sentences = [self._why_search_is_over()]
        if not (sentences[0] or self._has_asked) and not self._lease.room(self._budget):
            spent = f"{self._opt.spent:g} {'full evaluations' if self._opt.steps else 'trials'}"
            sentences = [f"Nothing is left to do: the search has spent {spent}, and the budget is {self._budget}."]
        if self._confirm and (made := repeats_made(self._opt)) < self._confirm:
            sentences.append(f"Only {made} of the {self._confirm} repeats were made. {self._why_not_confirmed()}")
        if waiting := [trial.id for trial in self._opt.pending if not self._lease.is_managed(trial)]:
            sentences.append(f"Trials {waiting!r:.200} were asked outside a run and are pending: tell or release them.")
        return " ".join(sentences).strip()

    def _why_not_confirmed(self) -> str:
        if not self._opt.front():
            return "There is no feasible result to repeat."
        return "They count towards the budget, so raise it." if self.has_time else "The time ran out."
