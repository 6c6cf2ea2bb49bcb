"""The model card, model.json."""

from collections.abc import Sequence
from typing import Any

from cenas_nas.data.prepared import Description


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
