"""The torch functions that image classifiers call, each as ONNX operators.

A translation has the name and the parameters of its torch function. A tensor that depends on the images arrives as a
`Traced`, and any other as an array.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cenas_nas.shipping.nodes import Node, for_each_image, integers, scale_and_shift

type Pair = int | Sequence[int] | np.ndarray


class Traced(NamedTuple):
    node: Node
    shape: tuple[int, ...]  # with a batch of one


class Zeros(np.ndarray):
    """A constant that is zero whatever the weights are, such as a cell's `none` edge."""


def _pair(value: Pair) -> list[int]:
    return np.broadcast_to(value, 2).tolist()


def _operand(value: Any) -> Node | np.ndarray:
    return value.node if isinstance(value, Traced) else np.asarray(value, np.float32)


def _bias(bias: np.ndarray | None, weight: np.ndarray) -> np.ndarray:
    return np.zeros(len(weight), np.float32) if bias is None else bias


def _window(stride: Pair, padding: Pair, dilation: Pair = 1) -> dict[str, list[int]]:
    """The attributes of a convolution or a pooling that differ from ONNX's defaults."""
    given = {"strides": _pair(stride), "pads": 2 * _pair(padding), "dilations": _pair(dilation)}
    defaults = {"strides": [1, 1], "pads": [0, 0, 0, 0], "dilations": [1, 1]}
    return {name: value for name, value in given.items() if value != defaults[name]}


