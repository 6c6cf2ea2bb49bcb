"""The three kinds of variable. Each maps its values to one coordinate, and back."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from cenas_core.plain import number, plain

Array = NDArray[Any]
MAX_INTEGER = 2**51  # coordinates are float64, and hold the halves between integers too
MAX_LOG_INTEGER = 2**44  # beyond it, neighbours can have one logarithm
MAX_CHOICES = 10_000


def _finite(value: Any) -> float:
    if not math.isfinite(result := number(value, "a bound or value of a Real")):
        raise ValueError(f"a Real must be finite, not {value!r}")
    return result + 0.0  # -0.0 is 0.0


def _whole(value: Any) -> int:
    if not (result := number(value, "a bound or value of an Integer")).is_integer():
        raise ValueError(f"{value!r} is not a whole number; use Real for fractions")
    if abs(result) > MAX_INTEGER:
        raise ValueError(f"{value!r} is beyond ±2**51, the limit of an Integer; use a Real, or a Choice of the values")
    return int(result)


def _listed(values: Iterable[Any], what: str) -> tuple[Any, ...]:
    if len(items := list(itertools.islice(values, MAX_CHOICES + 1))) > MAX_CHOICES:
        raise ValueError(f"{what} lists more than the limit of {MAX_CHOICES} values; a range of numbers is an Integer")
    return plain(items)


def _conditions(when: Mapping[str, Any] | None) -> dict[str, tuple[Any, ...]]:
    if not isinstance(when, Mapping | None):
        raise TypeError(f"when= maps a variable's name to its values, as in {{'solver': ['sgd']}}; got {when!r}")
    when = {name: sorted(v, key=repr) if isinstance(v, Set) else v for name, v in (when or {}).items()}  # one order
    listed = {str(name): _listed(v, "when=") if isinstance(v, range) else plain(v) for name, v in when.items()}
    return {name: values if isinstance(values, tuple) else (values,) for name, values in listed.items()}


@attrs.frozen
class _Range:
    low: float
    high: float
    log: bool = attrs.field(default=False, kw_only=True, validator=attrs.validators.instance_of(bool))
    when: dict[str, tuple[Any, ...]] = attrs.field(default=None, kw_only=True, converter=_conditions)

    def __attrs_post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high}); swap them")
        if self.log and self.low <= 0:
            raise ValueError(f"log=True needs low > 0, not {self.low}")

    def _within(self, value: Any) -> Any:
        if not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is outside [{self.low}, {self.high}]")
        return value


@attrs.frozen
class Real(_Range):
    """A float in [low, high]. With `when={"solver": ["sgd"]}` it exists only where `solver` is one of those values."""

    low: float = attrs.field(converter=_finite)
    high: float = attrs.field(converter=_finite)

    @property
    def levels(self) -> int:
        """How many values it takes; 0 for a continuum."""
        return int(self.low == self.high)

    @property
    def box(self) -> tuple[float, float]:
        """The interval of coordinates in which uniform sampling is uniform over the values."""
        low, high = self.encode([self.low, self.high])
        return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(low), 1))

    @property
    def exponent(self) -> int:
        """Coordinates are scaled by a power of two and never shifted, which loses no precision."""
        return math.frexp(self.high / 2 - self.low / 2 or self.high)[1] + 1

    def check(self, value: Any) -> float:
        return self._within(_finite(value))

    def encode(self, values: Sequence[Any] | Array) -> Array:
        return np.log(values) if self.log else np.ldexp(values, -self.exponent)

    def decode(self, coordinates: Array) -> list[Any]:
        with np.errstate(over="ignore"):
            values = np.exp(coordinates) if self.log else np.ldexp(coordinates, self.exponent)
        values = values.clip(self.low, self.high) + 0.0
        if self.log:  # exp(log(bound)) may miss the bound
            values[coordinates <= np.log(self.low)], values[coordinates >= np.log(self.high)] = self.low, self.high
        return values.tolist()


@attrs.frozen
class Integer(_Range):
    """A whole number from low to high, both included."""

    low: int = attrs.field(converter=_whole)
    high: int = attrs.field(converter=_whole)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.log and self.high > MAX_LOG_INTEGER:
            raise ValueError(f"{self.high} is beyond 2**44, the limit of an Integer with log=True; use a Real")

    @property
    def levels(self) -> int:
        return self.high - self.low + 1

    @property
    def values(self) -> range:
        return range(self.low, self.high + 1)

    @property
    def box(self) -> tuple[float, float]:
        low, high = self.encode([self.low - 0.5, self.high + 0.5])
        return low, high

    def check(self, value: Any) -> int:
        return self._within(_whole(value))

    def encode(self, values: Sequence[Any] | Array) -> Array:
        return np.log(values) if self.log else np.array(values, float)

    def decode(self, coordinates: Array) -> list[Any]:
        values = np.exp(coordinates) if self.log else coordinates
        return np.rint(values).clip(self.low, self.high).astype(int).tolist()


def choice_key(value: Any) -> Any:
    """A key under which 1 and 1.0 are one value, and True is another."""
    if isinstance(value, tuple):
        return tuple(map(choice_key, value))
    if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
        return isinstance(value, bool), value
    raise TypeError(
        f"{value!r:.80} cannot be a choice: use None, a bool, a finite number, text or a tuple of those. "
        "For other objects, enums too, choose among names and look the object up by its name"
    )


def _choices(values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | Set) or not isinstance(values, Iterable):
        raise TypeError(f"Choice takes a list of values, not {values!r:.80}")
    return _listed(values, "a Choice")


@attrs.frozen
class Choice:
    """One of the listed values. With `ordered=True`, neighbours in the list are taken to behave alike."""

    values: tuple[Any, ...] = attrs.field(converter=_choices)
    ordered: bool = attrs.field(default=False, kw_only=True, validator=attrs.validators.instance_of(bool))
    when: dict[str, tuple[Any, ...]] = attrs.field(default=None, kw_only=True, converter=_conditions)
    _index: dict[Any, int] = attrs.field(init=False, repr=False, factory=dict)

    def __attrs_post_init__(self) -> None:
        if not self.values:
            raise ValueError("a Choice needs at least one value")
        for i, value in enumerate(self.values):
            if self._index.setdefault(choice_key(value), i) != i:
                raise ValueError(f"the choice {value!r} is listed twice; list each value once")

    @property
    def levels(self) -> int:
        return len(self.values)

    @property
    def box(self) -> tuple[float, float]:
        return -0.5, self.levels - 0.5

    def check(self, value: Any) -> Any:
        if (index := self._index.get(choice_key(plain(value)))) is None:
            raise ValueError(f"{value!r:.80} is not one of {list(self.values)!r:.300}")
        return self.values[index]

    def encode(self, values: Sequence[Any] | Array) -> Array:
        return np.array([self._index[choice_key(value)] for value in values], float)

    def decode(self, coordinates: Array) -> list[Any]:
        return [self.values[i] for i in np.rint(coordinates).clip(0, self.levels - 1).astype(int).tolist()]


Variable = Real | Integer | Choice
