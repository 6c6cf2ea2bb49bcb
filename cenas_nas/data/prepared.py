"""A data set made ready for training: checked, split, resized, and stored where it can be streamed from."""

import hashlib
import json
import shutil
import zlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from cenas_core.files import written_aside
from cenas_nas.data.pictures import pixels_of, read_picture, resize
from cenas_nas.data.shape import SIDES, Shape
from cenas_nas.data.sources import Source, each, unreadable
from cenas_nas.data.split import PARTS, split
from cenas_nas.files import write_json

Size = int | tuple[int, int] | None
SENT_UP_TO = 2**30  # bytes of one part that travel to a worker. It opens a larger one from the run's folder.
SURVEYED_SIDE = 224  # no default is larger
SAMPLED = 256  # pictures that give the mean and the deviation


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


@attrs.frozen(eq=False)
class Images:
    """One part of a data set: N×H×W×C bytes, in memory or mapped from a file, and the class index of each image."""

    pixels: np.ndarray
    labels: np.ndarray
    description: Description

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.pixels, np.memmap) and self.pixels.nbytes > SENT_UP_TO:
            return _reopen, (self.pixels.filename, self.labels, self.description)
        return Images, (np.asarray(self.pixels), self.labels, self.description)

    def resized(self, height: int, width: int) -> Images:
        """In memory, with the very pixels that an exported model of this input size is given."""
        shape = Shape(self.description.shape.channels, height, width)
        if shape == self.description.shape:
            return self
        pixels = np.empty((len(self), height, width, shape.channels), np.uint8)
        for index, image in enumerate(np.asarray(self.pixels)):
            pixels[index] = resize(image, shape)
        return Images(pixels, self.labels, attrs.evolve(self.description, shape=shape))

    def sample(self, size: int) -> Images:
        """At most `size` images in memory, shuffled the same way each time, keeping every class and its share."""
        order = np.random.default_rng(0).permutation(len(self))
        position = np.empty(len(self))
        for label in np.unique(self.labels):
            members = order[self.labels[order] == label]
            position[members] = np.arange(len(members)) / len(members)
        kept = order[np.sort(np.argsort(position[order], kind="stable")[:size])]
        return Images(np.asarray(self.pixels[kept]), self.labels[kept], self.description)


def _reopen(path: Path, labels: np.ndarray, description: Description) -> Images:
    if not Path(path).exists():
        raise ValueError(f"{path} is too large to send to a worker. Put the run on a disk that all nodes share.")
    return Images(np.load(path, mmap_mode="r"), labels, description)


class _Facts(NamedTuple):
    height: int
    width: int
    channels: int
    low: float  # 0 for an 8-bit picture, which is never rescaled
    high: float
    checksum: int


class Survey(NamedTuple):
    """A source whose every picture has been read, and each one's class index, part and `_Facts`."""

    source: Source
    labels: np.ndarray
    parts: np.ndarray
    facts: np.ndarray

    @property
    def fingerprint(self) -> str:
        names = json.dumps(self.source.classes).encode()
        return hashlib.sha256(names + self.labels.tobytes() + self.parts.tobytes() + self.facts.tobytes()).hexdigest()


def survey(source: Source, size: Size = None) -> Survey:
    """Refuses data that cannot be trained on, and names the pictures or classes at fault."""
    parts, side = split(source), int(np.max(size or SURVEYED_SIDE))

    def inspect(index: int) -> _Facts | str:
        try:
            array = read_picture(source.picture(index), side)
        except Exception as error:  # a damaged file can make a decoder raise anything
            return f"{source.items[index]}: {error}"
        low, high = (0, 0) if array.dtype == np.uint8 else (float(array.min()), float(array.max()))
        return _Facts(array.shape[0], array.shape[1], array.shape[2], low, high, zlib.crc32(array.tobytes()))

    found = list(each(inspect, range(len(source.items)), source.threads, f"Reading {source.name}"))
    if problems := [problem for problem in found if isinstance(problem, str)]:
        raise unreadable(problems, source.name)
    index = {name: position for position, name in enumerate(source.classes)}
    return Survey(source, np.array([index[label] for label in source.labels], np.int64), parts, np.array(found, float))


