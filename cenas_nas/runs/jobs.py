"""Trainings that run in slices. A checkpoint goes to a worker and a later one comes back, to be saved here.

So workers keep nothing and need no shared files, a lost one costs a slice, and three jobs keep two workers busy.
"""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.data.prepared import Images
from cenas_nas.device import seeded, threads
from cenas_core.files import write_whole
from cenas_nas.files import pack, read_checkpoint, unpack
from cenas_nas.training.metrics import assess
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.training.recipes import Recipe
from cenas_nas.spaces.cells.supernet import Supernet, starting_network
from cenas_nas.training.loop import Trainer
from cenas_nas.cluster.workers import Workers

SLICE_SECONDS = 10, 300  # between these, an eighth of the time spent so far
THREAD_WORK = 3e6  # activations of a batch for each thread. With fewer, threads mostly wait for one another.

Parts = Mapping[tuple[int, str], Images]  # by task and part


class Job(NamedTuple):
    checkpoint: Path
    task: int
    plan: Plan
    recipe: Recipe
    seed: int
    genotype: Genotype | None = None  # None for a supernet
    supernet: Path | None = None  # to inherit weights from


class Slice(NamedTuple):
    job: Job
    resumed: bytes | None
    inherited: bytes | None
    finish_in: float
    pause_after: float


def train_all(jobs: Sequence[Job], parts: Parts, workers: Workers, label: str, deadline: float = math.inf) -> None:
    """Finishes every job, by `deadline` on the monotonic clock. The least advanced go first."""
    progress = {job: read_checkpoint(job.checkpoint)["progress"] if job.checkpoint.exists() else 0.0 for job in jobs}
    if not (waiting := [job for job in jobs if progress[job] < 1]):
        return
    start, layout = time.monotonic(), "{l_bar}{bar}| {elapsed}<{remaining}"
    with (
        workers.trainers(advance, parts, len(waiting)) as pool,
        tqdm(desc=label, total=len(jobs), initial=sum(progress.values()), bar_format=layout) as bar,
    ):
        while waiting := sorted((job for job in jobs if progress[job] < 1), key=progress.__getitem__):
            turn, now = waiting[: max(1, pool.capacity)], time.monotonic()
            pause = min(max(SLICE_SECONDS[0], (now - start) / 8), SLICE_SECONDS[1])
            shares = [min(1, len(turn) * (1 - progress[job]) / (len(jobs) - sum(progress.values()))) for job in turn]
            slices = [_slice(job, share * (deadline - now), pause) for job, share in zip(turn, shares, strict=True)]
            for job, packed in zip(turn, pool.map(slices), strict=True):
                write_whole(job.checkpoint, packed)
                progress[job] = unpack(packed)["progress"]
            bar.n = sum(progress.values())
            bar.refresh()


def _slice(job: Job, finish_in: float, pause_after: float) -> Slice:
    if job.checkpoint.exists():
        return Slice(job, job.checkpoint.read_bytes(), None, finish_in, pause_after)
    return Slice(job, None, job.supernet.read_bytes() if job.supernet else None, finish_in, pause_after)


def advance(parts: Parts, work: Slice) -> bytes:
    """Runs on a worker. The last checkpoint of a network also holds its accuracies."""
    job, start = work.job, time.monotonic()
    with seeded(job.seed):
        model = (
            starting_network(job.genotype, job.plan, job.recipe, work.inherited) if job.genotype else Supernet(job.plan)
        )
        trainer = Trainer(model, parts[job.task, "train"], job.recipe, job.seed)
    if work.resumed:
        trainer.load_state_dict(unpack(work.resumed))
    with threads(math.ceil(trainer.batch_size * job.plan.activations / THREAD_WORK)):
        trainer.train(work.finish_in - (time.monotonic() - start), work.pause_after)
    state = trainer.state_dict()
    if trainer.finished and job.genotype:
        state |= {part: assess(trainer.model, parts[job.task, part]) for part in ("val", "test")}
    return pack(state)
