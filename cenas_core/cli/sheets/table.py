"""Finding the table in the text of a CSV file, whatever its delimiter and whatever stands above its header."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAX_ROWS = 100_000
MAX_PREAMBLE = 200  # rows above the header
MAX_PREAMBLE_TEXT = 2**17  # characters in which the header must end
DELIMITERS = ",;\t|"
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff\xad]")


class Line(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]


class Table(NamedTuple):
    delimiter: str
    header: list[str]
    lines: list[Line]


def tidy(cell: str) -> str:
    """Without the spaces, invisible characters and ="..." that come with pasting and exporting."""
    if not cell.isascii():
        cell = _INVISIBLE.sub("", unicodedata.normalize("NFC", cell))
    cell = " ".join(cell.split())
    return cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' else cell


def find_table(text: str, likeness: Callable[[list[str]], int]) -> Table:
    """The table, with tidy cells. Its header is the first row with the highest `likeness`, under any delimiter."""
    if "\0" in text[:4096].rstrip("\0"):
        raise ValueError("this is not a text file; in the spreadsheet, choose Save As and CSV")
    text = text.rstrip("\0\x1a")  # padding, and the end-of-file mark of DOS
    candidates = [
        (line, delimiter)
        for delimiter in DELIMITERS
        for line in itertools.islice(_lines(text[:MAX_PREAMBLE_TEXT], delimiter, strict=False), MAX_PREAMBLE)
    ]
    if not candidates:
        raise ValueError("the file is empty")

    def merit(candidate: tuple[Line, str]) -> tuple[int, int, int]:
        line, _ = candidate
        return likeness(line.cells), -line.number, len(line.cells)

    header, delimiter = max(candidates, key=merit)
    below = (line for line in _lines(text, delimiter) if line.number > header.number)
    lines = list(itertools.islice(below, MAX_ROWS + 1))
    if len(lines) > MAX_ROWS:
        raise ValueError(f"the file has more than the limit of {MAX_ROWS:,} rows; add it in parts")
    return Table(delimiter, header.cells, [line for line in lines if line.cells != header.cells])  # joined files


def _lines(text: str, delimiter: str, strict: bool = True) -> Iterator[Line]:
    """The rows that hold something."""
    text = re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text)  # `csv` allows spaces before a quoted cell, but not after
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if any(cells := list(map(tidy, row))):
                yield Line(number, cells)
    except csv.Error as error:
        raise ValueError(f"row {number + 1}: a quotation mark is stray or not closed ({error})") from None
