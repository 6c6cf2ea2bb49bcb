"""A timm network as a `ConvNet`, so that nothing after this needs timm."""

from collections.abc import Iterable
from typing import Any

import attrs
import torch
from torch import nn

from cenas_nas.spaces.blueprint import Block, Blueprint, Conv, Shape
from cenas_nas.spaces.convnet import ACTIVATIONS, ConvNet, Unit

FAMILIES = "MobileNetV2 and V3, LCNet, MnasNet, EfficientNet and ResNet"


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
