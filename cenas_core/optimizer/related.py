"""Earlier searches of similar problems, as evidence in this problem's coordinates."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import FARTHEST, Params, Space
from cenas_core.problem.variables import Array, Integer, Variable
from cenas_core.results.record import Record, read_journal

type Search = Record | str | os.PathLike[str]


def related_evidence(searches: Search | Iterable[Search] | None, problem: Problem, own: Path | None) -> list[Evidence]:
    """As the searches stand now. One that has no result yet is left out."""
    if searches is None:
        return []
    single = isinstance(searches, Record | str | os.PathLike) or not isinstance(searches, Iterable)
    listed: Any = [searches] if single else searches
    records = {record.path or id(record): record for record in map(_opened, listed)}
    if own in records:
        raise ValueError(f"related= lists this search's own journal, {own}, whose results count already; leave it out")
    return [evidence for record in records.values() if len(evidence := _translated(record, problem))]


def _opened(search: Any) -> Record:
    if isinstance(search, Record):
        return search
    if not isinstance(search, str | os.PathLike):
        raise TypeError(f"related= takes the paths of journals, or Optimizers, not {search!r:.80}")
    try:
        return read_journal(search)
    except (FileNotFoundError, IsADirectoryError, ValueError) as error:
        raise type(error)(f"related= takes the journals of earlier searches: {error}") from None


def _translated(record: Record, problem: Problem) -> Evidence:
    their_problem, (theirs, trials) = record.problem, record.evidence()
    who = f"the related search {record.path or record}"
    variables = _same_names(problem.space.names, their_problem.space.names)
    if not variables:
        raise ValueError(
            f"{who} shares no variable with this one: it has {their_problem.space.names!r:.300}, "
            f"and this has {problem.space.names!r:.300}. Give the same variables the same names"
        )
    objectives = _paired_objectives(problem, their_problem)
    if not objectives:
        raise ValueError(
            f"{who} has the objectives {list(their_problem.objectives)}, and this one {list(problem.objectives)}, "
            "so it is not clear which belong together. Give one of them the same name in both"
        )
    X = _coordinates(problem.space, variables, [trial.params for trial in trials])
    Y, deviation = np.full((len(X), problem.n_objectives), np.nan), np.zeros((len(X), problem.n_objectives))
    for ours, their in objectives.items():
        j, k = list(problem.objectives).index(ours), list(their_problem.objectives).index(their)
        deviation[:, j] = theirs.deviation[:, k]
        if _plain(ours) == _plain(their) or problem.is_target[j]:  # the same quantity, under our goal
            values = theirs.Y[:, k] * their_problem.signs[k] + their_problem.targets[k]
            Y[:, j] = (values - problem.targets[j]) * problem.signs[j]
        else:  # such as an error for an accuracy: what was better there is taken to be better here
            Y[:, j] = their_problem.minimised(theirs.Y)[:, k]
    outcomes = _same_names(list(problem.constraints), their_problem.outcomes)
    results = [trial.values for trial in trials]
    renamed = [{ours: result[their] for ours, their in outcomes.items() if their in result} for result in results]
    return Evidence(X, Y, problem.arrays(renamed)[1], deviation, theirs.failed, theirs.complete)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _same_names(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """Their name for each of ours that they have, whatever its case and punctuation."""
    spare = {_plain(name): name for name in theirs if name not in ours}
    return {
        name: name if name in theirs else spare[_plain(name)]
        for name in ours
        if name in theirs or _plain(name) in spare
    }


def _paired_objectives(problem: Problem, theirs: Problem) -> dict[str, str]:
    """By name. If as many are left on each side, those pair up in their order: by direction first, if those agree."""
    pairs = _same_names(list(problem.objectives), list(theirs.objectives))
    our_rest = [name for name in problem.objectives if name not in pairs]
    their_rest = [name for name in theirs.objectives if name not in pairs.values()]
    if len(our_rest) != len(their_rest):
        return pairs
    if sorted(str(problem.objectives[n]) for n in our_rest) == sorted(str(theirs.objectives[n]) for n in their_rest):
        our_rest.sort(key=lambda name: str(problem.objectives[name]))
        their_rest.sort(key=lambda name: str(theirs.objectives[name]))
    return pairs | dict(zip(our_rest, their_rest, strict=True))


def _coordinates(space: Space, variables: dict[str, str], points: list[Params]) -> Array:
    """NaN where their point does not say what a variable of ours was, or has a choice that ours lacks."""
    X = np.full((len(points), len(space)), np.nan)
    translated: list[Params] = [{} for _ in points]
    for name in space.parents_first:
        variable, j = space.variables[name], space.names.index(name)
        parents_known = ~np.isnan(X[:, [space.names.index(parent) for parent in variable.when]]).any(axis=1)
        for row, (theirs, ours) in enumerate(zip(points, translated, strict=True)):
            if parents_known[row] and not space.exists(name, ours):
                X[row, j] = space.rest[j]
            elif variables.get(name) in theirs:
                with suppress(TypeError, ValueError):
                    ours[name] = _our_value(variable, theirs[variables[name]])
        if rows := [row for row, ours in enumerate(translated) if name in ours]:
            X[rows, j] = variable.encode([translated[row][name] for row in rows])
    return X.clip(space.low - FARTHEST * space.width, space.high + FARTHEST * space.width)


def _our_value(variable: Variable, value: Any) -> Any:
    """Raises if the variable has nothing like it."""
    if isinstance(variable, Integer) and isinstance(value, float):
        value = round(value)
    return variable.check(value, strict=False)
