"""The trained models of a run, as they are now."""

import os
from json import dumps
from pathlib import Path

from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import Model, completed, lookup, roles, trained
from cenas_nas.runs.summary import as_plain_data, details, models_table


def models(run: str | os.PathLike[str], model: str | int = "best", *, json: bool = False) -> list[Model]:
    """Prints and returns the best training of each trial. The text also says how `model` does on each class."""
    folder = Folder.open(Path(run).expanduser())
    found = [completed(folder, each) for each in trained(folder)]
    if json:
        named = roles(folder) if found else {}
        print(dumps([as_plain_data(folder, each, named) for each in found]))
    elif found:
        shown = details(folder, found, lookup(folder, model, None).id)
        print(f"{models_table(folder, found)}\n\n{shown}")
    else:
        print(f"{folder.path} has no trained model yet. The same `cenas-nas search` goes on from where it stopped.")
    return found
