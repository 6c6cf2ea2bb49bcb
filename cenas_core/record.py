"""Reading a search: its trials, and the best of them."""

import html
import math
import os
import threading
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from cenas_core.extras import missing
from cenas_core.journal import Journal, MemoryJournal
from cenas_core.ledger import Ledger
from cenas_core.numerics import dominance
from cenas_core.problem import Problem
from cenas_core.space import unknown
from cenas_core.trial import Batch, Trial, brief, last_line
from cenas_core.variables import Array, number

if TYPE_CHECKING:
    import pandas


class Trials(list[Trial]):
    """A list of trials that prints as a table."""

    def __getitem__(self, index: Any) -> Any:
        return Trials(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def rows(self) -> list[dict[str, Any]]:
        """For each trial: id, status, values, params, and the error if there is one. All rows have the same keys."""
        values, params = [t.values for t in self], [t.params for t in self]
        named = dict.fromkeys(name for items in values + params for name in items)
        own = ["id", "status", *["error"] * any(t.error for t in self)]
        label = {key: own_column(key, named) for key in own}
        blank = dict.fromkeys([label["id"], label["status"], *named])
        return [
            blank | v | p | {label[key]: getattr(t, key) for key in own}
            for t, p, v in zip(self, params, values, strict=True)
        ]

    def _cells(self, most: int | None) -> list[list[str]]:
        def text(value: Any) -> str:
            return "" if value is None else brief(last_line(value) if isinstance(value, str) else value, 80)

        cut = most is not None and len(self) > max(most, 20)
        rows = Trials(self[:10] + self[-10:] if cut else self).rows()
        cells = [list(map(text, rows[0])), *([text(value) for value in row.values()] for row in rows)]
        return [*cells[:11], ["…"] * len(cells[0]), *cells[11:]] if cut else cells

    def table(self, most: int | None = None) -> str:
        """Aligned text. Of more than `most` trials, the first and last ten."""
        if not self:
            return "[]"
        cells = self._cells(most)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip() for row in cells)

    def html(self, most: int | None = None, marked: Trial | None = None) -> str:
        """The same table for a web page. The row of `marked` gets that class."""
        head, *body = ([html.escape(cell) for cell in row] for row in self._cells(most)) if self else [[]]
        mark = {str(marked.id): ' class="marked"'} if marked else {}
        rows = "".join(f"<tr{mark.get(row[0], '')}><td>{'</td><td>'.join(row)}</td></tr>" for row in body)
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr><th>{"</th><th>".join(head)}</th></tr>{rows}</table>'

    def __repr__(self) -> str:
        return self.table(most=60)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str | None:
        return self.html(most=60) if self else None


def own_column(key: str, taken: Container[str]) -> str:
    """The column for a trial's id, status or error. The user's names come first."""
    return own_column(f"trial_{key}", taken) if key in taken else key


def front_rows(F: Array) -> list[int]:
    """The rows that no other dominates, best first on the first objective."""
    few = len(F) <= 300  # comparing all pairs is then quicker than importing moocore, which `cenas front` would feel
    best = ~dominance.dominates(F, F).any(axis=0) if few else dominance.nondominated(F)
    return sorted(np.flatnonzero(best).tolist(), key=lambda i: F[i].tolist())


