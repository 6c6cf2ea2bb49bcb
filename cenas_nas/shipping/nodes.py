"""A network as an expression of ONNX operators, and that expression as a file.

The file is written from the output backwards, so a branch that nothing reads never reaches it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 13, 7  # those of ONNX 1.8, from 2020: the first with int8 scales for each channel
INPUT, OUTPUT = "images", "logits"


class Node:
    """The result of one operator. An input is another node or a constant."""

    def __init__(self, operator: str, *inputs: Node | np.ndarray, **attributes: Any) -> None:
        self.operator, self.inputs, self.attributes = operator, inputs, attributes

    def with_inputs(self, *inputs: Node | np.ndarray) -> Node:
        return Node(self.operator, *inputs, **self.attributes)


IMAGES = Node("Input")


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def for_each_image(constant: np.ndarray, shape: Sequence[int]) -> Node:
    """A constant, broadcast to `shape` and repeated for as many images as the batch has."""
    count = Node("Slice", Node("Shape", IMAGES), integers(0), integers(1))
    return Node("Expand", constant, Node("Concat", count, integers(*shape), axis=0))


def scale_and_shift(node: Any, scale: np.ndarray, shift: np.ndarray) -> Node:
    """`node * scale + shift`, with a number for each channel. It goes into the layers before it where they allow."""
    if not _folds(node):
        return Node("Add", Node("Mul", node, scale), shift)
    if node.operator == "Concat":
        ends = np.cumsum([_channels(part) for part in node.inputs])[:-1]
        parts = map(scale_and_shift, node.inputs, np.split(scale, ends), np.split(shift, ends), strict=True)
        return node.with_inputs(*parts)
    source, weight, bias = node.inputs
    gain = scale.reshape(-1, *[1] * (weight.ndim - 1))
    return node.with_inputs(source, weight * gain, bias * scale.ravel() + shift.ravel())


def _folds(node: Any) -> bool:
    if node.operator == "Concat":
        return node.attributes["axis"] == 1 and all(map(_folds, node.inputs))
    return node.operator in ("Conv", "Gemm")


def _channels(node: Any) -> int:
    return sum(map(_channels, node.inputs)) if node.operator == "Concat" else len(node.inputs[1])


def serialise(output: Node, shape: Sequence[int], classes: int, metadata: Mapping[str, str]) -> bytes:
    """Tensors are named by numbers, since in a small model long names would outweigh the weights."""
    operators: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    names: dict[Node, str] = {IMAGES: INPUT}
    written: dict[Any, str] = {}  # by content, so that equal work is done once

    def new_name() -> str:
        return f"t{len(operators) + len(constants)}"

    def constant_name(array: np.ndarray) -> str:
        content = array.tobytes() if array.dtype == np.int64 else id(array)  # equal weights must not change the size
        if content not in written:
            written[content] = new_name()
            constants.append(numpy_helper.from_array(array, written[content]))
        return written[content]

    pending = [output]
    while pending:
        node = pending[-1]
        if unnamed := [source for source in node.inputs if isinstance(source, Node) and source not in names]:
            pending.append(unnamed[0])
            continue
        inputs = [names[source] if isinstance(source, Node) else constant_name(source) for source in node.inputs]
        content = node.operator, *inputs, repr(node.attributes)
        if content not in written:
            written[content] = OUTPUT if node is output else new_name()
            operators.append(helper.make_node(node.operator, inputs, [written[content]], **node.attributes))
        names[pending.pop()] = written[content]

    images = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, ["batch", *shape])
    logits = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, ["batch", classes])
    graph = helper.make_graph(operators, "model", [images], [logits], constants)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="cenas")
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()
