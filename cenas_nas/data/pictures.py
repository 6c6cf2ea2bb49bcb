"""One picture, from a file or an array of any kind, to the pixels that a network takes.

It needs only NumPy and Pillow, and is exported with each model as preprocess.py:

    card = json.load(open("model.json"))
    images = prepare(["photo.jpg"], **card["preprocessing"])
"""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import ExifTags, Image

MAX_PIXELS = 80_000_000  # of one picture, checked before a file is decoded
UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def prepare(
    pictures: Iterable[Any], shape: Sequence[int], black: float, white: float, stored: Sequence[int] | None = None
) -> np.ndarray:
    """Paths, PIL images or arrays as the input of an exported model. An error names the picture at fault."""
    pixels = []
    for index, picture in enumerate([pictures] if isinstance(pictures, str | os.PathLike) else pictures):
        try:
            pixels.append(pixels_of(picture, shape, black, white, stored))
        except Exception as error:
            if getattr(error, "filename", None):
                raise
            name = picture if isinstance(picture, str | os.PathLike) else f"picture {index}"
            raise (OSError if isinstance(error, OSError) else ValueError)(f"{name}: {error}") from error
    return as_input(np.stack(pixels))


def as_input(pixels: np.ndarray) -> np.ndarray:
    """N×H×W×C bytes as N×C×H×W floats from 0 to 1."""
    return pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255


def pixels_of(
    picture: Any, shape: Sequence[int], black: float, white: float, stored: Sequence[int] | None = None
) -> np.ndarray:
    """H×W×C bytes. They pass through the height and width `stored`, if the training images did."""
    first = (shape[0], *stored) if stored else shape
    return resize(resize(to_bytes(read_picture(picture, max(first)), black, white), first), shape)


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
    if _has_deep_colour(image):
        return _decode_deep_colour(image)
    image = _upright(image)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))


def _upright(image: Image.Image) -> Image.Image:
    """Only the orientation is read. ImageOps.exif_transpose writes every tag back, and fails on any odd one."""
    image.load()
    try:
        turn = UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # EXIF that cannot be parsed, which viewers ignore too
        turn = None
    return image if turn is None else image.transpose(turn)


def _has_deep_colour(image: Any) -> bool:
    """Whether it is an unread colour file with 16 bits in each channel, of which Pillow would keep 8."""
    if image.mode not in ("RGB", "RGBA") or not getattr(image, "tile", None):
        return False
    decoder, _, _, options = image.tile[0]
    if image.format == "TIFF":
        is_premultiplied = image.tag_v2.get(ExifTags.Base.ExtraSamples) == (1,)
        return image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))[0] == 16 and not is_premultiplied
    return (image.format == "PNG" and ";16" in options) or (decoder == "ppm" and options[1] > 255)


def _decode_deep_colour(image: Any) -> np.ndarray:
    """Pillow keeps the high byte of each number. Told the wrong byte order, it keeps the low one."""
    decoder, _, _, options = image.tile[0]
    if options == "LA;16B":  # gray and alpha fit into Pillow's four bytes
        return _unpack(image, "RGBA", "").view(">u2")[:, :, [0, 0, 0, 1]].astype(np.uint16)
    is_little = image.format == "TIFF" and image.tag_v2.prefix == b"II"
    if decoder == "libtiff":  # it hands over the numbers in this machine's order
        is_little = sys.byteorder == "little"
    high, low = (_unpack(image, None, order) for order in ((";16L", ";16B") if is_little else (";16B", ";16L")))
    if decoder == "libtiff" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2 and 0 < high.max() < 64:
        raise ValueError("the low bits of a compressed TIFF with separate colour planes cannot be read. Save it as PNG")
    array = high.astype(np.uint16) << 8 | low
    return np.rint(array * (65535 / options[1])).clip(0, 65535).astype(np.uint16) if decoder == "ppm" else array


def _unpack(image: Any, channels: str | None, order: str) -> np.ndarray:
    """Decodes the image's file afresh, as these channels (by default its own) in this byte order."""

    def changed(tile: Any) -> Any:
        layout, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        layout = (channels or layout.partition(";")[0]) + order
        if tile.codec_name == "ppm":
            return tile._replace(codec_name="raw", args=layout)
        return tile._replace(args=(layout, *rest) if rest else layout)

    again = Image.open(image.fp)
    again.seek(image.tell())
    again.tile = [changed(tile) for tile in again.tile]
    return np.array(_upright(again))


def _over_white(rgba: np.ndarray) -> np.ndarray:
    highest = 255 if rgba.dtype == np.uint8 else float(rgba.max())
    full = 1 if highest < 2 else 255 if highest < 2 * 255 else 65535
    alpha = rgba[:, :, 3:].astype(np.float32) / full
    return (rgba[:, :, :3] * alpha + full * (1 - alpha)).astype(rgba.dtype)


def to_bytes(array: np.ndarray, black: float, white: float) -> np.ndarray:
    """`black` to `white` is the range of the training pictures that had more than 8 bits, or 0 to 1 if none had."""
    if array.dtype == np.uint8:
        return array
    black, white = _range_of(array, black, white)
    return np.rint((array.astype(np.float64) - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


def _range_of(array: np.ndarray, black: float, white: float) -> tuple[float, float]:
    """The training range, unless the picture is plainly on another of the usual scales: up to 1, 255 or 65,535."""
    low, high, is_float = float(array.min()), float(array.max()), array.dtype.kind == "f"
    trained_on_counts = white >= 128 and white % 1 == 0
    if array.dtype == bool or (trained_on_counts and is_float and 0 <= low <= high <= 1 and (array % 1).any()):
        return 0, 1
    found = f"its values run from {low:.6g} to {high:.6g}"
    if black == 0 and (white <= 1 or white == 255):  # ordinary pictures, where brightness is a share of the scale
        overshoot = 2 if is_float else 1  # as resampling leaves
        scales = [scale for scale in (1, 255, 65535) if scale >= white and high <= overshoot * scale]
        if not scales or low < -scales[0] / 4:
            raise ValueError(f"{found}, but the model takes 0 to 1, 0 to 255 or 0 to 65,535. Do not normalise it")
        if scales[0] == 65535 and high < 4096 and (array % 257).any() and (array % 256).any():
            raise ValueError(f"{found}, so it may have 10, 12 or 16 bits, and the model had 8. Convert it to 8 bits")
        return 0, white if scales[0] == 1 else scales[0]
    margin = (white - black) / 10
    if not black - margin <= array.mean(dtype=np.float64) <= white + margin:
        raise ValueError(f"{found}, but the model was trained on {black:.6g} to {white:.6g}. Give it on that scale")
    return black, white


def resize(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """H×W×C bytes, stretched to `shape`, and made gray or RGB as it says."""
    channels, height, width = shape
    if pixels.shape == (height, width, channels):
        return pixels
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    if pixels.shape[2] > channels:
        image = image.convert("L")
    resized = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    return np.broadcast_to(resized, (height, width, channels))
