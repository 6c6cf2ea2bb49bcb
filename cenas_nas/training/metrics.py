"""How well a model classifies a set of images."""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from cenas_nas.data.feed import Feed
from cenas_nas.data.prepared import Images
from cenas_nas.device import current_device


def accuracies(logits: Tensor, labels: np.ndarray, expected: bool = False) -> dict[str, float]:
    """Each kind of accuracy. A tie for first place, or a logit that is not a number, counts as a mistake.

    With `expected`, an image counts towards top-1 with the probability that its true class is given.
    """
    scores = logits.float().cpu().numpy()
    ranks = scores.shape[1] - (scores < np.take_along_axis(scores, labels[:, None], 1)).sum(1)
    credit = np.nan_to_num(softmax(scores, 1)[np.arange(len(labels)), labels]) if expected else ranks == 1
    right, images = np.bincount(labels, credit), np.bincount(labels)
    return {
        "accuracy": float(right.sum() / len(labels)),
        "top5": float((ranks <= 5).mean()),
        "balanced_accuracy": float((right[images > 0] / images[images > 0]).mean()),
    }


@torch.no_grad()
def assess(model: nn.Module, images: Images) -> dict[str, float]:
    """The accuracies of a trained model as it is deployed: in float32, with its own batch statistics."""
    feed = Feed(images, current_device())
    batch_size = max(1, 2**18 // images.description.shape.area)
    model.to(feed.device).eval()
    while True:
        try:
            return accuracies(torch.cat([model(x) for x, _ in feed.in_order(batch_size)]), images.labels)
        except torch.OutOfMemoryError:
            if not feed.evict() and not (batch_size := batch_size // 2):
                raise
