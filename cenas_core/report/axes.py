"""Axes that stay readable when results span orders of magnitude, or a few are broken."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from cenas_core.problem.definition import Problem, Target
from cenas_core.problem.variables import Array
from cenas_core.report import style
from cenas_core.report.style import Spec, escape

WIDE = 200  # the ratio of the largest value to the smallest, from which an axis is logarithmic
SQUEEZE = 5  # how many times the range of the bulk an axis may span


@attrs.frozen
class Guide:
    """A line across a figure, at an outcome's target or at a limit of its constraint."""

    level: float
    colour: str

    def shape(self, along: str, across: str) -> Spec:
        """`along` names the outcome's axis, such as "y2", and `across` the other one."""
        at = {f"{along[0]}ref": along, f"{along[0]}0": self.level, f"{along[0]}1": self.level}
        whole = {f"{across[0]}ref": f"{across} domain", f"{across[0]}0": 0, f"{across[0]}1": 1}
        return {"type": "line", "line": {"color": self.colour, "width": 1.5, "dash": "dash"}} | at | whole


@attrs.frozen
class Axis:
    spec: Spec
    guides: Sequence[Guide] = ()


def titled(text: str, **spec: object) -> Axis:
    return Axis({"title": {"text": text}} | spec)


def counting(text: str, span: float) -> Axis:
    """An axis of whole numbers, on which Plotly would also mark the halves while they are few."""
    return titled(text, dtick=1) if span < 8 else titled(text)


def logarithmic(low: float, high: float, labels: int = 6) -> Spec:
    """Only powers of ten are labelled, where there are enough of them; otherwise their doubles and halves too."""
    decades = math.log10(high) - math.log10(low)
    return {"type": "log", "tickformat": "~g", "dtick": math.ceil(decades / labels) if decades >= 2 else "D2"}


def is_wide(values: Array) -> bool:
    """Whether these values need a logarithmic axis."""
    return bool(len(values) and values.min() > 0 and values.max() / WIDE > values.min())


def goal(problem: Problem, name: str) -> str:
    """What is wanted of an objective; "" for another outcome."""
    wanted = problem.objectives.get(name)
    if isinstance(wanted, Target):
        return str(wanted)
    return {"min": "lower is better", "max": "higher is better", None: ""}[wanted]


def limits(problem: Problem, name: str) -> str:
    """The constraint on an outcome; "" if it has none."""
    low, high = problem.constraints.get(name, (None, None))
    if low is None:
        return "" if high is None else f"at most {high:.12g}"
    if high is None:
        return f"at least {low:.12g}"
    return f"exactly {low:.12g}" if low == high else f"from {low:.12g} to {high:.12g}"


def outcome_title(problem: Problem, name: str) -> str:
    wanted = goal(problem, name) or limits(problem, name)
    return escape(name, 40) + (f" ({wanted})" if wanted else "")


def outcome_axis(problem: Problem, name: str, values: Array, title: str = "", view: Array | None = None) -> Axis:
    """An axis for these values of an outcome, with its target and limits where they are near enough to show.

    With a `view`, it spans only those values until the reader zooms out.
    """
    values = values[np.isfinite(values)]
    shown = values if view is None else view
    if title and len(shown) < len(values):
        title += f"; {len(values) - len(shown):,} out of view"
    spec: Spec = {"title": {"text": title}}
    if not len(shown):
        return Axis(spec)

    log = is_wide(shown)
    place = math.log10 if log else float
    low, high = place(shown.min()), place(shown.max())
    reach = SQUEEZE * (high - low) or math.inf
    guides = [guide for guide in _guides(problem, name) if guide.level > 0 or not log]
    guides = [guide for guide in guides if low - reach <= place(guide.level) <= high + reach]
    if log:
        spec |= logarithmic(shown.min(), shown.max())
    if view is not None:
        ends = [low, high, *(place(guide.level) for guide in guides)]
        margin = (max(ends) / 20 - min(ends) / 20) or abs(low) / 20 or 1
        spec["range"] = [min(ends) - margin, max(ends) + margin]
    return Axis(spec, guides)


def unsqueezed(values: Array, kept: Sequence[float] | Array = ()) -> Array | None:
    """A view without the few values that would squeeze the middle four fifths into a line; None if none would."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    return near(values, np.append(np.quantile(values, [0.1, 0.9], method="nearest"), kept), SQUEEZE)


def near(values: Array, bulk: Array, squeeze: float) -> Array | None:
    """The values within the bulk's own width of it, if all of them span over `squeeze` such widths."""
    log = is_wide(np.concatenate([values, bulk]))
    places, bulk_places = (np.log(values), np.log(bulk)) if log else (values, bulk)
    low, high = float(bulk_places.min()), float(bulk_places.max())
    if not 0 < squeeze * (high - low) < float(places.max()) - float(places.min()):
        return None
    view = values[(places >= 2 * low - high) & (places <= 2 * high - low)]
    # What is left may get a linear axis, on which widths are other than on a logarithmic one.
    closer = near(view, bulk, squeeze) if log and not is_wide(np.concatenate([view, bulk])) else None
    return view if closer is None else closer


def _guides(problem: Problem, name: str) -> list[Guide]:
    guides = [Guide(side.limit, style.RED) for side in problem.sides if side.outcome == name]
    target = problem.objectives.get(name)
    return [*guides, Guide(target.value, style.GREEN)] if isinstance(target, Target) else guides
