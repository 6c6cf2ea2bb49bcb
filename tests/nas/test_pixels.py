"""Pictures of any depth, and with any metadata, give the pixels that their clean 8-bit copies give."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from cenas_nas.data.pictures import prepare, read_picture
from cenas_nas.data.prepared import describe, survey
from cenas_nas.data.sources import open_source

PHOTO = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(4096, size=(6, 8, 3), dtype=np.uint16)  # from a 12-bit camera


def seen(picture, black=0, white=1):
    return np.rint(255 * prepare([picture], (3, 6, 8), black, white)[0]).transpose(1, 2, 0)


def png(array):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = array.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = array.astype(">u2").view(np.uint8).reshape(height, -1)
    filtered = b"".join(b"\2" + row.tobytes() for row in np.diff(rows, axis=0, prepend=np.uint8(0)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(filtered)) + chunk(b"IEND", b"")


def tiff(array, order="<", packed=False, planar=False, orientation=1):
    planes = array.transpose(2, 0, 1) if planar else [array]
    strips = [(zlib.compress if packed else bytes)(plane.astype(order + "u2").tobytes()) for plane in planes]
    sizes = [len(strip) for strip in strips]
    height, width, _ = array.shape
    tags = {256: [width], 257: [height], 258: [16] * 3, 259: [8 if packed else 1], 262: [2]}
    tags |= {273: np.cumsum([8, *sizes[:-1]]), 274: [orientation], 277: [3], 278: [height], 279: sizes}
    tags |= {284: [1 + planar]}
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        content = struct.pack(f"{order}{len(values)}H", *values)
        if len(content) > 4:
            body, content = body + content, struct.pack(order + "I", 8 + len(body))
        entries += struct.pack(order + "HHI4s", tag, 3, len(values), content)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return start + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize(
    "picture",
    [
        PHOTO.astype(np.uint16) * 257,
        PHOTO.astype(np.int32) * 257,
        PHOTO * 257.0,
        PHOTO.astype(np.float32),
        PHOTO.astype(np.uint16),
        PHOTO.astype(np.int64),
        PHOTO / 255,
        (PHOTO / 255).astype(np.float16),
        np.dstack([PHOTO, np.full((6, 8), 255)]).astype(np.uint32),
        np.dstack([PHOTO, np.full((6, 8), 255)]).astype(np.uint16),
    ],
)
def test_an_eight_bit_model_takes_every_usual_scale(picture, white):
    assert np.array_equal(seen(picture, 0, white), PHOTO)


def test_a_model_of_measurements_keeps_their_scale():
    assert np.array_equal(seen(np.full((6, 8), 200, np.uint16), 0, 4000), np.full((6, 8, 3), 13))
    assert np.array_equal(seen(np.full((6, 8), 0.8), 0, 40.8), np.full((6, 8, 3), 5))
    assert np.array_equal(seen(PHOTO / 255, 0, 4000), PHOTO)
    assert np.array_equal(seen(PHOTO > 99, 0, 4000), 255 * (PHOTO > 99))


@pytest.mark.parametrize(
    ("picture", "white", "message"),
    [
        (PHOTO / 127.5 - 1, 1, "Do not normalise"),
        (PHOTO * 1e4, 1, "the model takes 0 to 1"),
        (DEEP, 1, "10, 12 or 16 bits"),
        (DEEP * 16, 4000, "trained on 0 to 4000"),
    ],
)
def test_a_scale_that_cannot_be_told_is_refused(picture, white, message):
    with pytest.raises(ValueError, match=f"picture 0: its values run from .*{message}"):
        seen(picture, 0, white)


@pytest.mark.parametrize(
    "content",
    [
        png(DEEP),
        png(np.dstack([DEEP, np.full((6, 8), 65535)])),
        *(tiff(DEEP, order, packed) for order in "<>" for packed in (False, True)),
        *(tiff(DEEP, order, planar=True) for order in "<>"),
        tiff(DEEP[::-1, ::-1], orientation=3),
        b"P6 8 6 65535\n" + DEEP.astype(">u2").tobytes(),
    ],
    ids=range(10),
)
def test_colour_keeps_sixteen_bits(tmp_path, content):
    (path := tmp_path / "picture").write_bytes(content)
    assert np.array_equal(read_picture(path, 8), DEEP)
    with Image.open(path) as image:
        assert np.array_equal(read_picture(image, 8), DEEP)


def test_the_rarer_deep_files(tmp_path):
    (path := tmp_path / "picture").write_bytes(png(np.dstack([DEEP[:, :, 0], np.full((6, 8), 65535)])))
    assert np.array_equal(read_picture(path, 8), DEEP[:, :, [0, 0, 0]])
    path.write_bytes(tiff(PHOTO.astype(np.uint16) * 257, packed=True, planar=True))
    assert np.array_equal(seen(path), PHOTO)
    path.write_bytes(tiff(DEEP, packed=True, planar=True))
    with pytest.raises(ValueError, match="Save it as PNG"):
        seen(path)


def exif(*entries):
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


TURNED = 0x0112, 3, 1, b"\6"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        (exif(TURNED, (0x011A, 2, 3, b"72")), 1),  # a resolution as text
        (exif(TURNED, (0x0128, 4, 1, b"\0\0\1")), 1),  # too large for its type
        (exif(TURNED, (0x8769, 2, 2, b"x")), 1),  # a pointer as text
        (exif(TURNED, (0x010F, 2, 500, b"\xff\xff")), 1),  # past the end
        (exif((0x0112, 3, 1, b"\x09")), 0),
        (b"Exif\0\0not a TIFF header", 0),
    ],
    ids=range(6),
)
def test_odd_exif_changes_nothing(tmp_path, suffix, tags, turns):
    image = Image.fromarray(np.rot90(PHOTO, turns))
    image.save(odd := tmp_path / f"odd{suffix}", exif=tags)
    image.save(clean := tmp_path / f"clean{suffix}")
    assert np.array_equal(read_picture(odd, 8), np.rot90(read_picture(clean, 8), -turns))


def test_prepare_names_the_file_at_fault(tmp_path):
    (path := tmp_path / "cut.png").write_bytes(png(DEEP)[:100])
    with pytest.raises(OSError, match=r"cut\.png: .*truncated"):
        prepare([PHOTO, path], (3, 6, 8), 0, 1)


def test_a_dataset_names_the_item_at_fault():
    class Damaged(list):
        def __getitem__(self, index):
            return PHOTO, 1 // (4 - index)

    with pytest.raises(ValueError, match=r"(?s)Damaged.*item 4"):
        open_source(Damaged(range(6)))


def test_a_dim_sixteen_bit_picture_among_others_keeps_its_tones(tmp_path):
    gray = PHOTO[:, :, 0] // 2
    for index in range(6):
        (folder := tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        Image.fromarray(gray if index else gray.astype(np.uint16) * 257).save(folder / f"{index}.png")
    data = describe(survey(open_source(tmp_path)), None, 64)
    assert np.array_equal(seen(tmp_path / "a" / "0.png", data.black, data.white), seen(gray))
