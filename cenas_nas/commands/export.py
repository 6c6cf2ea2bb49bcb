"""A trained model as files that run without cenas."""

import json
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import attrs
import onnxscript  # noqa: F401  (torch.onnx needs it, and a failure here comes with the command that installs it)
import torch
from torch import Tensor, nn

from cenas_core.files import write_whole, written_aside
from cenas_nas.data import pictures
from cenas_nas.data.prepared import Description
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import Model, find
from cenas_nas.spaces.cells.cell import KINDS
from cenas_nas.spaces.cells.network import Network


class Normalised(nn.Module):
    """A network that takes N×C×H×W images with values from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, data: Description) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(data.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(data.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.std)


def export(
    run: str | os.PathLike[str], model: str | int = "best", *, to: str | os.PathLike[str], data: str | None = None
) -> Path:
    """Writes model.onnx, model.pt2, model.json and preprocess.py into the folder `to`.

    `data` names the data set, in a run that had several.
    """
    folder, target = Folder.open(Path(run).expanduser()), Path(to).expanduser()
    found, network = find(folder, model, data)
    description = next(task.data for task in folder.design.tasks if task.name == found.data)
    files = [target / name for name in ("model.onnx", "model.pt2", "preprocess.py")]
    if not _is_export(target) and (taken := [path for path in (*files, target / "model.json") if path.exists()]):
        raise ValueError(f"{taken[0]} exists and is not from an earlier export. Choose another folder.")
    card = json.dumps(_card(found, network, description), indent=2, ensure_ascii=False)
    example, batch = torch.zeros(2, *description.shape), {0: torch.export.Dim("batch")}
    program = torch.export.export(Normalised(network, description).eval(), (example,), dynamic_shapes=[batch])
    onnx = _to_onnx(program)
    onnx.model.metadata_props["model.json"] = card
    write_whole(target / "model.json", card.encode())
    with written_aside(files[0]) as aside:
        onnx.save(aside, external_data=False)
    with written_aside(files[1]) as aside:
        torch.export.save(program, aside, extra_files={"model.json": card})
    write_whole(files[2], Path(pictures.__file__).read_bytes())
    metric = folder.design.metric
    print(f"Trial {found.id}, {found.params:,} parameters, test {metric} {found.test[metric]:.2%}: {target}")
    return target


def _is_export(target: Path) -> bool:
    return (target / "model.json").is_file() and b'"made_by": "cenas"' in (target / "model.json").read_bytes()


def _to_onnx(program: torch.export.ExportedProgram) -> Any:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it would put this machine's paths into both files
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        names: dict[str, Any] = {"input_names": ["images"], "output_names": ["logits"]}
        return torch.onnx.export(program, dynamic_shapes=[{0: "batch"}], dynamo=True, verbose=False, **names)


def _card(model: Model, network: Network, data: Description) -> dict[str, Any]:
    return {
        "made_by": "cenas",
        "classes": data.classes,
        "input": "float32, batch × channels × height × width, from 0 to 1; the model normalises it",
        "output": "logits, batch × classes",
        "preprocessing": {"shape": data.shape, "black": data.black, "white": data.white},
        "genotype": {kind: model.genotype.edges(kind) for kind in KINDS},
        "plan": attrs.asdict(network.plan),
        "params": model.params,
        "macs": model.macs,
        "val": model.val,
        "test": model.test,
    }
