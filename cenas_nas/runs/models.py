"""The trained networks of a run: picking them from the front, fine-tuning them, and finding them again by name."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import attrs
import numpy as np

from cenas_core import Record, read_journal, trade_off
from cenas_nas.scoring import latency
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.cost import count
from cenas_nas.device import Hardware, seeded
from cenas_nas.files import read_checkpoint, read_json, write_json
from cenas_nas.runs.folder import Folder, locked
from cenas_nas.runs.jobs import Job, train_all
from cenas_nas.spaces.cells.network import Network
from cenas_nas.runs.settings import SECONDS, Settings, amount
from cenas_nas.data.split import PARTS
from cenas_nas.runs.tables import models_table
from cenas_nas.cluster.workers import Clock, Workers

PICKS = 3


@attrs.frozen
class Model:
    """A trained network. `id` is its trial in the search; `val` and `test` hold each kind of accuracy."""

    id: int
    data: str
    genotype: Genotype
    recipe: str
    epochs: float  # as trained, which a time limit may have shortened
    params: int
    macs: int
    latency: float
    val: dict[str, float]
    test: dict[str, float]
    weights: str  # a file in the run's `models` folder


def pick(record: Record) -> list[int]:
    """Trade-off analysis: the knee, the best on the first objective, and then the best trade-offs left on the front."""
    front, problem = record.front(), record.problem
    scores = trade_off(problem.signs * np.array([[t.values[name] for name in problem.objectives] for t in front]))
    trials = [record.knee(), front[0], *(front[index] for index in np.argsort(-scores, kind="stable"))]
    done = (trial for trial in record.trials if trial.status == "done")
    trials += sorted(done, key=lambda trial: -trial.values[next(iter(problem.objectives))])  # for a front of one or two
    return list(dict.fromkeys(trial.id for trial in trials))[:PICKS]


def train_models(
    folder: Folder,
    ids: Sequence[int],
    name: str,
    epochs: float | None,
    workers: Workers,
    deadline: float = math.inf,
    in_full: bool = False,
) -> list[Model]:
    """Trains these trials on each data set with the named recipe, or as much of that as is still to do.

    With `in_full`, a training that a time limit shortened does not count as done.
    """
    design, trials, jobs = folder.design, read_journal(folder.journal).trials, {}
    for id in ids:
        for index, task in enumerate(design.tasks):
            recipe, genotype = design.recipe(task, name, epochs), Genotype.from_params(trials[id].params)
            inherits = recipe.inherit and task.plan == task.supernet_plan and design.settings.scorer == "supernet"
            path = folder.models / f"trial{id}-data{index}-{name}-{recipe.epochs:g}.pt"
            earlier = path.with_suffix(".json")
            if in_full and earlier.exists() and read_json(earlier, Model).epochs < 0.99 * (recipe.epochs or 0):
                path = path.with_stem(f"{path.stem}-full")
            if not path.exists():
                path.with_suffix(".json").unlink(missing_ok=True)  # results without their weights
            supernet = folder.supernet(index) if inherits else None
            jobs[id, index] = Job(path, index, task.plan, recipe, design.settings.seed, genotype, supernet)
    parts = {(index, part): folder.images(index, part) for index in range(len(design.tasks)) for part in PARTS}
    train_all(list(jobs.values()), parts, workers, "Fine-tuning", deadline)
    return [_summary(folder, id, name, job) for (id, _), job in jobs.items()]


def _summary(folder: Folder, id: int, recipe: str, job: Job) -> Model:
    path = job.checkpoint.with_suffix(".json")
    if not path.exists() and job.genotype:
        state, name = read_checkpoint(job.checkpoint), folder.design.tasks[job.task].name
        device = "cpu" if Hardware.here().kind == "cpu" else folder.design.latency_device
        costs = *count(job.genotype, job.plan), round(latency.measure([job.genotype], job.plan, device)[0], 3)
        scores = state["val"], state["test"]
        write_json(path, Model(id, name, job.genotype, recipe, state["epochs"], *costs, *scores, job.checkpoint.name))
    return read_json(path, Model)


def trained(folder: Folder) -> list[Model]:
    """The best training of each trial on each data set, judged on validation images."""
    models = [read_json(path, Model) for path in sorted(folder.models.glob("trial*.json"))]
    models.sort(key=lambda model: model.val[folder.design.metric])
    return sorted(
        {(model.id, model.data): model for model in models}.values(), key=lambda model: (model.id, model.data)
    )


def resolve(folder: Folder, model: str | int) -> int:
    """`knee` is that of the front. `best` has the highest validation accuracy of the trials trained so far."""
    if not folder.picks.exists():
        raise ValueError(f"The search in {folder.path} has not finished. Run the same `cenas-nas search` again.")
    record, models = read_journal(folder.journal), trained(folder)
    if model == "knee":
        return read_json(folder.picks, list[int])[0]
    if model == "best":
        scores = {m.id: fmean(o.val[folder.design.metric] for o in models if o.id == m.id) for m in models}
        sizes = {m.id: m.params for m in models}
        return max(scores, key=lambda id: (scores[id], -sizes[id]), default=record.front()[0].id)
    if str(model).isdecimal() and int(model) < len(record.trials):
        return int(model)
    raise ValueError(f"model must be knee, best or a trial's id from 0 to {len(record.trials) - 1}; got {model!r}.")


def roles(folder: Folder) -> dict[str, int]:
    return {role: resolve(folder, role) for role in ("best", "knee")}


def find(folder: Folder, model: str | int, data: str | None) -> tuple[Model, Network]:
    """A trained model and its network, on the CPU and ready to predict."""
    id, tasks = resolve(folder, model), {task.name: task for task in folder.design.tasks}
    task = folder.design.tasks[0] if data is None else tasks.get(data)
    if task is None:
        raise ValueError(f"data must be one of {', '.join(tasks)}; got {data!r}.")
    for found in trained(folder):
        if (found.id, found.data) == (id, task.name):
            with seeded(0):
                network = Network(found.genotype, task.plan)
            network.load_state_dict(read_checkpoint(folder.models / found.weights)["model"])
            return found, network.eval()
    raise ValueError(f"Trial {id} is not trained yet. Run: cenas-nas finetune {folder.path} --model {id}")


def finetune(
    run: str | os.PathLike[str],
    model: str | int = "best",
    *,
    recipe: str | None = None,
    epochs: float | None = None,
    time: str | float | None = None,
    ray: str | bool = True,
    workers: int | None = None,
) -> list[Model]:
    """Trains any trial of a finished search, or a pick with another recipe. Returns its model for each data set.

    Earlier trainings are kept, and `export` takes the one that validates best. The same call resumes.
    """
    clock = Clock(math.inf if time is None else amount(time, "time", SECONDS))
    folder = Folder.open(Path(run).expanduser())
    made_with = folder.design.settings
    chosen = Settings(
        recipe=recipe or made_with.recipe, epochs=epochs if recipe or epochs is not None else made_with.epochs
    )
    with locked(folder.path), Workers(ray, workers, clock.seconds) as pool:
        ids = [resolve(folder, model)]
        models = train_models(folder, ids, chosen.recipe, chosen.epochs, pool, clock.after(1), in_full=time is None)
    print(models_table(models, folder.design.metric, roles(folder)))
    return models
