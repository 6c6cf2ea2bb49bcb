"""Trials as a table, for a terminal, a notebook or a page."""

import html
from collections.abc import Callable, Container, Sequence
from typing import Any

from cenas_core.trial import Trial, brief, last_line


class Trials(list[Trial]):
    """A list of trials that prints as a table."""

    why_empty = ""  # of a front

    def __getitem__(self, index: Any) -> Any:
        return Trials(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def rows(self, details: bool = True) -> list[dict[str, Any]]:
        """For each trial: id, status, values and params, then the step, a note and the error if any trial has one.

        A running or stopped trial has the values of its last report. The `details` are its seconds, and each key of
        its info. All rows have the same keys.
        """
        rows = [trial.latest | dict.fromkeys(trial.missing) for trial in self]
        points = [trial.params for trial in self]
        named = dict.fromkeys(name for items in rows + points for name in items)
        own = {own_column(key, named): cells for key, cells in self._own_columns(details).items()}
        id_and_status = list(own)[:2]
        blank = dict.fromkeys([*id_and_status, *named, *own])
        infos = [trial.info for trial in self] if details else []
        for key in dict.fromkeys(key for info in infos for key in info):
            title = own_column(key, blank, prefix="info")
            blank[title], own[title] = None, [info.get(key) for info in infos]
        rows = [{**blank, **values, **params} for values, params in zip(rows, points, strict=True)]
        for title, cells in own.items():
            for row, cell in zip(rows, cells, strict=True):
                row[title] = cell
        return rows

    def _own_columns(self, details: bool) -> dict[str, list[Any]]:
        """The id and the status, and then those in which any trial has something."""
        columns: dict[str, list[Any]] = {
            "id": [trial.id for trial in self],
            "status": [trial.status for trial in self],
            "step": [trial.step or None for trial in self],
            "seconds": [trial.seconds for trial in self] if details else [],
            "note": [note(trial) or None for trial in self],
            "error": [trial.error or None for trial in self],
        }
        return {key: cells for key, cells in columns.items() if any(cell is not None for cell in cells)}

    def _cells(self, most: int | None) -> list[list[str]]:
        def text(value: Any) -> str:
            return "" if value is None else brief(last_line(value) if isinstance(value, str) else value, 80)

        cut = most is not None and len(self) > max(most, 20)
        rows = Trials(self[:10] + self[-10:] if cut else self).rows(details=False)
        cells = [list(map(text, rows[0])), *([text(value) for value in row.values()] for row in rows)]
        return [*cells[:11], ["…"] * len(cells[0]), *cells[11:]] if cut else cells

    def table(self, most: int | None = None) -> str:
        """Aligned text. Of more than `most` trials, the first and last ten."""
        if not self:
            return f"[] ({self.why_empty})" if self.why_empty else "[]"
        return aligned(self._cells(most))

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


def aligned(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str] = str.ljust) -> str:
    """Rows of cells as lines of text, in which the columns line up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(justify, row, widths, strict=True)).rstrip() for row in rows)


def note(trial: Trial) -> str:
    """What a reader of a trial's row would not otherwise know."""
    remarks = []
    if trial.repeats > 1:
        remarks.append(f"mean of {trial.repeats}")
    if trial.outside:
        remarks.append("outside the space")
    if trial.missing:
        remarks.append(f"lacks {', '.join(trial.missing)}")
    return "; ".join(remarks)


def own_column(key: str, taken: Container[str], prefix: str = "trial") -> str:
    """The column for something that is not a variable or an outcome, whose names come first."""
    return own_column(f"{prefix}_{key}", taken, prefix) if key in taken else key
