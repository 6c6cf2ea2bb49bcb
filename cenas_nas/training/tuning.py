"""The recipe that suits a blueprint and a data set."""

from itertools import accumulate

import attrs

from cenas_nas.data.prepared import Description
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import side_of
from cenas_nas.spaces.stages import SMALL_IMAGE
from cenas_nas.training.recipes import Recipe

MACS_PER_ACTIVATION = 60  # that take as long to train on a CPU
RATE, RATE_UP_TO = 0.01, 4000  # an inherited network of more parameters has lost less, and learns more gently
FROZEN_BLOCKS, FROZEN_SHARE = 3, 0.25  # at most, and of the parameters


def work(blueprint: Blueprint) -> float:
    """Roughly in proportion to the time that it takes to train on one image."""
    return blueprint.activations + blueprint.cost.macs / MACS_PER_ACTIVATION


def tuned_recipe(blueprint: Blueprint, data: Description, kind: str, taught: bool) -> Recipe:
    """All but its epochs. Small images are shifted, and larger ones are cropped."""
    images, small = data.size("train"), side_of(data.shape) <= SMALL_IMAGE
    largest_batch = 256 if kind == "cuda" else 128
    recipe = Recipe(
        optimizer="muon",
        learning_rate=RATE,
        warmup=0.05,
        decay="linear",
        label_smoothing=0.05,
        shift=0.05 if small else 0,
        zoom=0 if small else 0.35,
        distillation=0.7 if taught else 0,
        imitation=1.0 if taught else 0,
        batch_size=largest_batch if images >= 20_000 else 64 if images >= 1000 else 32,
    )
    if not blueprint.inherits:
        return recipe
    gentler = min(1, RATE_UP_TO / blueprint.cost.params) ** 0.4
    return attrs.evolve(
        recipe, learning_rate=RATE * gentler, head_boost=gentler**-0.7, frozen=_frozen_blocks(blueprint)
    )


def _frozen_blocks(blueprint: Blueprint) -> int:
    """The first blocks take half of the time, and what they have learnt serves any images."""
    params = [conv.cost(before).params for conv, before in blueprint.layers()]
    layers = accumulate(len(block.convs) + bool(block.shortcut) for block in blueprint.blocks[:FROZEN_BLOCKS])
    return sum(sum(params[:count]) <= FROZEN_SHARE * sum(params) for count in layers)
