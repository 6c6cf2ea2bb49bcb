"""Keeps an optimizer's declaration and its journal's in agreement."""

from cenas_core.problem.definition import Problem
from cenas_core.storage.declaration import Declaration
from cenas_core.storage.journal import Journal
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.redeclare import redeclare, restart
from cenas_core.storage.store import Store

_CHANGED = "another Optimizer has since changed this journal's declaration; open it again"


class Declarer:
    """A changed problem is recorded on opening. A changed strategy waits for an ask, since only an ask needs one."""

    def __init__(self, store: Store, problem: Problem, declaration: Declaration) -> None:
        self._store, self._problem, self._declaration = store, problem, declaration
        self._same_problem: Declaration | None = None  # the last of the journal's that was found to have our problem
        self._open()
        ledger = store.sync()
        store.search = ledger.search
        self._may_change_strategy = not self._has_our_strategy(ledger)

    def _open(self) -> None:
        journal = self._store.journal
        events = redeclare(self._store.sync(), self._problem, self._declaration)
        if events or (isinstance(journal, Journal) and journal.torn):
            with self._store.writing() as ledger:
                if events := redeclare(ledger, self._problem, self._declaration):
                    self._store.record(*events)
                elif isinstance(journal, Journal):
                    journal.drop_torn()

    def _has_our_strategy(self, ledger: Ledger) -> bool:
        return ledger.declaration is not None and ledger.declaration.strategy == self._declaration.strategy

    def has_our_problem(self, ledger: Ledger) -> bool:
        if ledger.declaration and ledger.declaration is not self._same_problem:
            if not ledger.declaration.has_problem_of(self._declaration):
                return False
            self._same_problem = ledger.declaration
        return True

    def require_problem(self, ledger: Ledger) -> None:
        if not self.has_our_problem(ledger):
            raise ValueError(_CHANGED)

    def require_strategy(self, ledger: Ledger) -> None:
        """Call it while writing. It changes the strategy once at most, or two would keep undoing each other."""
        self.require_problem(ledger)
        if not self._has_our_strategy(ledger):
            if not self._may_change_strategy:
                raise ValueError(_CHANGED)
            self._store.record(*restart(ledger, self._problem, self._declaration, {}))
        self._may_change_strategy = False
