"""CSV as spreadsheets read and write it: finding the table in a file, and numbers and text in its cells."""

import csv
import io
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from cenas_core.problem.definition import Problem
from cenas_core.results.table import own_column
from cenas_core.trial import Trial

MAX_ROWS = 100_000
MAX_PREAMBLE = 200  # rows above the header
DELIMITERS = ",;\t|"

# A spreadsheet set to another delimiter starts a cell in the middle of our text, so those places count too.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "']*+[=+\-@＝＋－＠])|^(?=[\t\r\n])""")
_TYPOGRAPHY = {0x2212: "-", 0x2013: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_PLAIN = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:e[+-]?\d+)?")  # most cells, and never in doubt
_GROUPS = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}([{other} '’])(?:\d\d\1)*\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def as_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    return _FORMULA.sub("'", value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_csv(problem: Problem, trials: Iterable[Trial]) -> str:
    """A column for every outcome and variable, so that a pending trial's row can be filled in."""
    names = [*problem.outcomes, *problem.space.names]
    id, status, error = (own_column(key, names) for key in ("id", "status", "error"))
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(as_cell, [id, status, *names, error]))
    for trial in trials:
        cells = trial.values | trial.params
        state = "retracted" if trial.retracted else trial.status
        writer.writerow(map(as_cell, [trial.id, state, *(cells.get(name, "") for name in names), trial.error or ""]))
    return text.getvalue()


def tidy(cell: str) -> str:
    """Without the spaces, invisible characters and ="..." that come with pasting and exporting."""
    if not cell.isascii():
        cell = re.sub("[\u200b-\u200f\u202a-\u202e\u2060\ufeff\xad]", "", unicodedata.normalize("NFC", cell))
    cell = " ".join(cell.split())
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def find_table(text: str, score: Callable[[list[str]], int]) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The delimiter, the header, and the rows below it by number. The header is the row that `score` likes best."""
    if "\0" in text[:4096].rstrip("\0"):
        raise ValueError("this is not a text file; in the spreadsheet, choose Save As and CSV")
    text = text.rstrip("\0\x1a")
    candidates = (
        (score(row), -number, len(row), delimiter, row)
        for delimiter in DELIMITERS
        for number, row in itertools.islice(_rows(text[: 2**17], delimiter, strict=False), MAX_PREAMBLE)
    )
    if not (best := max(candidates, default=None)):
        raise ValueError("the file is empty")
    _, first, _, delimiter, header = best
    rows = list(itertools.islice(((n, row) for n, row in _rows(text, delimiter) if n > -first), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise ValueError(f"the file has more than the limit of {MAX_ROWS:,} rows")
    return delimiter, header, rows


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, numbered as a spreadsheet shows them."""
    number = 0
    lines = io.StringIO(re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text), newline="")
    try:
        for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 1):
            if "".join(row).strip():
                yield number, row
    except csv.Error as error:
        raise ValueError(f"row {number + 1}: a quotation mark is stray or not closed ({error})") from None


def readings(cell: str) -> dict[str, float]:
    """The number in a tidy cell, for each decimal mark with which it is one."""
    if _PLAIN.fullmatch(cell):
        return {".": float(cell)}
    text = cell.translate(_TYPOGRAPHY).lower().removeprefix("'")
    if text.lstrip("+-") in ("nan", "inf", "infinity"):
        return dict.fromkeys(".,", math.nan if "nan" in text else float(text))
    text = re.sub(r"[$€£¥₹]", "", text).strip()
    text = re.sub(r"^([+-]) ", r"\1", f"-{text[1:-1].strip()}" if text[:1] + text[-1:] == "()" else text)
    text = text[:-1].strip() + "e-2" if text.endswith("%") else text
    found = {}
    for mark, pattern in _GROUPS.items():
        if len(text) < 400 and pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text):
            found[mark] = float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(mark, "."))
    return found


class Numbers:
    """Reads the numbers of one file. Its plain cases, such as 0,5, say what a doubtful one, such as 1,234, means."""

    def __init__(self, cells: Iterable[str], delimiter: str, decimal: str | None) -> None:
        self._told = {"point": ".", "comma": ",", None: None}[decimal]
        marks = {mark for cell in cells if "," in cell or "." in cell if len(r := readings(cell)) == 1 for mark in r}
        self._mark = next(iter(marks)) if len(marks) == 1 else None
        self._plain = delimiter == "," and not marks

    def read(self, cell: str) -> float:
        found = {mark: value for mark, value in readings(cell).items() if self._told in (None, mark)}
        if not found:
            raise ValueError(f"{cell!r:.80} is not a number" if cell else "the cell is empty")
        if len(found) == 1 or ("," not in cell and "." not in cell):
            return next(iter(found.values()))
        if mark := "." if self._plain and "," not in cell else self._mark:
            return found[mark]
        raise ValueError(f"{cell!r} may be {found['.']:.15g} or {found[',']:.15g}; give --decimal point or comma")
