"""Scores of cells that are never trained on their own. Each scorer maps params to values, with or without Ray."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cenas_nas.data.feed import Feed
from cenas_nas.data.prepared import Description, Images
from cenas_nas.device import find_device, out_of_memory, seeded, threads
from cenas_nas.scoring.costs import measure
from cenas_nas.spaces.architecture import Cells
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.inference import Memo, fold
from cenas_nas.spaces.cells.network import Network
from cenas_nas.spaces.cells.ops import Halve, Separable
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.metrics import accuracies

MEMO_BYTES = {"cpu": 2**29, "cuda": 2**31, "mps": 2**29}
WAITS = (0, 0, 1, 2, 4, 8, 16)  # seconds before each further try, when a GPU's memory runs out
Score = Callable[[Mapping[str, Any]], dict[str, float]]


class SupernetScorer:
    """The accuracies of a candidate with the weights that it inherits from a trained supernet.

    Batch norm takes its statistics from the first batch of `images`, so there is no recalibration pass. The arguments
    fix everything else: on one kind of hardware, a candidate always gets the same score.

    Its accuracy is the true class's mean probability, which ranks better than the count of right answers.
    """

    def __init__(
        self, checkpoint: bytes, images: Images, plan: Plan, precision: str, batch_size: int, device: str | None = None
    ) -> None:
        self.feed, self.dtype = Feed(images, find_device(device)), getattr(torch, precision)
        self.batches = np.array_split(np.arange(len(images)), math.ceil(len(images) / batch_size))
        self.supernet = Supernet.load(plan, checkpoint)
        self.supernet.to(self.feed.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.norms, self.memo = fold(self.supernet, self.dtype), Memo(MEMO_BYTES[self.feed.device.type])
        self.memo.watch(self.supernet)

    def __call__(self, params: Mapping[str, Any]) -> dict[str, float]:
        self.supernet.genotype = Genotype.from_params(params)
        for wait in WAITS:
            try:
                return self._score()
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
                self.feed.evict()
                self.memo.shrink()
            # Smaller batches would change the score, so the workers on this GPU take turns instead.
            torch.cuda.empty_cache()
            time.sleep(wait)
        return self._score()

    @torch.no_grad()
    def _score(self) -> dict[str, float]:
        with threads(1):
            self._take_statistics(True)
            logits = [self.supernet(self._inputs(0))]
            self._take_statistics(False)
            logits += [self.supernet(self.memo.get(i, partial(self._inputs, i))) for i in range(1, len(self.batches))]
        return accuracies(torch.cat(logits), self.feed.images.labels, expected=True)

    def _take_statistics(self, taking: bool) -> None:
        for norm in self.norms:
            object.__setattr__(norm, "training", taking)  # Module's own is slow, and there are thousands

    def _inputs(self, batch: int) -> Tensor:
        return self.feed.normalise(self.feed.batch(self.batches[batch])[0]).to(self.dtype)


class TrainingFreeScorer:
    """NASWOT (Mellor et al., 2021): how well the ReLUs of an untrained network tell one batch of images apart.

    The score is the log-determinant of the matrix that counts, for each two images, the ReLUs on which they agree.
    """

    def __init__(self, images: Images, plan: Plan, device: str | None = None, batch_size: int = 64) -> None:
        self.plan = plan
        self.inputs, _ = next(Feed(images.sample(batch_size), find_device(device)).in_order(batch_size))

    @torch.no_grad()
    def __call__(self, params: Mapping[str, Any]) -> dict[str, float]:
        with seeded(0):
            network = Network(Genotype.from_params(params), self.plan).to(self.inputs.device)
        # Starting from the identity keeps the determinant positive when two images are the same.
        agreement = torch.eye(len(self.inputs), dtype=torch.float64)

        def count(module: nn.Module, inputs: tuple[Tensor]) -> None:
            signs = (inputs[0] > 0).flatten(1).float() * 2 - 1
            agreement.add_((signs @ signs.T + signs.shape[1]).cpu() / 2)

        for module in network.modules():
            if isinstance(module, nn.ReLU | Separable | Halve):  # the last two begin with a ReLU
                module.register_forward_pre_hook(count)
        with threads(1):
            network(self.inputs)
        return {"naswot": float(agreement.logdet())}


def export_costs(plan: Plan, data: Description) -> Score:
    """The file size and peak memory, which are not sums over a candidate's operations."""
    return lambda params: measure(Cells(Genotype.from_params(params), plan), data, ("size", "ram"))


class Panel:
    """One scorer for each data set, each given as what builds it and the names that its scores are reported under."""

    def __init__(self, members: Sequence[tuple[Callable[[], Score], Mapping[str, str]]]) -> None:
        self.members = [(build(), names) for build, names in members]

    def __call__(self, params: Mapping[str, Any]) -> dict[str, float]:
        scored = [(score(params), names) for score, names in self.members]
        return {name: values[metric] for values, names in scored for metric, name in names.items()}
