"""An exported model on new images. It needs ONNX Runtime, and not torch."""

import csv as csv_format
import os
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import msgspec
import numpy as np

from cenas_core.files import written_aside
from cenas_core.results.table import aligned
from cenas_core.spreadsheet import spreadsheet_text
from cenas_nas.data.pictures import pixels_of
from cenas_nas.data.queries import Query, queries
from cenas_nas.data.sources import CHUNK, each, unreadable
from cenas_nas.shipping.card import CARD, INT8, ONNX, Card, read_card
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.shipping.runtime import Session, logits, open_file
from cenas_nas.shipping.text import assessment, printable

COLUMNS = ("image", "answer", "probability", "label")


class Prediction(NamedTuple):
    image: str
    answer: str
    probability: float  # of the answer
    label: str | None


@attrs.frozen(eq=False)
class Predictions(Sequence[Prediction]):
    """One for each image. `probabilities` has a column for each class, and `confusion` covers the labelled images."""

    rows: list[Prediction]
    classes: list[str]
    probabilities: np.ndarray
    confusion: Confusion | None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]


def predict(
    folder: str | os.PathLike[str],
    images: Any,
    *,
    int8: bool = False,
    csv: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Predictions:
    """Classifies images with the model that `export` wrote into `folder`, and scores it on those that have labels.

    `images` is a file, a folder, a PIL image, an array, any data that `search` takes, or a list of these. A file's
    label is the folder that it lies in, if that is named after a class. `csv` is a file that takes the answers in
    place of the screen. Images that cannot be read raise a ValueError, after the others have been answered.
    """
    card, session = _open(Path(folder).expanduser(), int8)
    sheet = None if csv is None else _free_sheet(Path(csv).expanduser())
    given, classes = images if isinstance(images, list | tuple) else [images], set(card.classes)
    asked = [query for position, item in enumerate(given) for query in queries(item, classes, position)]
    if not asked:
        raise ValueError("There are no images to classify. Give files, folders or arrays.")
    problems: list[str] = []
    answered, scores = [], []
    for chunk in batched(_readable(asked, card, problems), CHUNK, strict=False):
        answered += [query for query, _ in chunk]
        scores.append(logits(session, np.stack([pixels for _, pixels in chunk])))
    if answered:
        predictions = _predictions(answered, np.concatenate(scores), card.classes)
        if sheet:
            _write_sheet(sheet, predictions)
        if not quiet:
            print(f"The answers for {len(predictions):,} images are in {sheet}" if sheet else _table(predictions))
            print(_score(predictions), end="")
    if problems:
        raise unreadable(problems)
    return predictions


def _open(path: Path, int8: bool) -> tuple[Card, Session]:
    """`path` may also be one of the folder's ONNX files."""
    folder = path.parent if path.suffix == ".onnx" and path.is_file() else path
    card, file = read_card(folder), folder / INT8 if int8 else path if folder != path else folder / ONNX
    if not file.is_file():
        raise ValueError(f"{folder} holds no {file.name}. Export the model again{' with --int8' * int8}.")
    session = open_file(file)
    takes, gives = session.get_inputs()[0].shape[1:], session.get_outputs()[0].shape[1:]
    if (tuple(takes), gives) != (card.preprocessing.shape, [len(card.classes)]):
        raise ValueError(f"{folder / CARD} does not describe {file.name}. Export the model again.")
    return card, session


def _readable(asked: list[Query], card: Card, problems: list[str]) -> Iterator[tuple[Query, np.ndarray]]:
    """Each picture's pixels. What is wrong with the others goes into `problems`."""
    preprocessing = msgspec.structs.asdict(card.preprocessing)

    def read(index: int) -> np.ndarray | str:
        try:
            return pixels_of(asked[index].picture(), **preprocessing)
        except Exception as error:  # a damaged file can make a decoder raise anything
            return printable(f"{asked[index].name}: {error}")

    threads = (os.process_cpu_count() or 1) if all(query.is_file for query in asked) else 1
    for query, found in zip(asked, each(read, range(len(asked)), threads, "Classifying"), strict=True):
        if isinstance(found, str):
            problems.append(found)
        else:
            yield query, found


def _predictions(answered: list[Query], scores: np.ndarray, classes: list[str]) -> Predictions:
    odds = np.exp(scores - scores.max(1, keepdims=True))
    probabilities = odds / odds.sum(1, keepdims=True)
    rows = [
        Prediction(query.name, classes[row.argmax()], float(row.max()), query.label)
        for query, row in zip(answered, probabilities, strict=True)
    ]
    positions: dict[str | None, int] = {name: position for position, name in enumerate(classes)}
    labels = np.array([positions.get(query.label, -1) for query in answered])
    known = labels >= 0
    return Predictions(
        rows, classes, probabilities, Confusion.of(scores[known], labels[known]) if known.any() else None
    )


def _table(predictions: Predictions) -> str:
    has_labels = any(row.label is not None for row in predictions)
    rows = [[*COLUMNS[:3], *["label"] * has_labels]]
    for image, answer, probability, label in predictions:
        truth = "" if label is None else "right" if label == answer else f"wrong: {printable(label)}"
        rows.append([printable(image), printable(answer), f"{probability:.1%}", *[truth] * has_labels])
    return aligned(rows)


def _score(predictions: Predictions) -> str:
    confusion, classes = predictions.confusion, predictions.classes
    lines = [assessment(confusion, classes)] if confusion else []
    strange = sorted({row.label for row in predictions if row.label is not None} - set(classes))
    unscored = len(predictions) - (confusion.images.sum() if confusion else 0)
    if strange:
        lines.append(f"The model has no class named {printable(', '.join(strange), 200)}.")
    if unscored and (confusion or strange):
        lines.append(
            f"{unscored:,} images are not scored. A label must be one of {printable(', '.join(classes), 200)}."
        )
    return "".join(f"\n{line}\n" for line in lines)


def _free_sheet(path: Path) -> Path:
    """It may replace earlier answers, and nothing else: a file of the user's labels is easily named by mistake."""
    if path.exists() and not (path.is_file() and ",".join(COLUMNS).encode() in path.read_bytes()[:100]):
        raise ValueError(f"{path} exists and does not hold earlier answers. Choose another name for --csv.")
    return path


def _write_sheet(path: Path, predictions: Predictions) -> None:
    with written_aside(path) as aside, aside.open("w", encoding="utf-8-sig", newline="") as file:
        sheet = csv_format.writer(file)
        sheet.writerow(COLUMNS)
        for image, answer, probability, label in predictions:
            image, answer, label = (spreadsheet_text(text) for text in (image, answer, label or ""))
            sheet.writerow([image, answer, f"{probability:.4f}", label])
