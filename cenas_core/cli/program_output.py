"""What a program prints: the lines that report a step, and its result."""

import codecs
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from cenas_core.runner.evaluator import Failed, Result, Step

MAX_LINE = 64 * 2**20  # characters
MAX_OBJECTS = 50  # on one line
OBJECT_START = re.compile(r'\{\s*(?:"|$)')
LINE_END = re.compile(r"[\r\n]+")
# A string, to be skipped, or a number as bc and printf write it: .5, nan, -inf
LOOSE_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"?|(?<!\d)\.(?=\d)|-?\bnan\b|\binf\b', re.IGNORECASE)
DECODER = json.JSONDecoder()


class Output:
    """Reads a program's standard output as it comes.

    The result is in the last line that names an outcome or an error. If that line is broken, or a later one may be
    what is left of a result, there is none: the line before may be that of an earlier epoch.
    """

    def __init__(self, outcomes: Sequence[str], stepped: bool) -> None:
        self._outcomes, self._stepped = outcomes, stepped
        spellings = {json.dumps(name, ensure_ascii=escaped)[1:-1] for name in outcomes for escaped in (True, False)}
        names = "|".join(map(re.escape, spellings))
        self._mention = re.compile(rf"""["'](?:{names})["']\s*:|\{{\s*"error"\s*:""")
        self._bare_mention = re.compile(rf"[{{,]\s*(?:{names})\s*:")  # as JavaScript prints an object
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._unfinished: list[str] = []  # the pieces of the line that is being printed
        self._length = 0
        self._last_line = ""
        self._result_line = ""

    def feed(self, data: bytes) -> list[Step]:
        """Returns the steps on the lines that these bytes complete. No bytes mark the end of the output."""
        *ends, rest = LINE_END.split(self._decoder.decode(data) if data else self._decoder.decode(b"\n"))
        lines = []
        if ends:
            self._continue_line(ends[0])
            lines = ["".join(self._unfinished), *ends[1:]]
            self._unfinished, self._length = [], 0
        self._continue_line(rest)
        self._last_line = next((line for line in reversed(lines) if line.strip()), self._last_line)
        return [step for line in lines if ("{" in line or '":' in line) and (step := self._read_line(line))]

    def _continue_line(self, text: str) -> None:
        if self._length <= MAX_LINE:
            self._unfinished.append(text)
            self._length += len(text)

    def _read_line(self, line: str) -> Step | None:
        if self._mention.search(line) or (line.lstrip().startswith("{") and self._bare_mention.search(line)):
            self._result_line = line
            if self._stepped and '"step"' in line and (found := self._object(line)) and not found.get("error"):
                return self._step(found)
        elif self._result_line and '{"' in line and _objects(line) is None:
            self._result_line = line
        return None

    def _object(self, line: str) -> dict[str, Any] | None:
        """The line's last object that has an outcome or an error."""
        objects = reversed(_objects(line) or [])
        return next((found for found in objects if found.get("error") or found.keys() & self._outcomes), None)

    def _split(self, found: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values, and the info. A null is a missing measurement, unless all are: JavaScript writes NaN so."""
        values = {name: found[name] for name in self._outcomes if name in found}
        if len(values) == len(self._outcomes) and all(value is None for value in values.values()):
            values = dict.fromkeys(values, math.nan)
        return values, {name: value for name, value in found.items() if name not in values}

    def _step(self, found: dict[str, Any]) -> Step | None:
        values, info = self._split(found)
        step = info.pop("step", None)
        return None if step is None else Step(int(step) if _is_whole(step) else step, values, info)

    def result(self) -> Result | Failed:
        """Call it after the end of the output."""
        line = self._result_line or self._last_line
        if self._result_line and _objects(self._last_line) is None:  # it ends in the midst of an object
            line = self._last_line
        if len(line) > MAX_LINE:
            return Failed(f"the program printed a line of over {MAX_LINE // 2**20} MiB", raised=True)
        if found := self._object(line):
            values, info = self._split(found)
            if info.get("error"):
                return Failed(str(info["error"]), info)
            if self._stepped:
                info.pop("step", None)
            if self._stepped or len(values) == len(self._outcomes):
                return Result(values, info)
        elif (numbers := _numbers(line)) is not None:
            return Result(numbers)
        example = json.dumps(dict.fromkeys(self._outcomes, 0.5), ensure_ascii=False)
        reason = f"It printed {line.strip()!r:.500}\nthe program must print one line of JSON like {example:.300}"
        return Failed(reason, raised=True)


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()


def _objects(line: str) -> list[dict[str, Any]] | None:
    """The JSON objects among the other text of a line, or None if one is broken."""
    objects: list[dict[str, Any]] = []
    while start := OBJECT_START.search(line):
        if len(objects) == MAX_OBJECTS or not (decoded := _decode(line[start.start() :])):
            return None
        found, line = decoded
        objects.append(found)
    return objects


def _numbers(line: str) -> float | list[Any] | None:
    """A line that holds only a number, or a list."""
    found, rest = _decode(line.strip()) or (None, "")
    return found if type(found) in (int, float, list) and not rest else None


def _decode(text: str) -> tuple[Any, str] | None:
    """The JSON value at the start of the text, and the rest."""
    for spell in (str, _strict_numbers):
        try:
            value, end = DECODER.raw_decode(spelt := spell(text))
        except ValueError, RecursionError:
            continue
        return value, spelt[end:]
    return None


def _strict_numbers(text: str) -> str:
    def mend(found: re.Match[str]) -> str:
        word = found[0].lower()
        return found[0] if word[0] == '"' else {".": "0.", "inf": "Infinity"}.get(word, "NaN")

    return LOOSE_NUMBER.sub(mend, text)
