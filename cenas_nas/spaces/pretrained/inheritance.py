"""A part of a network, with weights that make it compute as nearly as it can what the whole does.

Layer by layer, the channels that were cut are predicted by least squares from those that were kept, and the prediction
is folded into the next convolution (He, Zhang and Sun, "Channel Pruning for Accelerating Very Deep Neural Networks",
2017). The same fit makes up for blocks and gates that were left out. Batch norm is then recalibrated to match.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.convnet import ConvNet, Gate, Unit
from cenas_nas.spaces.pretrained.channels import Ranking, channel_groups, rows

RIDGE = 1e-3
MOST_ROWS = 8192  # of a fit


class _Maps(NamedTuple):
    """One feature map of both networks, and which of the whole's channels the part has."""

    whole: Tensor
    part: Tensor
    kept: list[int]


@torch.no_grad()
def inherit(whole: ConvNet, rankings: Sequence[Ranking], blueprint: Blueprint, images: Tensor) -> ConvNet:
    """Each block of `blueprint` names its origin in `whole`. The linear layer starts at zero."""
    part = ConvNet(blueprint).eval()
    heirs: dict[int | None, Any] = dict(zip((block.origin for block in blueprint.blocks), part.sections, strict=True))
    maps = _Maps(images, images, list(range(images.shape[1])))
    sections: Any = whole.eval().sections[: (blueprint.blocks[-1].origin or 0) + 1]
    for origin, (section, groups) in enumerate(zip(sections, channel_groups(whole.blueprint), strict=False)):
        if (heir := heirs.get(origin)) is None:
            maps = maps._replace(whole=section(maps.whole))
            continue
        entry = maps
        for unit, heir_unit, group in zip(section.units, heir.units, groups.convs, strict=False):
            maps = _fit(unit, heir_unit, rankings[group], maps)
        if section.residual:
            if isinstance(section.shortcut, Unit):
                entry = _fit(section.shortcut, heir.shortcut, rankings[groups.convs[-1]], entry)
            sums = section.activation(entry.whole + maps.whole), heir.activation(entry.part + maps.part)
            maps = _Maps(*sums, maps.kept)
    part.classifier.weight.zero_()
    return part


def _fit(unit: Unit, heir: Unit, ranking: Ranking, inputs: _Maps) -> _Maps:
    kept = ranking.channels[: heir.spec.channels]
    weight = unit.conv.weight[kept]
    if not unit.spec.depthwise:
        weight = torch.einsum("oihw,ij->ojhw", weight, _predictor(inputs))
    # Batch norm undoes any scale, and filters of one length learn at one rate.
    heir.conv.weight.copy_(weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-8))

    wanted, found = unit.norm(unit.conv(inputs.whole)), heir.conv(inputs.part)
    variance, mean = torch.var_mean(_sample(wanted)[:, kept], 0)
    heir.norm.running_var, heir.norm.running_mean = torch.var_mean(_sample(found), 0)
    heir.norm.weight.copy_(variance.sqrt() * unit.norm.weight[kept].sign())
    heir.norm.bias.copy_(mean)
    if isinstance(unit.gate, Gate) and isinstance(heir.gate, Gate):
        _copy_gate(unit.gate, heir.gate, kept)
    return _Maps(unit.finish(wanted), heir.finish(heir.norm(found)), kept)


def _predictor(maps: _Maps) -> Tensor:
    """The matrix that maps the part's channels to the whole's. Where the data say little, each stands for itself."""
    whole, part = (each - each.mean(0) for each in (_sample(maps.whole), _sample(maps.part)))
    same = torch.eye(whole.shape[1])[:, maps.kept]
    gram = part.T @ part
    penalty = RIDGE * (gram.diagonal() + 0.1 * gram.diagonal().mean()) + 1e-8
    return same + torch.linalg.solve(gram + penalty.diag(), part.T @ whole - gram @ same.T).T


def _sample(maps: Tensor) -> Tensor:
    """Rows from all images. The step is odd, so that it seldom keeps to one column of the image."""
    every = rows(maps)
    return every[:: len(every) // MOST_ROWS | 1]


def _copy_gate(gate: Gate, heir: Gate, kept: list[int]) -> None:
    weights = gate.state_dict()
    squeeze, excite = weights["squeeze.weight"][:, kept], weights["excite.weight"][kept]
    strength = squeeze.flatten(1).norm(dim=1) * excite.flatten(1).norm(dim=0)
    hidden = strength.argsort(descending=True)[: heir.squeeze.out_channels]
    heir.squeeze.load_state_dict({"weight": squeeze[hidden], "bias": weights["squeeze.bias"][hidden]})
    heir.excite.load_state_dict({"weight": excite[:, hidden], "bias": weights["excite.bias"][kept]})
