"""The facts that a search consists of. They are the journal's format, which docs/reliability.md describes."""

from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from cenas_core.problem.definition import Values
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Array
from cenas_core.storage.declaration import Declaration, Step

FORMAT = 2
MAX_COUNT = 100_000  # trials in one ask_many, and repeats of one point

type Info = dict[str, Any] | None
type Stats = dict[str, float | Literal["inf", "-inf", "nan"]]


class Packed(msgspec.Struct, array_like=True, gc=False):
    """An array, exact to the bit."""

    dtype: Literal["<f8", "<i8", "|b1"]
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, value: Any) -> Self:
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
    outside: bool = False  # beyond the bounds or off a grid
    partial: bool = False  # enqueued with only some of its variables


class _Event(msgspec.Struct, tag=str.lower, omit_defaults=True, gc=False):
    pass


class Declare(_Event):
    """Starts a search, or starts it afresh with the results so far as added points."""

    format: int
    search: str
    declaration: Declaration
    computed: dict[int, Values] = {}  # new formulas, at the trials so far


class Upgrade(_Event):
    """What follows is in a later format than the journal began in."""

    format: int


class Propose(_Event):
    """A batch of points, which wait to be asked."""

    points: list[Point]
    note: dict[str, Packed] = {}
    stats: Stats = {}


class Hold(_Event):
    """Points with some variables held. They are asked on the same line, ahead of all that wait."""

    points: list[Point]
    stats: Stats = {}
    enqueued: int | None = None  # the place in the queue of the entry that this uses up; without one it is a batch


class Enqueue(_Event):
    point: Point
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_COUNT)]


class Ask(_Event):
    """Hands out a released trial again, or else makes one from the next point that waits."""

    id: int
    owner: str | None = None


class Add(_Event):
    """A trial from elsewhere. Its result follows in the same transaction."""

    id: int
    point: Point


class Amend(_Event):
    """What was really made for a pending trial. Its result follows in the same transaction."""

    id: int
    point: Point


class Report(_Event):
    id: int
    step: Step
    values: Values
    info: Info = None
    seconds: float | None = None


class Tell(_Event):
    id: int
    values: dict[str, float | None]  # None for an outcome that is not measured yet
    info: Info = None
    seconds: float | None = None


class Fill(_Event):
    """Measurements that a done trial lacked."""

    id: int
    values: Values
    info: Info = None
    seconds: float | None = None


class Fail(_Event):
    id: int
    error: str
    info: Info = None
    seconds: float | None = None
    step: Step | None = None  # at which it diverged


class Stop(_Event):
    """Ends a trial early. It is no failure, and no result."""

    id: int
    forecast: Values  # of its last step
    reason: str | None = None  # None where the stopping rule decided
    info: Info = None
    seconds: float | None = None


class Cancel(_Event):
    id: int
    reason: str


class Release(_Event):
    id: int
    lost: bool = False


class Reopen(_Event):
    """Takes back a failure or a cancellation: the trial is pending again, and released."""

    id: int


class Correct(_Event):
    """Takes back how a trial ended, and keeps its curve. The right result follows in the same transaction."""

    id: int


class Retract(_Event):
    id: int
    error: str


class Withdraw(_Event):
    """Gives up a released trial that a changed declaration no longer allows."""

    id: int
    error: str


class More(_Event):
    """Ends a line whose transaction goes on in the next. Only the journal sees it."""


Asking = Propose | Hold | Enqueue | Ask | Add | Release
Ending = Amend | Report | Tell | Fill | Fail | Stop | Cancel | Withdraw
Undoing = Reopen | Correct | Retract
Event = Declare | Upgrade | Asking | Ending | Undoing
