"""The front and the trained models as text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cenas_core import Record
from cenas_core.results.table import aligned

if TYPE_CHECKING:
    from cenas_nas.runs.models import Model

SHOWN = 20  # rows of a front, evenly spread
FORMATS = {
    "params": "{:,.0f}",
    "macs": "{:,.0f}",
    "latency": "{:.2f} ms",
    "naswot": "{:.1f}",
}  # the rest are accuracies


def front_table(record: Record) -> str:
    front = record.front()
    shown = [front[i] for i in np.linspace(0, len(front) - 1, min(SHOWN, len(front))).round().astype(int)]
    rows = [[str(trial.id), *(_text(name, value) for name, value in trial.values.items())] for trial in shown]
    title = f"The front before fine-tuning has {len(front)} of {len(record.trials):,} architectures"
    return f"{title}{f'. {SHOWN} of them' * (len(front) > SHOWN)}:\n{_aligned(['id', *front[0].values], rows)}"


def models_table(models: Sequence["Model"], metric: str, roles: Mapping[str, int]) -> str:
    rows = []
    for model in models:
        role = ", ".join(name for name, id in roles.items() if id == model.id)
        scores = [_text(metric, part[metric]) for part in (model.test, model.val)]
        costs = [_text(name, getattr(model, name)) for name in ("params", "macs", "latency")]
        rows.append([str(model.id), role, model.data, *scores, *costs, f"{model.epochs:.3g}"])
    return _aligned(["id", "role", "data", f"test {metric}", "validation", "params", "macs", "latency", "epochs"], rows)


def _text(name: str, value: float) -> str:
    return FORMATS.get(name.partition("_")[0], "{:.2%}").format(value)


def _aligned(header: list[str], rows: list[list[str]]) -> str:
    return aligned([header, *rows], str.rjust)
