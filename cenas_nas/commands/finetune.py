"""One more training in a finished search."""

import os
from pathlib import Path

from cenas_nas.cluster.workers import Clock, Workers
from cenas_nas.runs.folder import Folder, locked
from cenas_nas.runs.models import Model, completed, resolve, trained
from cenas_nas.runs.phases import train_models
from cenas_nas.runs.settings import Settings, read_device, read_time
from cenas_nas.runs.start import rejoin
from cenas_nas.runs.summary import details, models_table, write_page


def finetune(
    run: str | os.PathLike[str],
    model: str | int = "best",
    *,
    recipe: str | None = None,
    epochs: float | None = None,
    time: str | float | None = None,
    device: str | None = None,
    ray: str | bool = True,
    workers: int | None = None,
) -> list[Model]:
    """Trains any trial of a finished search, or a pick with another recipe. Returns its model for each data set.

    Earlier trainings are kept, and `export` takes the one that validates best. The same call resumes.
    """
    clock = Clock(read_time(time))
    folder = Folder.open(Path(run).expanduser())
    made_with = folder.design.settings
    if not recipe and epochs is None:
        epochs = made_with.epochs
    chosen = Settings(recipe=recipe or made_with.recipe, epochs=epochs)
    with locked(folder.path), Workers(ray, workers, clock.seconds, read_device(device)) as pool:
        rejoin(folder, pool)
        id = resolve(folder, model)
        models = train_models(folder, [id], chosen.recipe, chosen.epochs, pool, clock.after(1), in_full=time is None)
        write_page(folder, [completed(folder, each) for each in trained(folder)])
    print(f"{models_table(folder, models)}\n\n{details(folder, models, id)}")
    return models
