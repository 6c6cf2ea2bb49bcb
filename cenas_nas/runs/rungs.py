"""Defaults for a ladder of sizes that follow the data, the device and the limits: its input sizes and its rungs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cenas_nas.data.prepared import Description
from cenas_nas.data.shape import Shape
from cenas_nas.runs.settings import Settings
from cenas_nas.scoring.costs import COUNTED, measure
from cenas_nas.scoring.ladder import ALIGNED, Rung
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import side_of
from cenas_nas.spaces.stages import Stages

RUNGS, MOST_RUNGS = 5, 8
RATIO = 2.3  # from rung to rung. Five span 28 times, which leaves twenty even if the top one is not filled.
LATENCY_RATIO = 1.5  # at most, since latency has a floor and spans far less than size
ABOVE_FLOOR = {"params": 1.2, "latency": 1.8}  # the lowest rung, over the cost of the narrowest network
LATENCY_MARGIN = 0.95  # since two timings of one file differ
SIDES = (16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224)
LARGEST_SCRATCH_SIDE = {"cpu": 96, "mps": 96, "cuda": 224}
SMALLEST_PRETRAINED_SIDE, ENLARGED_AT_MOST = 48, 1.5
INPUTS_IN_RAM = 2.5  # the image and the stem's output take about this many images' worth
USUAL_TOP = {"cpu": 100_000, "mps": 100_000, "cuda": 1_000_000}  # parameters, with no limit and nothing pretrained
AFFORDABLE = 5  # times the usual top. A higher limit is not filled.


def input_sides(image: Shape, settings: Settings, kind: str, pretrained: bool) -> list[int]:
    """The sides that a family chooses from. A size that the user gave is kept."""
    stored = side_of(image)
    if settings.image_size:
        return [stored]
    if pretrained:
        largest = max(ENLARGED_AT_MOST * stored, 2 * SMALLEST_PRETRAINED_SIDE)
        sides = [side for side in SIDES if SMALLEST_PRETRAINED_SIDE <= side <= largest]
    else:
        largest = min(stored, LARGEST_SCRATCH_SIDE[kind])
        sides = [*(side for side in SIDES if largest / 3 <= side < 0.9 * largest), largest]
    most = math.sqrt((settings.max_ram or math.inf) / (INPUTS_IN_RAM * 4 * image.channels))
    return [side for side in sides if side <= most] or [max([8, *(side for side in SIDES if side <= most)])]


def default_cost(settings: Settings) -> str:
    """Parameters, unless only speed is limited."""
    limited = [name for name in ("params", "size", "latency", "macs") if name in settings.limits]
    return limited[0] if limited and limited[0] != "size" else "params"


def fit_rungs(
    settings: Settings, data: Description, cost: str, stages: Stages, whole: Blueprint | None, kind: str, device: str
) -> list[Rung]:
    """From the top down. `cost` falls from rung to rung, and the user's limits hold on all.

    `whole` is the pretrained network, which is the top if nothing limits it. `device` is where latency is timed.
    """
    limits = {name: upper for name, (_, upper) in settings.limits.items() if upper}
    least = _least_costs(stages, data, {*limits, *COUNTED, cost}, device)
    if broken := [f"{name} is {least[name]:,}" for name, upper in limits.items() if least[name] > upper]:
        raise ValueError(
            f"No network meets the limits: for the smallest, {' and '.join(broken)}. "
            "Raise the limits, or lower the image size."
        )
    if "latency" in limits:
        limits["latency"] *= LATENCY_MARGIN
    usual = max(whole.cost.params if whole else USUAL_TOP[kind], 2 * (settings.min_params or 0), 30 * least["params"])
    top_params = min(limits.get("params", usual), AFFORDABLE * usual)
    top = _top_costs(Rung(limits | {"params": top_params}, top_params), data, cost, stages, whole, device)

    fewest = max(ABOVE_FLOOR["params"] * least["params"], 1.1 * (settings.min_params or 0))
    bottom_params = min(top["params"], max(top["params"] / RATIO ** (RUNGS - 1), fewest))
    floor = bottom_params if cost == "params" else ABOVE_FLOOR.get(cost, 1.2) * least[cost]
    bottom = min(top[cost], max(top[cost] / RATIO ** (RUNGS - 1), floor))
    needed = 1 + math.ceil(math.log(top[cost] / bottom, LATENCY_RATIO)) if cost == "latency" else RUNGS
    count = min(max(needed, RUNGS), MOST_RUNGS)
    steps = zip(np.geomspace(top[cost], bottom, count), np.geomspace(top["params"], bottom_params, count), strict=True)
    rungs = [
        Rung(limits | {"params": top_params, cost: round(float(most), 4)}, round(params)) for most, params in steps
    ]
    if cost != "params" and not settings.min_params:
        rungs[-1].ceilings["params"] = round(bottom_params)
    return rungs


def _least_costs(stages: Stages, data: Description, names: set[str], device: str) -> dict[str, float]:
    narrowest = stages.blueprint(stages.smallest(), 0, ALIGNED)
    return measure(narrowest, data, names, device, seconds=0.05)


def _top_costs(
    roof: Rung, data: Description, cost: str, stages: Stages, whole: Blueprint | None, device: str
) -> Mapping[str, float]:
    """The limit on `cost` if there is one, and otherwise that of a typical network that is as large as may be."""
    if whole and roof.overshoot(measure(whole, data, roof.ceilings, device)) <= 1:
        typical = whole
    else:
        typical = roof.fit(stages, stages.starts(roof.typical_params, timed=True)[0], data, device)
    costs = measure(typical, data, {"params", cost}, device, seconds=0.05)
    if "size" in roof.ceilings or cost != "params":
        return costs | ({cost: roof.ceilings[cost]} if cost != "params" and cost in roof.ceilings else {})
    return {"params": roof.typical_params}


def describe_rungs(rungs: Sequence[Rung], cost: str) -> str:
    unit, layout = {"params": ("parameters", ",.0f"), "latency": ("ms", ".3g"), "macs": ("MACs", ",.0f")}.get(
        cost, ("bytes", ",.0f")
    )
    return f"{', '.join(format(rung.ceilings[cost], layout) for rung in rungs)} {unit}"
