"""A torch module as an ONNX file, in milliseconds, so that a search can cost the very file that it would export.

The module runs once on one image, while each torch function that it calls is translated. Whatever does not depend on
the image is computed there and then, and becomes a constant. torch's own exporter takes seconds for each network.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from cenas_nas.data.prepared import Description
from cenas_nas.shipping.card import CARD, usage
from cenas_nas.shipping.nodes import IMAGES, Node, serialise
from cenas_nas.shipping.operators import TRANSLATIONS, Traced, Zeros, as_node


class Normalised(nn.Module):
    """A network that takes N×C×H×W images with values from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, data: Description) -> None:
        super().__init__()
        self.network, self.centred = network, any(data.mean)
        self.register_buffer("mean", torch.tensor(data.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(data.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean if self.centred else images) / self.std)


def to_onnx(network: nn.Module, data: Description, size: Sequence[int] | None = None) -> bytes:
    """The file of a network on the CPU that maps normalised images to logits. It puts the network in evaluation mode.

    `size` is the height and width that the network takes, by default those of the data. The file's structure and size
    do not depend on the weights.
    """
    card = usage(data, size)
    image = torch.zeros(1, *card["preprocessing"]["shape"])
    model = Normalised(network, data).eval()
    with torch.no_grad(), _Tracer(image) as tracer:
        logits = model(image)
    metadata = {CARD: json.dumps(card, ensure_ascii=False, separators=(",", ":"))}
    return serialise(as_node(tracer.known(logits)), image.shape[1:], logits.shape[1], metadata)


class _Tracer(TorchFunctionMode):
    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.values: dict[int, tuple[Tensor, Any]] = {}  # by id. Holding the tensor keeps its id from being used again.
        self._record(image, IMAGES)

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = function.__name__.strip("_")  # add, add_ and __add__ are one to us
        tensors = [item for value in [*args, *kwargs.values()] for item in _items(value) if isinstance(item, Tensor)]
        kinds = {self._kind(tensor) for tensor in tensors}
        before = self.known(args), {key: self.known(value) for key, value in kwargs.items()}  # it may work in place
        result = function(*args, **kwargs)
        if not any(isinstance(item, Tensor) for item in _items(result)) and name != "setitem":
            return result  # a question about a tensor, such as its shape
        if name == "zeros_like" or (name in ("add", "cat") and kinds == {Zeros}):
            self.values[id(result)] = result, np.zeros(result.shape, np.float32).view(Zeros)
        elif Traced in kinds and not name.startswith("new_"):
            self._record(result, _translate(name, *before))
        else:
            self.values.pop(id(result), None)  # zeros that were changed in place
        return result

    def _record(self, tensor: Tensor, node: Node) -> None:
        self.values[id(tensor)] = tensor, Traced(node, tuple(tensor.shape))

    def _kind(self, value: Tensor) -> type | None:
        return type(self.values[id(value)][1]) if id(value) in self.values else None

    def known(self, value: Any) -> Any:
        """An argument as translations take it."""
        if isinstance(value, Tensor):
            return self.values[id(value)][1] if id(value) in self.values else value.detach().numpy().copy()
        return type(value)(map(self.known, value)) if type(value) in (list, tuple) else value


def _translate(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Node:
    try:
        if name not in TRANSLATIONS:
            raise NotImplementedError("cenas exports only the usual layers of convolutional networks")
        return TRANSLATIONS[name](*args, **kwargs)
    except NotImplementedError as error:
        raise ValueError(f"Cannot export this network, which calls torch's {name}: {error}.") from None


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]
