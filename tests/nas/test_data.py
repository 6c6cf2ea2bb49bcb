"""Images as people really save them."""

import json
import os
import pickle
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from cenas_nas.data import prepared as data
from cenas_nas.data.feed import augment
from cenas_nas.data.pictures import prepare
from cenas_nas.data.sources import DEBIAN_FASHION_MNIST, open_source

RAMP = np.add.outer(np.arange(12) * 15, np.arange(16) * 6).astype(np.uint8)  # from 0 to 255, with no symmetry


def save(path, array=RAMP, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(array) if isinstance(array, np.ndarray) else array).save(path, **options)
    return path


def classes(root, **counts):
    for name, count in counts.items():
        for index in range(count):
            save(root / name / f"{index}.png", np.roll(RAMP, index))
    return root


def described(spec, size=None):
    return data.describe(data.survey(open_source(spec), size), size, 64)


def stored(spec, folder):
    found = data.survey(open_source(spec))
    data.store(found, description := data.describe(found, None, 64), folder)
    return {part: data.load(folder, description, part) for part in ("train", "val", "test")}


def test_every_way_of_saving_a_picture_gives_the_same_pixels(tmp_path):
    folder, rgb = classes(tmp_path / "in", other=3) / "same", np.dstack([RAMP] * 3)
    turned = Image.Exif()
    turned[0x0112] = 6
    save(folder / "gray.png")
    save(folder / "upper.PNG", rgb)
    save(folder / "deep" / "opaque.png", np.dstack([rgb, np.full_like(RAMP, 255)]))
    save(folder / "ink.png", np.dstack([0 * rgb, 255 - RAMP]))
    save(folder / "palette.gif")
    save(folder / "sixteen.png", RAMP.astype(np.uint16) * 257)
    save(folder / "sixteen.TIFF", (RAMP.astype(np.uint16) * 257).astype(">u2"))
    save(folder / "cmyk.tif", Image.fromarray(rgb).convert("CMYK"))
    save(folder / "phone.JPG", np.rot90(rgb), exif=turned, quality=100)
    save(folder / os.fsdecode(b"caf\xe9.bmp"), rgb)
    for stray in ("Thumbs.db", "._gray.png", "../labels.csv", "../.ipynb_checkpoints", "notes.txt"):
        (folder / stray).write_text("stray")
    parts = stored(tmp_path / "in", tmp_path / "out").values()
    pixels = np.concatenate([part.pixels[part.labels == 1] for part in parts])
    assert pixels.shape == (10, 12, 16, 3)
    assert np.abs(pixels.astype(int) - rgb).max() <= 2


def test_twelve_bits_in_sixteen_use_the_whole_range(tmp_path):
    for index in range(6):
        save(tmp_path / "in" / "ab"[index % 2] / f"{index}.png", RAMP.astype(np.uint16) * 16)
    assert np.array_equal(stored(tmp_path / "in", tmp_path / "out")["train"].pixels[0, :, :, 0], RAMP)


def test_mixed_sizes_take_the_median_shape(tmp_path):
    for index, size in enumerate([(90, 301), (101, 200), (100, 199), (7, 5), (100, 200), (1500, 2000), (100, 200)]):
        save(tmp_path / "ab"[index % 2] / f"{index}.jpg", np.zeros(size, np.uint8))
    assert [described(tmp_path, size).shape[1:] for size in (None, 20, (9, 7))] == [(32, 64), (10, 20), (9, 7)]


def test_the_split_is_stratified_disjoint_and_readable(tmp_path):
    parts = stored(classes(tmp_path / "in", common=40, rare=3), tmp_path / "out")
    assert parts["train"].description.counts == {"train": [28, 1], "val": [6, 1], "test": [6, 1]}
    listing = json.loads((tmp_path / "out" / "split.json").read_text())
    assert len({item for part in listing.values() for items in part.values() for item in items}) == 43
    assert np.array_equal(parts["test"].pixels[-1, :, :, 0], Image.open(tmp_path / "in" / listing["test"]["rare"][0]))


def test_a_given_split_is_kept(tmp_path):
    classes(tmp_path / "Train", a=7, b=7)
    classes(tmp_path / "test", a=2, b=3)
    assert described(tmp_path).counts == {"train": [6, 6], "val": [1, 1], "test": [2, 3]}
    classes(tmp_path / "validation", a=1, b=4)
    assert described(tmp_path).counts == {"train": [7, 7], "val": [1, 4], "test": [2, 3]}


def test_a_class_may_be_named_train_and_an_empty_one_is_named(tmp_path, capsys):
    (tmp_path / "boat").mkdir()
    assert described(classes(tmp_path, car=3, train=3)).classes == ["car", "train"]
    assert "boat" in capsys.readouterr().out


def test_arrays_and_datasets_give_the_same_images(tmp_path, rng):
    images, labels = rng.integers(256, size=(20, 6, 5, 3), dtype=np.uint8), np.arange(20) % 2
    np.savez(tmp_path / "plain.npz", images=images, labels=labels)
    np.savez(tmp_path / "first.npz", x=images.transpose(0, 3, 1, 2) / 255, y=labels[:, None])
    np.savez(tmp_path / "keras.npz", x_train=images.astype(int), y_train=np.array(["cat", "dog"])[labels])
    tensors = TensorDataset(torch.tensor(images).permute(0, 3, 1, 2) / 255, torch.tensor(labels))
    specs = [*(tmp_path / f"{name}.npz" for name in ("plain", "first", "keras")), tensors]
    first, *others = (stored(spec, tmp_path / str(index))["train"] for index, spec in enumerate(specs))
    for other in others:
        assert np.array_equal(other.pixels, first.pixels)
        assert np.array_equal(other.labels, first.labels)
    assert others[1].description.classes == ["cat", "dog"]