class Record:
    """A view of a search. Each call first reads what has been recorded since the last, and takes no file lock."""

    def __init__(self, journal: Journal | MemoryJournal) -> None:
        self._journal = journal
        self._ledger = Ledger()
        self._mutex = threading.RLock()
        self._interrupted = False

    def _sync(self) -> Ledger:
        with self._mutex:
            if self._interrupted:  # Ctrl-C or an error stopped the last replay halfway through an event
                self._ledger = Ledger()
                self._journal.rewind()
            self._interrupted = True
            self._journal.replay(self._ledger.apply)
            self._interrupted = False
            return self._ledger

    @property
    def problem(self) -> Problem:
        """The newest declaration: `.space.variables`, `.objectives`, `.constraints`."""
        return self._sync().problem

    @property
    def trials(self) -> Trials:
        return Trials(self._sync().trials)

    @property
    def pending(self) -> Trials:
        return Trials(self._sync().pending.values())

    @property
    def batches(self) -> list[Batch]:
        return [attrs.evolve(b, stats=dict(b.stats), trials=list(b.trials)) for b in self._sync().batches]

    def _feasible(self) -> tuple[list[Trial], Array]:
        """One trial for each point that meets the constraints, with the mean of its repeats, and their `F`."""
        with self._mutex:
            ledger = self._sync()
            groups = ([t for t in group if t.status == "done"] for group in ledger.repeats().values())
            trials = [_mean(group) for group in groups if group]
        F, G = ledger.problem.arrays([trial.values for trial in trials])
        feasible: Any = (G <= 0).all(axis=1)
        return [trial for trial, ok in zip(trials, feasible, strict=True) if ok], F[feasible]

    def _front(self) -> tuple[list[Trial], Array]:
        trials, F = self._feasible()
        best = front_rows(F)
        return [trials[i] for i in best], F[best]

    def _some_front(self) -> tuple[list[Trial], Array]:
        trials, F = self._front()
        if not trials:
            done = any(trial.status == "done" for trial in self.trials)
            raise ValueError("no result meets the constraints yet" if done else "no trial is done yet; tell one first")
        return trials, F

    def front(self) -> Trials:
        """The feasible results that no other beats on every objective, best first on the first objective."""
        return Trials(self._front()[0])

    def best(self, name: str | None = None) -> Trial:
        """The best feasible result on the only objective, or on the named one."""
        names = list(self.problem.objectives)
        if name is None and len(names) > 1:
            raise ValueError(f"there are several objectives: use best({names[0]!r}), knee() or front()")
        if name is not None and name not in names:
            raise unknown("objective", name, names)
        trials, F = self._some_front()
        return trials[F[:, names.index(name or names[0])].argmin()]

    def knee(self) -> Trial:
        """The best compromise on the front, whatever the units of the objectives."""
        trials, F = self._some_front()
        return trials[dominance.knee(F)]

    def hypervolume(self, reference: Mapping[str, float] | Sequence[float]) -> float:
        """The volume that the front dominates, up to the worst values of interest, given in the user's own signs."""
        problem = self.problem
        names = list(problem.objectives)
        if isinstance(reference, Mapping):
            given = [reference[name] for name in names] if set(reference) == set(names) else []
        else:
            given = list(reference) if isinstance(reference, Iterable) else [reference]
        point = [number(value, "a reference value") for value in given]
        if len(point) != len(names) or not all(map(math.isfinite, point)):
            raise ValueError(f"the reference needs one finite value for each of {names}; got {reference!r}")
        return dominance.hypervolume(self._front()[1], problem.signs * point)

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each trial, and a column for each variable and outcome."""
        try:
            import pandas
        except ImportError as error:
            raise missing("pandas", "pandas") from error
        return pandas.DataFrame(self.trials.rows())

    def __repr__(self) -> str:
        ledger = self._sync()
        goals = ", ".join(f"{goal} {name}" for name, goal in ledger.problem.objectives.items())
        counts = Counter(trial.status for trial in self.trials)
        states = ", ".join(f"{counts[status]} {status}" for status in ("done", "failed", "pending"))
        strategy = ledger.declaration and ledger.declaration.strategy.partition("(")[0]
        return f"<{type(self).__name__}: {goals} over {len(ledger.problem.space)} variables by {strategy}; {states}>"


def _mean(repeats: list[Trial]) -> Trial:
    first = repeats[0]
    if len(repeats) == 1:
        return first
    results = [trial.values for trial in repeats]
    shared = [name for name in results[0] if all(name in result for result in results)]
    import statistics  # exact, so equal repeats stay on their side of a limit; slow to import, and rarely needed

    return attrs.evolve(first, values={name: statistics.mean(r[name] for r in results) for name in shared})


def read_journal(path: str | os.PathLike[str]) -> Record:
    """Opens a journal for reading alone. It needs no declaration, and never blocks or changes a running search."""
    record = Record(journal := Journal(path))
    if not journal.path.exists():
        raise FileNotFoundError(f"there is no journal at {journal.path}")
    if record._sync().declaration is None:
        raise ValueError(f"{journal.path} holds no search yet")
    return record
