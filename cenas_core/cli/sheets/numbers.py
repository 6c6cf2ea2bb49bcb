"""Numbers as people and spreadsheets write them. A cell that could be two numbers is never guessed at."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

MARKS = {"point": ".", "comma": ","}
TYPED_DIGITS = 6  # a number with more significant digits was written by a program
MAX_LENGTH = 400
_OTHER = {".": ",", ",": "."}
_TYPOGRAPHY = {0x2212: "-", 0x2013: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_PLAIN = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?", re.ASCII) for mark in _OTHER}
_FORMATTED = {
    mark: re.compile(
        rf"""[+-]? (?=[{mark}]?\d)
        (?: \d* | [1-9]\d{{0,2}} (?P<group>[{other}\ '’]) (?:\d\d(?P=group))* \d{{3}} (?:(?P=group)\d{{3}})* )
        (?:[{mark}]\d*)? (?:e[+-]?\d+)?""",  # thousands are grouped in threes, or in twos and a three as in India
        re.VERBOSE,
    )
    for mark, other in _OTHER.items()
}


def readings(cell: str) -> dict[str, float]:
    """The number in a tidy cell, for each decimal mark with which it is one."""
    text = cell.translate(_TYPOGRAPHY).lower().removeprefix("'")
    if text in ("nan", "-nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return dict.fromkeys(_OTHER, float(text))
    text = re.sub(r"[$€£¥₹]", "", text).strip()
    text = re.sub(r"^([+-]) ", r"\1", text)
    if text.endswith("%"):
        text = f"{text[:-1].strip()}e-2"
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(mark, "."))
        for mark, pattern in _FORMATTED.items()
        if len(text) < MAX_LENGTH and pattern.fullmatch(text)
    }


class Numbers:
    """Reads the numbers of one file. 1.250 or 1,250 is read only if the file's other numbers leave no doubt."""

    def __init__(self, cells: Callable[[], Iterable[tuple[int, str]]], delimiter: str, decimal: str | None) -> None:
        """`cells` gives each cell that should hold a number, with its row."""
        self._mark = MARKS.get(decimal or "")  # the file's decimal mark, if it has only one
        self._grouped = bool(decimal)  # whether the other mark is known to group thousands
        self._evidence = ""
        if not decimal:
            self._infer(cells, delimiter)

    def _infer(self, cells: Callable[[], Iterable[tuple[int, str]]], delimiter: str) -> None:
        odd = [(row, cell) for row, cell in cells() if "," in cell or cell.count(".") > 1]
        if delimiter == "," and not odd:
            self._mark = "."
            return
        comma = next(_only_with(",", odd), None)
        point = next(_only_with(".", ((row, cell) for row, cell in cells() if "." in cell)), None)
        point = point or next(_only_with(".", odd), None)
        proofs = {mark: proof for mark, proof in ((".", point), (",", comma)) if proof}
        self._evidence = " and ".join(f"row {row} has {cell!r:.40}" for row, cell in proofs.values())
        if len(proofs) == 1:
            [self._mark] = proofs
            with_other = ((row, cell) for row, cell in odd if _OTHER[self._mark] in cell)
            self._grouped = any(_only_with(self._mark, with_other))

    def read(self, cell: str) -> float:
        if self._mark and _PLAIN[self._mark].fullmatch(cell):  # most cells
            return float(cell.replace(",", "."))
        found = readings(cell)
        if not found:
            raise ValueError(f"{cell!r:.80} is not a number{_hint(cell)}")
        if len(found) == 1 or math.isnan(found["."]) or found["."] == found[","]:
            return next(iter(found.values()))
        if self._mark and (self._grouped or self._mark in cell.translate(_TYPOGRAPHY)):
            return found[self._mark]
        since = f", since {self._evidence}" if self._evidence else ""
        raise ValueError(
            f"{cell!r} may be {found['.']:.15g} or {found[',']:.15g}{since}; "
            "use one decimal mark throughout, or give --decimal point or --decimal comma"
        )


def _only_with(mark: str, cells: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The cells that are numbers with this decimal mark, and not with the other."""
    return ((row, cell) for row, cell in cells if list(readings(cell)) == [mark])


def _hint(cell: str) -> str:
    if readings(inner := cell.removesuffix("-")) or (cell[:1] + cell[-1:] == "()" and readings(inner := cell[1:-1])):
        return f"; if it is negative, write -{inner}"
    if cell.startswith("#"):
        return "; mend the formula, or leave the cell empty"
    if re.search(r"\d", cell):
        return "; put a unit in the header, as in 'Mass (g)', and a remark in a column of its own"
    return ""


def digits(number: float) -> int:
    """How many significant digits it takes to write."""
    return len(Decimal(repr(number)).normalize().as_tuple().digits)


def same_number(a: float, b: float, tolerance: float) -> bool:
    """Whether they are equal, or one is a program's long number and the other is that number, rounded."""
    if a == b:
        return True
    if abs(a - b) > tolerance:
        return False
    short, long = sorted((a, b), key=digits)
    last_place = 10.0 ** int(Decimal(repr(short)).normalize().as_tuple().exponent)
    return digits(long) > TYPED_DIGITS and abs(a - b) <= 0.5001 * last_place + 2 * math.ulp(long)
