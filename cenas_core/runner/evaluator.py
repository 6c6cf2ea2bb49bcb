"""The protocol between `run` and whatever evaluates trials, and what an evaluation can say."""

import time
import traceback
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import attrs

from cenas_core.plain import as_info, plain
from cenas_core.trial import Trial

TIMEOUT = "timeout: "  # how the error of a trial that ran out of time begins
GRACE = 5  # seconds that a stopped evaluation may always take to clean up


def _seconds() -> Any:
    """How long the evaluation has taken, where its evaluator knows that better than `run`."""
    return attrs.field(default=None, kw_only=True, eq=False, repr=False)


@attrs.frozen
class Result:
    """What `tell` takes: the values, and other facts to keep with them."""

    values: Any
    info: Mapping[str, Any] | None = None
    seconds: float | None = _seconds()


@attrs.frozen
class Step:
    """What `report` takes: the values after this step of an evaluation that is still under way."""

    step: int
    values: Any
    info: Mapping[str, Any] | None = None
    seconds: float | None = _seconds()


@attrs.frozen
class Failed:
    """The point is bad. An error that was `raised`, or a process that `crashed`, may be a bug or an outage instead."""

    reason: str
    info: Mapping[str, Any] | None = None
    raised: bool = attrs.field(default=False, kw_only=True)
    crashed: bool = attrs.field(default=False, kw_only=True)
    seconds: float | None = _seconds()


@attrs.frozen
class Lost:
    """The worker went away, which need not be the point's fault. The trial is tried again, at most twice."""

    reason: str


Outcome = Result | Failed | Lost


@runtime_checkable
class Evaluator(Protocol):
    """Evaluates several trials at a time for `run`, which calls it from one thread.

    One whose `wait` gives Steps also needs `resume(trial, go_on)`, with which `run` answers each. If `go_on` is False
    it stops that evaluation, and gives any Outcome for the trial once its place is free.
    """

    @property
    def capacity(self) -> int:
        """How many trials it takes at once, those in flight included. It may change, and is at least 1."""

    def submit(self, trial: Trial) -> None:
        """Starts the trial."""

    def wait(self) -> Iterable[tuple[Trial, Outcome | Step]]:
        """Waits for trials to end, and reports each once. It may come back with none, and is then called again."""

    def close(self) -> Iterable[tuple[Trial, Outcome | Step]] | None:
        """Stops all work. It may return trials that had ended and were not yet reported, so that they are kept."""


def out_of_time(timeout: float) -> Failed:
    return Failed(f"{TIMEOUT}no result after {timeout:g} s", raised=True, seconds=timeout)


def timed_out(trial: Trial) -> bool:
    return trial.status == "failed" and (trial.error or "").startswith(TIMEOUT)


def seconds_left(timeout: float, used: float, go_on: bool) -> float:
    """For an evaluation that resumes. The time in which it waited for `run` does not count."""
    return timeout - used if go_on else max(timeout - used, GRACE)


def spoils_process(outcome: object) -> bool:
    """After a CUDA error, every later kernel of that process fails too."""
    return isinstance(outcome, Failed) and "CUDA error" in outcome.reason


class Evaluation:
    """One call of a user's function, which pauses at each `yield`.

    All that it says is plain data, and so can travel to a process that lacks the function's libraries.
    """

    def __init__(self, evaluate: Callable[..., Any], *arguments: Any) -> None:
        self._seconds = 0.0
        self._messages = _messages(evaluate, arguments)

    def advance(self, go_on: bool = True) -> Outcome | Step:
        """Runs to the next step, or to the end. Without `go_on` it only lets a generator's `finally` blocks run."""
        start = time.perf_counter()
        try:
            message = next(self._messages) if go_on else Result({})
            if not isinstance(message, Step):
                self._messages.close()
        except Exception:
            message = Failed(traceback.format_exc(), raised=True)
        self._seconds += time.perf_counter() - start
        if isinstance(message, Lost) or message.seconds is not None:
            return message
        return attrs.evolve(message, seconds=self._seconds)


def attempt(evaluate: Callable[..., Any], *arguments: Any) -> Outcome:
    """Calls a user's function, and gives what it returns or raises as an Outcome. A generator runs to its end."""
    evaluation = Evaluation(evaluate, *arguments)
    while isinstance(message := evaluation.advance(), Step):
        pass
    return message


def _messages(evaluate: Callable[..., Any], arguments: tuple[Any, ...]) -> Generator[Outcome | Step]:
    """Any number of Steps, and then the Outcome: for a generator what it returns, or else what it last yielded."""
    answer = evaluate(*arguments)
    if not isinstance(answer, Generator):
        yield _as_outcome(answer)
        return
    last: Step | None = None
    try:
        while True:
            try:
                message = _as_plain(next(answer))
            except StopIteration as end:
                returned = end.value
                break
            if isinstance(message, Result):
                message = Step(last.step + 1 if last else 1, message.values, message.info, seconds=message.seconds)
            if isinstance(message, Step):
                last = message
            yield message
    finally:
        answer.close()
    if returned is not None:
        yield _as_outcome(returned)
    elif last:
        yield Result(last.values, last.info)
    else:
        raise ValueError("evaluate is a generator, and it ended before it yielded any number")


def _as_outcome(answer: Any) -> Outcome:
    if isinstance(message := _as_plain(answer), Step):
        raise TypeError("evaluate returned a Step; yield it instead")
    return message


def _as_plain(answer: Any) -> Outcome | Step:
    if isinstance(answer, Lost):
        return answer
    if isinstance(answer, Failed):
        return attrs.evolve(answer, info=as_info(answer.info))
    message = answer if isinstance(answer, Result | Step) else Result(answer)
    if hasattr(message.values, "keys"):
        values = {name: plain(value) for name, value in dict(message.values).items()}
    else:
        values = plain(message.values)
    return attrs.evolve(message, values=values, info=as_info(message.info))
