"""The three kinds of variable. Each maps its values to one coordinate, and back."""

import enum
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from cenas_core.plain import finite, number, plain
from cenas_core.problem.grid import EPSILON, Grid

type Array = NDArray[Any]
MAX_INTEGER = 2**51  # coordinates are float64, and hold the halves between integers too
MAX_LOG_INTEGER = 2**44  # beyond it, neighbours can have one logarithm
MAX_STEPS = 10**12  # from zero to the far end of a Real's grid; beyond it, rounding blurs the levels
MAX_CHOICES = 10_000


class Guess(enum.Enum):
    NONE = enum.auto()  # the default of a Choice, of which None can be a value

    def __repr__(self) -> str:
        return "<none>"


def _finite(value: Any) -> float:
    return finite(value, "a bound, step or value of a Real")


def _whole(value: Any) -> int:
    if not (result := number(value, "a bound, step or value of an Integer")).is_integer():
        raise ValueError(f"{value!r} is not a whole number; use Real for fractions")
    if abs(result) > MAX_INTEGER:
        raise ValueError(f"{value!r} is beyond ±2**51, the limit of an Integer; use a Real, or a Choice of the values")
    return int(result)


def _whole_step(value: Any) -> int:
    return 1 if value is None else _whole(value)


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
    """A Real or an Integer. A coordinate is the value's logarithm, its position on the grid, or the value."""

    low: float
    high: float
    log: bool = attrs.field(default=False, kw_only=True, validator=attrs.validators.instance_of(bool))
    step: float | None = attrs.field(default=None, kw_only=True)
    guess: float | None = attrs.field(default=None, kw_only=True)
    when: dict[str, tuple[Any, ...]] = attrs.field(default=None, kw_only=True, converter=_conditions)

    def __attrs_post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high}); swap them")
        if self.log and self.low <= 0:
            raise ValueError(f"log=True needs low > 0, not {self.low}")
        if self.step is not None and self.step <= 0:
            raise ValueError(f"step must be above 0, not {self.step}")
        if self.step is not None and self.low < self.high and self.levels == 1:
            raise ValueError(f"step ({self.step}) is wider than [{self.low}, {self.high}]; give a smaller one")
        if self.guess is not None and not self.low <= self.guess <= self.high:
            raise ValueError(f"guess ({self.guess}) is outside [{self.low}, {self.high}]; change it, or the range")

    @functools.cached_property
    def grid(self) -> Grid | None:
        return None if self.step is None else Grid.spanning(self.low, self.high, self.step)

    @property
    def levels(self) -> int:
        """How many values it takes; 0 for a continuum."""
        return self.grid.levels if self.grid else int(self.low == self.high)

    @property
    def box(self) -> tuple[float, float]:
        """The interval of coordinates in which uniform sampling is uniform over the values, or their logarithms."""
        if not self.grid:
            low, high = self.encode([self.low, self.high])
            return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(low), 1))
        if self.log:
            below, above = self.grid.near([-0.5, self.levels - 0.5])
            return np.log(max(below, self.low / 2)), np.log(above)
        first = self.encode([self.low])[0]
        return first - 0.5, first + self.levels - 0.5

    def encode(self, values: Sequence[Any] | Array) -> Array:
        """Values outside the bounds, or off the grid, keep their place."""
        if not self.log:
            return self._linear_coordinates(np.asarray(values, float))
        # A control run at zero has no logarithm, and is put well below the range.
        below = self.low / math.sqrt(2 * self.high) * math.sqrt(self.low) or math.ulp(0)
        return np.log(np.where(np.greater(values, 0), values, below))

    def numbers(self, coordinates: Array) -> Array:
        """The values nearest to these coordinates, as floats and to within rounding."""
        if self.grid:
            return self.grid.near(self._positions(coordinates)).clip(self.low, self.high)
        with np.errstate(over="ignore"):
            values = np.exp(coordinates) if self.log else np.ldexp(coordinates, self.exponent)
        values = values.clip(self.low, self.high) + 0.0
        if self.log:  # exp(log(bound)) may miss the bound
            values[coordinates <= np.log(self.low)], values[coordinates >= np.log(self.high)] = self.low, self.high
        return values

    def snap(self, coordinates: Array) -> Array:
        """The coordinates of the nearest values."""
        inexact = self.log and isinstance(self.step, float)
        return self.encode(self.decode(coordinates) if inexact else self.numbers(coordinates))

    def decode(self, coordinates: Array) -> list[Any]:
        raise NotImplementedError

    @property
    def exponent(self) -> int:
        """A continuum's coordinates are scaled by a power of two and never shifted, which loses no precision."""
        return math.frexp(self.high / 2 - self.low / 2 or self.high)[1] + 1

    def _linear_coordinates(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.grid.positions(values) if self.grid else np.ldexp(values, -self.exponent)

    def _positions(self, coordinates: Array) -> Array:
        """The nearest positions on the grid."""
        assert self.grid
        if self.log:
            positions = self.grid.positions(np.exp(np.minimum(coordinates, np.log(self.high))))
        else:
            positions = coordinates - self.encode([self.low])[0]
        return np.rint(positions).clip(0, self.levels - 1)

    def _require_inside(self, value: float) -> None:
        if not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is outside [{self.low}, {self.high}]")
        if self.grid and not self.grid.positions(value).item().is_integer():
            nearest = self.decode(self.encode([value]))[0]
            raise ValueError(f"{value!r} is off the grid from {self.low} in steps of {self.step}; {nearest} is on it")


@attrs.frozen
class Real(_Range):
    """A float in [low, high]. With `step`, it is one of low, low + step, and so on. `guess` is a hunch at the best.

    With `when={"solver": ["sgd"]}` it exists only where `solver` is one of those values.
    """

    low: float = attrs.field(converter=_finite)
    high: float = attrs.field(converter=_finite)
    step: float | None = attrs.field(default=None, kw_only=True, converter=attrs.converters.optional(_finite))
    guess: float | None = attrs.field(default=None, kw_only=True, converter=attrs.converters.optional(_finite))

    def __attrs_post_init__(self) -> None:
        if self.step and max(abs(self.low), abs(self.high)) > MAX_STEPS * abs(self.step):
            raise ValueError(f"step ({self.step}) is too fine for a float in [{self.low}, {self.high}]; leave it out")
        super().__attrs_post_init__()

    def check(self, value: Any, strict: bool = True) -> float:
        """The value as a float. Unless `strict`, it may be outside the bounds or off the grid."""
        checked = _finite(value)
        if self.grid and (position := self.grid.positions(checked).item()).is_integer() and 0 <= position < self.levels:
            return self._at([int(position)])[0]  # 0.1 + 0.2 is the level 0.3
        if strict:
            self._require_inside(checked)
        return checked

    def decode(self, coordinates: Array) -> list[Any]:
        if self.grid:
            return self._at(self._positions(coordinates).astype(int).tolist())
        values = self.numbers(coordinates).tolist()
        return list(map(self._as_written, values)) if self.log else values

    def _at(self, positions: list[int]) -> list[float]:
        assert self.grid
        return [min(max(value, self.low), self.high) for value in self.grid.at(positions)]

    def _as_written(self, value: float) -> float:
        """Undoes the rounding of exp(log(55)), so that a held or guessed value comes back as it was given."""
        short = float(f"{value:.8g}")
        rounding = 4 * EPSILON * (1 + abs(math.log(value))) * value
        return short if abs(short - value) <= rounding and self.low < value < self.high else value


@attrs.frozen
class Integer(_Range):
    """A whole number from low to high, both included, in steps of `step`. `guess` is a hunch at the best."""

    low: int = attrs.field(converter=_whole)
    high: int = attrs.field(converter=_whole)
    step: int = attrs.field(default=1, kw_only=True, converter=_whole_step)
    guess: int | None = attrs.field(default=None, kw_only=True, converter=attrs.converters.optional(_whole))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.log and self.high > MAX_LOG_INTEGER:
            raise ValueError(f"{self.high} is beyond 2**44, the limit of an Integer with log=True; use a Real")

    @property
    def values(self) -> range:
        return range(self.low, self.high + 1, self.step)

    def check(self, value: Any, strict: bool = True) -> int:
        """The value as an int. Unless `strict`, it may be outside the bounds or off the grid."""
        checked = _whole(value)
        if strict and checked not in self.values:
            self._require_inside(checked)
        return checked

    def decode(self, coordinates: Array) -> list[Any]:
        return self.numbers(coordinates).astype(int).tolist()

    def _linear_coordinates(self, values: Array) -> Array:
        return values if self.step == 1 else super()._linear_coordinates(values)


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
    """One of the listed values. With `ordered=True`, neighbours in the list are taken to behave alike.

    `guess` is a hunch at the best value.
    """

    values: tuple[Any, ...] = attrs.field(converter=_choices)
    ordered: bool = attrs.field(default=False, kw_only=True, validator=attrs.validators.instance_of(bool))
    guess: Any = attrs.field(default=Guess.NONE, kw_only=True, converter=plain)
    when: dict[str, tuple[Any, ...]] = attrs.field(default=None, kw_only=True, converter=_conditions)
    _index: dict[Any, int] = attrs.field(init=False, repr=False, factory=dict)

    def __attrs_post_init__(self) -> None:
        if not self.values:
            raise ValueError("a Choice needs at least one value")
        for i, value in enumerate(self.values):
            if self._index.setdefault(choice_key(value), i) != i:
                raise ValueError(f"the choice {value!r} is listed twice; list each value once")
        if has_guess(self) and choice_key(self.guess) not in self._index:
            raise ValueError(f"guess ({self.guess!r:.80}) is not one of {list(self.values)!r:.300}")

    @property
    def levels(self) -> int:
        return len(self.values)

    @property
    def box(self) -> tuple[float, float]:
        return -0.5, self.levels - 0.5

    def check(self, value: Any, strict: bool = True) -> Any:
        if (index := self._index.get(choice_key(plain(value)))) is None:
            raise ValueError(f"{value!r:.80} is not one of {list(self.values)!r:.300}")
        return self.values[index]

    def encode(self, values: Sequence[Any] | Array) -> Array:
        return np.array([self._index[choice_key(value)] for value in values], float)

    def decode(self, coordinates: Array) -> list[Any]:
        return [self.values[i] for i in self.snap(coordinates).astype(int).tolist()]

    def numbers(self, coordinates: Array) -> Array:
        """The values nearest to these coordinates, if all are numbers."""
        return np.array(self.values, float)[self.snap(coordinates).astype(int)]

    def snap(self, coordinates: Array) -> Array:
        return np.rint(coordinates).clip(0, self.levels - 1)


Variable = Real | Integer | Choice


def has_guess(variable: Variable) -> bool:
    if variable.guess is None:
        return isinstance(variable, Choice) and None in variable.values
    return variable.guess is not Guess.NONE


def as_data(variable: Variable) -> dict[str, Any]:
    """The variable's type and arguments as plain data. A step or a guess appears only where it was given."""
    data = {"type": type(variable).__name__.lower(), **attrs.asdict(variable, filter=lambda field, _: field.init)}
    if not has_guess(variable):
        del data["guess"]
    if "step" in data and data["step"] == attrs.fields(type(variable)).step.default:
        del data["step"]
    return data
