"""The phases of a run. Each does only what the files in the folder show is still to do."""

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import msgspec

from cenas_core import read_journal, run
from cenas_core.files import write_whole
from cenas_nas.cluster.workers import Workers
from cenas_nas.data.split import PARTS
from cenas_nas.files import read_checkpoint, read_json, write_json
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.design import Task
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.jobs import Job, train_all
from cenas_nas.runs.ladder_design import LadderDesign
from cenas_nas.runs.models import Model, completed, costs_of, trained
from cenas_nas.scoring.mirroring import mirroring_is_harmless
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.spaces.architecture import Cells
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.training.teacher import make_teacher

MIRROR_TEST = 2.5  # times the length of a candidate's training
RESTART_RATE = 0.6  # of the learning rate, for a model that trains on


def train_supernets(folder: Folder, design: CellDesign, workers: Workers, deadline: float = math.inf) -> None:
    jobs = [
        Job(folder.supernet(index), index, Cells(None, task.supernet_plan), task.supernet_recipe, design.settings.seed)
        for index, task in enumerate(design.tasks)
    ]
    train_all(jobs, folder.supplies(["train"], workers.device), workers, "Supernet", deadline)


def settle_mirroring(folder: Folder, design: LadderDesign, workers: Workers) -> Folder:
    """Records in the design whether training mirrors the images."""
    recipe = attrs.evolve(design.short_recipe(design.typical, MIRROR_TEST), distillation=0, imitation=0)
    supplies = folder.supplies(["train", "val"], workers.device)
    mirror = workers.call(partial(mirroring_is_harmless, supplies, design.typical, recipe))
    task = Task(design.data.name, attrs.evolve(design.data, mirror=mirror))
    return Folder.create(folder.path, msgspec.structs.replace(design, tasks=[task], mirror_settled=True))


def fit_teacher(folder: Folder, network: ConvNet, workers: Workers, deadline: float = math.inf) -> None:
    images = folder.images(0, "train"), folder.images(0, "val")
    make = partial(make_teacher, network, *images, folder.design.balanced, workers.device, deadline - time.monotonic())
    write_whole(folder.teacher, workers.call(make))


def explore(folder: Folder, strategy: Any, workers: Workers, deadline: float = math.inf) -> list[int]:
    """Scores candidates, and returns the picks. However short the time, it scores enough to pick from."""
    design, supplies = folder.design, folder.supplies(folder.design.scored_on, workers.device)
    with (
        design.optimizer(strategy, folder.journal, supplies) as opt,
        workers.scorers(design.scorer(supplies)) as scorers,
    ):
        limit = max(deadline - time.monotonic(), 1e-3)
        run(opt, scorers, budget=design.budget, time_limit=None if limit == math.inf else limit)
        while not design.can_pick(opt) and (scored := len(opt.trials) - len(opt.pending)) < design.budget:
            run(opt, scorers, budget=min(scored + design.fewest, design.budget), progress=False)
            if len(opt.trials) - len(opt.pending) == scored:
                break
    if not (picks := design.pick(opt)):
        raise ValueError("No candidate met the limits. Start a run with wider limits, or with a larger budget.")
    return picks


def train_models(
    folder: Folder,
    ids: Sequence[int],
    name: str,
    epochs: float | None,
    workers: Workers,
    deadline: float = math.inf,
    *,
    round: int = 0,
    in_full: bool = False,
) -> list[Model]:
    """Trains these trials on each data set with the named recipe, or as much of that as is still to do.

    After round 0, each goes on from its best weights so far. With `in_full`, a training that a time limit shortened
    does not count as done.
    """
    design, trials, jobs = folder.design, read_journal(folder.journal).trials, {}
    best = {(model.id, folder.task(model.data)): folder.models / model.weights for model in trained(folder) if round}
    for id in ids:
        for task in range(len(design.tasks)):
            architecture = design.architecture(trials[id], task)
            recipe = design.recipe(architecture, task, name, epochs)
            path = folder.models / f"trial{id}-data{task}-{name}-{recipe.epochs:g}{f'-round{round}' * bool(round)}.pt"
            if in_full and _was_cut_short(path, recipe.epochs or 0):
                path = path.with_stem(f"{path.stem}-full")
            if not path.exists():
                path.with_suffix(".json").unlink(missing_ok=True)  # results without their weights
            if round:
                recipe = attrs.evolve(recipe, learning_rate=RESTART_RATE * recipe.learning_rate)
            seed = design.settings.seed + round
            jobs[id, task] = Job(path, task, architecture, recipe, seed, design.metric, best.get((id, task)))
    train_all(list(jobs.values()), folder.supplies(PARTS, workers.device), workers, "Training", deadline)
    return [_record(folder, id, name, job) for (id, _), job in jobs.items()]


def _was_cut_short(checkpoint: Path, epochs: float) -> bool:
    results = checkpoint.with_suffix(".json")
    return results.exists() and read_json(results, Model).epochs < 0.99 * epochs


def _record(folder: Folder, id: int, recipe: str, job: Job) -> Model:
    """The results of a finished job, which are written beside its checkpoint once."""
    path, architecture, design = job.checkpoint.with_suffix(".json"), job.architecture, folder.design
    source = design.pretrained if isinstance(design, LadderDesign) else None
    if isinstance(architecture, Blueprint):
        made_of: dict[str, Any] = {"blueprint": architecture, "pretrained": source if architecture.inherits else None}
    else:
        made_of = {"genotype": architecture.genotype, "plan": architecture.plan}
    if not path.exists():
        state, data = read_checkpoint(job.checkpoint), design.tasks[job.task].name
        model = Model(
            id=id,
            data=data,
            recipe=recipe,
            epochs=state["epochs"] + (read_json(job.earlier.with_suffix(".json"), Model).epochs if job.earlier else 0),
            val=state["val"],
            test=state["test"],
            confusion=msgspec.convert(state.get("confusion", {}), dict[str, Confusion]),
            weights=job.checkpoint.name,
            teacher=source if job.recipe.imitation else None,
            **costs_of(folder, architecture, data),
            **made_of,
        )
        write_json(path, model)
    return completed(folder, attrs.evolve(read_json(path, Model), **made_of))
