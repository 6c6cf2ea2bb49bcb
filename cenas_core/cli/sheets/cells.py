"""The value of a variable, from a cell of a sheet or a word of a command."""

import math
import unicodedata
from collections.abc import Callable
from typing import Any

from cenas_core.cli.sheets.export import as_cell
from cenas_core.cli.sheets.numbers import readings
from cenas_core.cli.sheets.table import tidy
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Choice, Variable

BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "n.a.", "none", "null"})  # in lower case
SAVED_PRECISION = 1e-14  # a spreadsheet keeps 15 digits


class Setting:
    """Reads the values of one variable. A number may be outside its bounds."""

    def __init__(self, variable: Variable, read_number: Callable[[str], float]) -> None:
        self._variable, self._read_number = variable, read_number
        self._exact: dict[str, list[Any]] = {}  # the choices that are not numbers, by their text
        self._folded: dict[str, list[Any]] = {}  # the same, without case or spaces
        self._seen: dict[str, Any] = {}
        for value in variable.values if isinstance(variable, Choice) else ():
            if type(value) not in (int, float):
                texts = {tidy(str(value)), tidy(as_cell(value)), tidy(as_cell(value, "comma"))}
                for text in texts:
                    self._exact.setdefault(text, []).append(value)
                for text in set(map(_fold, texts | {str(list(value))} if isinstance(value, tuple) else texts)):
                    self._folded.setdefault(text, []).append(value)
            if value is None:
                self._exact.setdefault("", [None])  # as pandas writes it

    def is_named_by(self, cell: str) -> bool:
        """Whether the cell is the text of a choice."""
        return bool(self._exact) and (cell in self._exact or _fold(cell) in self._folded)

    def read(self, cell: str) -> Any:
        variable = self._variable
        if isinstance(variable, Choice):
            if cell not in self._seen:
                self._seen[cell] = self._choice(variable, cell)
            return self._seen[cell]
        number = self._read_number(cell)
        if variable.low <= number <= variable.high:
            if variable.step is None:
                return number
        elif not math.isfinite(number):
            raise ValueError(f"a setting must be a finite number, not {cell!r}")
        else:
            bound = variable.low if number < variable.low else variable.high
            number = bound if math.isclose(number, bound, rel_tol=SAVED_PRECISION) else number
        return variable.check(number, strict=False)

    def _choice(self, choice: Choice, cell: str) -> Any:
        matches = self._exact.get(cell) or self._folded.get(_fold(cell))
        if not matches and readings(cell):
            number = self._read_number(cell)
            numeric = (value for value in choice.values if type(value) in (int, float))
            matches = [value for value in numeric if math.isclose(value, number, rel_tol=SAVED_PRECISION)]
            matches = matches or [value for value in choice.values if type(value) is bool and value == number]
        if not matches:
            raise unknown("value", cell, list(map(str, choice.values)))
        if len(matches) > 1:
            raise ValueError(f"{cell!r} may be {matches[0]!r} or {matches[1]!r}")
        return matches[0]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace(" ", "")
