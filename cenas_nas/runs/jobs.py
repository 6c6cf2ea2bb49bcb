"""Trainings that run in slices. A checkpoint goes to a worker and a later one comes back, to be saved here.

So workers keep nothing and need no shared files, a lost one costs a slice, and five jobs keep two workers busy. In each
turn every job is brought to the same share of its steps, so that a time limit shortens all of them alike.
"""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from cenas_core.files import write_whole
from cenas_nas.cluster.workers import Workers
from cenas_nas.device import synchronize, threads
from cenas_nas.files import pack, read_checkpoint, unpack
from cenas_nas.spaces.architecture import Architecture, Cells
from cenas_nas.training.loop import Trainer, planned_steps
from cenas_nas.training.metrics import accuracies, assess
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.supplies import Supplies

TURN_SECONDS = 20, 300  # between these, a quarter of the time spent so far
FIRST_STEPS = 4  # of the first turn, which measures the speed
GROWTH = 30  # times the steps of the turn before, at most
LAST_TURN = 0.05  # of the time. Before it, no turn takes more than half of what is left, in case the load rises.
THREAD_WORK = 3e6  # activations of a batch for each thread. With fewer, threads mostly wait for one another.
CHECKS = 10  # on validation images, during one training
CAUGHT_UP = 0.03  # this near to the teacher's accuracy, in mid-training, a network would end above it


class Job(NamedTuple):
    checkpoint: Path
    task: int
    architecture: Architecture
    recipe: Recipe
    seed: int
    metric: str = "accuracy"
    earlier: Path | None = None  # a finished training to go on from


class Slice(NamedTuple):
    job: Job
    resumed: bytes | None
    earlier: bytes | None
    until_step: int
    until_progress: float  # of the schedule, if that is further than the steps take it


class _Status(NamedTuple):
    steps_done: int = 0
    progress: float = 0.0
    accuracy: float = 0.0  # at the last check
    seconds: float = 0.0  # of the last slice

    @classmethod
    def of(cls, state: dict[str, Any]) -> _Status:
        return cls(**{name: state[name] for name in cls._fields if name in state})


def train_all(
    jobs: Sequence[Job], supplies: Supplies, workers: Workers, label: str, deadline: float = math.inf
) -> None:
    """Finishes every job, by `deadline` on the monotonic clock."""
    status = {j: _Status.of(read_checkpoint(j.checkpoint)) if j.checkpoint.exists() else _Status() for j in jobs}
    if not (waiting := [job for job in jobs if status[job].progress < 1]):
        return
    steps = {job: planned_steps(job.recipe, len(supplies.images[job.task, "train"])) for job in jobs}
    pace = _Pace(deadline, FIRST_STEPS / max(steps.values()))
    with (
        workers.trainers(advance, supplies, len(waiting)) as pool,
        tqdm(desc=label, total=1, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}") as bar,
    ):
        while waiting := [job for job in jobs if status[job].progress < 1]:
            waiting.sort(key=lambda job: -status[job].seconds)  # the longest first, so that the workers end together
            done = min(status[job].steps_done / steps[job] for job in waiting)
            share, progress = pace.next_turn(min(status[job].progress for job in waiting), 1 - done)
            goal = {job: math.ceil((done + share) * steps[job]) for job in waiting}
            behind = [job for job in waiting if status[job].steps_done < goal[job] or progress >= 1]
            slices = [_slice(job, goal[job], progress) for job in behind]
            for job, packed in zip(behind, pool.map(slices), strict=True):
                write_whole(job.checkpoint, packed)
                status[job] = _Status.of(unpack(packed))
            bar.n = min(each.progress for each in status.values())
            best = max(each.accuracy for each in status.values())
            bar.set_postfix_str(f"best validation {jobs[0].metric.replace('_', ' ')} {best:.1%}" if best else "")


class _Pace:
    """Sizes each turn from the wall time of the one before, which includes any waiting and any other load."""

    def __init__(self, deadline: float, first_share: float) -> None:
        self.deadline, self.share, self.start = deadline, first_share, time.monotonic()
        self.turn_start: float | None = None

    def next_turn(self, progress: float, share_left: float) -> tuple[float, float]:
        """The share of their steps that the jobs take next, and how far their schedules must have come by then."""
        now = time.monotonic()
        left, earlier, self.turn_start = self.deadline - now, self.turn_start, now
        if earlier is None or left <= 0:
            return self.share if earlier is None else 0, float(left <= 0)
        speed = self.share / (now - earlier)
        seconds = min(max(TURN_SECONDS[0], (now - self.start) / 4), TURN_SECONDS[1], GROWTH * (now - earlier))
        last = left <= max(LAST_TURN * (self.deadline - self.start), 3) and left <= seconds
        seconds = left if last else min(seconds, left / 2)
        self.share = min(speed * seconds, share_left)
        if left == math.inf:
            return self.share, 0
        return self.share, 1 if last else progress + (1 - progress) * self.share / (speed * left)


def _slice(job: Job, until_step: int, until_progress: float) -> Slice:
    if job.checkpoint.exists():
        return Slice(job, job.checkpoint.read_bytes(), None, until_step, until_progress)
    return Slice(job, None, job.earlier.read_bytes() if job.earlier else None, until_step, until_progress)


def advance(supplies: Supplies, work: Slice) -> bytes:
    """Runs on a worker. The last checkpoint of a network also holds its accuracies."""
    job, start = work.job, time.monotonic()
    with threads(math.ceil((job.recipe.batch_size or 1) * job.architecture.activations / THREAD_WORK)):
        trainer = supplies.trainer(job.architecture, job.task, job.recipe, job.seed, not (work.resumed or work.earlier))
        state = unpack(work.resumed) if work.resumed else {}
        if state:
            trainer.load_state_dict(state)
        elif work.earlier:
            trainer.load_weights(unpack(work.earlier))
        ships = not (isinstance(job.architecture, Cells) and job.architecture.genotype is None)
        accuracy, count = (
            state.get("accuracy", 0.0),
            max(work.until_step - trainer.steps_done, int(work.until_progress >= 1)),
        )
        initial = trainer.progress
        for step in range(1, count + 1):
            checks = int(CHECKS * trainer.progress)
            trainer.step(
                work.until_progress if step == count else initial + (work.until_progress - initial) * step / count
            )
            if trainer.finished:
                break
            if ships and int(CHECKS * trainer.progress) > checks:
                accuracy = _check(trainer, job, supplies)
        synchronize(trainer.device)
        state = trainer.state_dict() | {"accuracy": accuracy, "seconds": time.monotonic() - start}
        if trainer.finished and ships:
            parts = {part: supplies.images[job.task, part].resized(*trainer.size) for part in ("val", "test")}
            state |= assess(trainer.model, parts, trainer.device)
            state["accuracy"] = state["val"][job.metric]
    return pack(state)


def _check(trainer: Trainer, job: Job, supplies: Supplies) -> float:
    """The validation accuracy. A network that has caught up with its teacher stops following its answers."""
    images = supplies.validation(job.task, job.architecture.image)
    accuracy = accuracies(trainer.logits(images), images.labels)[job.metric]
    if supplies.teacher and accuracy > supplies.teacher.accuracy[job.metric] - CAUGHT_UP:
        trainer.loss.distillation.zero_()
    return accuracy
