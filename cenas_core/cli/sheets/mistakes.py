"""Everything that is wrong with a sheet, gathered so that one message names it all."""

from collections.abc import Iterable

MAX_SHOWN = 50  # different mistakes in a message
MAX_RANGES = 30  # of rows or ids in one list


def listed(noun: str, numbers: Iterable[int]) -> str:
    """As in "row 2" or "rows 2, 5-9"."""
    ordered = sorted(set(numbers))
    runs: list[list[int]] = []
    for number in ordered:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    words = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:MAX_RANGES]]
    if more := sum(map(len, runs[MAX_RANGES:])):
        words.append(f"and {more:,} more")
    return f"{noun}{'s' * (len(ordered) > 1)} {', '.join(words)}"


class Mistakes:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[int]] = {}  # by column and text, so that like mistakes share a line
        self.advice: dict[str, None] = {}

    def note(self, row: int, text: object, column: str = "") -> None:
        self._rows.setdefault((column, str(text)), []).append(row)

    def advise(self, sentence: str) -> None:
        """It comes once, at the end of the message, however many mistakes call for it."""
        self.advice[sentence] = None

    def raise_any(self) -> None:
        if not self._rows:
            return
        ordered = sorted(self._rows.items(), key=lambda item: item[1][0])
        lines = [
            f"{listed('row', rows)}{f', column {column!r:.80}' if column else ''}: {text}"
            for (column, text), rows in ordered[:MAX_SHOWN]
        ]
        if rest := [row for _, rows in ordered[MAX_SHOWN:] for row in rows]:
            lines.append(f"and more in {listed('row', rest)}")
        found = lines[0] if len(lines) == 1 else "\n  ".join(["these rows need another look:", *lines])
        raise ValueError("\n".join([found, *self.advice]))
