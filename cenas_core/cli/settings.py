"""search.toml: the arguments of an Optimizer as a file."""

import json
import math
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from cenas_core import strategies
from cenas_core.cli.text import read_text, undecoded
from cenas_core.optimizer import Optimizer
from cenas_core.plain import number, whole_number
from cenas_core.problem.definition import Limits, Problem
from cenas_core.problem.space import Params, Space, unknown
from cenas_core.problem.variables import Choice, Variable
from cenas_core.results.record import Record, preview, read_journal, recorded_strategy
from cenas_core.storage import events as ev

KEYS = ("journal", "objectives", "known", "constraints", "strategy", "seed", "space")
MAX_MEBIBYTES = 4


class _Recorded:
    """Stands in for the journal's strategy where none is needed. Loading one would double the time of `cenas tell`."""

    def __init__(self, journal: Path) -> None:
        self._text, _, self.version = recorded_strategy(journal).rpartition(" v")

    def __repr__(self) -> str:
        return self._text

    def start(self, problem: Problem) -> None:
        pass

    propose = update = NotImplemented


def open_search(path: Path, asking: bool = True) -> Optimizer:
    """Without `asking`, the Optimizer can only record what became of trials."""
    if _is_journal(path):
        raise ValueError(f"{path} is a journal; this command takes the search's TOML file")
    with _at(path):
        settings = _read(path)
        problem = _problem(settings)
        with _at("strategy"):
            strategy = _strategy(settings.get("strategy")) if asking else None
        seed = whole_number(settings["seed"], "seed") if "seed" in settings else None
        journal = _journal(path, settings)
    strategy = strategy if asking else _Recorded(journal)
    declared: dict[str, Any] = {"known": problem.known, "constraints": problem.constraints, "strategy": strategy}
    return Optimizer(problem.space.variables, problem.objectives, **declared, seed=seed, journal=journal)


def view_search(path: Path) -> Record:
    """The results under the file's present objectives and limits. It writes nothing, so a running search goes on."""
    if _is_journal(path):
        return read_journal(path)
    with _at(path):
        settings = _read(path)
        problem, journal = _problem(settings), _journal(path, settings)
    return preview(journal, problem)


def _is_journal(path: Path) -> bool:
    with open(path, "rb") as file:
        return b'{"crc":' in file.read(10) or path.suffix == ".jsonl"


@contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    text = re.sub("\r\n?", "\n", read_text(path, MAX_MEBIBYTES))
    try:
        settings = tomllib.loads(text)
    except RecursionError:
        raise ValueError("its brackets are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        raise ValueError(f"{error}\n    {line.strip()!r:.200}\n{_hint(line)}") from None
    if undecoded(json.dumps(settings, ensure_ascii=False, default=str)):
        raise ValueError("it is not UTF-8; save it as that")
    return _table(settings, KEYS, ("objectives", "space"))


def _hint(line: str) -> str:
    hints = {
        "[“”‘’„]": 'Use straight quotes ("), not curly ones.',
        "[\udc80-\udcff]": "Save the file as UTF-8.",
        "[\xa0\u200b\u202f−–]": "It holds a typographic space or dash; type it again.",
        r"\\": "In a path, write / for \\.",
        r"\b(True|False)\b": "Write true and false in lower case.",
        r"=\s*-?(\d+,\d|\.\d)": "Write a number as 0.5.",
    }
    general = "In TOML, text and names that are not plain ASCII take quotes, and a { table } stays on one line."
    return next((hint for pattern, hint in hints.items() if re.search(pattern, line)), general)


def _table(value: Any, allowed: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table, as in {{ key = value }}, not {value!r:.80}")
    for key in value:
        if allowed is not None and key not in allowed:
            raise unknown("key", key, [name for name in allowed if name not in value] or allowed)
    for key in required:
        if key not in value:
            raise ValueError(f"{key!r} is missing" + f"; {_ABOVE}" * (key == "objectives"))
    return value


_ABOVE = "it belongs at the top of the file, above the first [section]"


def _each(settings: dict[str, Any], section: str, read: Callable[[Any], Any]) -> dict[str, Any]:
    with _at(section):
        entries = _table(settings.get(section, {}))
    result = {}
    for name, value in entries.items():
        try:
            result[name] = read(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{section}.{name}: {error}" + f". Perhaps {_ABOVE}" * (name in KEYS)) from None
    return result


def _problem(settings: dict[str, Any]) -> Problem:
    space = Space(_each(settings, "space", _variable))
    known = _each(settings, "known", lambda entry: _formula(entry, space))
    return Problem(
        space.variables, _each(settings, "objectives", _goal), known, _each(settings, "constraints", _limits)
    )


def _goal(goal: Any) -> str:
    if goal not in ("min", "max"):
        raise ValueError(f'write "min" or "max", not {goal!r:.80}')
    return goal


def _variable(entry: Any) -> Variable:
    if "type" not in _table(entry):
        if entry and all(isinstance(value, dict) for value in entry.values()):
            raise ValueError('a name with a dot takes quotes, as in "model.lr" = { ... }')
        _table(entry, ("type", "low", "high", "log", "values", "ordered", "when"), ["type"])
    if (kind := str(entry["type"])) not in ev.KINDS:
        raise unknown("type", kind, ev.KINDS)
    fields = [field for field in attrs.fields(ev.KINDS[kind]) if field.init]
    _table(entry, ["type", *(f.name for f in fields)], [f.name for f in fields if f.default is attrs.NOTHING])
    for flag in ("log", "ordered"):
        if not isinstance(entry.get(flag, False), bool):
            raise ValueError(f"{flag} must be true or false, without quotes")
    return ev.variable_from(entry)


def _limits(entry: Any) -> Limits:
    if not _table(entry, ("low", "high")):
        raise ValueError("give low, high or both")
    return entry.get("low"), entry.get("high")


def _formula(entry: Any, space: Space) -> Callable[[Params], float]:
    _table(entry, ("linear", "constant"), ["linear"])
    constant = number(entry.get("constant", 0), "constant")
    weights = {name: number(weight, f"the weight of {name!r}") for name, weight in _table(entry["linear"]).items()}
    for name in weights:
        if (variable := space.variables.get(name)) is None:
            raise unknown("variable", name, space.names)
        if isinstance(variable, Choice) and not all(isinstance(value, int | float) for value in variable.values):
            raise ValueError(f"the values of {name!r} are not all numbers")
    if not all(map(math.isfinite, [constant, *weights.values()])):
        raise ValueError("the weights and the constant must be finite")
    return lambda params: constant + sum(weight * params.get(name, 0) for name, weight in weights.items())


def _strategy(entry: Any) -> Any:
    if entry is None or isinstance(entry, str):
        return strategies.resolve(entry)
    kind = strategies.strategy_class(str(_table(entry).get("name", strategies.DEFAULT)))
    _table(entry, ["name", *(field.alias for field in attrs.fields(kind) if field.init)])
    return kind(**{key: value for key, value in entry.items() if key != "name"})


def _journal(path: Path, settings: dict[str, Any]) -> Path:
    name = settings.get("journal", f"{path.stem}.jsonl")
    if not isinstance(name, str) or not name or not name.isprintable():
        raise ValueError(f'journal must be a path, as in "runs/a.jsonl", with / between folders; got {name!r:.80}')
    return path.parent / Path(name).expanduser()
