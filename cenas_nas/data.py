"""A data set made ready for training: checked, split, resized, and stored where it can be streamed from."""

import csv
import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import attrs
import numpy as np
from PIL.Image import DecompressionBombError
from tqdm import tqdm

from cenas_nas.files import written_aside
from cenas_nas.pictures import fit_picture, read_picture
from cenas_nas.plan import Shape
from cenas_nas.sources import Source
from cenas_nas.split import PARTS, split

T = TypeVar("T")
SIDES = range(4, 1025)  # of the images that networks see
CHUNK = 256  # pictures read by one thread in one go


@attrs.frozen
class Description:
    """What a run records about a data set. `fingerprint` covers its pixels, labels and split."""

    name: str
    classes: list[str]
    shape: Shape
    counts: dict[str, list[int]]  # of each class, in each part
    black: float
    white: float
    mean: list[float]
    std: list[float]
    mirror: bool
    fingerprint: str

    def size(self, part: str) -> int:
        return sum(self.counts[part])

    def __str__(self) -> str:
        channels, height, width = self.shape
        sizes = ", ".join(f"{self.size(part):,} {part}" for part in PARTS)
        return f"{len(self.classes)} classes, {height}×{width} {'gray' if channels == 1 else 'RGB'}, {sizes}"


@attrs.frozen
class Images:
    """One part of a data set: N×H×W×C bytes, in memory or mapped from a file, and the class index of each image."""

    pixels: np.ndarray
    labels: np.ndarray
    description: Description

    def __len__(self) -> int:
        return len(self.labels)

    def sample(self, size: int) -> "Images":
        """At most `size` images in memory, shuffled the same way each time, keeping every class and its share."""
        order = np.random.default_rng(0).permutation(len(self))
        position = np.empty(len(self))
        for label in np.unique(self.labels):
            members = order[self.labels[order] == label]
            position[members] = np.arange(len(members)) / len(members)
        kept = order[np.sort(np.argsort(position[order], kind="stable")[:size])]
        return Images(np.asarray(self.pixels[kept]), self.labels[kept], self.description)


class _Facts(NamedTuple):
    height: int
    width: int
    channels: int
    low: float  # 0 for an 8-bit picture, which is never rescaled
    high: float
    checksum: int


def describe(source: Source, size: int | tuple[int, int] | None, largest: int, mirror: bool | None) -> Description:
    """Read every picture once, and refuse data that cannot be trained on.

    `size` is the longer side, or the height and width. By default it is the median picture's, up to `largest`.
    """
    parts = split(source)
    facts = _survey(source)
    heights, widths, channels, lows, highs, _ = np.array(facts).T
    shape = Shape(int(channels.max()), *_resolution(np.median(heights), np.median(widths), size, largest))
    black = min(0.0, float(lows.min()))
    white = float(highs.max()) if highs.max() > black else black + 1
    labels, training = _class_indices(source), np.flatnonzero(parts == "train")
    spread = training[:: max(1, len(training) // CHUNK)]
    pixels = np.stack([fit_picture(read_picture(source.picture(i)), shape, black, white) for i in spread])
    pixels = pixels.reshape(-1, shape.channels).astype(np.float32) / 255
    return Description(
        name=source.name,
        classes=source.classes,
        shape=shape,
        counts={part: np.bincount(labels[parts == part], minlength=len(source.classes)).tolist() for part in PARTS},
        black=black,
        white=white,
        mean=pixels.mean(0, dtype=float).round(4).tolist(),
        std=pixels.std(0, dtype=float).round(4).clip(min=0.01).tolist(),
        mirror=source.mirror if mirror is None else mirror,
        fingerprint=hashlib.sha256(np.array(facts).tobytes() + labels.tobytes() + parts.tobytes()).hexdigest(),
    )


def store(source: Source, description: Description, folder: Path) -> None:
    """Write the resized images of each part, and `split.csv` last, which marks the folder as complete."""
    if (folder / "split.csv").exists():
        return
    channels, height, width = shape = description.shape
    folder.mkdir(parents=True, exist_ok=True)
    needed, free = len(source.items) * channels * height * width, shutil.disk_usage(folder).free
    if needed > free:
        raise ValueError(f"The images need {needed:,} bytes in {folder}, which has {free:,}. Lower --image-size.")
    parts, labels = split(source), _class_indices(source)

    def fitted(index: int) -> bytes:
        return fit_picture(read_picture(source.picture(index)), shape, description.black, description.white).tobytes()

    for part in PARTS:
        indices = np.flatnonzero(parts == part)
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(indices), height, width, channels)}
        with written_aside(folder / f"{part}-images.npy") as aside, aside.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(_each(fitted, indices.tolist(), source.threads, f"Storing {part}"))
        with written_aside(folder / f"{part}-labels.npy") as aside:
            np.save(aside, labels[indices])
    with written_aside(folder / "split.csv") as aside, aside.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows([("item", "class", "part"), *zip(source.items, source.labels, parts, strict=True)])


def load(folder: Path, description: Description, part: str) -> Images:
    return Images(
        np.load(folder / f"{part}-images.npy", mmap_mode="r"), np.load(folder / f"{part}-labels.npy"), description
    )


def _class_indices(source: Source) -> np.ndarray:
    index = {name: position for position, name in enumerate(source.classes)}
    return np.array([index[label] for label in source.labels], dtype=np.int64)


def _survey(source: Source) -> list[_Facts]:
    def inspect(index: int) -> _Facts | str:
        try:
            array = read_picture(source.picture(index))
        except (OSError, ValueError, SyntaxError, DecompressionBombError) as error:  # Pillow raises all four
            return f"{source.items[index]}: {error}"
        low, high = (0, 0) if array.dtype == np.uint8 else (float(array.min()), float(array.max()))
        return _Facts(array.shape[0], array.shape[1], array.shape[2], low, high, zlib.crc32(array.tobytes()))

    found = list(_each(inspect, list(range(len(source.items))), source.threads, f"Reading {source.name}"))
    if problems := [problem for problem in found if isinstance(problem, str)]:
        listed = "\n  ".join(problems[:20] + ["..."] * (len(problems) > 20))
        raise ValueError(f"Cannot read {len(problems)} of the images of {source.name}. Fix or remove:\n  {listed}")
    return [facts for facts in found if isinstance(facts, _Facts)]


def _resolution(height: float, width: float, size: int | tuple[int, int] | None, largest: int) -> tuple[int, int]:
    if isinstance(size, tuple):
        return size
    scale = (size or min(max(height, width), largest)) / max(height, width)
    return max(SIDES.start, round(height * scale)), max(SIDES.start, round(width * scale))


def _each(function: Callable[[int], T], indices: list[int], threads: int, label: str) -> Iterator[T]:
    step = CHUNK * threads
    with ThreadPoolExecutor(threads) as pool, tqdm(desc=label, total=len(indices), unit=" images", delay=2) as bar:
        for start in range(0, len(indices), step):
            chunk = indices[start : start + step]
            yield from (pool.map if threads > 1 else map)(function, chunk)
            bar.update(len(chunk))
