"""A run with every choice made. Each kind of space has a design of its own, which adds what only it needs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import attrs
import msgspec

from cenas_core import Optimizer, Record, Trial
from cenas_nas.data.prepared import Description
from cenas_nas.device import Hardware
from cenas_nas.runs.settings import ACCURACIES, Settings
from cenas_nas.spaces.architecture import Architecture
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.supplies import Supplies

UNEQUAL = 3  # times more images in one class than in another, from which balanced accuracy is the default


@attrs.frozen
class Task:
    """One data set's share of a run."""

    name: str
    data: Description


class Design(msgspec.Struct, frozen=True, tag_field="kind"):
    """It is recorded when a run starts, so a run that resumes on other hardware goes on as it began."""

    settings: Settings
    hardware: Hardware
    tasks: Sequence[Task]
    objectives: tuple[str, ...]
    budget: int
    latency_device: str

    scored_on: ClassVar[tuple[str, ...]]  # the parts of the images that scoring needs
    fewest: ClassVar[int]  # picks

    @property
    def metric(self) -> str:
        """The accuracy by which trained models are compared."""
        return self.objectives[0]

    @property
    def balanced(self) -> bool:
        return self.metric == "balanced_accuracy"

    @property
    def accuracies(self) -> list[str]:
        return [name for name in self.objectives if name in ACCURACIES]

    def optimizer(self, strategy: Any, journal: Path | None, supplies: Supplies) -> Optimizer:
        raise NotImplementedError

    def scorer(self, supplies: Supplies) -> Callable[[], Callable[[Any], Any]]:
        """What makes, once in each worker, the function that scores a candidate's params."""
        raise NotImplementedError

    def can_pick(self, record: Record) -> bool:
        """Whether enough candidates are scored, so that the search may end when its time is up."""
        raise NotImplementedError

    def pick(self, record: Record) -> list[int]:
        """The trials to train."""
        raise NotImplementedError

    def architecture(self, trial: Trial, task: int) -> Architecture:
        raise NotImplementedError

    def recipe(self, architecture: Architecture, task: int, name: str, epochs: float | None) -> Recipe:
        """The named recipe, with all that it leaves open filled in."""
        raise NotImplementedError

    def epochs(self, timed: bool) -> float | None:
        """Of the picks, or None for the recipe's default. If the run is `timed`, the clock may shorten them."""
        return self.settings.epochs


def choose_objectives(settings: Settings, data: Sequence[Description], costs: Sequence[str]) -> tuple[str, ...]:
    """The user's, or else an accuracy that suits the classes, and `costs`."""
    unequal = any(max(d.counts["train"]) > UNEQUAL * min(d.counts["train"]) for d in data)
    objectives = settings.objectives or ("balanced_accuracy" if unequal else "accuracy", *costs)
    if "top5" in objectives and (few := [d.name for d in data if len(d.classes) <= 5]):
        raise ValueError(f"Every model has a top5 of 100% on {few[0]}, which has too few classes. Use accuracy.")
    return objectives


def choose_latency_device(settings: Settings) -> str:
    """Latency is first measured in this process."""
    if settings.latency_device == "cuda" and Hardware.here().kind != "cuda":
        raise ValueError("latency_device is cuda, but this machine has no GPU that PyTorch can use.")
    return settings.latency_device or "cpu"
