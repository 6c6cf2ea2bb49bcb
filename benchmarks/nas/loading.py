"""Reading, checking, resizing and storing images, at a usual size and at ten times that.

    python -m benchmarks.nas.loading

Beside it is one epoch of decoding and resizing through torchvision's ImageFolder, which pays that again every epoch.
"""

import os
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image
from torchvision.datasets import ImageFolder

from benchmarks.nas import lab
from cenas_nas.data.prepared import describe, store, survey
from cenas_nas.data.sources import open_source


def photos(root: Path, count: int, size: tuple[int, int]) -> Path:
    Image.fromarray(load_sample_image("china.jpg")).resize(size).save(first := root / "photo.jpg", quality=90)
    for index in range(count):
        (folder := root / "in" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        os.link(first, folder / f"{index}.jpg")
    return root / "in"


def archive(root: Path, count: int) -> Path:
    images = np.random.default_rng(0).integers(256, size=(count, 28, 28), dtype=np.uint8)
    np.savez(root / "in.npz", images=images, labels=np.arange(count) % 10)
    return root / "in.npz"


def load(data: Path, out: Path) -> None:
    found = survey(open_source(data))
    store(found, describe(found, None, 64), out)


def main() -> None:
    rows = []
    kinds = {
        "28×28 in an .npz": (archive, 10_000),
        "500×375 JPEG files": (partial(photos, size=(500, 375)), 300),
        "4000×3000 JPEG files": (partial(photos, size=(4000, 3000)), 10),
    }
    for name, (make, usual) in kinds.items():
        for count in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as root:
                data, start = make(Path(root), count), time.process_time()
                load(data, Path(root, "timed"))
                seconds, peer = time.process_time() - start, ""
                tracemalloc.start()
                load(data, Path(root, "traced"))
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                if data.is_dir():
                    start = time.process_time()
                    sum(1 for _ in ImageFolder(data, lambda image: image.resize((64, 48), Image.Resampling.BILINEAR)))
                    peer = f"{time.process_time() - start:.1f} s"
            rows.append([name, f"{count:,}", f"{seconds:.1f} s", f"{peak / 2**20:.0f} MiB", peer])
    lab.show(["Images", "Count", "CPU time", "Peak allocated", "ImageFolder, each epoch"], rows)


if __name__ == "__main__":
    main()
