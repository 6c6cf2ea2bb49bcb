"""Which column of a file holds what, under our names or those of Optuna's `trials_dataframe()`."""

import difflib
import re
import unicodedata

from cenas_core.cli.sheet import as_cell, tidy
from cenas_core.problem.definition import Problem
from cenas_core.results.table import own_column

PREFIXES = ("params_", "values_", "value_", "user_attrs_", "system_attrs_constraints:")


def _loose(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", title).casefold()).strip("_'#")


class Columns:
    def __init__(self, problem: Problem) -> None:
        names = [*problem.space.names, *problem.outcomes]
        self.status = own_column("status", names)
        self._needed = [*(n for n, v in problem.space.variables.items() if not v.when), *problem.told]
        self._exact = {tidy(title): name for name in names for title in (as_cell(name), name)}
        # Other spellings count only for a name that has no column under a better one.
        loose = {_loose(name): name for name in [self.status, *names]}
        prefixed = {_loose(prefix + name): name for prefix in PREFIXES for name in names}
        optuna = {f"values_{i}": name for i, name in enumerate(problem.objectives)} | {"state": self.status}
        if problem.n_objectives == 1:
            optuna["value"] = next(iter(problem.objectives))
        self._spellings = [loose, prefixed, optuna]
        self._objectives = problem.n_objectives

    def _match(self, header: list[str]) -> dict[str, list[int]]:
        titles = dict(enumerate(map(tidy, header)))
        found: dict[str, list[int]] = {}
        for spellings in [self._exact, *self._spellings]:
            taken = set(found)
            for j, title in list(titles.items()):
                name = spellings.get(title if spellings is self._exact else _loose(title))
                if name is not None and name not in taken:
                    found.setdefault(name, []).append(j)
                    del titles[j]
        return found

    def score(self, row: list[str]) -> int:
        """How much this row looks like the header."""
        return len(self._match(row))

    def locate(self, header: list[str]) -> dict[str, int]:
        """The column of each name that has one. Raises if one that is needed has none, or any has two."""
        found = self._match(header)
        for name, columns in found.items():
            if len(columns) > 1:
                raise ValueError(f"columns {columns[0] + 1} and {columns[1] + 1} both hold {name!r}; keep one")
        used = {columns[0] for columns in found.values()}
        spare = [tidy(title) for j, title in enumerate(header) if j not in used]
        for name in self._needed:
            if name not in found:
                close = difflib.get_close_matches(name, spare[:1000], n=1, cutoff=0.5)
                close += [title for title in spare if _loose(name) in _loose(title)]
                hint = f"is it {close[0]!r:.80}? Rename that" if close else f"the header has {header!r:.300}"
                raise ValueError(f"no column is named {name!r}; {hint}")
        if f"values_{self._objectives}" in spare and "values_0" not in spare:
            raise ValueError("the study has more objectives than this search; rename its values_ columns to say which")
        return {name: columns[0] for name, columns in found.items()}
