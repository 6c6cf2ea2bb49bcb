"""Where labelled pictures come from: a name, a folder, an .npz file or a torch Dataset."""

import gzip
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from tqdm import tqdm

if TYPE_CHECKING:
    from torch.utils.data import Dataset

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".heic", ".heif"}  # Pillow needs a plugin for these, and they must be refused, not skipped as stray files
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
TORCHVISION = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}
NAMES = ("digits", *TORCHVISION)
SYMMETRIC = ("fashion-mnist", "cifar10", "cifar100")  # mirroring changes none of their labels
PART_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
NPZ_KEYS = (("images", "labels"), ("x", "y"), ("x_{}", "y_{}"), ("{}_images", "{}_labels"))
CHUNK = 256  # pictures read by one thread in one go

type DataSpec = str | os.PathLike | Dataset


@attrs.frozen
class Source:
    """Labelled pictures, not yet read. `parts` is "train" for each item unless the data comes with a split."""

    name: str
    items: list[str]
    labels: list[str]
    parts: list[str]
    classes: list[str]
    picture: Callable[[int], Any]
    mirror: bool | None = None  # whether a mirrored picture keeps its label, where that is known
    threads: int = 1  # that may call `picture` at once


def open_source(data: DataSpec) -> Source:
    if not isinstance(data, str | os.PathLike):
        return _dataset(data)
    if data in NAMES:
        return attrs.evolve(_named(str(data)), mirror=data in SYMMETRIC)
    path = Path(data).expanduser()
    if path.is_dir():
        return _folder(path)
    if path.is_file() and path.suffix.lower() == ".npz":
        return _npz(path)
    raise ValueError(f"{str(data)!r} is not a folder, an .npz file or one of {', '.join(NAMES)}.")


def each[T](function: Callable[[int], T], indices: Sequence[int], threads: int, label: str) -> Iterator[T]:
    """Maps a function that reads pictures, in order. A progress bar appears if it takes long."""
    step = CHUNK * threads
    with ThreadPoolExecutor(threads) as pool, tqdm(desc=label, total=len(indices), unit=" images", delay=2) as bar:
        for start in range(0, len(indices), step):
            chunk = indices[start : start + step]
            yield from (pool.map if threads > 1 else map)(function, chunk)
            bar.update(len(chunk))


def unreadable(problems: Sequence[str], name: str | None = None) -> ValueError:
    listed = "\n  ".join([*problems[:20], *["..."] * (len(problems) > 20)])
    images = f"the images of {name}" if name else "the images"
    return ValueError(f"Cannot read {len(problems)} of {images}. Fix or remove:\n  {listed}")


def _named(name: str) -> Source:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _arrays(name, {"train": (digits.images, digits.target)})
    from torchvision import datasets  # slow to import, and no worker needs it

    kind = getattr(datasets, TORCHVISION[name])
    if name == "fashion-mnist" and DEBIAN_FASHION_MNIST.is_dir():
        return _arrays(name, {"train": _debian_part("train"), "test": _debian_part("t10k")}, kind.classes)
    root = Path(os.environ.get("CENAS_DATA", "~/.cache/cenas")).expanduser()
    try:
        parts = {part: kind(root, train=part == "train", download=True) for part in ("train", "test")}
    except (OSError, RuntimeError) as error:
        raise ValueError(
            f"Could not download {name} into {root}. Set CENAS_DATA to a folder with torchvision's copy of it. {error}"
        ) from error
    return _arrays(name, {part: (d.data, d.targets) for part, d in parts.items()}, parts["train"].classes)


