"""A run with every choice made: its skeletons, recipes and objectives, and the optimization problem that they pose."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import attrs

from cenas_core import Exhausted, Optimizer
from cenas_nas.scoring import latency
from cenas_nas.spaces.cells.cell import Genotype, canonical, search_space
from cenas_nas.spaces.cells.cost import count
from cenas_nas.data.prepared import Description
from cenas_nas.device import Hardware
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.training.recipes import RECIPES, SUPERNET_RECIPE, Recipe
from cenas_nas.runs.settings import ACCURACIES, COSTS, Settings
from cenas_nas.runs.sizing import MEANS, TYPICAL, fit_plans, fit_recipe, fit_scoring

UNEQUAL = 3  # times more images in one class than in another, from which balanced accuracy is the default


@attrs.frozen
class Task:
    """One data set's share of a run."""

    name: str
    data: Description
    plan: Plan  # as deployed
    supernet_plan: Plan
    supernet_recipe: Recipe
    score_images: int
    score_batch: int
    score_expected: bool = False  # True in new runs. One that began by counting right answers goes on so.


@attrs.frozen
class Design:
    """It is recorded when a run starts, so a run that resumes on other hardware goes on as it began."""

    settings: Settings
    hardware: Hardware
    tasks: list[Task]
    objectives: tuple[str, ...]
    budget: int
    latency_device: str
    latencies: dict[str, float] | None

    @classmethod
    def fit(cls, settings: Settings, data: Sequence[Description], hardware: Hardware) -> Self:
        """`hardware` is that of the workers. Latency is measured in this process."""
        means, device = MEANS[hardware.kind], settings.latency_device or Hardware.here().kind
        if device not in ("cpu", Hardware.here().kind):
            raise ValueError("latency_device is cuda, but this machine has no GPU that PyTorch can use.")
        unequal = any(max(d.counts["train"]) > UNEQUAL * min(d.counts["train"]) for d in data)
        objectives = settings.objectives or ("balanced_accuracy" if unequal else "accuracy", "params", "macs")
        if "top5" in objectives and (few := [d.name for d in data if len(d.classes) <= 5]):
            raise ValueError(f"Every model has a top5 of 100% on {few[0]}, which has too few classes. Use accuracy.")
        recipe = attrs.evolve(
            SUPERNET_RECIPE, epochs=settings.supernet_epochs, balanced=objectives[0] == "balanced_accuracy"
        )
        tasks: list[Task] = []
        for number, description in enumerate(data, 1):
            name = description.name + f"-{number}" * ([d.name for d in data].count(description.name) > 1)
            plan, small = fit_plans(description, settings, means, device)
            fitted = fit_recipe(recipe, description, small, means, means.supernet_work, fewest=3)
            tasks.append(Task(name, description, plan, small, fitted, *fit_scoring(description, small, means), True))
        timed = "latency" in (*objectives, *settings.limits)
        table = latency.measure_table(tasks[0].plan, device) if timed else None
        return cls(settings, hardware, tasks, objectives, settings.budget or means.budget, device, table)

    @property
    def metric(self) -> str:
        """The accuracy by which trained models are compared."""
        return self.objectives[0]

    def recipe(self, task: Task, name: str, epochs: float | None) -> Recipe:
        recipe = attrs.evolve(RECIPES[name], balanced=task.supernet_recipe.balanced)
        means = MEANS[self.hardware.kind]
        return fit_recipe(
            attrs.evolve(recipe, epochs=epochs or recipe.epochs), task.data, task.plan, means, means.pick_work
        )

    def outcomes(self, task: Task) -> dict[str, str]:
        """The scores wanted on one data set, and their names as objectives."""
        scores = [name for name in self.objectives if name in ACCURACIES]
        wanted = scores if self.settings.scorer == "supernet" else ["naswot"]
        return {name: name if len(self.tasks) == 1 else f"{name}_{task.name}" for name in wanted}

    def cost(self, name: str, params: Mapping[str, Any]) -> float:
        """Of the deployed network. Among several data sets, that of the first."""
        genotype = Genotype.from_params(params)
        if name == "latency":
            return latency.estimate(genotype, self.latencies or {})
        return getattr(count(genotype, self.tasks[0].plan), name)

    def optimizer(self, strategy: Any, journal: Path | None = None) -> Optimizer:
        costs = [name for name in COSTS if name != "latency" or self.latencies]
        known: dict[str, Callable[[Any], float]] = {name: partial(self.cost, name) for name in costs}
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

    def check(self, strategy: Any) -> None:
        """Refuses a strategy that does not fit and limits that cannot be met, before anything is trained."""
        try:
            self.optimizer(strategy).ask()
        except Exhausted:
            ends = [Genotype.uniform(operation).to_params() for operation in ("none", "sep_conv_5x5")]
            ranges = [f"{n} from {self.cost(n, ends[0]):,} to {self.cost(n, ends[1]):,}" for n in self.settings.limits]
            raise ValueError(
                f"No network meets the limits. The nearest, in the {self.tasks[0].plan}, have {' and '.join(ranges)}. "
                "Change the limits, the width and depth, or the image size."
            ) from None

    def __str__(self) -> str:
        lines = [f"Device: {self.hardware.name}, {self.hardware.precision}"]
        for task in self.tasks:
            params, macs = count(TYPICAL, task.plan)
            lines += [f"{task.name}: {task.data}", f"  {task.plan}: typically {params:,} parameters, {macs:,} MACs"]
            if self.settings.scorer == "supernet":
                size = "the same" if task.supernet_plan == task.plan else task.supernet_plan
                lines += [f"  supernet: {size}, {task.supernet_recipe.epochs:g} epochs"]
            recipe = self.recipe(task, self.settings.recipe, self.settings.epochs)
            lines += [f"  picks: recipe {self.settings.recipe}, {recipe.epochs:g} epochs"]
        return "\n".join([*lines, f"Search: {self.budget:,} architectures by {self.settings.strategy}"])
