"""The whole job: read the images, train the supernet, search, pick three networks and fine-tune them."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from cenas_core import Record, read_journal, run
from cenas_core.report import write_report
from cenas_nas.cluster.workers import Clock, Workers
from cenas_nas.data.prepared import describe, store, survey
from cenas_nas.data.sources import DataSpec, open_source
from cenas_nas.files import read_json, write_json
from cenas_nas.runs.design import Design
from cenas_nas.runs.folder import Folder, holds_run, locked
from cenas_nas.runs.jobs import Job, train_all
from cenas_nas.runs.models import PICKS, Model, pick, roles, train_models
from cenas_nas.runs.settings import PRESETS, SECONDS, Settings, amount, one_of
from cenas_nas.runs.sizing import MEANS
from cenas_nas.runs.tables import front_table, models_table
from cenas_nas.scoring.scorers import Panel, Scorer, TrainingFreeScorer
from cenas_nas.spaces.cells.drawing import draw

SUPERNET_SHARE, SEARCH_SHARE = 0.35, 0.2  # of the time that is left when the phase begins
EXPECTED = "Here accuracy is the true class's mean probability, with the supernet's weights. It only ranks.\n"


def search(
    data: DataSpec | Sequence[DataSpec],
    out: str | os.PathLike[str],
    *,
    preset: str | None = None,
    time: str | float | None = None,
    ray: str | bool = True,
    workers: int | None = None,
    **options: Any,
) -> list[Model]:
    """Searches architectures for the images in `data`, and returns the fine-tuned picks. The same call resumes.

    `data` is a name, a folder, an .npz file or a torch Dataset; a list of them gives an accuracy objective for each.
    `options` are the fields of `Settings`. `ray` is the address of a cluster, True for a private one, or False to work
    in this process. `time`, `ray` and `workers` may change when a run resumes.
    """
    clock = Clock(math.inf if time is None else amount(time, "time", SECONDS))
    options = (PRESETS[one_of(preset, "preset", PRESETS)] if preset else {}) | options
    settings, path = Settings(**options), Path(out).expanduser()
    strategy = options.get("strategy") or settings.strategy
    specs: Any = data if isinstance(data, list | tuple) else [data]
    holds_run(path)
    with locked(path), Workers(ray, workers, clock.seconds) as pool:
        folder = _prepare(path, specs, settings, strategy, pool)
        if not folder.picks.exists():
            if settings.scorer == "supernet":
                train_supernets(folder, pool, clock.after(SUPERNET_SHARE))
            write_json(folder.picks, pick(explore(folder, strategy, pool, clock.after(SEARCH_SHARE))))
        note = EXPECTED * (settings.scorer == "supernet" and folder.design.tasks[0].score_expected)
        print(f"\n{front_table(read_journal(folder.journal))}\n{note}", flush=True)
        ids = read_json(folder.picks, list[int])
        models = train_models(folder, ids, settings.recipe, settings.epochs, pool, clock.after(1))
    figures = {f"Trial {model.id}": draw(model.genotype) for model in models}
    write_report(folder.journal, folder.report, figures=figures, title=f"Architecture search: {path.resolve().name}")
    table = models_table(models, folder.design.metric, roles(folder))
    print(f"\nThe picks, fine-tuned:\n{table}\n\nThe front and the picked cells: {folder.report}")
    if clock.seconds < math.inf:
        print(f"--time may have cut those epochs short. To train in full: cenas-nas finetune {path} --model best")
    print(f"To ship one: cenas-nas export {path} --model best --to FOLDER")
    return models


def _prepare(path: Path, data: Sequence[DataSpec], settings: Settings, strategy: Any, workers: Workers) -> Folder:
    """Everything that can be refused is refused here, before the run is recorded."""
    if not data:
        raise ValueError("data is an empty list. Give a name, a folder, an .npz file or a Dataset.")
    if folder := Folder.open(path) if holds_run(path) else None:
        folder.require_settings(settings)
    surveys = [survey(open_source(spec), settings.image_size) for spec in data]
    if folder:
        folder.require_data([found.fingerprint for found in surveys])
        print(f"Resuming the run in {path}")
    else:
        hardware = workers.hardware()
        largest = MEANS[hardware.kind].image_side
        descriptions = [describe(found, settings.image_size, largest, settings.mirror) for found in surveys]
        design = Design.fit(settings, descriptions, hardware)
        design.check(strategy)
        folder = Folder.create(path, design)
    print(folder.design, flush=True)
    for index, (found, task) in enumerate(zip(surveys, folder.design.tasks, strict=True)):
        store(found, task.data, folder.data(index))
    return folder


def train_supernets(folder: Folder, workers: Workers, deadline: float = math.inf) -> None:
    tasks, seed = list(enumerate(folder.design.tasks)), folder.design.settings.seed
    jobs = [Job(folder.supernet(i), i, task.supernet_plan, task.supernet_recipe, seed) for i, task in tasks]
    train_all(jobs, {(i, "train"): folder.images(i, "train") for i, _ in tasks}, workers, "Supernet", deadline)


def scorer_setup(folder: Folder) -> partial[Panel]:
    """Builds a run's scorer from what it carries, so each worker gets the weights and the images once."""
    design, members = folder.design, []
    for index, task in enumerate(design.tasks):
        images = folder.images(index, "val").sample(task.score_images)
        build: partial[Any] = partial(TrainingFreeScorer, images, task.supernet_plan)
        if design.settings.scorer == "supernet":
            weights, precision = folder.supernet(index).read_bytes(), design.hardware.precision
            build = partial(
                Scorer, weights, images, task.supernet_plan, precision, task.score_batch, task.score_expected
            )
        members.append((build, design.outcomes(task)))
    return partial(Panel, members)


def explore(folder: Folder, strategy: Any, workers: Workers, deadline: float = math.inf) -> Record:
    """However short the time, it scores enough architectures to pick from."""
    budget = folder.design.budget
    with (
        folder.design.optimizer(strategy, folder.journal) as opt,
        workers.scorers(scorer_setup(folder), folder.design.hardware) as scorers,
    ):
        limit = max(deadline - monotonic(), 1e-3)
        run(opt, scorers, budget=budget, time_limit=None if limit == math.inf else limit)
        if len(opt.trials) < min(PICKS, budget):
            run(opt, scorers, budget=min(PICKS, budget))
    return opt
