"""What a network learns from: the labels, and perhaps a teacher's answers and features."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cenas_nas.data.prepared import Description
from cenas_nas.training.recipes import Recipe

TEMPERATURE = 2.0


class Teaching(NamedTuple):
    """A teacher's outputs, with a row for each training image. They are computed once, on the plain images."""

    logits: Tensor
    features: Tensor
    seen: Tensor  # 1 for the images that the teacher had time for, else 0


class Loss(nn.Module):
    """Holds the network, so that its own weights, which are not shipped, train and are saved with it.

    Following the teacher's answers is the distillation of Hinton, Vinyals and Dean (2015). Predicting its features is
    that of FitNets (Romero et al., 2015), and tells far more about each image when there are few classes.
    """

    distillation: Tensor  # so that it can change under a captured step
    class_weights: Tensor
    model: Any  # a `ConvNet` wherever there is a teacher

    def __init__(self, model: nn.Module, recipe: Recipe, data: Description, teaching: Teaching | None) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        counts = torch.tensor(data.counts["train"])
        weights = counts.sum() / (len(counts) * counts) if recipe.balanced else torch.ones(len(counts))
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("distillation", torch.tensor(recipe.distillation))
        if teaching:
            self.imitator = nn.Linear(self.model.classifier.in_features, teaching.features.shape[1])

    def forward(self, inputs: Tensor, labels: Tensor, *taught: Tensor) -> Tensor:
        """Summed over the images. `taught` holds their rows of the `Teaching`."""
        if not taught:
            return (self._hard(self.model(inputs), labels) * self.class_weights[labels]).sum()
        teaching, features = Teaching(*taught), self.model.embed(inputs)
        logits = self.model.classifier(self.model.dropout(features)).float()
        answers = (teaching.logits / TEMPERATURE).softmax(1)
        soft = TEMPERATURE**2 * F.cross_entropy(logits / TEMPERATURE, answers, reduction="none")
        imitation = (self.imitator(features).float() - teaching.features).square().mean(1)
        losses = self._hard(logits, labels).lerp(soft, self.distillation * teaching.seen) * self.class_weights[labels]
        return (losses + self.recipe.imitation * teaching.seen * imitation).sum()

    def _hard(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.float(), labels, reduction="none", label_smoothing=self.recipe.label_smoothing)
