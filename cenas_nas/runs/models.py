"""The trained networks of a run: what is known of each, and finding them again by name."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import attrs
import msgspec
import numpy as np
import torch
from torch import nn

from cenas_core import read_journal
from cenas_nas.data.shape import Shape
from cenas_nas.device import Hardware, seeded
from cenas_nas.files import read_checkpoint, read_json
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.folder import Folder
from cenas_nas.scoring.costs import COSTS, measure
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.spaces.architecture import Architecture, Cells, build
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.cells.cell import KINDS, Genotype
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.training.metrics import assess

TIMED_FOR = 0.25  # seconds


@attrs.frozen(kw_only=True)
class Model:
    """A trained network. `id` is its trial in the search; `val` and `test` hold each kind of accuracy."""

    id: int
    data: str
    recipe: str
    epochs: float  # as trained, which a time limit may have shortened
    params: int
    macs: int
    latency: float  # milliseconds
    size: int = 0  # bytes of the ONNX file
    ram: int = 0  # bytes of activations
    val: dict[str, float]
    test: dict[str, float]
    confusion: dict[str, Confusion] = attrs.field(factory=dict, repr=False)  # on val and test
    weights: str  # a file in the run's `models` folder
    blueprint: Blueprint | None = attrs.field(default=None, repr=False)  # or else a genotype and a plan
    genotype: Genotype | None = attrs.field(default=None, repr=False)
    plan: Plan | None = attrs.field(default=None, repr=False)
    pretrained: str | None = None  # the source of the weights that it inherited
    teacher: str | None = None  # that of the network that it learnt from

    @property
    def architecture(self) -> Architecture:
        return self.blueprint or Cells(self.genotype, self.plan)  # type: ignore[arg-type]

    @property
    def image(self) -> Shape:
        return self.architecture.image

    def card(self) -> dict[str, Any]:
        """Its architecture and the source of its weights, as plain data."""
        sources = {"pretrained": self.pretrained, "teacher": self.teacher}
        if self.genotype is None:
            return {"blueprint": msgspec.to_builtins(self.blueprint)} | sources
        cells = {kind: self.genotype.edges(kind) for kind in KINDS}
        return {"genotype": cells, "plan": msgspec.to_builtins(self.plan)} | sources


def costs_of(folder: Folder, architecture: Architecture, data: str) -> dict[str, Any]:
    device = folder.design.latency_device if Hardware.here().kind == "cuda" else "cpu"
    return measure(architecture, folder.description(data), COSTS, device, TIMED_FOR)


def trained(folder: Folder) -> list[Model]:
    """The best training of each trial on each data set, judged on validation images. The largest model is first."""
    models = [read_json(path, Model) for path in sorted(folder.models.glob("trial*.json"))]
    if isinstance(design := folder.design, CellDesign):  # format 1 keeps the plan in run.json alone
        models = [attrs.evolve(model, plan=design.tasks[folder.task(model.data)].plan) for model in models]
    models.sort(key=lambda model: (model.val[folder.design.metric], model.epochs))
    best = {(model.id, model.data): model for model in models}
    return sorted(best.values(), key=lambda model: (folder.task(model.data), -model.params, model.id))


def completed(folder: Folder, model: Model) -> Model:
    """Format 1 recorded no confusion matrix, and no cost of the exported file. They are measured now."""
    if model.confusion:
        return model
    parts = {part: folder.images(folder.task(model.data), part) for part in ("val", "test")}
    matrices = assess(load_network(folder, model), parts, torch.device("cpu"))["confusion"]
    confusion = msgspec.convert(matrices, dict[str, Confusion])
    return attrs.evolve(model, confusion=confusion, **costs_of(folder, model.architecture, model.data))


def load_network(folder: Folder, model: Model) -> nn.Module:
    """On the CPU, and ready to predict."""
    with seeded(0):
        network = build(model.architecture)
    network.load_state_dict(read_checkpoint(folder.models / model.weights)["model"])
    return network.eval()


def resolve(folder: Folder, model: str | int) -> int:
    """`best` has the highest validation accuracy of the trials trained so far, and `knee` the best trade-off."""
    if not folder.picks.exists():
        raise ValueError(f"The search in {folder.path} has not finished. Run the same `cenas-nas search` again.")
    models, metric, picks = trained(folder), folder.design.metric, read_json(folder.picks, list[int])
    if model == "knee":
        return (
            picks[0]
            if isinstance(folder.design, CellDesign) or not models
            else _knee(models, metric, folder.design.cost)
        )
    if model == "best":
        scores = {m.id: fmean(other.val[metric] for other in models if other.id == m.id) for m in models}
        sizes = {m.id: m.params for m in models}
        return max(scores, key=lambda id: (scores[id], -sizes[id]), default=picks[0])
    trials = len(read_journal(folder.journal).trials)
    if str(model).isdecimal() and int(model) < trials:
        return int(model)
    raise ValueError(f"model must be knee, best or a trial's id from 0 to {trials - 1}; got {model!r}.")


def _knee(models: Sequence[Model], metric: str, cost: str) -> int:
    """The model that lies furthest above the line from the cheapest and worst to the dearest and best."""
    points = np.array([(model.val[metric], np.log(getattr(model, cost))) for model in models])
    accuracy, expense = ((points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-9)).T
    return models[int(np.argmax(accuracy - expense))].id


def roles(folder: Folder) -> dict[str, int]:
    return {role: resolve(folder, role) for role in ("best", "knee")}


def lookup(folder: Folder, model: str | int, data: str | None) -> Model:
    id, name = resolve(folder, model), folder.design.tasks[folder.task(data)].name
    for found in trained(folder):
        if (found.id, found.data) == (id, name):
            return found
    raise ValueError(f"Trial {id} is not trained yet. Run: cenas-nas finetune {folder.path} --model {id}")


def find(folder: Folder, model: str | int, data: str | None) -> tuple[Model, nn.Module]:
    """A trained model and its network."""
    found = lookup(folder, model, data)
    return found, load_network(folder, found)
