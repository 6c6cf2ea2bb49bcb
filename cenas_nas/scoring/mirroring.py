"""Whether a mirrored image keeps its label, as a flower's does and a letter's does not."""

import numpy as np

from cenas_nas.data.prepared import Images
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.training.metrics import true_class_probability
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.supplies import Supplies

LEARNT = 0.1  # of the way from guessing to certainty, without which the network's opinion is worth nothing
TOLERATED = 0.1  # of a class's mean probability
ERRORS = 2.5  # standard errors by which a class's loss must be sure


def mirroring_is_harmless(supplies: Supplies, blueprint: Blueprint, recipe: Recipe) -> bool:
    """Trains a network briefly without mirroring. If it knows each class as well in a mirror, no label changes."""
    trainer = supplies.trainer(blueprint, 0, recipe, seed=0)
    trainer.train()
    val = supplies.validation(0, blueprint.image)
    mirrored = Images(val.pixels[:, :, ::-1], val.labels, val.description)
    before, after = (true_class_probability(trainer.logits(images), val.labels) for images in (val, mirrored))
    classes, chance = [val.labels == label for label in np.unique(val.labels)], 1 / blueprint.classes
    if np.mean([before[members].mean() for members in classes]) < chance + LEARNT * (1 - chance):
        return False
    for members in [*classes, slice(None)]:
        lost = (before - after)[members]
        if lost.mean() > max(TOLERATED * before[members].mean(), ERRORS * lost.std() / np.sqrt(len(lost))):
            return False
    return True
