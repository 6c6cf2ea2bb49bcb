"""How well a model classifies a set of images."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from cenas_nas.data.feed import Feed
from cenas_nas.data.prepared import Images
from cenas_nas.device import out_of_memory
from cenas_nas.shipping.confusion import Confusion

BATCH_PIXELS = 2**18
TEMPERATURES = np.geomspace(0.1, 4, 100).tolist()


def accuracies(logits: Tensor, labels: np.ndarray, expected: bool = False) -> dict[str, float]:
    """Each kind of accuracy. A tie for first place, or a logit that is not a number, counts as a mistake.

    With `expected`, an image counts towards top-1 with the probability that its true class is given.
    """
    scores = logits.float().cpu().numpy()
    ranks = scores.shape[1] - (scores < np.take_along_axis(scores, labels[:, None], 1)).sum(1)
    credit = true_class_probability(logits, labels) if expected else ranks == 1
    right, images = np.bincount(labels, credit), np.bincount(labels)
    return {
        "accuracy": float(right.sum() / len(labels)),
        "top5": float((ranks <= 5).mean()),
        "balanced_accuracy": float((right[images > 0] / images[images > 0]).mean()),
    }


def true_class_probability(logits: Tensor, labels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(softmax(logits.float().cpu().numpy(), 1)[np.arange(len(labels)), labels])


def calibrated(logits: Tensor, labels: np.ndarray) -> Tensor:
    """At the temperature that makes the labels likeliest (Guo et al., 2017), so that boldness earns nothing."""
    scaled = [logits / temperature for temperature in TEMPERATURES]
    return min(scaled, key=lambda each: float(nn.functional.cross_entropy(each, torch.as_tensor(labels))))


@torch.no_grad()
def outputs(model: Callable[[Tensor], Tensor], images: Images, device: torch.device) -> Tensor:
    """For every image, in float32 as when it is deployed. The model must be on the device, in evaluation mode."""
    feed = Feed(images, device)
    batch_size = max(1, BATCH_PIXELS // images.description.shape.area)
    while True:
        try:
            return torch.cat([model(x) for x, _ in feed.in_order(batch_size)]).cpu()
        except RuntimeError as error:
            if not out_of_memory(error) or not (feed.evict() or (batch_size := batch_size // 2)):
                raise


def assess(model: nn.Module, parts: Mapping[str, Images], device: torch.device) -> dict[str, Any]:
    """The accuracies on each part, and under "confusion" its matrix, as plain data."""
    logits = {name: outputs(model.to(device).eval(), images, device) for name, images in parts.items()}
    matrices = {name: Confusion.of(logits[name].numpy(), images.labels) for name, images in parts.items()}
    scores = {name: accuracies(logits[name], images.labels) for name, images in parts.items()}
    return scores | {"confusion": msgspec.json.decode(msgspec.json.encode(matrices))}
