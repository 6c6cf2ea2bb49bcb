"""One picture, from a file or an array of any kind, to the pixels that a network takes.

It needs only NumPy and Pillow, and is exported with each model as preprocess.py:

    card = json.load(open("model.json"))
    images = prepare(["photo.jpg"], **card["preprocessing"])
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 80_000_000  # of one picture, checked before a file is decoded


def prepare(pictures: Iterable[Any], shape: Sequence[int], black: float, white: float) -> np.ndarray:
    """Paths, PIL images or arrays as the input of an exported model."""
    pixels = np.stack([fit_picture(read_picture(picture, max(shape)), shape, black, white) for picture in pictures])
    return as_input(pixels)


def as_input(pixels: np.ndarray) -> np.ndarray:
    """N×H×W×C bytes as N×C×H×W floats from 0 to 1."""
    return pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255


def read_picture(picture: Any, side: int) -> np.ndarray:
    """A path, PIL image, array or tensor as an upright H×W×C array, gray or RGB, in its own number type.

    A large JPEG file is decoded at a fraction of its size, but at no less than twice `side`.
    """
    if isinstance(picture, str | os.PathLike):
        with Image.open(picture) as image:
            image.draft(None, (2 * side, 2 * side))
            return read_picture(image, side)
    array = _decode(picture) if isinstance(picture, Image.Image) else np.asarray(picture)
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise ValueError(f"its shape {np.shape(picture)} is not H×W, or H×W×C or C×H×W with 1, 3 or 4 channels")
    if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise ValueError("its pixels are not all finite numbers")
    return _over_white(array) if array.shape[2] == 4 else array


def _decode(image: Image.Image) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"at {image.width}×{image.height} it is over the limit of {MAX_PIXELS:,} pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))


def _over_white(rgba: np.ndarray) -> np.ndarray:
    full = np.iinfo(rgba.dtype).max if rgba.dtype.kind == "u" else 1 if rgba.max() <= 1 else 255
    alpha = rgba[:, :, 3:].astype(np.float32) / full
    return (rgba[:, :, :3] * alpha + full * (1 - alpha)).astype(rgba.dtype)


def fit_picture(array: np.ndarray, shape: Sequence[int], black: float, white: float) -> np.ndarray:
    """Stretch what `read_picture` gave to `shape`. Unless it has 8 bits, `black` to `white` becomes 0 to 255."""
    channels, height, width = shape
    if array.dtype != np.uint8:
        array = np.rint((array.astype(np.float64) - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    if array.shape[2] > channels:
        array = np.asarray(Image.fromarray(array).convert("L"))[:, :, None]
    if array.shape[:2] != (height, width):
        image = Image.fromarray(array[:, :, 0] if array.shape[2] == 1 else array)
        array = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    return np.broadcast_to(array, (height, width, channels))
