"""Which images train, which validate, and which are kept for the final test."""

import numpy as np

from cenas_nas.data.sources import Source

PARTS = ("train", "val", "test")
HELD_OUT_SHARE = 0.15
HELD_OUT_AT_MOST = {"val": 5_000, "test": 10_000}  # images, give or take one for each class


def split(source: Source) -> np.ndarray:
    """Each item's part. A part that the data lacks is drawn from its training images, class by class."""
    if len(source.classes) < 2:
        raise ValueError(f"{source.name} needs at least two classes, but has {source.classes}.")
    members: dict[str, list[int]] = {name: [] for name in source.classes}
    for index, (label, part) in enumerate(zip(source.labels, source.parts, strict=True)):
        if part == "train":
            members[label].append(index)
    missing = [part for part in HELD_OUT_AT_MOST if part not in source.parts]
    if small := [f"{name!r} has {len(indices)}" for name, indices in members.items() if len(indices) <= len(missing)]:
        listed = ", ".join(small[:20] + ["..."] * (len(small) > 20))
        raise ValueError(f"Each class of {source.name} needs {len(missing) + 1} or more training images, but {listed}.")
    parts, pool = np.array(source.parts, dtype="U5"), source.parts.count("train")
    rng = np.random.default_rng(0)  # runs with different seeds share a split, so that they can be compared
    for indices in members.values():
        left = rng.permutation(indices)
        for part in missing:
            share = min(HELD_OUT_SHARE, HELD_OUT_AT_MOST[part] / pool)
            taken, left = np.split(left, [max(1, round(share * len(indices)))])
            parts[taken] = part
    return parts
