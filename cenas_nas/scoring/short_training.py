"""A candidate's score after a short training of its own."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from cenas_core import Result
from cenas_nas.device import threads
from cenas_nas.scoring.ladder import Rung
from cenas_nas.scoring.meter import Meter
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import Family, Params
from cenas_nas.training.metrics import accuracies, calibrated
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.supplies import Supplies


@attrs.frozen
class ShortTraining:
    """Fits a candidate to its rung, and trains it if it is within the limits. Its blueprint is told as its info.

    The accuracy is the true class's mean probability after calibration, which is less noisy than the count of right
    answers. All candidates see the same batches, so that their differences are less noisy too.
    """

    supplies: Supplies
    families: Mapping[str, Family]
    rungs: Sequence[Rung]
    recipe: Callable[[Blueprint], Recipe]
    accuracies: Sequence[str]
    costs: Sequence[str]
    meter: Meter
    seed: int

    def __call__(self, params: Params) -> Result:
        rung = self.rungs[params["rung"]]
        with threads(1):
            blueprint = rung.fit(self.families[params["family"]], params, self.meter)
            costs = self.meter(blueprint, {*self.costs, *rung.ceilings})
            overshoot = rung.overshoot(costs)
            scores = self._score(blueprint) if overshoot <= 1 else dict.fromkeys(self.accuracies, 0.0)
        values = {name: (scores | costs)[name] for name in (*self.accuracies, *self.costs)}
        return Result(values | {"overshoot": overshoot}, {"blueprint": attrs.asdict(blueprint, filter=_is_not_default)})

    def _score(self, blueprint: Blueprint) -> dict[str, float]:
        trainer = self.supplies.trainer(blueprint, 0, self.recipe(blueprint), self.seed)
        trainer.train()
        images = self.supplies.validation(0, blueprint.image)
        return accuracies(calibrated(trainer.logits(images), images.labels), images.labels, expected=True)


def _is_not_default(field: attrs.Attribute[object], value: object) -> bool:
    return value != field.default
