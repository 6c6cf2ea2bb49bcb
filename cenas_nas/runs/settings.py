"""What the user chooses about a search. None leaves a choice to `design`, which fits it to the data and the device."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import attrs

from cenas_core import CENAS
from cenas_core.plain import whole_number
from cenas_nas.spaces.cells.plan import SKELETONS, STRIDES
from cenas_nas.training.recipes import RECIPES

ACCURACIES = ("accuracy", "top5", "balanced_accuracy")
COSTS = ("params", "macs", "latency")
SCORERS = ("supernet", "training-free")
SIDES = range(4, 1025)  # of the images that networks see
SIZES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

PRESETS: dict[str, dict[str, Any]] = {
    "paper-imagenet": {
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
    if isinstance(value, str) and (match := re.fullmatch(r"(\d*\.?\d+(?:e\d\d?)?) ?([a-z]*)", value.strip().lower())):
        number = float(match[1]) * units.get(match[2], math.nan)
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < math.inf:
        endings = f", which may end in {', '.join(filter(None, units))}" * (len(units) > 1)
        raise ValueError(f"{name} must be a positive number{endings}; got {value!r}.")
    return float(number)


def whole(value: Any, name: str, allowed: range) -> int:
    return whole_number(value, name, allowed[0], allowed[-1])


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


def _option(read: Callable[..., Any], *args: Any, default: Any = None) -> Any:
    def convert(value: Any, field: "attrs.Attribute[Any]") -> Any:
        return default if value is None else read(value, field.name, *args)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))  # type: ignore[call-overload]


@attrs.frozen(kw_only=True)
class Settings:
    """All that decides a run's results. Its folder refuses to go on with others."""

    objectives: tuple[str, ...] | None = _option(_objectives)
    min_params: float | None = _option(amount, SIZES)
    max_params: float | None = _option(amount, SIZES)
    max_macs: float | None = _option(amount, SIZES)
    max_latency: float | None = _option(amount, {"": 1, "ms": 1, "s": 1000})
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

    @property
    def limits(self) -> dict[str, tuple[float | None, float | None]]:
        """As the constraints of an Optimizer."""
        bounds = (self.min_params, self.max_params), (None, self.max_macs), (None, self.max_latency)
        return {name: pair for name, pair in zip(COSTS, bounds, strict=True) if any(pair)}
