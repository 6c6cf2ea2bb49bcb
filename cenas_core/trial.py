"""What the user gets back."""

import copy
import math
import operator
from array import array
from collections.abc import Mapping
from typing import Any, Literal

import attrs

from cenas_core.plain import plain
from cenas_core.problem.definition import Values
from cenas_core.problem.space import Params

Status = Literal["pending", "done", "failed", "stopped", "cancelled"]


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


@attrs.define(eq=False)
class Curve:
    """The reports of one trial, packed, since a search may hold millions."""

    names: list[str]  # the outcomes
    length: int | None  # the steps of a full evaluation when it began, if they were declared
    steps: array[int] = attrs.field(factory=lambda: array("q"))
    values: array[float] = attrs.field(factory=lambda: array("d"))  # a row for each step; NaN where one was not given

    def append(self, step: int, values: Mapping[str, float]) -> None:
        self.steps.append(step)
        for name in self.names:
            self.values.append(values.get(name, math.nan))

    def report(self, position: int) -> Values:
        row = self.values[position * len(self.names) : (position + 1) * len(self.names)]
        return {name: value for name, value in zip(self.names, row, strict=True) if not math.isnan(value)}

    def copy(self) -> Curve:
        return Curve(self.names, self.length, self.steps[:], self.values[:])


def _copied(params: Params) -> Params:
    if list not in map(type, params.values()):
        return params.copy()
    return {name: plain(value) if type(value) is list else value for name, value in params.items()}


@attrs.define(repr=False, on_setattr=attrs.setters.NO_OP)
class Trial:
    """One evaluation. It follows its optimizer: after `tell`, the same object is done.

    `params`, `values`, `curve` and `info` are copies, so changing them changes no record.
    """

    id: int
    _params: Params
    known: Values = attrs.field(factory=dict)
    batch: int | None = None  # None for an added or enqueued point
    search: str = attrs.field(default="", eq=False)  # the search that it belongs to
    status: Status = "pending"
    _values: Values | None = None
    _info: dict[str, Any] | None = None
    error: str | None = None  # why it failed, was cancelled, or was stopped by hand
    retracted: bool = False  # failed because its result was withdrawn, which says nothing about the point
    retracted_values: Values | None = None  # what it held until then
    missing: tuple[str, ...] = ()  # the outcomes of a done trial that are not measured yet
    outside: bool = False  # its params are beyond the bounds, off a grid, or no longer among the choices
    repeats: int = 1  # on the front, the number of results that its values are the mean of
    cost: float = 0.0  # in full evaluations, once it has ended
    seconds: float | None = attrs.field(default=None, eq=False)
    _asked: Params | None = None  # where something else was made
    _curve: Curve | None = attrs.field(default=None, eq=False)
    _forecast: Values | None = None  # of a stopped trial's end, as it stood at the stop

    @property
    def params(self) -> Params:
        return _copied(self._params)

    @property
    def asked(self) -> Params:
        """The params as they were asked, which differ from `params` where something else was made."""
        return _copied(self._asked or self._params)

    @property
    def values(self) -> Values:
        """Every measured or known outcome by name, in the user's own signs. Empty unless the trial is done."""
        return {} if self._values is None else self._values | self.known

    @property
    def complete(self) -> bool:
        """Whether it is done and has every outcome, as a trial on the front must."""
        return self.status == "done" and not self.missing

    @property
    def step(self) -> int:
        """The last step that it reported; 0 before the first."""
        return self._curve.steps[-1] if self._curve else 0

    @property
    def curve(self) -> dict[int, Values]:
        """The values that it reported, by step."""
        curve = self._curve
        return {step: curve.report(position) for position, step in enumerate(curve.steps)} if curve else {}

    @property
    def latest(self) -> Values:
        """Its values or, for a trial that is running or was stopped, those of its last report."""
        if self.status not in ("pending", "stopped"):
            return self.values
        reported = self._curve.report(len(self._curve.steps) - 1) if self._curve else self._forecast
        return reported | self.known if reported else {}

    @property
    def info(self) -> dict[str, Any]:
        return copy.deepcopy(self._info) if self._info else {}

    def detached(self) -> Trial:
        """A copy that no longer follows the search."""
        twin = Trial(*_fields_of(self))  # several times faster than copy.copy
        if self._curve and self.status == "pending":  # no other curve grows
            twin._curve = self._curve.copy()
        return twin

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        def short(items: dict[str, Any]) -> str:
            shown = (brief(repr(v) if isinstance(v, str) else v) for v in items.values())
            return ", ".join(f"{brief(name)}={value}" for name, value in zip(items, shown, strict=True))

        state = f"{self.status} at step {self.step}" if self.step and self.status != "done" else self.status
        outcome = short(self.latest | dict.fromkeys(self.missing)) or brief(last_line(self.error), 120)
        return f"<Trial {self.id} {state}{': ' if outcome else ''}{outcome} | {short(self.params)}>"


_fields_of = operator.attrgetter(*attrs.fields_dict(Trial))


@attrs.frozen
class Batch:
    """The trials of one proposal, such as a generation, and what the strategy measured while making it."""

    number: int
    stats: dict[str, float]
    trials: list[Trial] = attrs.field(factory=list, repr=lambda trials: str([trial.id for trial in trials]))
