"""A trained model as files that run without cenas."""

import os
from pathlib import Path

from cenas_core.results.table import aligned
from cenas_nas.data.split import PARTS
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import find
from cenas_nas.shipping.bundle import Bundle, build, require_free, write
from cenas_nas.shipping.card import INT8, ONNX
from cenas_nas.shipping.nodes import OPSET
from cenas_nas.shipping.text import class_table, in_bytes, missed_classes, printable


def export(
    run: str | os.PathLike[str],
    model: str | int = "best",
    *,
    to: str | os.PathLike[str],
    data: str | None = None,
    int8: bool = False,
) -> Path:
    """Writes model.onnx, model.pt2, model.json and preprocess.py into the folder `to`, and with `int8` model.int8.onnx.

    `data` names the data set, in a run that had several.
    """
    folder, target = Folder.open(Path(run).expanduser()), Path(to).expanduser()
    require_free(target, int8)
    found, network = find(folder, model, data)
    parts, metric = {part: folder.images(folder.task(found.data), part) for part in PARTS}, folder.design.metric
    bundle = build(network, found.image[1:], parts, metric, int8)
    facts = {"id": found.id, "data": found.data, "params": found.params, "macs": found.macs}
    write(bundle, facts | found.card() | {"val": found.val, "test": found.test}, target)
    print(f"Model {found.id}, with {found.params:,} parameters, is in {target}")
    print(_summary(bundle, metric))
    print(f"To try it: cenas-nas predict {target} IMAGES")
    return target


def _summary(bundle: Bundle, metric: str) -> str:
    classes, exact = bundle.data.classes, bundle.files[ONNX]
    name = "balanced accuracy" if metric == "balanced_accuracy" else "accuracy"
    rows = [["file", f"test {name} (95% interval)", "size", "latency"]]
    for name, file in bundle.files.items():
        rows.append([name, str(file.test.rate(metric)), in_bytes(len(file.model)), f"{file.latency:.3f} ms"])
    notes = [f"ONNX opset {OPSET}. The activations of {ONNX} take at most {in_bytes(exact.notes['ram'])}."]
    warnings = missed_classes(exact.test, classes)
    if quantised := bundle.files.get(INT8):
        notes.append(f"{INT8} has {quantised.notes['quantisation']}.")
        if newly := [
            printable(classes[label], 30) for label in quantised.test.missed if label not in exact.test.missed
        ]:
            warnings += f"\nWarning: {INT8} often misses {', '.join(newly):.200}, which {ONNX} does not."
    paragraphs = aligned(rows), "\n".join(notes), class_table(exact.test, classes), warnings.strip()
    return "".join(f"\n{paragraph}\n" for paragraph in paragraphs if paragraph)
