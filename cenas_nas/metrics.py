"""How well a model classifies a set of images."""

import torch
from torch import Tensor, nn

from cenas_nas.data import Images
from cenas_nas.device import current_device
from cenas_nas.feed import Feed


@torch.no_grad()
def accuracies(model: nn.Module, feed: Feed, batch_size: int, dtype: torch.dtype = torch.float32) -> dict[str, float]:
    """Each kind of accuracy. A tie for first place, or a logit that is not a number, counts as a mistake."""
    ranks = torch.cat([_ranks(model(x.to(dtype)), y) for x, y in feed.in_order(batch_size)]).cpu().numpy()
    labels = feed.images.labels
    recalls = [(ranks[labels == label] == 1).mean() for label in sorted(set(labels.tolist()))]
    return {
        "accuracy": float((ranks == 1).mean()),
        "top5": float((ranks <= 5).mean()),
        "balanced_accuracy": float(sum(recalls) / len(recalls)),
    }


def _ranks(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.shape[1] - (logits < logits.gather(1, labels[:, None])).sum(1)


def assess(model: nn.Module, images: Images) -> dict[str, float]:
    """The accuracies of a trained model as it is deployed: in float32, with its own batch statistics."""
    feed = Feed(images, current_device())
    batch_size = max(1, 2**18 // images.description.shape.area)
    model.to(feed.device).eval()
    while True:
        try:
            return accuracies(model, feed, batch_size)
        except torch.OutOfMemoryError:
            if not feed.evict() and not (batch_size := batch_size // 2):
                raise
