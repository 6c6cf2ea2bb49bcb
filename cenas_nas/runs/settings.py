"""What the user chooses about a search. None leaves a choice to `design`, which fits it to the data and the device."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, Self

import attrs

from cenas_core import CENAS
from cenas_core.plain import whole_number
from cenas_nas.data.shape import SIDES
from cenas_nas.device import DEVICES
from cenas_nas.scoring.costs import COSTS
from cenas_nas.spaces.cells.plan import SKELETONS, STRIDES
from cenas_nas.training.recipes import RECIPES

ACCURACIES = ("accuracy", "top5", "balanced_accuracy")
SPACES = ("auto", "stages", "pretrained", "cells")
CELL_OPTIONS = ("width", "depth", "stride", "skeleton", "scorer", "supernet_epochs")
SCORERS = ("supernet", "training-free")
SIZES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
BYTES = {"": 1, "b": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20}
MILLISECONDS = {"": 1, "us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1000}
SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

PRESETS: dict[str, dict[str, Any]] = {
    "paper-imagenet": {
        "space": "cells",
        "image_size": (224, 224),
        "mirror": True,
        "objectives": "accuracy,params,macs",
        "min_params": "2M",
        "max_params": "5M",
        "strategy": CENAS(population_size=50, offspring=50),
        "budget": 50 + 50 * 50,
        "recipe": "paper",
    }
}


def amount(value: Any, name: str, units: Mapping[str, float]) -> float:
    """A positive number, which may be text that ends in one of `units`."""
    number = value
    if isinstance(value, str) and (match := re.fullmatch(r"(\d*\.?\d+(?:e\d\d?)?) ?([a-zµ]*)", value.strip().lower())):
        number = float(match[1]) * units.get(match[2], math.nan)
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < math.inf:
        endings = f", which may end in {', '.join(filter(None, units))}" * (len(units) > 1)
        raise ValueError(f"{name} must be a positive number{endings}; got {value!r}.")
    return float(number)


def read_time(value: str | float | None) -> float:
    """In seconds."""
    return math.inf if value is None else amount(value, "time", SECONDS)


def read_device(value: str | None) -> str | None:
    return None if value is None else one_of(value, "device", DEVICES)


def whole(value: Any, name: str, allowed: range) -> int:
    try:
        return whole_number(value, name, allowed[0], allowed[-1])
    except TypeError as error:  # every wrong setting is a ValueError
        raise ValueError(error) from None


def one_of(value: Any, name: str, allowed: Collection[Any]) -> Any:
    if value not in tuple(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(str, allowed))}; got {value!r}.")
    return value


def _objectives(value: str | Iterable[str], name: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(value.replace(",", " ").split() if isinstance(value, str) else value))
    if not [one_of(objective, f"Each of {name}", ACCURACIES + COSTS) for objective in names if objective not in COSTS]:
        raise ValueError(f"{name} must include one of {', '.join(ACCURACIES)}.")
    return tuple(sorted(names, key=COSTS.__contains__))


def _image_size(value: Any, name: str) -> int | tuple[int, int]:
    if isinstance(value, str) and re.fullmatch(r"\d+([x×]\d+)?", value.lower()):
        sides = [int(side) for side in re.findall(r"\d+", value)]
        value = sides if len(sides) == 2 else sides[0]
    if isinstance(value, tuple | list) and len(value) == 2:
        return whole(value[0], name, SIDES), whole(value[1], name, SIDES)
    return whole(value, name, SIDES)


def _strategy(value: Any, name: str) -> str:
    """A strategy's name, or its options as they read in any process."""
    return value if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value))


def _pretrained(value: Any, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name} must be none, a file or a timm name; got {value!r}.")
    return str(value)


def _option(read: Callable[..., Any], *args: Any, default: Any = None) -> Any:
    def convert(value: Any, field: attrs.Attribute[Any]) -> Any:
        return default if value is None else read(value, field.name, *args)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))  # type: ignore[call-overload]


@attrs.frozen(kw_only=True)
class Settings:
    """All that decides a run's results. Its folder refuses to go on with others."""

    space: str = _option(one_of, SPACES, default="auto")
    pretrained: str | None = _option(_pretrained)
    objectives: tuple[str, ...] | None = _option(_objectives)
    min_params: float | None = _option(amount, SIZES)
    max_params: float | None = _option(amount, SIZES)
    max_macs: float | None = _option(amount, SIZES)
    max_latency: float | None = _option(amount, MILLISECONDS)
    max_size: float | None = _option(amount, BYTES)
    max_ram: float | None = _option(amount, BYTES)
    latency_device: str | None = _option(one_of, ("cpu", "cuda"))
    image_size: int | tuple[int, int] | None = _option(_image_size)
    mirror: bool | None = _option(one_of, (True, False))
    width: int | None = _option(whole, range(2, 257))
    depth: int | None = _option(whole, range(3, 41))
    stride: int | None = _option(one_of, STRIDES)
    skeleton: str = _option(one_of, SKELETONS, default="dense")
    scorer: str = _option(one_of, SCORERS, default="supernet")
    supernet_epochs: float | None = _option(amount, {"": 1})
    strategy: str = _option(_strategy, default="cenas")
    budget: int | None = _option(whole, range(1, 1_000_001))
    recipe: str = _option(one_of, RECIPES, default="fast")
    epochs: float | None = _option(amount, {"": 1})
    seed: int = _option(whole, range(2**32), default=0)

    def __attrs_post_init__(self) -> None:
        if (self.min_params or 0) > (self.max_params or math.inf):
            raise ValueError(f"min_params, {self.min_params:,.0f}, is above max_params, {self.max_params:,.0f}.")
        if self.space in ("stages", "cells") and self.pretrained not in (None, "none"):
            raise ValueError(f"The space {self.space} has no pretrained weights. Leave out either space or pretrained.")
        if self.space == "pretrained" and self.pretrained == "none":
            raise ValueError("The space pretrained needs weights, but pretrained is none. Use the space stages.")

    @classmethod
    def given(cls, options: Mapping[str, Any], needs_cells: bool = False) -> Self:
        """Options that only cells have choose that space."""
        of_cells = [name for name in CELL_OPTIONS if options.get(name) is not None]
        space = options.get("space") or ("cells" if of_cells or needs_cells else "auto")
        if of_cells and space != "cells":
            raise ValueError(f"{of_cells[0]} belongs to the space cells, but the space is {space}.")
        return cls(**{**options, "space": space})

    @property
    def limits(self) -> dict[str, tuple[float | None, float | None]]:
        """As the constraints of an Optimizer."""
        uppers = self.max_macs, self.max_latency, self.max_size, self.max_ram
        bounds = (self.min_params, self.max_params), *((None, upper) for upper in uppers)
        return {name: pair for name, pair in zip(COSTS, bounds, strict=True) if any(pair)}
