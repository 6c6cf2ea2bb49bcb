"""The truth about a model, as text for a terminal."""

from collections.abc import Sequence

from cenas_core.results.table import aligned
from cenas_nas.shipping.confusion import Confusion

MOST_ROWS, MOST_COLUMNS, MOST_WARNINGS = 30, 12, 5  # classes


def assessment(confusion: Confusion, classes: Sequence[str]) -> str:
    """Everything below, under a line with the accuracies."""
    scores = f"accuracy {confusion.accuracy}, balanced accuracy {confusion.balanced_accuracy}"
    headline = f"On {confusion.images.sum():,} images, with 95% intervals: {scores}"
    parts = headline, *(part(confusion, classes) for part in (class_table, confusion_table, missed_classes))
    return "\n\n".join(filter(None, parts))


def class_table(confusion: Confusion, classes: Sequence[str]) -> str:
    """Each class's recall and its commonest mistake. Of many classes, the worst."""
    recalls, images, mistakes = confusion.recalls, confusion.images, confusion.commonest_mistakes
    shown = list(recalls) if len(recalls) <= MOST_ROWS else sorted(recalls, key=recalls.__getitem__)[:MOST_ROWS]
    rows = [["class", "images", "recall", "most often taken for"]]
    for label in shown:
        mistake = mistakes.get(label)
        taken_for = f"{printable(classes[mistake.answered], 30)} ({mistake.images:,})" if mistake else ""
        rows.append([printable(classes[label], 30), f"{images[label]:,}", str(recalls[label]), taken_for])
    left_out = len(recalls) - len(shown)
    return aligned(rows) + (f"\n{left_out:,} more classes do at least as well." if left_out else "")


def confusion_table(confusion: Confusion, classes: Sequence[str]) -> str:
    """Empty if there are too many classes for a terminal's width."""
    if len(classes) > MOST_COLUMNS:
        return ""
    header = ["true \\ answered", *(printable(name, max(7, 80 // len(classes))) for name in classes)]
    counts = zip(classes, confusion.matrix, strict=True)
    return aligned([header, *([printable(name, 20), *map(str, row)] for name, row in counts)], str.rjust)


def missed_classes(confusion: Confusion, classes: Sequence[str]) -> str:
    """A warning for each class that the model often misses. Empty if there is none."""
    missed, images, right, mistakes = confusion.missed, confusion.images, confusion.right, confusion.commonest_mistakes
    lines = []
    for label in missed[:MOST_WARNINGS]:
        wrong, name = images[label] - right[label], printable(classes[label], 30)
        share = f"{wrong:,} of the {images[label]:,} images of '{name}' ({wrong / images[label]:.0%})"
        taken_for = printable(classes[mistakes[label].answered], 30)
        lines.append(f"Warning: it misses {share}, and most often answers '{taken_for}'.")
    if len(missed) > MOST_WARNINGS:
        lines.append(f"It often misses {len(missed) - MOST_WARNINGS:,} more classes.")
    return "\n".join(lines)


def printable(name: str, width: int | None = None) -> str:
    """A user's name for a class or a file, without what a terminal would act on, and cut to `width`."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def in_bytes(count: float) -> str:
    """In the decimal units that the limits take."""
    return f"{count / 1e6:,.2f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"
