"""Trials as a table, for a terminal, a notebook or a page."""

import html
from collections.abc import Callable, Container, Sequence
from typing import Any

from cenas_core.trial import Trial, brief, last_line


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


def own_column(key: str, taken: Container[str]) -> str:
    """The column for a trial's id, status or error. The user's names come first."""
    return own_column(f"trial_{key}", taken) if key in taken else key
