"""The pictures that a model is asked about, each with its label if it has one."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cenas_nas.data.sources import NAMES, Source, as_text, image_files, open_source, part_folders


class Query(NamedTuple):
    name: str
    picture: Callable[[], Any]
    label: str | None = None
    is_file: bool = False  # so that several threads may read at once


def queries(given: Any, classes: Collection[str], position: int) -> list[Query]:
    """From an image, a folder, or labelled data as a search takes it. Of data with a test part, that part alone."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        if path.is_dir():
            return list(_in_folder(path, classes))
        if not path.exists() and given not in NAMES:
            raise ValueError(f"{as_text(str(given))!r} is no file or folder, nor one of {', '.join(NAMES)}.")
        if path.is_file() and path.suffix.lower() != ".npz":
            return [_file(path, [path.absolute().parent.name], classes)]
    elif hasattr(given, "shape") and len(given.shape) == 4:
        return [Query(f"picture {position}[{row}]", partial(given.__getitem__, row)) for row in range(len(given))]
    elif hasattr(given, "shape") or not hasattr(given, "__len__"):  # an array or a PIL image
        return [Query(f"picture {position}", lambda: given)]
    return _in_source(open_source(given))


def _file(path: Path, folders: list[str], classes: Collection[str]) -> Query:
    """Its label is the first of these folders that is named after a class."""
    label = next((name for name in map(as_text, folders) if name in classes), None)
    return Query(as_text(str(path)), lambda: path, label, is_file=True)


def _in_folder(root: Path, classes: Collection[str]) -> Iterator[Query]:
    parts = part_folders(root)
    if held_out := [folder for kind in ("test", "val") for folder, part in parts.items() if part == kind]:
        root = held_out[0]
        print(f"Reading only {as_text(str(root))}, since the folder is split for training.")
    if not (files := image_files(root, "**/*")):
        raise ValueError(f"{as_text(str(root))} holds no images.")
    own_name = root.resolve().name
    for file in files:
        yield _file(file, [*file.parent.relative_to(root).parts, own_name], classes)


def _in_source(source: Source) -> list[Query]:
    parts = np.array(source.parts)
    chosen = next((part for part in ("test", "val") if part in parts), "train")
    if chosen != "train":
        print(f"Reading only the {chosen} part of {source.name}.")
    return [
        Query(f"{source.name} {source.items[index]}", partial(source.picture, index), source.labels[index])
        for index in np.flatnonzero(parts == chosen).tolist()
    ]
