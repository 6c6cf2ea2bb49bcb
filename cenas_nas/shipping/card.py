"""The model card, model.json, and the names of the files beside it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from cenas_nas.data.prepared import Description

CARD, ONNX, INT8, PROGRAM, PREPROCESS = "model.json", "model.onnx", "model.int8.onnx", "model.pt2", "preprocess.py"


class Preprocessing(msgspec.Struct):
    """The arguments of `prepare` and `pixels_of`."""

    shape: tuple[int, int, int]
    black: float
    white: float
    stored: tuple[int, int] | None = None


class Card(msgspec.Struct):
    """What cenas reads back from a card."""

    made_by: str
    classes: list[str]
    preprocessing: Preprocessing
    data: str | None = None
    files: dict[str, Any] = {}


def usage(data: Description, size: Sequence[int] | None = None) -> dict[str, Any]:
    """The part of the card that a program needs to run the model. Each ONNX file carries it."""
    channels, *stored = data.shape
    preprocessing = {"shape": [channels, *(size or stored)], "black": data.black, "white": data.white}
    if size and list(size) != stored:
        preprocessing["stored"] = stored
    return {
        "made_by": "cenas",
        "classes": data.classes,
        "input": "float32, batch × channels × height × width, from 0 to 1; the model normalises it",
        "output": "logits, batch × classes",
        "preprocessing": preprocessing,
    }


def as_json(card: dict[str, Any]) -> str:
    """Indented, but with each list of numbers on one line, so that a confusion matrix reads as one."""
    text = json.dumps(card, indent=2, ensure_ascii=False)
    return re.sub(r"\[\n([-+.,\de\s]+)\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", text) + "\n"


def read_card(folder: Path) -> Card:
    if not (path := folder / CARD).is_file():
        if (folder / "run.json").is_file():
            raise ValueError(f"{folder} holds a search. Export a model first: cenas-nas export {folder} --to FOLDER")
        raise ValueError(f"{folder} holds no {CARD}. Give the folder that `cenas-nas export --to` made.")
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Card)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not the card of an exported model: {error}") from None
