"""Defaults for a ladder of sizes that follow the data, the device and the limits: its input sizes and its rungs."""

import math
from collections.abc import Sequence

import numpy as np

from cenas_nas.data.shape import Shape
from cenas_nas.runs.settings import Settings
from cenas_nas.scoring.ladder import ALIGNED, Rung
from cenas_nas.scoring.meter import Meter
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import side_of
from cenas_nas.spaces.stages import SMALL_IMAGE, Stages

RUNGS, MOST_RUNGS = 5, 8
SPAN = 28  # from the top rung to the bottom, which leaves twenty even if the top one is not quite filled
LATENCY_RATIO = 1.5  # at most, since latency has a floor and spans far less than size
ABOVE_FLOOR = {"params": 1.2, "latency": 1.8}  # the lowest rung, over the cost of the narrowest network
LATENCY_MARGIN = 0.95  # since two timings of one file differ
SIDES = (16, 24, 32, 40, 48, 56, 64, 72, 80, 96, 112, 128, 160, 192, 224)
LARGEST_SCRATCH_SIDE = {"cpu": 96, "mps": 96, "cuda": 224}
SMALLEST_PRETRAINED_SIDE, ENLARGED_AT_MOST = 48, 1.5
INPUTS_IN_RAM = 2.5  # the image and the stem's output take about this many images' worth
USUAL_TOP = {"cpu": 100_000, "mps": 100_000, "cuda": 1_000_000}  # parameters, with no limit and nothing pretrained
SHRINKING = {"macs", "latency", "ram"}  # the costs that fall with the input size
UNITS = {"params": "parameters", "macs": "MACs", "latency": "ms", "size": "bytes"}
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
        # A short training favours a shrunken input, which saves no parameters and loses in the end if it was small.
        keeps = stored <= SMALL_IMAGE and not SHRINKING & {*settings.limits, *(settings.objectives or ())}
        sides = [*(side for side in SIDES if largest / 3 <= side < 0.9 * largest and not keeps), largest]
    most = math.sqrt((settings.max_ram or math.inf) / (INPUTS_IN_RAM * 4 * image.channels))
    return [side for side in sides if side <= most] or [max([8, *(side for side in SIDES if side <= most)])]


def default_cost(settings: Settings) -> str:
    """Parameters, unless only speed is limited."""
    limited = [name for name in ("params", "size", "latency", "macs") if name in settings.limits]
    return limited[0] if limited and limited[0] != "size" else "params"


def fit_rungs(
    settings: Settings, cost: str, stages: Stages, whole: Blueprint | None, kind: str, meter: Meter
) -> list[Rung]:
    """From the top down. `cost` falls from rung to rung, and the user's limits hold on all.

    `whole` is the pretrained network, which is the top if nothing limits it.
    """
    limits = {name: upper for name, (_, upper) in settings.limits.items() if upper}
    if "latency" in limits:
        limits["latency"] *= LATENCY_MARGIN
    least = meter(stages.blueprint(stages.smallest(), 0, ALIGNED), {*limits, "params", cost})
    if broken := [f"{name} is {least[name]:,}" for name, upper in limits.items() if least[name] > upper]:
        raise ValueError(
            f"No network meets the limits: for the smallest, {' and '.join(broken)}. "
            "Raise the limits, or lower the image size."
        )
    fewest = max(ABOVE_FLOOR["params"] * least["params"], 1.1 * (settings.min_params or 0))
    usual = max(whole.cost.params if whole else USUAL_TOP[kind], 2 * fewest, SPAN * least["params"])
    limits["params"] = min(limits.get("params", usual), AFFORDABLE * usual)
    top = _top_costs(Rung(limits, limits["params"]), cost, stages, whole, meter)

    floors = {cost: ABOVE_FLOOR.get(cost, 1.2) * least[cost], "params": fewest}
    bottom = {name: min(top[name], max(top[name] / SPAN, floor)) for name, floor in floors.items()}
    needed = 1 + math.ceil(math.log(top[cost] / bottom[cost], LATENCY_RATIO)) if cost == "latency" else RUNGS
    count = min(max(needed, RUNGS), MOST_RUNGS)
    ceilings, sizes = (np.geomspace(top[name], bottom[name], count).round(4).tolist() for name in (cost, "params"))
    rungs = [Rung(limits | {cost: ceiling}, size) for ceiling, size in zip(ceilings, sizes, strict=True)]
    rungs[0].ceilings[cost] = limits.get(cost, top[cost])
    rungs[-1].ceilings["params"] = bottom["params"]  # so that any ladder spans sizes
    return rungs


def _top_costs(roof: Rung, cost: str, stages: Stages, whole: Blueprint | None, meter: Meter) -> dict[str, float]:
    """Those of a typical network that is as large as the limits allow, or the limits where it comes near them."""
    if whole and roof.overshoot(meter(whole, roof.ceilings)) <= 1:
        typical = whole
    else:
        typical = roof.fit(stages, stages.starts(roof.typical_params, timed=True)[0], meter)
    costs = meter(typical, {"params", cost})
    near = {name: most for name, most in roof.ceilings.items() if name in costs and costs[name] > most / 2}
    return costs | near


def describe_rungs(rungs: Sequence[Rung], cost: str) -> str:
    layout = ".3g" if cost == "latency" else ",.0f"
    return f"{', '.join(format(rung.ceilings[cost], layout) for rung in rungs)} {UNITS[cost]}"
