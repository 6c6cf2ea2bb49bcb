"""The whole job: read the images, search, pick networks of several sizes, and train them."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from cenas_core import read_journal
from cenas_nas.cluster.workers import Clock, Workers
from cenas_nas.data.sources import DataSpec
from cenas_nas.files import read_json, write_json
from cenas_nas.runs import phases
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.folder import Folder, locked
from cenas_nas.runs.models import Model, completed, roles, trained
from cenas_nas.runs.settings import PRESETS, one_of, read_device, read_time
from cenas_nas.runs.start import open_run, read_settings
from cenas_nas.runs.summary import details, front_table, models_table, write_page
from cenas_nas.spaces.convnet import ConvNet

SUPERNET_SHARE, TEACHER_SHARE, SEARCH_SHARE = 0.35, 0.1, 0.2  # of the time that is left when the phase begins
EXPECTED = "Here accuracy is the true class's mean probability, with the supernet's weights. It only ranks.\n"


@attrs.frozen
class Round:
    """One training of all the picks. A later round goes on from the weights of the earlier ones."""

    seconds: float | None
    epochs: float | None
    finished: bool = False


def search(
    data: DataSpec | Sequence[DataSpec],
    out: str | os.PathLike[str],
    *,
    preset: str | None = None,
    time: str | float | None = None,
    device: str | None = None,
    ray: str | bool = True,
    workers: int | None = None,
    **options: Any,
) -> list[Model]:
    """Searches architectures for the images in `data`, and returns the trained picks. The same call resumes.

    `data` is a name, a folder, an .npz file or a torch Dataset; a list of them gives an accuracy objective for each.
    `options` are the fields of `Settings`. `ray` is the address of a cluster, True for a private one, or False to work
    in this process. `time`, `device`, `ray` and `workers` may change when a run resumes, and a longer `time` than
    before trains the picks of a finished run on.
    """
    clock, path = Clock(read_time(time)), Path(out).expanduser()
    options = (PRESETS[one_of(preset, "preset", PRESETS)] if preset else {}) | options
    specs: Any = data if isinstance(data, list | tuple) else [data]
    settings = read_settings(path, options, len(specs))
    strategy = options.get("strategy") or settings.strategy
    with locked(path), Workers(ray, workers, clock.seconds, read_device(device)) as pool:
        folder, network = open_run(path, specs, settings, strategy, pool, clock.seconds)
        folder = _lay_groundwork(folder, network, pool, clock)
        if not folder.picks.exists():
            write_json(folder.picks, phases.explore(folder, strategy, pool, clock.after(SEARCH_SHARE)))
        if isinstance(folder.design, CellDesign):
            print(f"\n{front_table(read_journal(folder.journal))}\n{EXPECTED * (settings.scorer == 'supernet')}")
        picks = read_json(folder.picks, list[int])
        _train_a_round(folder, picks, pool, clock)
        models = [completed(folder, model) for model in trained(folder)]
        write_page(folder, models)
    print(f"\n{models_table(folder, models)}\n\n{details(folder, models, roles(folder)['best'])}\n")
    print(f"The report: {folder.report}")
    print(f"To train them on, run the same command with {'' if time is None else 'a longer '}--time.")
    print(f"To ship one: cenas-nas export {path} --model best --to FOLDER")
    return [model for id in picks for model in models if model.id == id]


def _lay_groundwork(folder: Folder, network: ConvNet | None, workers: Workers, clock: Clock) -> Folder:
    """What candidates inherit from, and how their images are augmented."""
    design = folder.design
    if isinstance(design, CellDesign):
        if design.settings.scorer == "supernet" and not folder.picks.exists():
            phases.train_supernets(folder, design, workers, clock.after(SUPERNET_SHARE))
        return folder
    if not design.mirror_settled:
        folder = phases.settle_mirroring(folder, design, workers)
        if folder.design.tasks[0].data.mirror:
            print("Mirrored images seem to keep their class, so training mirrors them. --no-mirror forbids that.")
    if network:
        phases.fit_teacher(folder, network, workers, clock.after(TEACHER_SHARE))
    return folder


def _train_a_round(folder: Folder, picks: Sequence[int], workers: Workers, clock: Clock) -> None:
    """Finishes the last round, or begins another if there is more time than the last one had."""
    design, seconds = folder.design, clock.seconds if clock.seconds < math.inf else None
    rounds = read_json(folder.rounds, list[Round]) if folder.rounds.exists() else []
    if not rounds or (rounds[-1].finished and (seconds or 0) > (rounds[-1].seconds or 0)):
        rounds.append(Round(seconds, design.epochs(timed=bool(seconds))))
        write_json(folder.rounds, rounds)
    last = rounds[-1]
    if last.seconds and not seconds and last.epochs != design.epochs(timed=False):  # they were meant to fill the time
        clock = Clock(last.seconds)
    phases.train_models(
        folder, picks, design.settings.recipe, last.epochs, workers, clock.after(1), round=len(rounds) - 1
    )
    if not last.finished:
        write_json(folder.rounds, [*rounds[:-1], attrs.evolve(last, finished=True)])
