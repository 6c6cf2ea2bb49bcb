"""The start of a run, or of its resumption. Everything that can be refused is refused before the run is recorded."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from cenas_nas.cluster.workers import Workers
from cenas_nas.data.prepared import Description, Survey, describe, store, survey
from cenas_nas.data.sources import DataSpec, open_source
from cenas_nas.device import Hardware
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.folder import Folder, holds_run
from cenas_nas.runs.ladder_design import LadderDesign
from cenas_nas.runs.rungs import SMALLEST_PRETRAINED_SIDE, input_sides
from cenas_nas.runs.settings import Settings
from cenas_nas.runs.skeleton import MEANS
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.spaces.family import side_of, with_side
from cenas_nas.spaces.pretrained import reading

STORED_SIDE = {"cpu": 176, "mps": 176, "cuda": 224}  # at most, of the images from which a ladder's inputs are cut


def read_settings(path: Path, options: Mapping[str, Any], data_sets: int) -> Settings:
    """A run of cells resumes as one, whether or not its command names the space."""
    of_cells = holds_run(path) and isinstance(Folder.open(path).design, CellDesign)
    settings = Settings.given(options, needs_cells=of_cells or data_sets > 1)
    if not data_sets:
        raise ValueError("data is an empty list. Give a name, a folder, an .npz file or a Dataset.")
    if data_sets > 1 and settings.space != "cells":
        raise ValueError("Only the space cells searches several data sets at once. Leave out space, or give one.")
    return settings


def open_run(
    path: Path, data: Sequence[DataSpec], settings: Settings, strategy: Any, workers: Workers, seconds: float
) -> tuple[Folder, ConvNet | None]:
    """The folder with its images stored, and the pretrained network if the run still has to make its teacher."""
    if folder := Folder.open(path) if holds_run(path) else None:
        folder.require_settings(settings)
        hardware = rejoin(folder, workers)
    else:
        hardware = workers.call(partial(Hardware.tested, workers.device))
    surveys = [survey(open_source(spec), settings.image_size) for spec in data]
    network = None
    if folder:
        folder.require_data([found.fingerprint for found in surveys])
        print(f"Resuming the run in {path}")
        if isinstance(folder.design, LadderDesign) and folder.design.pretrained and not folder.teacher.exists():
            network = _adapted(reading.load(settings.pretrained or reading.DEFAULT), folder.design.data, settings)
    else:
        design: CellDesign | LadderDesign
        if settings.space == "cells":
            largest = MEANS[hardware.kind].image_side
            design = CellDesign.fit(settings, [_described(found, settings, largest) for found in surveys], hardware)
        else:
            design, network = _ladder(surveys[0], settings, hardware, seconds)
        design.check(strategy)
        folder = Folder.create(path, design)
    print(f"Device: {hardware.name}, {hardware.precision}\n{folder.design}", flush=True)
    for index, (found, task) in enumerate(zip(surveys, folder.design.tasks, strict=True)):
        store(found, task.data, folder.data(index))
    return folder, network


def rejoin(folder: Folder, workers: Workers) -> Hardware:
    """On a cluster, a run waits for the kind of device that it began with. Here, it takes what there is."""
    if workers.local:
        return Hardware.tested(workers.device)
    workers.device = workers.device or folder.design.hardware.kind
    return folder.design.hardware


def _described(found: Survey, settings: Settings, largest: int) -> Description:
    return describe(found, settings.image_size, largest, settings.mirror)


def _ladder(
    found: Survey, settings: Settings, hardware: Hardware, seconds: float
) -> tuple[LadderDesign, ConvNet | None]:
    data = _described(found, settings, STORED_SIDE[hardware.kind])
    pretrained = _pretrained(settings, data)
    network = _adapted(pretrained, data, settings) if pretrained else None
    whole, source = (network.blueprint, pretrained.source) if network and pretrained else (None, None)
    settled = settings.mirror is not None or found.source.mirror is not None
    return LadderDesign.fit(settings, data, hardware, whole, source, seconds, settled), network


def _pretrained(settings: Settings, data: Description) -> reading.Pretrained | None:
    """Unless they are asked for, pretrained weights are not fetched for images too small to gain from them."""
    asked = settings.pretrained or settings.space == "pretrained"
    if settings.space == "stages" or settings.pretrained == "none":
        return None
    if not asked and side_of(data.shape) < SMALLEST_PRETRAINED_SIDE:
        return None
    try:
        return reading.load(settings.pretrained or reading.DEFAULT)
    except reading.Unreachable as error:
        advice = "To use pretrained weights without a network, give their file to --pretrained"
        if settings.space == "pretrained":
            raise ValueError(f"{error} {advice}.") from error
        print(f"{error} The search goes on from scratch. {advice}, in a new run.", flush=True)
        return None


def _adapted(pretrained: reading.Pretrained, data: Description, settings: Settings) -> ConvNet:
    """It takes the largest input that its parts may have when memory is no limit."""
    sides = input_sides(data.shape, attrs.evolve(settings, max_ram=None), "cpu", pretrained=True)
    return reading.for_data(pretrained.model, attrs.evolve(data, shape=with_side(data.shape, max(sides))))
