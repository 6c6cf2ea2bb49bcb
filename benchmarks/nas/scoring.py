"""Scoring a generation, beside the usual single-path way: recalibrate batch norm, then evaluate in float32.

    python -m benchmarks.nas.scoring RUN    # the folder of a finished search

Both ways have the same supernet, validation images and batch size, with the images already on the device. Building
each candidate's network is not charged to the usual way. On a CPU the times are those of one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import kendalltau
from torch import nn

from benchmarks.nas import lab
from cenas_core import read_journal
from cenas_nas import Genotype, Network
from cenas_nas.device import current_device, synchronize
from cenas_nas.feed import Feed
from cenas_nas.folder import Folder
from cenas_nas.ops import Separable
from cenas_nas.searching import scorer_setup
from cenas_nas.supernet import Supernet

CALIBRATION = 2000  # training images
GENERATION = 20


class UsualWay:
    def __init__(self, folder: Folder) -> None:
        task = folder.design.tasks[0]
        self.supernet = Supernet.load(task.supernet_plan, folder.supernet(0).read_bytes())

        def batches(part: str, images: int) -> list:
            feed = Feed(folder.images(0, part).sample(images), current_device())
            return [(x.clone(memory_format=torch.contiguous_format), y) for x, y in feed.in_order(task.score_batch)]

        self.calibration, self.validation = batches("train", CALIBRATION), batches("val", task.score_images)

    def build(self, params: dict) -> Network:
        network = self.supernet.bequeath(Network(Genotype.from_params(params), self.supernet.plan))
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = None  # a plain mean over the batches
            if isinstance(module, Separable):
                module.fold = False
        return network.to(current_device())

    @torch.no_grad()
    def __call__(self, network: Network) -> float:
        for x, _ in self.calibration:
            network.train()(x)
        return torch.cat([network.eval()(x).argmax(1) == y for x, y in self.validation]).float().mean().item()


def timed(function, argument) -> tuple:
    clock = time.perf_counter if torch.cuda.is_available() else time.process_time
    synchronize()
    start = clock()
    return function(argument), clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    folder, rows = Folder.open(parser.parse_args().run), []
    torch.set_num_threads(1)
    trials, usual, fast = read_journal(folder.journal).trials, UsualWay(folder), scorer_setup(folder)()
    for trial in trials[GENERATION : GENERATION + (10 if torch.cuda.is_available() else 1)]:  # to warm up
        usual(usual.build(trial.params)), fast(trial.params)
    for name, generation in {"first": trials[:GENERATION], "last": trials[-GENERATION:]}.items():
        results = []
        for trial in generation:
            values, seconds = timed(fast, trial.params)
            results.append([*timed(usual, usual.build(trial.params)), values["accuracy"], seconds])
        reference, slow, scores, quick = np.transpose(results)
        times = f"{slow.sum():.2f} s", f"{quick.sum():.2f} s", f"{slow.sum() / quick.sum():.1f}"
        rows.append([name, *times, f"{kendalltau(reference, scores)[0]:.2f}", f"{abs(reference - scores).max():.2%}"])
    print(folder.design)
    lab.show(["Generation", "Usual way", "cenas-nas", "Faster by", "τ", "Largest difference"], rows)


if __name__ == "__main__":
    main()