def conv2d(
    input: Traced,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Node:
    if isinstance(padding, str):
        raise NotImplementedError("give its padding as numbers")
    source: Any = input.node
    if source.operator == "Div" and groups == 1 and np.shape(source.inputs[1]) == (weight.shape[1], 1, 1):
        source, weight = source.inputs[0], weight / source.inputs[1]  # as where the images are normalised
    attributes = _window(stride, padding, dilation) | {"kernel_shape": weight.shape[2:], "group": groups}
    return Node("Conv", source, weight, _bias(bias, weight), **attributes)


def linear(input: Traced, weight: np.ndarray, bias: np.ndarray | None = None) -> Node:
    if len(input.shape) != 2:
        raise NotImplementedError("it must read one vector for each image")
    return Node("Gemm", input.node, weight, _bias(bias, weight), transB=1)


def batch_norm(
    input: Traced,
    running_mean: np.ndarray,
    running_var: np.ndarray,
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    """Folded as in Jacob et al. (2018), "Quantization and training of neural networks", section 3.2."""
    if training:
        raise NotImplementedError("it must use running statistics")
    scale = (1 if weight is None else weight) / np.sqrt(running_var + eps)
    shift = _bias(bias, scale) - running_mean * scale
    along_channels = -1, *[1] * (len(input.shape) - 2)
    return scale_and_shift(input.node, scale.reshape(along_channels), shift.reshape(along_channels))


def _unchanged(input: Traced, *_: Any, **__: Any) -> Node:
    return input.node


def _activation(operator: str, input: Traced, inplace: bool = False, **attributes: float) -> Node:
    return Node(operator, input.node, **attributes)


hardsigmoid = partial(_activation, "HardSigmoid", alpha=1 / 6)


def hardswish(input: Traced, inplace: bool = False) -> Node:
    return Node("Mul", input.node, hardsigmoid(input))


def silu(input: Traced, inplace: bool = False) -> Node:
    return Node("Mul", input.node, Node("Sigmoid", input.node))


def hardtanh(input: Traced, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Node:
    return Node("Clip", input.node, _operand(min_val), _operand(max_val))


def leaky_relu(input: Traced, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    return Node("LeakyRelu", input.node, alpha=float(negative_slope))


def _arithmetic(operator: str, input: Any, other: Any) -> Node:
    return Node(operator, _operand(input), _operand(other))


def add(input: Any, other: Any) -> Node:
    for term, rest in (input, other), (other, input):
        if isinstance(term, Zeros) and term.shape == rest.shape:
            return rest.node
    return _arithmetic("Add", input, other)


def cat(tensors: Sequence[Any], dim: int = 0) -> Node:
    return Node("Concat", *map(as_node, tensors), axis=dim)


def as_node(value: Traced | np.ndarray) -> Node:
    if isinstance(value, Traced):
        return value.node
    return for_each_image(_operand(0) if isinstance(value, Zeros) else value, value.shape[1:])  # type: ignore[arg-type]


def max_pool2d(
    input: Traced,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Node:
    window = _window(stride or kernel_size, padding, dilation)
    return Node("MaxPool", input.node, kernel_shape=_pair(kernel_size), ceil_mode=int(ceil_mode), **window)


def avg_pool2d(
    input: Traced,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    if divisor_override:
        raise NotImplementedError("ONNX has no other divisor")
    edges = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad and any(_pair(padding)))}
    window = _window(stride or kernel_size, padding)
    return Node("AveragePool", input.node, kernel_shape=_pair(kernel_size), **edges, **window)


def _adaptive_pool(operator: str, input: Traced, output_size: Pair, return_indices: bool = False) -> Node:
    if _pair(output_size) == [1, 1]:
        return Node(f"Global{operator}", input.node)
    window, left_over = np.divmod(input.shape[2:], _pair(output_size))
    if left_over.any():
        raise NotImplementedError("its grid must divide the feature map")
    return (
        Node(operator, input.node, kernel_shape=_pair(window), strides=_pair(window)) if max(window) > 1 else input.node
    )


def _reduce(operator: str, input: Traced, dim: Pair, keepdim: bool = False, dtype: Any = None) -> Node:
    if sorted(axis % len(input.shape) for axis in _pair(dim)) != [2, 3]:
        raise NotImplementedError("it must be over the height and the width")
    pooled = Node(operator, input.node)
    return pooled if keepdim else Node("Flatten", pooled)


def flatten(input: Traced, start_dim: int = 0, end_dim: int = -1) -> Node:
    if (start_dim, end_dim) != (1, -1):
        raise NotImplementedError("it must give one vector for each image")
    return Node("Flatten", input.node)


def reshape(input: Traced, *shape: Any) -> Node:
    return Node("Reshape", input.node, integers(0, *np.ravel(shape)[1:]))  # 0 keeps the batch


def pad(input: Traced, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Node:
    if not any(pad):
        return input.node
    widths = np.zeros((len(input.shape), 2), np.int64)
    widths[: len(pad) // 2] = np.reshape(pad, (-1, 2))  # torch lists the last axis first
    mode = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}[mode]
    return Node("Pad", input.node, widths[::-1].T.ravel(), _operand(value or 0), mode=mode)


def getitem(input: Traced, index: Any) -> Node:
    cuts = index if isinstance(index, tuple) else (index,)
    if not all(isinstance(cut, slice) for cut in cuts):
        raise NotImplementedError("each index must be a slice")
    taken = [(axis, *cut.indices(input.shape[axis])) for axis, cut in enumerate(cuts) if cut != slice(None)]
    if not taken:
        return input.node
    axes, starts, ends, steps = (integers(*column) for column in zip(*taken, strict=True))
    return Node("Slice", input.node, starts, ends, axes, steps)


def expand(input: Traced, *sizes: Any) -> Node:
    return Node("Expand", input.node, integers(1, *np.ravel(sizes)[1:].clip(min=1)))


TRANSLATIONS: dict[str, Callable[..., Node]] = {
    "conv2d": conv2d,
    "linear": linear,
    "batch_norm": batch_norm,
    "relu": partial(_activation, "Relu"),
    "sigmoid": partial(_activation, "Sigmoid"),
    "tanh": partial(_activation, "Tanh"),
    "hardsigmoid": hardsigmoid,
    "hardswish": hardswish,
    "silu": silu,
    "hardtanh": hardtanh,
    "relu6": partial(hardtanh, min_val=0, max_val=6),
    "leaky_relu": leaky_relu,
    "add": add,
    "sub": partial(_arithmetic, "Sub"),
    "mul": partial(_arithmetic, "Mul"),
    "div": partial(_arithmetic, "Div"),
    "cat": cat,
    "max_pool2d": max_pool2d,
    "avg_pool2d": avg_pool2d,
    "adaptive_avg_pool2d": partial(_adaptive_pool, "AveragePool"),
    "adaptive_max_pool2d": partial(_adaptive_pool, "MaxPool"),
    "mean": partial(_reduce, "GlobalAveragePool"),
    "amax": partial(_reduce, "GlobalMaxPool"),
    "flatten": flatten,
    "reshape": reshape,
    "view": reshape,
    "pad": pad,
    "getitem": getitem,
    "expand": expand,
    **dict.fromkeys(["dropout", "dropout2d", "contiguous", "clone", "detach", "float", "to"], _unchanged),
}
