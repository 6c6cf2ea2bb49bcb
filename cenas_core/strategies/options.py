"""Fields for the options of strategies, which refuse a bad value by name."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import attrs

from cenas_core.plain import number, plain, whole_number


def whole(default: int | None, low: int = 1, high: int = 100_000) -> Any:
    """A whole number. None is allowed where it is the default."""

    def convert(value: Any, field: attrs.Attribute[Any]) -> int | None:
        return None if value is None and default is None else whole_number(value, field.name, low, high)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))


def real(default: float | None, low: float = 0, high: float = math.inf) -> Any:
    def check(_: object, field: attrs.Attribute[Any], value: Any) -> None:
        if value is None and default is None:
            return
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{field.name} must be a number, not {value!r}")
        if not low <= float(value) <= high:
            raise ValueError(f"{field.name} must be from {low} to {high}, not {value!r}")

    return attrs.field(default=default, validator=check)


def one_of(default: Any, *others: Any) -> Any:
    def check(_: object, field: attrs.Attribute[Any], value: Any) -> None:
        if value not in (default, *others):
            raise ValueError(f"{field.name} must be one of {[default, *others]}, not {value!r}")

    return attrs.field(default=default, validator=check)


def point() -> Any:
    """None, or values by the names of their variables."""

    def convert(value: Any, field: attrs.Attribute[Any]) -> dict[str, Any] | None:
        if not isinstance(value, Mapping | None):
            raise TypeError(f"{field.name} must map names to values, as in {{'x': 0.5}}, not {value!r:.80}")
        return None if value is None else {name: plain(item) for name, item in value.items()}

    return attrs.field(default=None, converter=attrs.Converter(convert, takes_field=True))


def sizes() -> Any:
    """None, a positive number, or positive numbers by the names of their variables."""

    def positive(value: Any, what: str) -> float:
        if not 0 < (size := number(value, what)) < math.inf:
            raise ValueError(f"{what} must be above 0 and finite, not {value!r}")
        return size

    def convert(value: Any, field: attrs.Attribute[Any]) -> float | dict[str, float] | None:
        if isinstance(value, Mapping):
            return {name: positive(item, f"{field.name} of {name!r}") for name, item in value.items()}
        return None if value is None else positive(value, field.name)

    return attrs.field(default=None, converter=attrs.Converter(convert, takes_field=True))
