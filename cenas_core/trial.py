"""What the user gets back."""

import copy
from typing import Any, Literal

import attrs

from cenas_core.plain import plain
from cenas_core.problem.definition import Values
from cenas_core.problem.space import Params


def brief(value: Any, width: int = 60) -> str:
    """A value for a table or a label: one line, with no control characters, and six digits of a float."""
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    text = text if len(text) <= width else text[: width - 1] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def last_line(error: str | None) -> str:
    """Where a traceback, or the output of a program, says what went wrong."""
    return (error or "").strip().rpartition("\n")[2].strip()


class Exhausted(Exception):
    """No admissible point is left to ask."""


@attrs.define(repr=False, on_setattr=attrs.setters.NO_OP)
class Trial:
    """One evaluation. It follows its optimizer: after `tell`, the same object is done.

    `params`, `values` and `info` are copies, so changing them changes no record.
    """

    id: int
    _params: Params
    known: Values = attrs.field(factory=dict)
    batch: int | None = None  # None for an added or enqueued point
    search: str = attrs.field(default="", eq=False)  # the search that it belongs to
    status: Literal["pending", "done", "failed"] = "pending"
    _values: Values | None = None
    _info: dict[str, Any] | None = None
    error: str | None = None
    retracted: bool = False  # failed because its result was withdrawn, which says nothing about the point

    @property
    def params(self) -> Params:
        if list not in map(type, self._params.values()):
            return self._params.copy()
        return {name: plain(value) if type(value) is list else value for name, value in self._params.items()}

    @property
    def values(self) -> Values:
        """Every outcome by name, in the user's own signs. Empty unless the trial is done."""
        return {} if self._values is None else self._values | self.known

    @property
    def info(self) -> dict[str, Any]:
        return copy.deepcopy(self._info or {})

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        def short(items: dict[str, Any]) -> str:
            shown = (brief(repr(v) if isinstance(v, str) else v) for v in items.values())
            return ", ".join(f"{brief(name)}={value}" for name, value in zip(items, shown, strict=True))

        outcome = short(self.values) or brief(last_line(self.error), 120)
        return f"<Trial {self.id} {self.status}{': ' if outcome else ''}{outcome} | {short(self.params)}>"


@attrs.frozen
class Batch:
    """The trials of one proposal, such as a generation, and what the strategy measured while making it."""

    number: int
    stats: dict[str, float]
    trials: list[Trial] = attrs.field(factory=list, repr=lambda trials: str([trial.id for trial in trials]))
