"""The folder of an export. Each figure on its card is measured on the file that it describes."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from cenas_core.files import write_whole
from cenas_nas.data import pictures
from cenas_nas.data.prepared import Description, Images
from cenas_nas.shipping.card import CARD, INT8, ONNX, PREPROCESS, PROGRAM, as_json, read_card, usage
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.shipping.costs import latencies, peak_ram
from cenas_nas.shipping.graph import Normalised, to_onnx
from cenas_nas.shipping.int8 import CALIBRATION_IMAGES, quantise
from cenas_nas.shipping.nodes import IR_VERSION, OPSET
from cenas_nas.shipping.runtime import logits, open_session


class OnnxFile(NamedTuple):
    model: bytes
    latency: float
    val: Confusion
    test: Confusion
    notes: dict[str, Any]


class Bundle(NamedTuple):
    """A network, and its ONNX files by name."""

    network: nn.Module
    data: Description
    size: Sequence[int]
    files: dict[str, OnnxFile]


def require_free(target: Path, int8: bool) -> None:
    """An export replaces only the files of an earlier one."""
    if target.is_file():
        raise ValueError(f"{target} is a file, but an export is a folder. Choose another name.")
    ours = _exported(target)
    for name in [CARD, ONNX, PROGRAM, PREPROCESS, *[INT8] * int8]:
        if name not in ours and (target / name).exists():
            raise ValueError(f"{target / name} exists and is not from an earlier export. Choose another folder.")


def _exported(target: Path) -> set[str]:
    try:
        card = read_card(target)
    except ValueError:
        return set()
    return {CARD, ONNX, PROGRAM, PREPROCESS, *card.files} if card.made_by == "cenas" else set()


def build(network: nn.Module, size: Sequence[int], parts: Mapping[str, Images], metric: str, int8: bool) -> Bundle:
    """`size` is the height and width that the network takes, and `parts` has the images as they are stored."""
    data = parts["val"].description
    val, test = parts["val"].resized(*size), parts["test"].resized(*size)
    models = {ONNX: to_onnx(network, data, size)}
    _require_same_answers(models[ONNX], Normalised(network, data).eval(), val.sample(8).pixels)
    notes: dict[str, dict[str, Any]] = {ONNX: {"ram": peak_ram(models[ONNX])}}
    if int8:
        calibration = parts["train"].sample(CALIBRATION_IMAGES).resized(*size).pixels
        models[INT8], scheme = quantise(models[ONNX], calibration, val, metric)
        notes[INT8] = {"quantisation": scheme}
    files = {}
    for (name, model), latency in zip(models.items(), latencies(list(models.values())), strict=True):
        session = open_session(model, threads=0)
        on_val, on_test = (Confusion.of(logits(session, images.pixels), images.labels) for images in (val, test))
        files[name] = OnnxFile(model, latency, on_val, on_test, notes[name])
    return Bundle(network, data, size, files)


@torch.no_grad()
def _require_same_answers(model: bytes, module: nn.Module, pixels: np.ndarray) -> None:
    expected = module(torch.from_numpy(pictures.as_input(pixels))).numpy()
    if not np.isfinite(expected).all():
        raise ValueError("This model's training diverged, and its answers are not numbers. Export another.")
    if (gap := np.abs(logits(open_session(model), pixels) - expected).max()) > 0.01 * (1 + np.abs(expected).max()):
        raise ValueError(f"Cannot export this network: as ONNX, its logits differ from torch's by {gap:.3g}.")


def write(bundle: Bundle, facts: dict[str, Any], target: Path) -> None:
    """`facts` is what the run knows about the model. Nothing is written until all is ready."""
    card = as_json(_card(bundle, facts))
    contents = {CARD: card.encode()} | {name: file.model for name, file in bundle.files.items()}
    contents |= {PROGRAM: _program(bundle, card), PREPROCESS: Path(pictures.__file__).read_bytes()}
    if INT8 in _exported(target):
        (target / INT8).unlink(missing_ok=True)  # it is another model's
    for name, content in contents.items():
        write_whole(target / name, content)


def _card(bundle: Bundle, facts: dict[str, Any]) -> dict[str, Any]:
    classes, exact = bundle.data.classes, bundle.files[ONNX]
    files = {
        name: {"opset": OPSET, "ir_version": IR_VERSION, "size": len(file.model), "latency_ms": file.latency}
        | file.notes
        for name, file in bundle.files.items()
    }
    if quantised := bundle.files.get(INT8):
        files[INT8] |= {"val": quantised.val.summary(classes), "test": quantised.test.summary(classes)}
    scores = {"val": facts["val"] | exact.val.summary(classes), "test": facts["test"] | exact.test.summary(classes)}
    return usage(bundle.data, bundle.size) | facts | scores | {"files": files}


def _program(bundle: Bundle, card: str) -> bytes:
    example, batch = torch.zeros(2, bundle.data.shape.channels, *bundle.size), {0: torch.export.Dim("batch")}
    program = torch.export.export(Normalised(bundle.network, bundle.data).eval(), (example,), dynamic_shapes=[batch])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it would put this machine's paths into the file
    torch.export.save(program, file := io.BytesIO(), extra_files={CARD: card})
    return file.getvalue()
