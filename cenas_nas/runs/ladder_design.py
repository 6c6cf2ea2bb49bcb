"""The design of a search of whole networks: a ladder of sizes, and the best network on each rung."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import attrs
import msgspec

from cenas_core import Choice, Integer, Optimizer, Record, Trial
from cenas_nas.data.prepared import Description
from cenas_nas.device import Hardware
from cenas_nas.runs.design import Design, Task, choose_latency_device, choose_objectives
from cenas_nas.runs.rungs import RUNGS, default_cost, describe_rungs, fit_rungs, input_sides
from cenas_nas.runs.settings import Settings
from cenas_nas.scoring.costs import COSTS
from cenas_nas.scoring.ladder import Rung
from cenas_nas.scoring.meter import Meter
from cenas_nas.scoring.short_training import ShortTraining
from cenas_nas.spaces.architecture import Architecture
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import Family
from cenas_nas.spaces.pretrained.parts import Parts
from cenas_nas.spaces.stages import Stages
from cenas_nas.training.recipes import RECIPES, Recipe
from cenas_nas.training.supplies import Supplies
from cenas_nas.training.tuning import tuned_recipe, work

BUDGET = {"cpu": 40, "mps": 40, "cuda": 200}  # candidates, with no time limit
TIMED_BUDGET = 1000
SHORT_STEPS = {"cpu": 80, "mps": 80, "cuda": 500}  # of a typical candidate
SLOWNESS_COUNTS = 0.35  # 0 gives all candidates the same steps, and 1 the same time
FULL_LENGTH_AT = 240  # seconds. With less time, the short trainings are shorter.
EPOCHS = {"cpu": (8, 40), "mps": (8, 40), "cuda": (30, 100)}  # with no time limit, the fewest and the most
WORK = {"cpu": 4e10, "mps": 4e10, "cuda": 2e12}  # of a typical pick, with no time limit
TIMED_EPOCHS = 10  # times the most. A time limit is filled up to that.
FEWEST_STEPS = 400


class LadderDesign(Design, frozen=True, tag="ladder"):
    rungs: list[Rung]
    sides: dict[str, list[int]]  # of the input, for each family in the search
    pretrained: str | None  # the source of the weights
    typical: Blueprint  # a network in the middle of the ladder
    short_steps: int
    reference_ms: float | None  # the latency of the meter's reference network
    mirror_settled: bool

    scored_on = ("train", "val")
    fewest = RUNGS

    @classmethod
    def fit(
        cls,
        settings: Settings,
        data: Description,
        hardware: Hardware,
        whole: Blueprint | None = None,
        pretrained: str | None = None,
        seconds: float = math.inf,
        mirror_settled: bool = True,
    ) -> Self:
        """`whole` is the pretrained network, if there is one. `hardware` is that of the workers."""
        kind, device = hardware.kind, choose_latency_device(settings)
        objectives = choose_objectives(settings, [data], [default_cost(settings)])
        cost = _first_cost(objectives, settings)
        stages = Stages(data.shape, len(data.classes), input_sides(data.shape, settings, kind, pretrained=False))
        sides = {"pretrained": input_sides(data.shape, settings, kind, pretrained=True)} if whole else {}
        sides |= {"stages": list(stages.sides)} if settings.space != "pretrained" else {}
        meter = Meter.calibrated(data, device) if "latency" in (*objectives, *settings.limits) else Meter(data)
        rungs = fit_rungs(settings, cost, stages, whole, kind, meter)
        size = rungs[len(rungs) // 2].typical_params
        typical = Rung({"params": size}, size).fit(stages, stages.starts(size, timed=False)[0], meter)
        budget = settings.budget or (BUDGET[kind] if seconds == math.inf else TIMED_BUDGET)
        steps = math.ceil(SHORT_STEPS[kind] * min(1, math.sqrt(seconds / FULL_LENGTH_AT)))
        common = settings, hardware, [Task(data.name, data)], objectives, budget, device
        return cls(*common, rungs, sides, pretrained, typical, steps, meter.reference_ms, mirror_settled)

    @property
    def data(self) -> Description:
        return self.tasks[0].data

    @property
    def cost(self) -> str:
        """The one that falls from rung to rung."""
        return _first_cost(self.objectives, self.settings)

    def families(self, supplies: Supplies) -> dict[str, Family]:
        families: dict[str, Family] = {}
        if teacher := supplies.teacher:
            whole = attrs.evolve(teacher.network.blueprint, image=self.data.shape)
            families["pretrained"] = Parts(whole, teacher.rankings, self.sides["pretrained"])
        if "stages" in self.sides:
            families["stages"] = Stages(self.data.shape, len(self.data.classes), self.sides["stages"])
        return families

    def optimizer(self, strategy: Any, journal: Path | None, supplies: Supplies) -> Optimizer:
        """Any strategy but random search begins with each family's usual proportions, on each rung."""
        families = self.families(supplies)
        space: dict[str, Any] = {"rung": Integer(0, len(self.rungs) - 1), "family": Choice(list(families))}
        for name, family in families.items():
            space |= family.variables(when={"family": [name]})
        opt = Optimizer(
            space,
            {name: "min" if name in COSTS else "max" for name in self.objectives},
            constraints=self.settings.limits | {"overshoot": (None, 1)},
            strategy=strategy,
            seed=self.settings.seed,
            journal=journal,
        )
        for start in self._starts(families) if self.settings.strategy != "random" else []:
            opt.enqueue(start)
        return opt

    def _starts(self, families: dict[str, Family]) -> list[dict[str, Any]]:
        """Each rung gets its first before any gets its second."""
        ranked = [
            (rank, order, {"rung": index, "family": name} | start)
            for index, rung in enumerate(self.rungs)
            for order, (name, family) in enumerate(families.items())
            for rank, start in enumerate(family.starts(rung.typical_params, rung.timed or "macs" in rung.ceilings))
        ]
        starts = [start for *_, start in sorted(ranked, key=lambda entry: entry[:2])]
        if isinstance(stages := families.get("stages"), Stages):  # in case nothing usual fits the lowest rung
            starts.append({"rung": len(self.rungs) - 1, "family": "stages"} | stages.smallest())
        return starts

    def check(self, strategy: Any) -> None:
        """Refuses a strategy that does not fit, before anything is trained."""
        stages_alone = msgspec.structs.replace(self, sides={"stages": [*self.sides.values()][-1]})
        stages_alone.optimizer(strategy, None, Supplies({})).ask()

    def scorer(self, supplies: Supplies) -> Callable[[], ShortTraining]:
        return partial(self._short_training, attrs.evolve(supplies))

    def _short_training(self, supplies: Supplies) -> ShortTraining:
        costs = [name for name in COSTS if name in (*self.objectives, *self.settings.limits)]
        return ShortTraining(
            supplies=supplies,
            families=self.families(supplies),
            rungs=self.rungs,
            recipe=self.short_recipe,
            accuracies=self.accuracies,
            costs=costs,
            meter=Meter(self.data, self.latency_device, self.reference_ms),
            seed=self.settings.seed,
        )

    def short_recipe(self, blueprint: Blueprint, length: float = 1) -> Recipe:
        """A network that is slow to train gets fewer steps, since it would leave every pick fewer epochs."""
        recipe, images = self.recipe(blueprint, 0, "fast", 1), self.data.size("train")
        steps = length * self.short_steps * min((work(self.typical) / work(blueprint)) ** SLOWNESS_COUNTS, 1.25)
        batch_size = (recipe.batch_size or 1) // 2  # in so few steps, smaller batches lose little
        return attrs.evolve(recipe, epochs=steps / max(1, images // batch_size), batch_size=batch_size, warmup=0.1)

    def can_pick(self, record: Record) -> bool:
        return len(self.pick(record)) == len(self.rungs) or len(record.trials) >= 6 * len(self.rungs)

    def pick(self, record: Record) -> list[int]:
        """From the top down, the best on each rung."""
        feasible = [t for t in record.trials if t.status == "done" and record.problem.meets_constraints(t.values)]
        feasible.sort(key=lambda trial: -trial.values[self.metric])
        picks: dict[Blueprint, int] = {}
        for index in range(len(self.rungs)):
            for trial in (trial for trial in feasible if trial.params["rung"] == index):
                if (blueprint := self.architecture(trial, 0)) not in picks:
                    picks[blueprint] = trial.id
                    break
        return list(picks.values())

    def architecture(self, trial: Trial, task: int) -> Blueprint:
        if not (isinstance(trial.info, dict) and "blueprint" in trial.info):
            raise ValueError(f"Trial {trial.id} was never scored, so it has no network. Choose another.")
        return msgspec.convert(trial.info["blueprint"], Blueprint)

    def epochs(self, timed: bool) -> float | None:
        if self.settings.epochs or self.settings.recipe != "fast" or not timed:
            return self.settings.epochs
        return TIMED_EPOCHS * max(self._usual_epochs(), EPOCHS[self.hardware.kind][1])

    def _usual_epochs(self) -> int:
        (fewest, most), images = EPOCHS[self.hardware.kind], self.data.size("train")
        affordable = round(WORK[self.hardware.kind] / (images * work(self.typical)))
        return max(fewest, min(most, affordable), math.ceil(FEWEST_STEPS / max(1, images // 32)))

    def recipe(self, architecture: Architecture, task: int, name: str, epochs: float | None) -> Recipe:
        assert isinstance(architecture, Blueprint)
        recipe = RECIPES[name]
        if name == "fast":
            recipe = tuned_recipe(architecture, self.data, self.hardware.kind, taught=self.pretrained is not None)
        return attrs.evolve(recipe, balanced=self.balanced, epochs=epochs or recipe.epochs or self._usual_epochs())

    def __str__(self) -> str:
        families = {"pretrained": f"parts of {self.pretrained}", "stages": "stages trained from scratch"}
        return "\n".join(
            [
                f"{self.data.name}: {self.data}",
                f"Search by {self.settings.strategy}: {', and '.join(families[name] for name in self.sides)}",
                f"Models of at most {describe_rungs(self.rungs, self.cost)}",
            ]
        )


def _first_cost(objectives: tuple[str, ...], settings: Settings) -> str:
    """Peak memory follows the input's size in a few large steps, so it makes no ladder."""
    return next((name for name in objectives if name in COSTS and name != "ram"), default_cost(settings))
