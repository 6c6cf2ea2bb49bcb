"""An ONNX file with 8-bit numbers, quantised as far as its answers allow.

Plain networks bear it whole. In MobileNets the first activations have rare huge values, which leave too few levels for
the usual ones (Sheng et al., 2018, "A quantization-friendly separable convolution for MobileNets").
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from cenas_nas.data.pictures import as_input
from cenas_nas.data.prepared import Images
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.shipping.nodes import INPUT, OUTPUT
from cenas_nas.shipping.runtime import logits, open_session

CALIBRATION_IMAGES = 256
FLOAT_LAYERS = (2, 5)  # at the start of the network, if it does not bear quantising whole
FLOAT_SHARE = 0.1  # of the weights, which those layers may hold at most
MOST_LOST, MOST_CHANGED = 0.01, 0.03  # of the accuracy, and of the answers, on validation images
MOST_SIZE = 2 / 3  # of the float file. In many tiny layers, scales outweigh what the weights save.
LAYERS = ("Conv", "Gemm")


class Quantised(NamedTuple):
    model: bytes
    scheme: str


def quantise(model: bytes, calibration: np.ndarray, val: Images, metric: str = "accuracy") -> Quantised:
    """The first scheme that shrinks the file well and answers nearly as it does. `calibration` is N×H×W×C bytes.

    If there is none, it is the one that changes the fewest answers, of those that shrink the file if any does.
    """
    exact = logits(open_session(model, threads=0), val.pixels)
    accuracy = Confusion.of(exact, val.labels).rate(metric).value
    changed: dict[Quantised, float] = {}
    for candidate in _schemes(model, calibration):
        rounded = logits(open_session(candidate.model, threads=0), val.pixels)
        changed[candidate] = np.mean(rounded.argmax(1) != exact.argmax(1))
        lost = accuracy - Confusion.of(rounded, val.labels).rate(metric).value
        if lost <= MOST_LOST and changed[candidate] <= MOST_CHANGED and len(candidate.model) <= MOST_SIZE * len(model):
            return candidate
    return min(changed, key=lambda other: (len(other.model) >= len(model), changed[other], len(other.model)))


def _schemes(model: bytes, calibration: np.ndarray) -> Iterator[Quantised]:
    """From the most quantised to the least."""
    whole = "8-bit weights and activations"
    yield Quantised(_static(model, calibration, clipped=False), whole)
    yield Quantised(_static(model, calibration, clipped=True), f"{whole}, with outliers clipped")
    sizes = [math.prod(weight.dims) for weight in _weights(onnx.load_from_string(model).graph)]
    affordable = [kept for kept in FLOAT_LAYERS if sum(sizes[:kept]) <= FLOAT_SHARE * sum(sizes)]
    for kept in affordable:
        scheme = f"{whole} after the first {kept} layers, with outliers clipped"
        yield Quantised(_static(model, calibration, clipped=True, float_layers=kept), scheme)
    kept = max(affordable, default=0)
    scheme = "8-bit weights" + f" after the first {kept} layers," * bool(kept) + " and float activations"
    yield Quantised(_weights_only(model, kept), scheme)


def _weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """Of each layer, in order."""
    constants = {constant.name: constant for constant in graph.initializer}
    return [constants[node.input[1]] for node in graph.node if node.op_type in LAYERS]


class _Pairs(CalibrationDataReader):
    def __init__(self, pixels: np.ndarray) -> None:
        self.batches = ({INPUT: as_input(pixels[start : start + 2])} for start in range(0, len(pixels), 2))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def _static(model: bytes, calibration: np.ndarray, clipped: bool, float_layers: int = 0) -> bytes:
    """With `clipped`, an activation's range is the mean of its ranges over pairs of images, and not their union.

    The logits stay floats: rounded or clipped, they would tie.
    """
    proto = onnx.load_from_string(model)
    add_pre_process_metadata(proto)  # it is folded already
    for node in proto.graph.node:
        node.name = f"{node.op_type}:{node.output[0]}"
    first = [step for step, node in enumerate(proto.graph.node) if node.op_type in LAYERS][float_layers]
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            proto,
            path := Path(folder, "model.onnx"),
            _Pairs(calibration),
            per_channel=True,
            reduce_range=True,  # on an x86 CPU without VNNI, sums of products with 8-bit weights saturate
            activation_type=QuantType.QUInt8,  # ONNX Runtime is up to three times slower with signed ones
            nodes_to_exclude=[node.name for node in proto.graph.node[:first]],
            extra_options={"CalibMovingAverage": clipped, "OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        return _tidied(onnx.load(path).graph, model)


def _weights_only(model: bytes, float_layers: int) -> bytes:
    """Symmetric, with a scale for each output channel. A runtime multiplies them out once, as it loads the file."""
    graph = onnx.load_from_string(model).graph
    weights = {weight.name for weight in _weights(graph)[float_layers:]}
    constants, unpacking = [], []
    for constant in graph.initializer:
        if (name := constant.name) not in weights:
            constants.append(constant)
            continue
        weight = numpy_helper.to_array(constant)
        scale = np.abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True).clip(min=1e-20) / 127
        constants.append(numpy_helper.from_array(np.rint(weight / scale).astype(np.int8), f"{name} levels"))
        constants.append(numpy_helper.from_array(scale, f"{name} scale"))
        unpacking.append(helper.make_node("Cast", [f"{name} levels"], [f"{name} cast"], to=onnx.TensorProto.FLOAT))
        unpacking.append(helper.make_node("Mul", [f"{name} cast", f"{name} scale"], [name]))
    return _tidied(
        helper.make_graph([*unpacking, *graph.node], graph.name, graph.input, graph.output, constants), model
    )


def _tidied(graph: onnx.GraphProto, original: bytes) -> bytes:
    """The original file with this graph in it, less the long names, the repeats and the notes that quantising left."""
    names = {INPUT: INPUT, OUTPUT: OUTPUT, "": ""}

    def short(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    distinct: dict[bytes, onnx.TensorProto] = {}  # many zero points and scales are equal
    for constant in graph.initializer:
        bare = numpy_helper.from_array(numpy_helper.to_array(constant))
        kept = distinct.setdefault(bare.SerializeToString(), bare)
        kept.name = names[constant.name] = kept.name or short(constant.name)
    graph.ClearField("initializer")
    graph.initializer.extend(distinct.values())
    for node in graph.node:
        node.ClearField("name")
        node.input[:], node.output[:] = list(map(short, node.input)), list(map(short, node.output))
    graph.ClearField("value_info")
    proto = onnx.load_from_string(original)
    proto.graph.CopyFrom(graph)
    return proto.SerializeToString()