def describe(found: Survey, size: Size, largest: int, mirror: bool | None = None) -> Description:
    """`size` is the longer side, or the height and width. By default it is the median picture's, up to `largest`."""
    source, labels, parts, facts = found
    heights, widths, channels, lows, highs, _ = facts.T
    shape = Shape(int(channels.max()), *_resolution(np.median(heights), np.median(widths), size, largest))
    black, white = _range(lows, highs)
    training = np.flatnonzero(parts == "train")
    spread = training[:: max(1, len(training) // SAMPLED)].tolist()
    scaled = (_fitted(source, shape, black, white, index) / 255 for index in spread)
    mean, square = np.mean([(pixels.mean((0, 1)), (pixels**2).mean((0, 1))) for pixels in scaled], axis=0)
    return Description(
        name=source.name,
        classes=source.classes,
        shape=shape,
        counts={part: np.bincount(labels[parts == part], minlength=len(source.classes)).tolist() for part in PARTS},
        black=black,
        white=white,
        mean=mean.round(4).tolist(),
        std=np.sqrt((square - mean**2).clip(min=1e-4)).round(4).tolist(),
        mirror=bool(source.mirror) if mirror is None else mirror,
        fingerprint=found.fingerprint,
    )


def store(found: Survey, description: Description, folder: Path) -> None:
    """Writes the resized images of each part, and `split.json` last, which marks the folder as complete."""
    if (folder / "split.json").exists():
        return
    source, labels, parts, _ = found
    channels, height, width = description.shape
    folder.mkdir(parents=True, exist_ok=True)
    needed, free = len(labels) * channels * height * width, shutil.disk_usage(folder).free
    if needed > free:
        raise ValueError(f"The images need {needed:,} bytes in {folder}, which has {free:,}. Lower --image-size.")
    fitted = partial(_fitted, source, description.shape, description.black, description.white)
    listing: dict[str, dict[str, list[str]]] = {part: {} for part in PARTS}
    for part in PARTS:
        indices = np.flatnonzero(parts == part).tolist()
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(indices), height, width, channels)}
        with written_aside(folder / f"{part}-images.npy") as aside, aside.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(pixels.tobytes() for pixels in each(fitted, indices, source.threads, f"Storing {part}"))
        with written_aside(folder / f"{part}-labels.npy") as aside:
            np.save(aside, labels[indices])
        for index in indices:
            listing[part].setdefault(source.labels[index], []).append(source.items[index])
    write_json(folder / "split.json", listing)


def load(folder: Path, description: Description, part: str) -> Images:
    pixels = np.load(folder.resolve() / f"{part}-images.npy", mmap_mode="r")
    return Images(pixels, np.load(folder / f"{part}-labels.npy"), description)


def _fitted(source: Source, shape: Shape, black: float, white: float, index: int) -> np.ndarray:
    try:
        return pixels_of(source.picture(index), shape, black, white)
    except Exception as error:  # it was read before, so it has changed since
        raise unreadable([f"{source.items[index]}: {error}"], source.name) from error


def _range(lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    """The values that become black and white, in pictures that do not have 8 bits."""
    black, white = min(0.0, float(lows.min())), float(highs.max())
    if black == 0 and 2**14 <= white < 2**16 and not highs.all():  # 16-bit pictures among 8-bit ones keep their tones
        return 0.0, 65535.0
    return black, white if white > black else black + 1


def _resolution(height: float, width: float, size: Size, largest: int) -> tuple[int, int]:
    if isinstance(size, tuple):
        return size
    scale = (size or min(max(height, width), largest)) / max(height, width)
    return max(SIDES.start, round(height * scale)), max(SIDES.start, round(width * scale))
