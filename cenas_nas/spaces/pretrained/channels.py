"""Which channels of a network matter most on the user's images."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.convnet import ConvNet, Unit

IMAGE = -1  # the group of the image's own channels
RIDGE = 1e-4  # of the mean variance


class Groups(NamedTuple):
    """Of one block. Feature maps are in one group if a sum or a depthwise convolution ties their channels together."""

    entry: int
    convs: tuple[int, ...]  # the group that each convolution writes


class Ranking(NamedTuple):
    """A group's channels, best first, and how much each lowers the error that the ones before it leave."""

    channels: list[int]
    gains: list[float]


def channel_groups(blueprint: Blueprint) -> list[Groups]:
    blocks, group, fresh = [], IMAGE, count()
    for block in blueprint.blocks:
        entry, written = group, []
        for position, conv in enumerate(block.convs, 1):
            if block.residual and not block.shortcut and position == len(block.convs):
                group = entry
            elif not conv.depthwise:
                group = next(fresh)
            written.append(group)
        blocks.append(Groups(entry, tuple(written)))
    return blocks


def rows(maps: Tensor) -> Tensor:
    """A row of channels for each place in each image."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def rank_channels(network: ConvNet, images: Tensor) -> list[Ranking]:
    """A ranking for each group.

    A channel is worth keeping if the kept ones cannot predict it and the logits depend on it. This is the criterion of
    Optimal Brain Surgeon (Hassibi and Stork, 1993), with a Kronecker-factored curvature (Martens and Grosse, 2015).
    """
    read: list[tuple[int, Tensor]] = []
    hooks = [
        unit.register_forward_pre_hook(lambda _, inputs, group=group: read.append((group, inputs[0])))
        for unit, group in _readers(network)
    ]
    features = network.eval().sections(images)
    for hook in hooks:
        hook.remove()
    read.append((channel_groups(network.blueprint)[-1].convs[-1], features))
    logits = network.classifier(features.mean((2, 3)))
    direction = torch.randn_like(logits)
    change = (logits * (direction - direction.mean(1, keepdim=True))).sum()
    gradients = torch.autograd.grad(change, [maps for _, maps in read])

    covariance: dict[int, Tensor] = defaultdict(int)  # type: ignore[arg-type]
    curvature: dict[int, Tensor] = defaultdict(int)  # type: ignore[arg-type]
    for (group, maps), gradient in zip(read, gradients, strict=True):
        covariance[group] += rows(maps.detach()).T.cov(correction=0)
        for each in rows(gradient), gradient.sum((2, 3)):  # errors at one place, and errors that all places share
            curvature[group] += each.T @ each
    return [_select(covariance[g].double().numpy(), curvature[g].double().numpy()) for g in sorted(covariance)]


def _readers(network: ConvNet) -> Iterator[tuple[Unit, int]]:
    """Each convolution that mixes channels, with the group that it reads."""
    sections: Any = network.sections  # torch's types forget what a Sequential holds
    for section, groups in zip(sections, channel_groups(network.blueprint), strict=True):
        for unit, group in zip(section.units, (groups.entry, *groups.convs), strict=False):
            if not unit.spec.depthwise and group != IMAGE:
                yield unit, group


def _select(covariance: np.ndarray, curvature: np.ndarray) -> Ranking:
    """Greedy forward selection. `covariance` is left as that of what the chosen channels do not predict."""
    weighted, ridge = curvature @ covariance, RIDGE * covariance.diagonal().mean() + 1e-12
    ranking = Ranking([], [])
    for _ in covariance:
        gains = np.einsum("ij,ij->j", covariance, weighted) / (covariance.diagonal() + ridge)
        gains[ranking.channels] = -np.inf
        best = int(gains.argmax())
        ranking.channels.append(best)
        ranking.gains.append(max(float(gains[best]), 0))
        slopes = covariance[best] / (covariance[best, best] + ridge)
        weighted -= np.outer(weighted[:, best], slopes)
        covariance -= np.outer(covariance[:, best], slopes)
    return ranking
