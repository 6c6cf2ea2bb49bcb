"""search.toml: the arguments of an Optimizer as a file."""

import json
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
from cenas_core.plain import whole_number
from cenas_core.problem.constraints import Limits
from cenas_core.problem.definition import Goal, Problem, Target
from cenas_core.problem.formulas import Linear
from cenas_core.problem.space import Space, unknown
from cenas_core.problem.variables import Variable
from cenas_core.results.record import Record, preview, read_journal
from cenas_core.storage.declaration import KINDS, MAX_STEPS, variable_from

KEYS = ("journal", "objectives", "known", "constraints", "steps", "related", "strategy", "seed", "space")
MAX_MEBIBYTES = 4
ABOVE = "it belongs at the top of the file, above the first [section]"


def open_search(path: Path) -> Optimizer:
    if _is_journal(path):
        raise ValueError(f"{path} is a journal; this command takes the search's TOML file")
    with _at(path):
        settings = _read(path)
        problem = _problem(settings)
        with _at("strategy"):
            strategy = _strategy(settings.get("strategy"))
        seed = whole_number(settings["seed"], "seed") if "seed" in settings else None
        steps, related, journal = _steps(settings), _related(path, settings), _journal(path, settings)
    return Optimizer(
        problem.space.variables,
        problem.objectives,
        known=problem.known,
        constraints=problem.constraints,
        steps=steps,
        related=related,
        strategy=strategy,
        seed=seed,
        journal=journal,
    )


def view_search(path: Path) -> Record:
    """The results under the file's present objectives and limits. It writes nothing, so a running search goes on."""
    if _is_journal(path):
        return read_journal(path)
    with _at(path):
        settings = _read(path)
        problem, steps, journal = _problem(settings), _steps(settings), _journal(path, settings)
    return preview(journal, problem, steps)


def journal_of(path: Path) -> Path:
    """From a search's TOML file, or from the journal itself."""
    if path.suffix == ".jsonl" or _is_journal(path):
        return path
    with _at(path):
        return _journal(path, _read(path))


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
    general = "In TOML, text and names with spaces or accents take quotes, and a { table } stays on one line."
    return next((hint for pattern, hint in hints.items() if re.search(pattern, line)), general)


def _table(value: Any, allowed: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table, as in {{ key = value }}, not {value!r:.80}")
    for key in value:
        if allowed is not None and key not in allowed:
            raise unknown("key", key, [name for name in allowed if name not in value] or allowed)
    for key in required:
        if key not in value:
            raise ValueError(f"{key!r} is missing; {ABOVE}" if key == "objectives" else f"{key!r} is missing")
    return value


def _each(settings: dict[str, Any], section: str, read: Callable[[Any], Any]) -> dict[str, Any]:
    with _at(section):
        entries = _table(settings.get(section, {}))
    result = {}
    for name, value in entries.items():
        try:
            result[name] = read(value)
        except (TypeError, ValueError) as error:
            misplaced = f". Perhaps {ABOVE}" if name in KEYS else ""
            raise ValueError(f"{section}.{name}: {error}{misplaced}") from None
    return result


def _problem(settings: dict[str, Any]) -> Problem:
    space = Space(_each(settings, "space", _variable))
    known = _each(settings, "known", lambda entry: _formula(entry, space))
    objectives = _each(settings, "objectives", _goal)
    return Problem(space.variables, objectives, known, _each(settings, "constraints", _limits))


def _goal(goal: Any) -> Goal:
    if isinstance(goal, dict):
        return Target(_table(goal, ["target"], ["target"])["target"])
    if goal not in ("min", "max"):
        raise ValueError(f'write "min", "max" or {{ target = 50 }}, not {goal!r:.80}')
    return goal


def _variable(entry: Any) -> Variable:
    if "type" not in _table(entry):
        if entry and all(isinstance(value, dict) for value in entry.values()):
            raise ValueError('a name with a dot takes quotes, as in "model.lr" = { ... }')
        _table(entry, ("type", "low", "high", "log", "step", "guess", "values", "ordered", "when"), ["type"])
    if (kind := str(entry["type"])) not in KINDS:
        raise unknown("type", kind, KINDS)
    fields = [field for field in attrs.fields(KINDS[kind]) if field.init]
    required = [field.name for field in fields if field.default is attrs.NOTHING]
    _table(entry, ["type", *(field.name for field in fields)], required)
    for flag in ("log", "ordered"):
        if not isinstance(entry.get(flag, False), bool):
            raise ValueError(f"{flag} must be true or false, without quotes")
    return variable_from(entry)


def _limits(entry: Any) -> Limits:
    if not _table(entry, ("low", "high")):
        raise ValueError("give low, high or both")
    return entry.get("low"), entry.get("high")


def _formula(entry: Any, space: Space) -> Linear:
    _table(entry, ("linear", "constant"), ["linear"])
    formula = Linear(_table(entry["linear"]), entry.get("constant", 0))
    formula.check(space)
    return formula


def _steps(settings: dict[str, Any]) -> int | None:
    return whole_number(settings["steps"], "steps", 1, MAX_STEPS) if "steps" in settings else None


def _strategy(entry: Any) -> Any:
    if entry is None or isinstance(entry, str):
        return strategies.resolve(entry)
    kind = strategies.strategy_class(str(_table(entry).get("name", strategies.DEFAULT)))
    _table(entry, ["name", *(field.alias for field in attrs.fields(kind) if field.init)])
    return kind(**{key: value for key, value in entry.items() if key != "name"})


def _journal(path: Path, settings: dict[str, Any]) -> Path:
    return _beside(path, settings.get("journal", f"{path.stem}.jsonl"), "journal")


def _related(path: Path, settings: dict[str, Any]) -> list[Path]:
    names = settings.get("related", [])
    files = [_beside(path, name, "each of related") for name in (names if isinstance(names, list) else [names])]
    return [journal_of(file) for file in files]


def _beside(path: Path, name: Any, key: str) -> Path:
    if not isinstance(name, str) or not name or not name.isprintable():
        raise ValueError(f'{key} must be a path, as in "runs/a.jsonl", with / between folders; got {name!r:.80}')
    return path.parent / Path(name).expanduser()
