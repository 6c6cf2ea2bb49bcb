"""Which column of a sheet holds what, under our names or those of Optuna's `trials_dataframe()`."""

import difflib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import attrs

from cenas_core.cli.sheets.export import as_cell
from cenas_core.cli.sheets.table import tidy
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import unknown
from cenas_core.results.table import own_column

OPTUNA_PREFIXES = ("params_", "values_", "value_", "user_attrs_", "system_attrs_constraints:")
_UNIT = re.compile(r"(?P<name>.+?) ?(?:[(\[（](?P<bracketed>[^()\[\]（）]*)[)\]）]| / (?P<divisor>.+)|(?P<percent>%))")
_MAX_TITLE = 300  # characters in which a unit is looked for


def split_unit(title: str) -> tuple[str, str]:
    """The name and the unit in `Yield (%)`, `Temp [°C]`, `Time / h` or `Purity %`."""
    found = _UNIT.fullmatch(title) if len(title) < _MAX_TITLE else None
    if not found:
        return title, ""
    return found["name"], (found["bracketed"] or found["divisor"] or found["percent"] or "").strip()


@functools.lru_cache(10_000)
def _loose(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", title).casefold()).strip("_'#")


def _by_loose_title(titles: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a title and a name. A spelling that two names share, as T and t do, stands for neither."""
    pairs = {(_loose(title), name) for title, name in titles}
    uses = Counter(title for title, _ in pairs)
    return {title: name for title, name in pairs if uses[title] == 1}


@attrs.frozen
class Columns:
    """Places in a row, counted from 0."""

    titles: list[str]
    variables: dict[str, int]
    outcomes: dict[str, int]  # the measured ones; those of formulas are computed again
    id: int | None
    status: int | None
    error: int | None
    steps: dict[int, int]  # Optuna's intermediate values, by their step
    notes: dict[str, int]  # every other column, by the name under which it is kept
    from_optuna: bool


class Headers:
    """Recognises the titles of one search's columns. `chosen` has the titles that the user gave for some names."""

    def __init__(self, problem: Problem, chosen: Mapping[str, str], results: bool) -> None:
        self._problem = problem
        self._told = problem.told if results else []
        names = [*problem.space.names, *problem.outcomes]
        self._own = {key: own_column(key, names) for key in ("id", "status", "error")}
        names += self._own.values()
        for name in chosen:
            if name not in names:
                raise unknown("name after --column:", name, names)
        self._chosen = {tidy(title): name for name, title in chosen.items()}
        names = [name for name in names if name not in chosen]
        exact = {tidy(title): name for name in names for title in (as_cell(name), name)}
        loose = _by_loose_title((name, name) for name in names)
        optuna = _by_loose_title((prefix + name, name) for prefix in OPTUNA_PREFIXES for name in names)
        optuna.setdefault("state", self._own["status"])
        if problem.n_objectives == 1:
            optuna.setdefault("value", next(iter(problem.objectives)))
        # From the surest spelling down. A later one counts only for a name that has no column under an earlier one.
        self._spellings: list[Callable[[str], str | None]] = [
            self._chosen.get,
            exact.get,
            lambda title: loose.get(_loose(title)),
            lambda title: exact.get(split_unit(title)[0]),
            lambda title: loose.get(_loose(split_unit(title)[0])),
            lambda title: optuna.get(_loose(title)),
        ]

    def _match(self, header: list[str]) -> tuple[dict[str, list[int]], dict[int, str]]:
        """The places of each name that has a column, and the titles of the other columns by their places."""
        found: dict[str, list[int]] = {}
        spare = dict(enumerate(header))
        for spelling in self._spellings:
            taken = set(found)
            for place, title in list(spare.items()):
                if (name := spelling(title)) is not None and name not in taken:
                    found.setdefault(name, []).append(place)
                    del spare[place]
        return found, spare

    def likeness(self, row: list[str]) -> int:
        """How much this row looks like the header."""
        found, _ = self._match(row)
        return len(found)

    def locate(self, header: list[str]) -> Columns:
        """Raises if a column that is needed is missing, or if two hold the same thing."""
        found, spare = self._match(header)
        if mistakes := self._mistakes(header, found, list(spare.values())):
            raise ValueError("\n".join(mistakes))
        place = {name: places[0] for name, places in found.items()}
        steps = {
            int(step[1]): j for j, title in spare.items() if (step := re.fullmatch(r"intermediate_values_(\d+)", title))
        }
        notes: dict[str, int] = {}
        for j, title in spare.items():
            if (title or j) and j not in steps.values():  # a first column without a title is pandas' index
                notes[title if title and title not in notes else f"{title} column {j + 1}".strip()] = j
        return Columns(
            titles=header,
            variables={name: place[name] for name in self._problem.space.parents_first if name in place},
            outcomes={name: place[name] for name in self._told if name in place},
            steps=dict(sorted(steps.items())),
            notes=notes,
            from_optuna=any(title.startswith("params_") for title in header),
            **{key: place.get(title) for key, title in self._own.items()},
        )

    def _mistakes(self, header: list[str], found: dict[str, list[int]], spare: list[str]) -> list[str]:
        problem = self._problem
        mistakes = [
            f"columns {places[0] + 1} and {places[1] + 1} both hold {name!r}; rename one"
            for name, places in found.items()
            if len(places) > 1
        ]
        mistakes += [f"no column is named {title!r}, as --column says" for title in self._chosen if title not in header]
        missing = [name for name in self._told if name not in found]
        if "values_0" in spare and (unnamed := [name for name in missing if name in problem.objectives]):
            example = " ".join(f"--column {name}=values_{i}" for i, name in enumerate(unnamed))
            return [
                "Optuna's values_0, values_1, ... do not say which objective each one is. Rename those columns, "
                f"or name them in the study's own order, as in: {example}"
            ]
        # With ids, a sheet may hold only what is new about its trials.
        may_be_partial = self._own["id"] in found and len(missing) < len(self._told)
        missing = [name for name in problem.space.names if name not in found] + missing
        for name in missing[:20]:
            optional = may_be_partial or (name in problem.space.variables and problem.space.variables[name].when)
            if title := _similar(name, spare, 0.75 if optional else 0.5):
                mistakes.append(
                    f"no column is named {name!r}; is it {title!r:.80}? "
                    f'Rename that, or give --column "{name}={title:.80}". If it is not, add an empty column {name!r}'
                )
            elif not optional:
                mistakes.append(f"no column is named {name!r}; the header has {header!r:.300}")
        return mistakes


def _similar(name: str, titles: list[str], cutoff: float) -> str | None:
    bare = {_loose(split_unit(title)[0]): title for title in titles[:1000] if title}
    close = difflib.get_close_matches(_loose(name), bare, n=1, cutoff=cutoff)
    close += [title for title in bare if len(name) > 2 and _loose(name) in title]
    return bare[close[0]] if close else None
