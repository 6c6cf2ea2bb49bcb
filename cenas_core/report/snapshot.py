"""What a figure takes: a search in any form, which it reads at one moment."""

import os

from cenas_core.results.record import Record, read_journal
from cenas_core.results.standings import Snapshot

Search = Record | Snapshot | str | os.PathLike[str]


def snapshot(search: Search) -> Snapshot:
    if isinstance(search, str | os.PathLike):
        search = read_journal(search)
    if not isinstance(search, Record | Snapshot):
        raise TypeError(f"give an Optimizer, or the path of its journal, not {search!r:.80}")
    return search if isinstance(search, Snapshot) else search.snapshot()
