"""The design of a search of cells: skeletons, supernets, and three picks from the front."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from cenas_core import Exhausted, Optimizer, Record, Trial, trade_off
from cenas_nas.data.prepared import Description
from cenas_nas.device import Hardware
from cenas_nas.runs.design import Design, Task, choose_latency_device, choose_objectives
from cenas_nas.runs.settings import Settings
from cenas_nas.runs.skeleton import MEANS, TYPICAL, fit_plans, fit_recipe, fit_scoring
from cenas_nas.scoring import latency_table
from cenas_nas.scoring.cells import Panel, SupernetScorer, TrainingFreeScorer, export_costs
from cenas_nas.scoring.costs import COSTS, COUNTED, measure
from cenas_nas.spaces.architecture import Architecture, Cells
from cenas_nas.spaces.cells.cell import Genotype, canonical, search_space
from cenas_nas.spaces.cells.cost import count
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.training.recipes import RECIPES, SUPERNET_RECIPE, Recipe
from cenas_nas.training.supplies import Supplies

PICKS = 3
MEASURED = ("size", "ram")  # with each score, since they have no formula


@attrs.frozen
class CellTask(Task):
    plan: Plan  # as deployed
    supernet_plan: Plan
    supernet_recipe: Recipe
    score_images: int
    score_batch: int


class CellDesign(Design, frozen=True, tag="cells"):
    tasks: Sequence[CellTask]
    latencies: dict[str, float] | None

    scored_on = ("val",)
    fewest = PICKS

    @classmethod
    def fit(cls, settings: Settings, data: Sequence[Description], hardware: Hardware) -> Self:
        """`hardware` is that of the workers."""
        means, device = MEANS[hardware.kind], choose_latency_device(settings)
        objectives = choose_objectives(settings, data, COUNTED)
        balanced = objectives[0] == "balanced_accuracy"
        recipe = attrs.evolve(SUPERNET_RECIPE, epochs=settings.supernet_epochs, balanced=balanced)
        tasks = []
        for number, description in enumerate(data, 1):
            name = description.name + f"-{number}" * ([d.name for d in data].count(description.name) > 1)
            plan, small = fit_plans(description, settings, means, device)
            fitted = fit_recipe(recipe, description, small, means, means.supernet_work, fewest=3)
            tasks.append(CellTask(name, description, plan, small, fitted, *fit_scoring(description, small, means)))
        timed = "latency" in (*objectives, *settings.limits)
        table = latency_table.measure_table(tasks[0].plan, data[0], device) if timed else None
        return cls(settings, hardware, tasks, objectives, settings.budget or means.budget, device, table)

    def recipe(self, architecture: Architecture, task: int, name: str, epochs: float | None) -> Recipe:
        own, means = self.tasks[task], MEANS[self.hardware.kind]
        inherit = own.plan == own.supernet_plan and self.settings.scorer == "supernet"
        recipe = attrs.evolve(RECIPES[name], balanced=self.balanced, inherit=inherit)
        return fit_recipe(
            attrs.evolve(recipe, epochs=epochs or recipe.epochs), own.data, own.plan, means, means.pick_work
        )

    def architecture(self, trial: Trial, task: int) -> Cells:
        return Cells(Genotype.from_params(trial.params), self.tasks[task].plan)

    def outcomes(self, task: Task) -> dict[str, str]:
        """The scores wanted on one data set, and their names as objectives."""
        wanted = self.accuracies if self.settings.scorer == "supernet" else ["naswot"]
        return {name: name if len(self.tasks) == 1 else f"{name}_{task.name}" for name in wanted}

    def cost(self, name: str, params: Mapping[str, Any]) -> float:
        """Of the deployed network. Among several data sets, that of the first."""
        genotype = Genotype.from_params(params)
        if name == "latency":
            return latency_table.estimate(genotype, self.latencies or {})
        return getattr(count(genotype, self.tasks[0].plan), name)

    def optimizer(self, strategy: Any, journal: Path | None = None, supplies: Supplies | None = None) -> Optimizer:
        formulas = [*COUNTED, "latency"] if self.latencies else COUNTED
        known: dict[str, Callable[[Any], float]] = {name: partial(self.cost, name) for name in formulas}
        objectives = {name: "max" for task in self.tasks for name in self.outcomes(task).values()}
        return Optimizer(
            search_space(),
            objectives | {name: "min" for name in self.objectives if name in COSTS},
            known=known,
            constraints=self.settings.limits,
            canonical=canonical,
            strategy=strategy,
            seed=self.settings.seed,
            journal=journal,
        )

    def scorer(self, supplies: Supplies) -> partial[Panel]:
        members: list[tuple[partial[Any], dict[str, str]]] = []
        for index, task in enumerate(self.tasks):
            images, plan = supplies.images[index, "val"].sample(task.score_images), task.supernet_plan
            build: partial[Any] = partial(TrainingFreeScorer, images, plan, supplies.device)
            if self.settings.scorer == "supernet":
                how = self.hardware.precision, task.score_batch, supplies.device
                build = partial(SupernetScorer, supplies.supernets[index], images, plan, *how)
            members.append((build, self.outcomes(task)))
        if wanted := {name: name for name in MEASURED if name in (*self.objectives, *self.settings.limits)}:
            members.append((partial(export_costs, self.tasks[0].plan, self.tasks[0].data), wanted))
        return partial(Panel, members)

    def can_pick(self, record: Record) -> bool:
        return len(_feasible(record)) >= PICKS

    def pick(self, record: Record) -> list[int]:
        """Trade-off analysis: the knee, the best on the first objective, and then the front's best trade-offs."""
        front, problem = record.front(), record.problem
        if not front:
            return []
        scores = trade_off(problem.signs * np.array([[t.values[name] for name in problem.objectives] for t in front]))
        trials = [record.knee(), front[0], *(front[index] for index in np.argsort(-scores, kind="stable"))]
        first = next(iter(problem.objectives))
        trials += sorted(_feasible(record), key=lambda trial: -trial.values[first])  # for a front of one or two
        return list(dict.fromkeys(trial.id for trial in trials))[:PICKS]

    def check(self, strategy: Any) -> None:
        """Refuses a strategy that does not fit and limits that cannot be met, before anything is trained."""
        task, limits = self.tasks[0], self.settings.limits
        ends = [Cells(Genotype.uniform(operation), task.plan) for operation in ("none", "sep_conv_5x5")]
        least, most = (measure(end, task.data, limits, self.latency_device) for end in ends)
        try:
            self.optimizer(strategy).ask()
            if all(least[name] <= (upper or 0) for name, (_, upper) in limits.items() if name in MEASURED):
                return
        except Exhausted:
            pass
        ranges = [f"{name} from {least[name]:,} to {most[name]:,}" for name in limits]
        raise ValueError(
            f"No network meets the limits. The nearest, in the {task.plan}, have {' and '.join(ranges)}. "
            "Change the limits, the width and depth, or the image size."
        )

    def __str__(self) -> str:
        lines = []
        for index, task in enumerate(self.tasks):
            typical = Cells(TYPICAL, task.plan)
            params, macs = typical.cost
            lines += [f"{task.name}: {task.data}", f"  {task.plan}: typically {params:,} parameters, {macs:,} MACs"]
            if self.settings.scorer == "supernet":
                size = "the same" if task.supernet_plan == task.plan else task.supernet_plan
                lines += [f"  supernet: {size}, {task.supernet_recipe.epochs:g} epochs"]
            recipe = self.recipe(typical, index, self.settings.recipe, self.settings.epochs)
            lines += [f"  picks: recipe {self.settings.recipe}, {recipe.epochs:g} epochs"]
        return "\n".join([*lines, f"Search: {self.budget:,} architectures by {self.settings.strategy}"])


def _feasible(record: Record) -> list[Trial]:
    return [t for t in record.trials if t.status == "done" and record.problem.meets_constraints(t.values)]
