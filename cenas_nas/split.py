"""Which images train, which validate, and which are kept for the final test."""

import numpy as np

from cenas_nas.sources import Source

PARTS = ("train", "val", "test")
HELD_OUT_SHARE = 0.15
HELD_OUT_AT_MOST = {"val": 5_000, "test": 10_000}  # images, give or take one for each class


def split(source: Source) -> np.ndarray:
    """Each item's part. A part that the data lacks is drawn from its training images, class by class."""
    if len(source.classes) < 2:
        raise ValueError(f"{source.name} needs at least two classes, but has {source.classes}.")
    labels, parts = np.array(source.labels), np.array(source.parts, dtype="U5")
    pool = parts == "train"
    shares = {
        part: min(HELD_OUT_SHARE, most / pool.sum()) for part, most in HELD_OUT_AT_MOST.items() if part not in parts
    }
    members = {name: np.flatnonzero(pool & (labels == name)) for name in source.classes}
    needed = 1 + len(shares)
    if small := [f"{name!r} has {len(indices)}" for name, indices in members.items() if len(indices) < needed]:
        raise ValueError(
            f"Each class of {source.name} needs {needed} or more training images to be split, but {', '.join(small)}."
        )
    rng = np.random.default_rng(0)  # runs with different seeds share a split, so that they can be compared
    for indices in members.values():
        left = rng.permutation(indices)
        for part, share in shares.items():
            taken, left = np.split(left, [max(1, round(share * len(indices)))])
            parts[taken] = part
    return parts
