"""Records as JSON, and checkpoints that hold no code."""

import io
import pickle
from pathlib import Path
from typing import Any

import msgspec
import torch

from cenas_core.files import write_whole


def write_json(path: Path, value: Any) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json[T](path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def read_checkpoint(path: Path) -> dict[str, Any]:
    packed = path.read_bytes()
    try:
        return unpack(packed)
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or holds more than weights. Delete it to train it again.") from error


def pack(checkpoint: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    return buffer.getvalue()


def unpack(packed: bytes) -> dict[str, Any]:
    return torch.load(io.BytesIO(packed), map_location="cpu", weights_only=True)
