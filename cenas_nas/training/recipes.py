"""How a network is trained."""

import math

import attrs


@attrs.frozen
class Recipe:
    """`epochs` and `batch_size` are left as None where they should follow the data and the device."""

    optimizer: str = "adamw"
    learning_rate: float = 0.01
    weight_decay: float = 0.05
    warmup: float = 0.1  # share of the training; a cosine decay follows
    label_smoothing: float = 0.1
    dropout: float = 0.0
    drop_connect: float = 0.0
    shift: float = 0.05  # the largest random move of an image, as a share of its size
    balanced: bool = False  # whether each class weighs the same in the loss
    inherit: bool = True  # whether a pick starts from the supernet's weights, when it has the supernet's skeleton
    epochs: float | None = None
    batch_size: int | None = None

    def rate(self, progress: float) -> float:
        """The learning rate when a share `progress` of the training is done."""
        if progress < self.warmup:
            return self.learning_rate * max(progress / self.warmup, 0.01)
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