def _debian_part(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    def read(suffix: str, header: int) -> np.ndarray:
        packed = (DEBIAN_FASHION_MNIST / f"{prefix}-{suffix}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def _npz(path: Path) -> Source:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz archive. Write it with numpy.savez(path, images=..., labels=...).")
    with np.load(path) as archive:
        for images, labels in NPZ_KEYS:
            spellings = PART_NAMES if "{}" in images else {"": "train"}
            keys = [(part, images.format(spelling), labels.format(spelling)) for spelling, part in spellings.items()]
            found = {part: (archive[x], archive[y]) for part, x, y in keys if x in archive and y in archive}
            if "train" in found:
                return _arrays(path.stem, found, archive.get("classes"))
        wanted = "; ".join(" and ".join(pair).replace("{}", "train") for pair in NPZ_KEYS)
        raise ValueError(f"{path} holds {', '.join(archive) or 'nothing'}, but needs one of: {wanted}.")


def _arrays(name: str, parts: Mapping[str, tuple[Any, Any]], classes: Sequence[str] | None = None) -> Source:
    for images, labels in parts.values():
        if np.ndim(images) == 0 or np.shape(labels) not in ((len(images),), (len(images), 1)):
            shapes = f"images of shape {np.shape(images)} and labels of shape {np.shape(labels)}"
            raise ValueError(f"{name} needs one label for each image, but has {shapes}.")
    pictures = [picture for images, _ in parts.values() for picture in np.asarray(images)]
    items = [(part, index) for part, (images, _) in parts.items() for index in range(len(images))]
    values = np.concatenate([np.ravel(labels) for _, labels in parts.values()])
    labels, classes = _class_names(values, classes)
    names = [f"{part}[{index}]" for part, index in items]
    return Source(name, names, labels, [part for part, _ in items], classes, pictures.__getitem__)


def _dataset(dataset: Any) -> Source:
    values: list[Any] = []
    try:
        for index in range(len(dataset)):
            values.append(np.asarray(dataset[index][1]).item())
    except Exception as error:
        if not values and isinstance(error, TypeError | ValueError | LookupError):
            raise TypeError(f"data must be a name, a path or a Dataset of (image, label) pairs: {error}") from error
        raise unreadable([f"item {len(values)}: {error}"], type(dataset).__name__) from error
    labels, classes = _class_names(np.array(values), getattr(dataset, "classes", None))
    items = [str(index) for index in range(len(labels))]
    return Source(type(dataset).__name__, items, labels, ["train"] * len(items), classes, lambda i: dataset[i][0])


def _class_names(values: np.ndarray, names: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Each item's class, and the classes in order. `names`, if given, is what whole-number labels index."""
    distinct, labels = np.unique(values, return_inverse=True)
    if names is None or distinct.dtype.kind not in "iu":
        classes = [str(value) for value in distinct]
    elif set(distinct) <= set(range(len(names))):
        uses = Counter(str(name) for name in names)  # ImageNet has two classes named crane
        classes = [f"{names[value]}" + f" ({value})" * (uses[str(names[value])] > 1) for value in distinct]
    else:
        raise ValueError(f"Labels run from {distinct[0]} to {distinct[-1]}, but there are {len(names)} class names.")
    return [classes[label] for label in labels], classes


def _folder(root: Path) -> Source:
    above = part_folders(root)
    held = {
        (folder, part): image_files(folder, "**/*") for parent, part in above.items() for folder in _folders(parent)
    }
    found = [(file, as_text(folder.name), part) for (folder, part), files in held.items() for file in files]
    if empty := [as_text(str(folder)) for (folder, _), files in held.items() if not files]:
        print(f"Skipped, since they hold no images: {', '.join(empty):.500}")
    if not found:
        raise ValueError(f"{root} holds no images. Give each class a folder, with or without train/val/test above.")
    files, labels, parts = map(list, zip(*found, strict=True))
    items = [as_text(file.relative_to(root).as_posix()) for file in files]
    name, threads = as_text(root.resolve().name), os.process_cpu_count() or 1
    return Source(name, items, labels, parts, sorted(set(labels)), files.__getitem__, threads=threads)


def part_folders(root: Path) -> dict[Path, str]:
    """The folders that hold the class folders, each with its part: those of a given split, or else `root` alone."""
    above = {folder: PART_NAMES[folder.name.lower()] for folder in _folders(root) if folder.name.lower() in PART_NAMES}
    training = [folder for folder, part in above.items() if part == "train"]
    is_class = any(image_files(folder, "*") for folder in training)  # a folder named train that holds images itself
    return above if training and not is_class else {root: "train"}


def image_files(folder: Path, pattern: str) -> list[Path]:
    files = (file for file in folder.glob(pattern) if file.suffix.lower() in SUFFIXES)
    return sorted(file for file in files if _visible(file.parts[len(folder.parts) :]) and not file.is_dir())


def as_text(name: str) -> str:
    """A file's name need not be valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and _visible([path.name]))


def _visible(names: Iterable[str]) -> bool:
    return not any(name.startswith(".") or name in ("__MACOSX", "@eaDir") for name in names)
