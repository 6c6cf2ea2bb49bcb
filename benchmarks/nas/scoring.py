"""Scoring a generation, beside the usual single-path way: recalibrate batch norm, then evaluate in float32.

    python -m benchmarks.nas.scoring RUN    # the folder of a finished search of cells

Both ways have the same supernet, validation images and batch size, with the images already on the device. Building
each candidate's network is not charged to the usual way. On a CPU the times are those of one thread.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.stats import kendalltau
from torch import nn

from benchmarks.nas import lab
from cenas_core import read_journal
from cenas_nas import Genotype, Network
from cenas_nas.data.feed import Feed
from cenas_nas.device import find_device, synchronize
from cenas_nas.runs.folder import Folder
from cenas_nas.spaces.cells.ops import Separable
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.metrics import accuracies

CALIBRATION = 2000  # training images
GENERATION = 20


class UsualWay:
    def __init__(self, folder: Folder) -> None:
        task = folder.design.tasks[0]
        self.supernet = Supernet.load(task.supernet_plan, folder.supernet(0).read_bytes())

        def batches(part: str, images: int) -> list:
            feed = Feed(folder.images(0, part).sample(images), find_device())
            return [(x.clone(memory_format=torch.contiguous_format), y) for x, y in feed.in_order(task.score_batch)]

        self.calibration, self.validation = batches("train", CALIBRATION), batches("val", task.score_images)

    def build(self, params: dict) -> Network:
        network = self.supernet.bequeath(Network(Genotype.from_params(params), self.supernet.plan))
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = None  # a plain mean over the batches
            if isinstance(module, Separable):
                module.fold = False
        return network.to(find_device())

    @torch.no_grad()
    def __call__(self, network: Network) -> tuple[float, float]:
        """The run's score, and the share of right answers."""
        for x, _ in self.calibration:
            network.train()(x)
        logits = torch.cat([network.eval()(x) for x, _ in self.validation])
        labels = torch.cat([y for _, y in self.validation]).cpu().numpy()
        return accuracies(logits, labels, expected=True)["accuracy"], accuracies(logits, labels)["accuracy"]


def timed(function, argument) -> tuple:
    synchronize(find_device())
    start = lab.clock()
    return function(argument), lab.clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    folder, rows = Folder.open(parser.parse_args().run), []
    torch.set_num_threads(1)
    trials, usual, fast = read_journal(folder.journal).trials, UsualWay(folder), lab.supernet_scorer(folder)
    for trial in trials[GENERATION : GENERATION + (10 if torch.cuda.is_available() else 1)]:  # to warm up
        usual(usual.build(trial.params)), fast(trial.params)
    for name, generation in {"first": trials[:GENERATION], "last": trials[-GENERATION:]}.items():
        results = []
        for trial in generation:
            values, seconds = timed(fast, trial.params)
            usual_values, usual_seconds = timed(usual, usual.build(trial.params))
            results.append([*usual_values, usual_seconds, values["accuracy"], seconds])
        reference, right, slow, scores, quick = np.transpose(results)
        times = f"{slow.sum():.2f} s", f"{quick.sum():.2f} s", f"{slow.sum() / quick.sum():.1f}"
        taus = (f"{kendalltau(other, scores)[0]:.2f}" for other in (reference, right))
        rows.append([name, *times, *taus, f"{abs(reference - scores).max():.2%}"])
    print(folder.design)
    lab.show(
        ["Generation", "Usual way", "cenas-nas", "Faster by", "τ", "τ with right answers", "Largest difference"], rows
    )


if __name__ == "__main__":
    main()
