"""A timm network as a `ConvNet`, so that nothing after this needs timm."""

import hashlib
import json
import logging
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import torch
from torch import nn

from cenas_nas.data.prepared import Description
from cenas_nas.data.shape import Shape
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv
from cenas_nas.spaces.convnet import ACTIVATIONS, ConvNet, Unit

FAMILIES = "MobileNetV2 and V3, LCNet, MnasNet, EfficientNet and ResNet"
DEFAULT = "mobilenetv3_small_100.lamb_in1k"
RECOGNISED = ("mobilenetv3_small_100", "mobilenetv3_small_050", "mobilenetv3_large_100", "resnet18", "resnet50")
SUFFIXES = (".safetensors", ".pt", ".pth", ".bin")


class Unreachable(ValueError):
    """Weights that could not be downloaded."""


class Pretrained(NamedTuple):
    model: Any  # timm's
    source: str  # for the model card


def load(name: str) -> Pretrained:
    """By timm's name, which downloads it, or from a file of weights."""
    import timm  # slow to import, and no worker needs it

    path = Path(name).expanduser()
    if path.is_file() or path.suffix in SUFFIXES:
        return _from_file(timm, path)
    name = name.removeprefix("timm/")
    if name not in timm.list_pretrained() + timm.list_models():
        raise ValueError(f"pretrained must be none, a file or a timm name such as {DEFAULT}; got {name!r}.")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it reports each of its retries
    try:
        model = timm.create_model(name, pretrained=True)
    except Exception as error:  # the hub's client, its HTTP library and timm each have their own kinds
        raise Unreachable(f"Could not download {name} ({type(error).__name__}).") from error
    card: Any = model.pretrained_cfg
    return Pretrained(model, f"timm/{card['architecture']}.{card['tag']}, licence {card.get('license', 'unknown')}")


def _from_file(timm: Any, path: Path) -> Pretrained:
    """The architecture is named by a config.json beside the file, or by the file's name, or is a common one."""
    from safetensors import SafetensorError

    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    try:
        weights = timm.models.load_state_dict(str(path), weights_only=True)
    except (RuntimeError, EOFError, KeyError, SafetensorError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or holds more than weights.") from error
    config = path.with_name("config.json")
    named = [json.loads(config.read_bytes()).get("architecture", "")] if config.is_file() else []
    for name in filter(timm.is_model, [*named, path.name.partition(".")[0], *RECOGNISED]):
        model = timm.create_model(name, num_classes=0)
        shapes = {key: value.shape for key, value in model.state_dict().items() if value.ndim}
        if all(key in weights and weights[key].shape == shape for key, shape in shapes.items()):
            model.load_state_dict(weights, strict=False)  # without its linear layer
            return Pretrained(model, f"{name} from {path.name}, sha256 {digest}")
    raise ValueError(f"Cannot tell which network {path} holds. Name the file after timm's, as in resnet34.safetensors.")


@torch.no_grad()
def for_data(model: Any, data: Description) -> ConvNet:
    """It takes images as `data` normalises them, gray ones too, and has a linear layer for its classes."""
    original = convert(model, Shape(3, *data.shape[1:]), len(data.classes))
    weights, card = original.state_dict(), model.pretrained_cfg
    their_mean, their_std = torch.tensor(card["mean"]), torch.tensor(card["std"])
    gain, offset = torch.tensor(data.std) / their_std, (torch.tensor(data.mean) - their_mean) / their_std
    first = weights["sections.0.units.0.conv.weight"]
    weights["sections.0.units.0.norm.running_mean"] -= first.sum((2, 3)) @ offset
    first = first * gain.view(1, 3, 1, 1)
    weights["sections.0.units.0.conv.weight"] = first.sum(1, keepdim=True) if data.shape.channels == 1 else first
    network = ConvNet(attrs.evolve(original.blueprint, image=data.shape))
    network.load_state_dict(weights)
    return network.eval()


def convert(model: Any, image: Shape, classes: int) -> ConvNet:
    """The layers before the pooling, under a new linear layer. Refuses a network that a blueprint cannot express."""
    try:
        groups = _groups(model.eval())
        network = ConvNet(Blueprint(image, tuple(block for block, _ in groups), classes)).eval()
        units = (module for module in network.modules() if isinstance(module, Unit))
        for unit, weights in zip(units, (weights for _, layers in groups for weights in layers), strict=True):
            unit.load_state_dict(weights)
        example = torch.randn(1, image.channels, 64, 64)
        with torch.no_grad():
            torch.testing.assert_close(network.sections(example), model.forward_features(example), atol=1e-2, rtol=1e-2)
    except (AttributeError, AssertionError, IndexError, RuntimeError) as error:
        name = model.pretrained_cfg["architecture"]
        raise ValueError(f"cenas cannot take {name} apart. It knows timm's {FAMILIES}, without tf_ padding.") from error
    return network


def _groups(model: Any) -> list[tuple[Block, list[dict[str, Any]]]]:
    """Each block, with the weights of its convolutions in the order of `Blueprint.layers`."""
    if hasattr(model, "layer1"):
        stages = model.layer1, model.layer2, model.layer3, model.layer4
        stem = model.conv1, model.bn1, model.act1, model.maxpool
        return [_block(stem), *(_resnet_block(block) for stage in stages for block in stage)]
    groups = [_block([model.conv_stem, model.bn1])]
    groups += [_block(block.children(), block.has_skip) for stage in model.blocks for block in stage]
    return [*groups, _block([model.conv_head, model.bn2])] if hasattr(model, "bn2") else groups


def _resnet_block(module: Any) -> tuple[Block, list[dict[str, Any]]]:
    block, weights = _block([child for child in module.children() if child is not module.downsample], residual=True)
    *inner, last = block.convs  # whose activation comes after the sum
    block = Block((*inner, attrs.evolve(last, activation="none")), True, activation=last.activation)
    if module.downsample is None:
        return block, weights
    shortcut, shortcut_weights = _block(module.downsample)
    return attrs.evolve(block, shortcut=shortcut.convs[0]), shortcut_weights + weights


def _block(modules: Iterable[Any], residual: bool = False) -> tuple[Block, list[dict[str, Any]]]:
    """Each convolution among `modules` begins a `Conv`, to which the modules after it belong."""
    fields: list[dict[str, Any]] = []
    weights: list[dict[str, Any]] = []
    names = {kind: name for name, kind in ACTIVATIONS.items() if name != "none"}
    for module in modules:
        if isinstance(module, nn.Conv2d):
            geometry = {"kernel": module.kernel_size[0], "stride": module.stride[0], "depthwise": module.groups > 1}
            fields.append({"channels": module.out_channels, "activation": "none"} | geometry)
            weights.append(module.state_dict(prefix="conv."))
        elif isinstance(module, nn.BatchNorm2d):
            weights[-1] |= module.state_dict(prefix="norm.")
        elif isinstance(module, nn.MaxPool2d):
            fields[-1]["pool"] = module.kernel_size
        elif hasattr(module, "conv_reduce"):
            fields[-1]["gate"] = module.conv_reduce.out_channels
            weights[-1] |= module.conv_reduce.state_dict(prefix="gate.squeeze.")
            weights[-1] |= module.conv_expand.state_dict(prefix="gate.excite.")
        if activation := names.get(type(getattr(module, "act", module))):  # timm puts some inside their batch norm
            fields[-1]["activation"] = activation
    return Block(tuple(Conv(**conv) for conv in fields), residual), weights
