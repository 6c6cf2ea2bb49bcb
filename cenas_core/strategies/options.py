"""Fields for the options of strategies, which refuse a bad value by name."""

import math
import numbers
from typing import Any

import attrs


def whole(default: int | None, low: int = 1, high: int = 100_000) -> Any:
    """A whole number. None is allowed where it is the default."""
    return _ranged(default, numbers.Integral, "a whole number", low, high)


def real(default: float | None, low: float = 0, high: float = math.inf) -> Any:
    return _ranged(default, numbers.Real, "a number", low, high)


def one_of(default: Any, *others: Any) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value not in (default, *others):
            raise ValueError(f"{field.name} must be one of {[default, *others]}, not {value!r}")

    return attrs.field(default=default, validator=check)


def _ranged(default: float | None, kind: type, noun: str, low: float, high: float) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is None and default is None:
            return
        if isinstance(value, bool) or not isinstance(value, kind):
            raise TypeError(f"{field.name} must be {noun}, not {value!r}")
        if not low <= value <= high:  # type: ignore[operator]
            raise ValueError(f"{field.name} must be from {low} to {high}, not {value!r}")

    return attrs.field(default=default, validator=check)
