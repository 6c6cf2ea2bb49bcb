"""The exported files of the best model of each run, and the CPU time of writing one with each exporter.

python benchmarks/nas/exporting.py RUN... [--torch]

With --torch it also times torch's two exporters, of which the present one needs onnxscript.
"""

import argparse
import io
import time
import warnings
from functools import partial
from pathlib import Path

import torch

from cenas_nas.data.split import PARTS
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import find
from cenas_nas.shipping.bundle import build
from cenas_nas.shipping.graph import Normalised, to_onnx
from cenas_nas.shipping.text import in_bytes


def timed(write):
    start = time.process_time()
    size = len(write())
    return f"{1000 * (time.process_time() - start):,.0f} ms, {in_bytes(size)}"


def by_torch(module, image, dynamo):
    with warnings.catch_warnings(action="ignore"):
        file = io.BytesIO()
        program = torch.onnx.export(module, (image,), None if dynamo else file, dynamo=dynamo, verbose=False)
    return program.model_proto.SerializeToString() if dynamo else file.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--torch", action="store_true")
    options = parser.parse_args()
    for folder in map(Folder.open, options.runs):
        model, network = find(folder, "best", None)
        data, size = folder.description(model.data), model.image[1:]
        parts = {part: folder.images(folder.task(model.data), part) for part in PARTS}
        print(f"{folder.path.name} {model.id}: {model.params:,} parameters, pretrained: {model.pretrained}")
        for name, file in build(network, size, parts, folder.design.metric, int8=True).files.items():
            print(f"  {name:16}{file.test.accuracy}  {in_bytes(len(file.model))}  {file.latency} ms  {file.notes}")
        print(f"  cenas: {timed(partial(to_onnx, network, data, size))}")
        if options.torch:
            write = partial(by_torch, Normalised(network, data).eval(), torch.zeros(1, *model.image))
            print(f"  TorchScript exporter: {timed(partial(write, dynamo=False))}")
            write(dynamo=True)  # it loads much on its first call
            print(f"  dynamo exporter: {timed(partial(write, dynamo=True))}")
