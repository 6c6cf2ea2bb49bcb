"""The trained models of a run as text, as plain data, and as a page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core import Record
from cenas_core.report import write_report
from cenas_core.results.table import aligned
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.ladder_design import LadderDesign
from cenas_nas.runs.models import Model, roles
from cenas_nas.scoring.costs import COSTS
from cenas_nas.shipping.figures import Shown, model_figures
from cenas_nas.shipping.text import assessment, in_bytes, printable
from cenas_nas.spaces.cells.drawing import draw

SHOWN = 20  # rows of a front, evenly spread


def front_table(record: Record) -> str:
    front = record.front()
    shown = [front[i] for i in np.linspace(0, len(front) - 1, min(SHOWN, len(front))).round().astype(int)]
    rows = [[str(trial.id), *(_text(name, value) for name, value in trial.values.items())] for trial in shown]
    title = f"The front before fine-tuning has {len(front)} of {len(record.trials):,} architectures"
    table = aligned([["id", *front[0].values], *rows], str.rjust)
    return f"{title}{f'. {SHOWN} of them' * (len(front) > SHOWN)}:\n{table}"


def models_table(folder: Folder, models: Sequence[Model]) -> str:
    metric, named, several = folder.design.metric, roles(folder), len(folder.design.tasks) > 1
    header = ["id", "role", *["data"] * several, f"test {metric} (95% interval)", "validation", *COSTS]
    rows = [[*header, "input", "weights", "epochs"]]
    for model in models:
        test = _text(metric, model.test[metric]) if metric == "top5" else str(model.confusion["test"].rate(metric))
        rows.append(
            [
                str(model.id),
                ", ".join(role for role, id in named.items() if id == model.id),
                *[printable(model.data, 30)] * several,
                test,
                _text(metric, model.val[metric]),
                *(_text(name, getattr(model, name)) for name in COSTS),
                f"{model.image.height}×{model.image.width}",
                "pretrained" if model.pretrained else "own",
                f"{model.epochs:.3g}" if model.epochs < 100 else f"{model.epochs:,.0f}",
            ]
        )
    return aligned(rows, str.rjust)


def details(folder: Folder, models: Sequence[Model], id: int) -> str:
    """One trial's layers, its recall of each class and its confusion matrix, on the test images of each data set."""
    paragraphs = []
    for model in (model for model in models if model.id == id):
        layers = f": {model.blueprint}" if model.blueprint else ""
        truth = assessment(model.confusion["test"], folder.description(model.data).classes)
        paragraphs.append(f"Model {id} on {printable(model.data, 30)}{layers}\n{truth}")
    return "\n\n".join(paragraphs)


def as_plain_data(folder: Folder, model: Model, named: Mapping[str, int]) -> dict[str, Any]:
    classes = folder.description(model.data).classes
    scores = {part: getattr(model, part) | model.confusion[part].summary(classes) for part in ("val", "test")}
    costs = {"params": model.params, "macs": model.macs, "latency_ms": model.latency}
    costs |= {"size_bytes": model.size, "ram_bytes": model.ram}
    facts = {"id": model.id, "roles": [role for role, id in named.items() if id == model.id], "data": model.data}
    training = {"input": list(model.image), "recipe": model.recipe, "epochs": model.epochs}
    return facts | costs | scores | training | model.card()


def write_page(folder: Folder, models: Sequence[Model]) -> None:
    design, best = folder.design, roles(folder)["best"]
    figures: dict[str, Any] = {}
    costs = dict.fromkeys([design.cost if isinstance(design, LadderDesign) else "params", *COSTS])
    for task in design.tasks:
        shown = [
            Shown(f"Model {model.id}", {name: getattr(model, name) for name in costs}, model.confusion["test"])
            for model in models
            if model.data == task.name
        ]
        of_task = model_figures(shown, task.data.classes, design.metric, f"Model {best}") if shown else {}
        figures |= {title + f": {task.name}" * (len(design.tasks) > 1): figure for title, figure in of_task.items()}
    figures |= {f"Trial {model.id}": draw(model.genotype) for model in models if model.genotype}
    title = f"Architecture search: {folder.path.resolve().name}"
    write_report(folder.journal, folder.report, figures=figures, title=title)


def _text(name: str, value: float) -> str:
    match name.partition("_")[0]:
        case "params" | "macs":
            return f"{value:,.0f}"
        case "latency":
            return f"{value:.3f} ms"
        case "size" | "ram":
            return in_bytes(value)
        case "naswot":
            return f"{value:.1f}"
    return f"{value:.1%}"
