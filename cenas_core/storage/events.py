"""The facts that a search consists of. They are the journal's format, which docs/reliability.md describes."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import attrs
import msgspec
import numpy as np

from cenas_core.problem.definition import Limits, Problem, Values
from cenas_core.problem.space import Params, unknown
from cenas_core.problem.variables import Array, Choice, Integer, Real, Variable

FORMAT = 1
MAX_COUNT = 100_000  # trials in one ask_many, and repeats of one point
KINDS: dict[str, Any] = {"real": Real, "integer": Integer, "choice": Choice}


class Declaration(msgspec.Struct):
    """A problem and a strategy as plain data. Formulas appear by name only."""

    space: dict[str, dict[str, Any]]
    objectives: dict[str, str]
    known: list[str]
    constraints: dict[str, Limits]
    strategy: str
    canonical: bool = False

    @classmethod
    def of(cls, problem: Problem, strategy: object) -> Declaration:
        space = {
            name: {"type": type(variable).__name__.lower(), **attrs.asdict(variable, filter=lambda f, _: f.init)}
            for name, variable in problem.space.variables.items()
        }
        text = f"{_describe(strategy)} v{getattr(strategy, 'version', 1)}"
        return cls(space, problem.objectives, list(problem.known), problem.constraints, text, bool(problem.canonical))

    @property
    def strategy_name(self) -> str:
        return self.strategy.partition("(")[0]

    def problem(self) -> Problem:
        """The problem as a reader of results needs it: every outcome is a recorded value."""
        space = {name: variable_from(fields) for name, fields in self.space.items()}
        return Problem(space, self.objectives, constraints=dict.fromkeys(self.known, (None, None)) | self.constraints)


def variable_from(fields: Mapping[str, Any]) -> Variable:
    """A variable from plain data, such as {"type": "real", "low": 0, "high": 1}."""
    options = dict(fields)
    if not isinstance(kind := options.pop("type", None), str) or kind not in KINDS:
        raise unknown("type", kind, KINDS)
    return KINDS[kind](**options)


def _describe(value: object) -> str:
    """Like repr, but the same in every process."""
    if attrs.has(type(value)):
        options = (f"{f.name}={_describe(getattr(value, f.name))}" for f in attrs.fields(type(value)))  # type: ignore[arg-type]
        return f"{type(value).__name__}({', '.join(options)})"
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+|(?<=<)(\w+\.)+", "", repr(value))


class Packed(msgspec.Struct, array_like=True, gc=False):
    """An array, exact to the bit."""

    dtype: Literal["<f8", "<i8", "|b1"]
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, value: Any) -> Packed:
        array = np.asarray(value)
        if array.dtype.kind not in "fiub":
            raise TypeError(f"a strategy's note holds numbers and arrays of numbers, not {value!r:.80}")
        dtype: Any = {"f": "<f8", "b": "|b1"}.get(array.dtype.kind, "<i8")
        return cls(dtype, array.shape, array.astype(dtype).tobytes())

    def array(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Point(msgspec.Struct, omit_defaults=True, gc=False):
    params: Params
    known: Values = {}
    slot: int = -1  # its row in the strategy's proposal


class _Event(msgspec.Struct, tag=str.lower, omit_defaults=True, gc=False):
    pass


class Declare(_Event):
    """Starts a search, or starts it afresh with the results so far as added points."""

    format: int
    search: str
    declaration: Declaration
    computed: dict[int, Values] = {}  # new formulas, at the trials so far


class Propose(_Event):
    """A batch of points, which wait to be asked."""

    points: list[Point]
    note: dict[str, Packed] = {}
    stats: dict[str, float | Literal["inf", "-inf", "nan"]] = {}


class Enqueue(_Event):
    point: Point
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_COUNT)]


class Ask(_Event):
    """Hands out a released trial again, or else makes one from the next point that waits."""

    id: int
    owner: str | None = None


class Tell(_Event):
    id: int
    values: Values
    info: dict[str, Any] | None = None


class Fail(_Event):
    id: int
    error: str
    info: dict[str, Any] | None = None


class Release(_Event):
    id: int
    lost: bool = False


class Reopen(_Event):
    """Takes back a failure that was not the point's: the trial is pending again, and released."""

    id: int


class Retract(_Event):
    id: int
    error: str


class Withdraw(_Event):
    """Gives up a released trial that a changed declaration no longer allows."""

    id: int
    error: str


class Add(_Event):
    """A trial from elsewhere. Its result follows on the same line."""

    id: int
    point: Point


Event = Declare | Propose | Enqueue | Ask | Tell | Fail | Release | Reopen | Retract | Withdraw | Add
