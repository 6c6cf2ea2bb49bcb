"""Parts of a pretrained network: which blocks and channels to keep, and at which input size."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import attrs
import numpy as np

from cenas_core import Choice, Integer, Real
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv, rounded
from cenas_nas.spaces.family import Params, nearest, with_side
from cenas_nas.spaces.pretrained.channels import IMAGE, Groups, Ranking, channel_groups

SHALLOWEST = 3  # blocks
NARROWEST = 8  # channels
BARS = 1.0, 1e-14  # the gain for its price that a channel must bring at the scales 0 and 1, over the largest gain
EVEN_POWER = 0.6  # in a part that is quite even, each group keeps a multiple of this power of its channels
ROUNDS = 3  # in which widths and prices settle, since a channel's price follows its neighbours' widths
GATE_RATIO = 4  # of a gate's channels to its hidden ones, at least, in a convolution that has lost channels


@attrs.frozen
class Parts:
    """A channel is kept if its gain is worth its price. The scale sets how much it must be worth."""

    whole: Blueprint
    rankings: Sequence[Ranking]
    sides: Sequence[int]  # of the input, to choose from

    def variables(self, when: Mapping[str, list[str]]) -> dict[str, Any]:
        return {
            "input": Choice(list(self.sides), ordered=True, when=when),
            "blocks": Integer(SHALLOWEST, len(self.whole.blocks), when=when),
            "skip_below": Integer(1, 64, log=True, when=when),  # a residual block that is worth fewer channels
            "trunk": Real(0.05, 2, log=True, when=when),  # the weight of the gains of channels between blocks
            "evenness": Real(0, 1, when=when),  # how far widths follow those of the whole network, and not the gains
            "area": Real(0, 1, when=when),  # a channel's price is its parameters at 0, and its multiply-adds at 1
            "gates": Choice([False, True], when=when),
            "relu": Choice([False, True], when=when),  # in place of slower activations
        }

    def starts(self, params: float, timed: bool) -> list[dict[str, Any]]:
        share, depth = min(params / self.whole.cost.params, 1), len(self.whole.blocks)
        large = share > 0.1
        ends = [count for count in range(SHALLOWEST, depth) if not self._can_skip(count - 1)] + [depth]
        start = {
            "blocks": nearest(ends, 1.2 * depth * share**0.12),
            "skip_below": 1 if large else 10,
            "trunk": 0.4,
            "evenness": 0.6 if params < 10_000 else 0.3,
            "area": 0.5 if timed else 0.0,
            "gates": large,
            "relu": False,
        }
        side = (144 if timed else 224) * share**0.18
        return [start | {"input": nearest(self.sides, side * factor)} for factor in (1, 0.8)]

    def blueprint(self, params: Params, scale: float, multiple: int) -> Blueprint:
        image = with_side(self.whole.image, params["input"])
        widths, worthwhile = self._widths(params, scale, multiple)
        skipped = {
            o for o, groups in enumerate(self._groups) if worthwhile.get(groups.convs[0], 0) < params["skip_below"]
        }
        *earlier, end = range(params["blocks"])
        kept = [origin for origin in earlier if not (origin in skipped and self._can_skip(origin))]
        blocks = [self._cut(origin, widths, params) for origin in (*kept, end)]
        last = blocks[-1]
        if not last.residual and len(last.convs) > 1 and last.convs[-1].activation == "none":
            blocks[-1] = attrs.evolve(last, convs=last.convs[:-1])  # the linear layer can do what that one does
        return Blueprint(image, tuple(blocks), self.whole.classes)

    def _widths(self, params: Params, scale: float, multiple: int) -> tuple[dict[int, int], dict[int, int]]:
        """Of each group: the channels that it gets, and those that are worth their price."""
        full = dict(enumerate(map(len, self._gains)))
        widths, worthwhile = full | {IMAGE: self.whole.image.channels}, full
        bar, trunk = BARS[0] * (BARS[1] / BARS[0]) ** scale, {groups.convs[-1] for groups in self._groups}
        for _ in range(ROUNDS if scale < 1 else 0):
            prices = self._prices(range(params["blocks"]), widths, params["area"])
            weights = {group: params["trunk"] if group in trunk else 1 for group in prices}
            worthwhile = {g: int((weights[g] * self._gains[g] >= bar * price).sum()) for g, price in prices.items()}
            surplus = {g: math.log(max(count, 1) / full[g] ** EVEN_POWER) for g, count in worthwhile.items()}
            usual = fmean(surplus.values())
            for group, count in worthwhile.items():
                levelled = max(count, 1) * math.exp(params["evenness"] * (usual - surplus[group]))
                widths[group] = min(full[group], rounded(max(levelled, NARROWEST), multiple))
        return widths, worthwhile

    @cached_property
    def _groups(self) -> list[Groups]:
        return channel_groups(self.whole)

    @cached_property
    def _gains(self) -> list[np.ndarray]:
        largest = max(max(ranking.gains) for ranking in self.rankings) or 1
        return [np.array(ranking.gains) / largest for ranking in self.rankings]

    @cached_property
    def _areas(self) -> list[float]:
        """Of each block's output, as a share of the first's."""
        shapes = [
            attrs.evolve(self.whole, blocks=self.whole.blocks[:n]).features for n in range(1, len(self._groups) + 1)
        ]
        return [shape.area / shapes[0].area for shape in shapes]

    def _can_skip(self, origin: int) -> bool:
        return self._groups[origin].entry == self._groups[origin].convs[-1]

    def _prices(self, origins: Sequence[int], widths: Mapping[int, int], area: float) -> dict[int, float]:
        """What one more channel of each group would cost."""
        prices: dict[Any, Any] = Counter()
        for origin in origins:
            groups, weight = self._groups[origin], self._areas[origin] ** area
            for conv, reads, writes in zip(
                self.whole.blocks[origin].convs, (groups.entry, *groups.convs), groups.convs, strict=False
            ):
                prices[writes] += weight * (2 + conv.kernel**2 * (1 if conv.depthwise else widths[reads]))
                if not conv.depthwise and reads != IMAGE:
                    prices[reads] += weight * conv.kernel**2 * widths[writes]
        return prices

    def _cut(self, origin: int, widths: Mapping[int, int], params: Params) -> Block:
        def narrowed(conv: Conv, group: int) -> Conv:
            channels = widths[group]
            gate = conv.gate if channels == conv.channels else min(conv.gate, rounded(channels / GATE_RATIO, 4))
            activation = "relu" if params["relu"] and conv.activation in ("hardswish", "relu6") else conv.activation
            return attrs.evolve(conv, channels=channels, gate=gate if params["gates"] else 0, activation=activation)

        block, groups = self.whole.blocks[origin], self._groups[origin].convs
        shortcut = block.shortcut and narrowed(block.shortcut, groups[-1])
        return attrs.evolve(
            block, convs=tuple(map(narrowed, block.convs, groups, strict=True)), shortcut=shortcut, origin=origin
        )
