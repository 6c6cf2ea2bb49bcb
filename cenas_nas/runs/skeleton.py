"""Defaults for cells that follow the data, the device and the limits: the skeleton, and each training's length."""

import bisect
import math
from typing import NamedTuple

import attrs

from cenas_nas.data.prepared import Description
from cenas_nas.runs.settings import Settings
from cenas_nas.scoring.costs import measure
from cenas_nas.spaces.architecture import Cells
from cenas_nas.spaces.cells.cell import OPERATIONS, TARGETS, Genotype
from cenas_nas.spaces.cells.cost import count
from cenas_nas.spaces.cells.plan import STRIDES, Plan
from cenas_nas.training.recipes import Recipe


class Means(NamedTuple):
    """What a kind of device affords. Work is counted in `Plan.activations`, which predict time better than MACs."""

    image_side: int  # at most, unless the user gives one
    cell_side: int  # at most, of the first cell's feature maps
    width: int
    depth: int
    batch_size: int
    epochs: int  # at most
    supernet_work: float
    pick_work: float
    score_work: float  # for each candidate
    score_batch: int
    budget: int


MEANS = {
    "cpu": Means(64, 16, 8, 5, 128, 40, 4e9, 7.5e9, 5e7, 500, 400),
    "cuda": Means(224, 32, 16, 8, 256, 100, 3e11, 5e11, 1.4e9, 1250, 1000),
}
MEANS["mps"] = MEANS["cpu"]
AFFORDABLE = 2.5  # times the default skeleton's work. A larger one is searched through a supernet of the default size.
SIZES = [(2, 3), (3, 3), (4, 3), (5, 3), (6, 3), (7, 3), (8, 3), (8, 4), (8, 5), (10, 5), (12, 5), (12, 6), (12, 7)]
SIZES += [(12, 8), (14, 8), (16, 8), (20, 8), (24, 8), (24, 11), (28, 11), (32, 11), (32, 14), (36, 14), (40, 14)]
SIZES += [(48, 14), (48, 20), (56, 20), (64, 20), (80, 20), (96, 20), (128, 20)]  # (width, depth), neither falling
_EACH_ONCE = [(slot % 2 if slot < 6 else 2, OPERATIONS[slot]) for slot in range(len(TARGETS))]
TYPICAL = Genotype(_EACH_ONCE, _EACH_ONCE)  # costs about what the mean of random genotypes does


def fit_plans(data: Description, settings: Settings, means: Means, latency_device: str) -> tuple[Plan, Plan]:
    """The skeleton that is deployed, whose typical network is just within the limits, and that of the supernet."""
    side = math.sqrt(data.shape.area)
    stride = settings.stride or next((s for s in STRIDES if side / s <= means.cell_side), STRIDES[-1])
    default = Plan(data.shape, len(data.classes), means.width, means.depth, stride, settings.skeleton)
    most = AFFORDABLE * default.activations
    sizes = [(width, depth) for width in range(2, 257) for depth in [settings.depth] if depth] or SIZES
    if settings.width:
        sizes = [(settings.width, depth) for depth in ([settings.depth] if settings.depth else range(3, 21))]
    plans = [attrs.evolve(default, width=width, depth=depth) for width, depth in sizes]

    def too_large(plan: Plan) -> bool:
        if plan.activations > most:
            return True
        uppers = {name: upper for name, (_, upper) in settings.limits.items() if upper}
        costs = measure(Cells(TYPICAL, plan), data, uppers, latency_device)
        return any(costs[name] > upper for name, upper in uppers.items())

    if low := settings.min_params:
        middle = math.sqrt(low * (settings.max_params or 2 * low))
        plan = min(plans, key=lambda plan: abs(math.log(count(TYPICAL, plan).params / middle)))
    elif settings.limits:
        plan = plans[max(0, bisect.bisect_left(plans, True, key=too_large) - 1)]
    else:
        plan = attrs.evolve(default, width=settings.width or means.width, depth=settings.depth or means.depth)
    return plan, plan if plan.activations <= most else default


def fit_recipe(recipe: Recipe, data: Description, plan: Plan, means: Means, work: float, fewest: int = 5) -> Recipe:
    """Fills in what the recipe leaves open. Few images still get 400 steps, and many still get `fewest` epochs."""
    images = data.size("train")
    batch_size = recipe.batch_size or (means.batch_size if images >= 10_000 else 64 if images >= 1000 else 32)
    longest = max(means.epochs, math.ceil(400 / max(1, images // batch_size)))
    epochs = recipe.epochs or max(fewest, min(longest, round(work / (images * plan.activations))))
    return attrs.evolve(recipe, epochs=epochs, batch_size=batch_size)


def fit_scoring(data: Description, plan: Plan, means: Means) -> tuple[int, int]:
    """How many validation images score a candidate, and how many of them share batch statistics."""
    affordable = int(means.score_work / plan.activations)
    images = min(data.size("val"), max(1000, 5 * len(data.classes), affordable))
    return images, min(means.score_batch, max(32, affordable // 4))
