"""Stages of plain, residual and separable convolutions, which are trained from scratch."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from cenas_core import Choice, Integer, Real
from cenas_nas.data.shape import Shape
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv, rounded
from cenas_nas.spaces.family import Params, nearest, with_side

KINDS = ("plain", "residual", "separable")
STAGES = (1, 2, 3, 4)
GRIDS = (1, 2, 4)
WIDTHS = 2, 256  # of the stem, at the scales 0 and 1
STAGGER = 1.04  # so that equal stages are rounded up one after another, and a limit can be filled
SMALLEST_MAP = 2  # pixels on a side, below which nothing is halved
SMALL_IMAGE = 40  # pixels on a side, up to which the first convolution sees every pixel
THRIFTY = 10_000  # parameters, below which separable convolutions pay from the first stage on


@attrs.frozen
class Stages:
    """A convolution, then up to four stages. The stem and each stage but the last end by halving the feature map."""

    image: Shape
    classes: int
    sides: Sequence[int]  # of the input, to choose from

    def variables(self, when: Mapping[str, list[str]]) -> dict[str, Any]:
        variables: dict[str, Any] = {
            "side": Choice(list(self.sides), ordered=True, when=when),
            "stem": Choice(["keep", "pool", "stride", "both"], ordered=True, when=when),
            "stages": Choice(list(STAGES[1:]), ordered=True, when=when),
            "grid": Choice(list(GRIDS), ordered=True, when=when),
        }
        for stage in STAGES:
            present = {"stages": [count for count in STAGES[1:] if count >= stage]}
            followed = {"stages": [count for count in STAGES if count > stage]}
            variables[f"kind{stage}"] = Choice(list(KINDS), when=present)
            variables[f"depth{stage}"] = Integer(1, 3, when=present)
            variables[f"width{stage}"] = Real(1, 6, log=True, when=present)  # times the stem's
            if stage != STAGES[-1]:
                variables[f"halve{stage}"] = Choice(["pool", "stride"], when=followed)
        return variables

    def starts(self, params: float, timed: bool) -> list[dict[str, Any]]:
        side = nearest(self.sides, 64 * min(1, params / THRIFTY) ** 0.5 if timed else 64)
        small = side <= SMALL_IMAGE
        first = "separable" if params < THRIFTY else "plain"
        separable = [(first, 1, 1.5), ("separable", 2, 2), ("separable", 2, 3)]
        plain = [("plain", 1, 2.0)] * 3
        common = {"side": side, "stem": "pool" if small else "stride", "grid": 2 if small else 1}
        return [common | _as_params(stages) for stages in ([plain, separable] if timed else [separable, plain])]

    def smallest(self) -> dict[str, Any]:
        """The proportions that cost least."""
        stages = _as_params([("separable", 1, 1)] * 2) | {"halve1": "stride"}
        return stages | {"side": min(self.sides), "stem": "stride", "grid": 1}

    def blueprint(self, params: Params, scale: float, multiple: int) -> Blueprint:
        image, base = with_side(self.image, params["side"]), WIDTHS[0] * (WIDTHS[1] / WIDTHS[0]) ** scale
        stem = Conv(rounded(base, multiple), stride=2 if params["stem"] in ("stride", "both") else 1)
        if params["stem"] in ("pool", "both"):
            stem = attrs.evolve(stem, pool=2)
        blocks, shape = [Block((stem,))], stem.output(image)
        for stage in range(1, params["stages"] + 1):
            channels = rounded(base * params[f"width{stage}"] * STAGGER**stage, multiple)
            depth = params[f"depth{stage}"]
            for position in range(1, depth + 1):
                halves = position == depth and min(shape[1:]) > SMALLEST_MAP
                halve = params.get(f"halve{stage}") if halves else None
                blocks.append(_block(params[f"kind{stage}"], shape.channels, channels, halve))
                shape = shape.through(channels, 2 if halve else 1)
        grid = max(g for g in GRIDS if g <= params["grid"] and not shape.height % g and not shape.width % g)
        return Blueprint(image, tuple(blocks), self.classes, grid)


def _as_params(stages: Sequence[tuple[str, int, float]]) -> dict[str, Any]:
    params: dict[str, Any] = {"stages": len(stages)}
    for stage, (kind, depth, width) in enumerate(stages, 1):
        params |= {f"kind{stage}": kind, f"depth{stage}": depth, f"width{stage}": width}
    return params | {f"halve{stage}": "pool" for stage in range(1, len(stages))}


def _block(kind: str, inputs: int, channels: int, halve: str | None) -> Block:
    stride, pool = 2 if halve == "stride" else 1, 2 if halve == "pool" else 0
    keeps_shape = inputs == channels and not halve
    if kind == "separable":
        depthwise = Conv(inputs, stride=stride, depthwise=True, activation="none")
        return Block((depthwise, Conv(channels, 1, pool=pool)), residual=keeps_shape)
    first = Conv(channels, stride=stride, pool=pool)
    if kind == "plain":
        return Block((first,))
    shortcut = None if keeps_shape else Conv(channels, 1, 2 if halve else 1, activation="none")
    return Block((first, Conv(channels, activation="none")), True, shortcut, "relu")  # He et al. (2016), Fig. 5
