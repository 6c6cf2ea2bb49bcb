"""What an ONNX file costs to run on one image: time, bytes on disk, and memory."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from cenas_nas.shipping.nodes import INPUT
from cenas_nas.shipping.runtime import open_session

# A thread's own time leaves out its waits for a core. Windows counts it only in steps of 16 ms.
CLOCK = time.perf_counter if sys.platform == "win32" else time.thread_time
ROUND_SECONDS, FEWEST_ROUNDS = 0.001, 3
IN_PLACE = {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Tanh", "Add", "Sub", "Mul", "Div"}
IN_PLACE |= {"Flatten", "Reshape"}


class Costs(NamedTuple):
    latency: float  # milliseconds
    size: int  # bytes
    ram: int  # bytes


def measure(model: bytes, seconds: float = 0.01) -> Costs:
    return Costs(latency(model, seconds), len(model), peak_ram(model))


def latency(model: bytes, seconds: float = 0.01) -> float:
    return latencies([model], seconds)[0]


def latencies(models: Sequence[bytes], seconds: float = 0.2) -> list[float]:
    """Milliseconds in ONNX Runtime for one image on one thread, timed for about `seconds` each.

    The models take turns in short rounds, and each keeps its best round, since a disturbance can only add time.
    """
    timers = [_timer(model) for model in models]
    best, spent, rounds = [math.inf] * len(models), 0.0, 0
    while rounds < FEWEST_ROUNDS or spent < seconds * len(models):
        start = CLOCK()
        best = [min(so_far, one_round()) for so_far, one_round in zip(best, timers, strict=True)]
        spent, rounds = spent + CLOCK() - start, rounds + 1
    return [round(1000 * each, 4) for each in best]


def _timer(model: bytes) -> Callable[[], float]:
    """A function that runs the model for one round, and gives the mean seconds of a call."""
    session = open_session(model)
    feed = {INPUT: np.random.default_rng(0).random((1, *session.get_inputs()[0].shape[1:]), np.float32)}

    def mean_seconds(calls: int) -> float:
        start = CLOCK()
        for _ in range(calls):
            session.run(None, feed)
        return (CLOCK() - start) / calls

    mean_seconds(1)  # the first call plans the memory
    calls = math.ceil(ROUND_SECONDS / max(mean_seconds(1), 1e-6))
    return lambda: mean_seconds(calls)


def peak_ram(model: bytes) -> int:
    """The most bytes of float32 activations that are alive at once, with the operators run in the file's order.

    The image counts and the weights do not. An elementwise operator writes over an input that nothing else will read.
    """
    operators, shapes = _shapes(model)
    sizes = {name: 4 * math.prod(shapes[name]) for name in [INPUT, *(operator.output[0] for operator in operators)]}
    last_read = {name: step for step, operator in enumerate(operators) for name in operator.input}
    alive = peak = sizes[INPUT]
    for step, operator in enumerate(operators):
        made = sizes[operator.output[0]]
        freed = [sizes[name] for name in set(operator.input) if name in sizes and last_read[name] == step]
        in_place = operator.op_type in IN_PLACE and made in freed
        peak = max(peak, alive if in_place else alive + made)
        alive += made - sum(freed)
    return peak


def macs(model: bytes) -> int:
    """The multiply-adds of the convolutions and linear layers."""
    operators, shapes = _shapes(model)
    layers = (operator for operator in operators if operator.op_type in ("Conv", "Gemm"))
    return sum(math.prod(shapes[layer.input[1]]) * math.prod(shapes[layer.output[0]][2:]) for layer in layers)


def _shapes(model: bytes) -> tuple[Sequence[onnx.NodeProto], dict[str, list[int]]]:
    """The operators, and the shape of every tensor for one image."""
    proto = onnx.load_from_string(model)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    graph = onnx.shape_inference.infer_shapes(proto, strict_mode=True, data_prop=True).graph
    tensors = [*graph.input, *graph.value_info, *graph.output]
    shapes = {tensor.name: [side.dim_value for side in tensor.type.tensor_type.shape.dim] for tensor in tensors}
    return graph.node, shapes | {constant.name: list(constant.dims) for constant in graph.initializer}
