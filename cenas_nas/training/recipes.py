"""How a network is trained."""

import math

import attrs

LINEAR_DECAY = 0.7


@attrs.frozen
class Recipe:
    """`epochs` and `batch_size` are left as None where they should follow the data and the device."""

    optimizer: str = "adamw"  # or sgd, or muon, which leaves to AdamW all but the convolutions that mix channels
    learning_rate: float = 0.01
    head_boost: float = 1.0  # times that rate, for the linear layers under muon, which inherit nothing
    weight_decay: float = 0.05
    warmup: float = 0.1  # share of the training
    decay: str = "cosine"  # or linear, which holds the rate until LINEAR_DECAY of the training is left
    label_smoothing: float = 0.1
    dropout: float = 0.0
    drop_connect: float = 0.0
    shift: float = 0.05  # the largest random move of an image, as a share of its size
    zoom: float = 0.0  # the largest share of each side that a random crop cuts off
    distillation: float = 0.0  # the share of the loss that follows the teacher's answers rather than the labels
    imitation: float = 0.0  # the weight of the error in predicting the teacher's features
    frozen: int = 0  # leading blocks that keep their inherited weights
    balanced: bool = False  # whether each class weighs the same in the loss
    inherit: bool = True  # whether a pick starts from the supernet's weights, when it has the supernet's skeleton
    epochs: float | None = None
    batch_size: int | None = None

    def rate(self, progress: float) -> float:
        """The learning rate when a share `progress` of the training is done."""
        if progress < self.warmup:
            return self.learning_rate * max(progress / self.warmup, 0.01)
        if self.decay == "linear":
            return self.learning_rate * min(1, (1 - progress) / LINEAR_DECAY)
        return self.learning_rate * (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2


RECIPES = {
    "fast": Recipe(),
    "paper": Recipe(
        optimizer="sgd",
        learning_rate=0.025,
        weight_decay=3e-4,
        warmup=0,
        label_smoothing=0,
        dropout=0.2,
        drop_connect=0.2,
        shift=0.125,
        epochs=60,
        batch_size=64,
    ),
}
SUPERNET_RECIPE = Recipe(weight_decay=0.01, shift=0)
