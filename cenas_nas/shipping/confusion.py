"""What a model answered on labelled images, and the accuracies that follow, each with a 95% interval."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

Z = 1.959964  # standard deviations on each side of a 95% interval
MOSTLY_MISSED = 0.6  # a recall below this is pointed out


class Rate(NamedTuple):
    """A share of right answers, and where the share on endless images of the same kind may lie."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, images: float) -> Self:
        """The score interval of Wilson (1927), which holds for few images and for shares near 0 or 1."""
        pull = Z**2 / images
        centre = (value + pull / 2) / (1 + pull)
        reach = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
        return cls(float(value), float(max(0, min(centre - reach, value))), float(min(1, max(centre + reach, value))))

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f}-{100 * self.high:.1f})"


class Cell(NamedTuple):
    true: int
    answered: int
    images: int


@attrs.frozen
class Confusion:
    """A confusion matrix, kept as its cells that are not zero, since there may be thousands of classes."""

    classes: int
    cells: tuple[Cell, ...]

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        """A tie for first place, or a logit that is not a number, counts as a mistake."""
        scores, rows = np.array(logits, float), np.arange(len(labels))
        own = scores[rows, labels]
        scores[rows, labels] = -np.inf
        answers = np.where(own > scores.max(1), labels, scores.argmax(1))
        pairs, counts = np.unique(np.column_stack([labels, answers]), axis=0, return_counts=True)
        return cls(scores.shape[1], tuple(Cell(*row) for row in np.column_stack([pairs, counts]).tolist()))

    @property
    def matrix(self) -> np.ndarray:
        """A row for each true class, and a column for each answer."""
        matrix = np.zeros((self.classes, self.classes), int)
        true, answered, images = np.transpose(self.cells)
        matrix[true, answered] = images
        return matrix

    @property
    def images(self) -> np.ndarray:
        """How many of each class."""
        true, _, images = np.transpose(self.cells)
        return np.bincount(true, images, self.classes).astype(int)

    @property
    def right(self) -> np.ndarray:
        true, answered, images = np.transpose(self.cells)
        return np.bincount(true, images * (true == answered), self.classes).astype(int)

    @property
    def accuracy(self) -> Rate:
        return Rate.of(self.right.sum() / self.images.sum(), self.images.sum())

    @property
    def recalls(self) -> dict[int, Rate]:
        """Of each class that has images."""
        right, images = self.right, self.images
        return {label: Rate.of(right[label] / images[label], images[label]) for label in images.nonzero()[0].tolist()}

    @property
    def balanced_accuracy(self) -> Rate:
        """The mean recall. Its interval joins those of the classes, by the method of Zou, Huang and Zhang (2009)."""
        value, low, high = np.transpose(list(self.recalls.values()))
        below, above = np.linalg.norm(value - low) / len(value), np.linalg.norm(high - value) / len(value)
        return Rate(float(value.mean()), float(value.mean() - below), float(value.mean() + above))

    def rate(self, metric: str) -> Rate:
        """Balanced accuracy if that is the metric's name, and otherwise accuracy."""
        return self.balanced_accuracy if metric == "balanced_accuracy" else self.accuracy

    @property
    def missed(self) -> list[int]:
        """The classes with a low recall, worst first."""
        recalls = self.recalls
        return sorted((label for label in recalls if recalls[label].value < MOSTLY_MISSED), key=recalls.__getitem__)

    @property
    def commonest_mistakes(self) -> dict[int, Cell]:
        """For each class that is ever mistaken."""
        by_count = sorted(self.cells, key=lambda cell: cell.images)
        return {cell.true: cell for cell in by_count if cell.true != cell.answered}

    def summary(self, classes: list[str]) -> dict[str, Any]:
        """As plain data, for JSON."""
        accuracy, balanced, recalls = self.accuracy, self.balanced_accuracy, self.recalls
        return {
            "images": int(self.images.sum()),
            "accuracy": accuracy.value,
            "accuracy_interval": [accuracy.low, accuracy.high],
            "balanced_accuracy": balanced.value,
            "balanced_accuracy_interval": [balanced.low, balanced.high],
            "recall": {classes[label]: rate.value for label, rate in recalls.items()},
            "recall_interval": {classes[label]: [rate.low, rate.high] for label, rate in recalls.items()},
            "confusion": self.matrix.tolist(),
        }