@pytest.mark.parametrize("keys", [("x_{}", "y_{}"), ("{}_images", "{}_labels")])
@pytest.mark.parametrize("val", ["val", "valid", "validation"])
def test_an_npz_keeps_its_own_split(tmp_path, keys, val):
    arrays = {}
    for part, size in {"train": 20, val: 8, "test": 4}.items():
        arrays |= {keys[0].format(part): np.zeros((size, 4, 4), np.uint8), keys[1].format(part): np.arange(size) % 2}
    np.savez(tmp_path / "a.npz", **arrays)
    assert described(tmp_path / "a.npz").counts == {"train": [10, 10], "val": [4, 4], "test": [2, 2]}


def test_every_unreadable_image_is_named(tmp_path):
    classes(tmp_path, a=3, b=3)
    (tmp_path / "a" / "empty.jpg").touch()
    (tmp_path / "a" / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    whole = save(tmp_path / "b" / "cut.png", np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8))
    whole.write_bytes(whole.read_bytes()[:500])
    header = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 8, 0, 0, 0, 0)
    huge = save(tmp_path / "b" / "huge.png").read_bytes()
    (tmp_path / "b" / "huge.png").write_bytes(huge[:12] + header + struct.pack(">I", zlib.crc32(header)) + huge[33:])
    with pytest.raises(ValueError, match=r"(?s)4 of .*a/empty.jpg.*a/phone.HEIC.*b/cut.png.*b/huge.png: at 9000×9000"):
        described(tmp_path)


@pytest.mark.parametrize(
    ("counts", "message"), [({"a": 5, "b": 2}, "'b' has 2"), ({"a": 5}, "two classes"), ({}, "holds no images")]
)
def test_a_folder_that_cannot_be_split_is_refused(tmp_path, counts, message):
    with pytest.raises(ValueError, match=message):
        described(classes(tmp_path, **counts))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.zeros(3)}, "holds a, but needs"),
        ({"x": np.zeros((6, 4, 4)), "y": np.zeros(5)}, "one label for each image"),
        ({"x": np.zeros((6, 16)), "y": np.arange(6) % 2}, "is not H×W"),
        ({"x": np.full((6, 4, 4), np.nan), "y": np.arange(6) % 2}, "not all finite"),
        ({"x": np.array([{}] * 6), "y": np.arange(6) % 2}, "Object arrays"),
    ],
)
def test_a_wrong_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        described(tmp_path / "a.npz")


@pytest.mark.parametrize(("name", "kind"), [("mnist", "MNIST"), ("cifar10", "CIFAR10"), ("cifar100", "CIFAR100")])
def test_named_data_come_from_torchvision(name, kind, monkeypatch):
    class Download:
        classes = ("x", "y")

        def __init__(self, root, train, download):
            self.data, self.targets = np.zeros((8 if train else 4, 6, 6, 3), np.uint8), [0, 1] * (4 if train else 2)

    monkeypatch.setattr(f"torchvision.datasets.{kind}", Download)
    description = described(name)
    assert (description.classes, description.counts["test"], description.mirror) == (
        ["x", "y"],
        [2, 2],
        name != "mnist",
    )


@pytest.mark.skipif(not DEBIAN_FASHION_MNIST.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist_keeps_its_test_set():
    source = open_source("fashion-mnist")
    assert (len(source.items), source.parts.count("test"), source.labels[0]) == (70_000, 10_000, "Ankle boot")


def test_nothing_is_mirrored_unless_that_is_known_to_be_safe(tmp_path, digits):
    assert not digits["train"].description.mirror
    assert not described(classes(tmp_path, b=3, d=3)).mirror
    pixels = torch.tensor(RAMP)[None, :, :, None].repeat(64, 1, 1, 1)
    for mirror, directions in (False, {True}), (True, {True, False}):
        moved = augment(pixels, 0.2, mirror)
        assert set((moved[:, 0, -1] > moved[:, 0, 0]).flatten().tolist()) == directions
    assert torch.equal(augment(pixels, 0, False), pixels)


def test_large_data_stay_on_disk(digits, monkeypatch):
    assert isinstance(digits["train"].pixels, np.memmap)
    assert not isinstance(pickle.loads(pickle.dumps(digits["train"])).pixels, np.memmap)
    monkeypatch.setattr(data, "SENT_UP_TO", 1000)
    sent = pickle.dumps(digits["train"])
    assert len(sent) < digits["train"].pixels.nbytes / 4
    assert np.array_equal(pickle.loads(sent).pixels, digits["train"].pixels)


def test_a_sample_keeps_every_class(digits):
    assert np.bincount(digits["train"].sample(10).labels).tolist() == [1] * 10


def test_a_gray_model_takes_a_colour_picture(tmp_path):
    path = save(tmp_path / "a.png", np.dstack([RAMP] * 3))
    np.testing.assert_allclose(prepare([str(path), RAMP], (1, 12, 16), 0, 1), np.tile(RAMP / 255, (2, 1, 1, 1)), 1e-6)
