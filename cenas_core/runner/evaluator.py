"""The protocol between `run` and whatever evaluates trials, and the ways in which an evaluation can end."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import attrs

from cenas_core.plain import as_info, plain
from cenas_core.trial import Trial


@attrs.frozen
class Result:
    """What `tell` takes: the values, and other facts to keep with them."""

    values: Any
    info: Mapping[str, Any] | None = None


@attrs.frozen
class Failed:
    """The point is bad. `raised` marks an error that may be a bug instead: a run that meets nothing else stops."""

    reason: str
    info: Mapping[str, Any] | None = None
    raised: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class Lost:
    """The worker went away, which need not be the point's fault. The trial is tried again, at most twice."""

    reason: str


Outcome = Result | Failed | Lost


@runtime_checkable
class Evaluator(Protocol):
    """Evaluates several trials at a time for `run`, which calls it from one thread."""

    @property
    def capacity(self) -> int:
        """How many trials it takes at once, those in flight included. It may change, and is at least 1."""

    def submit(self, trial: Trial) -> None:
        """Starts the trial."""

    def wait(self) -> Iterable[tuple[Trial, Outcome]]:
        """Waits for trials to end, and reports each once. It may come back with none, and is then called again."""

    def close(self) -> Iterable[tuple[Trial, Outcome]] | None:
        """Stops all work. It may return trials that had ended and were not yet reported, so that they are kept."""


def attempt(evaluate: Callable[..., Any], *arguments: Any) -> Outcome:
    """Calls a user's function. The outcome holds plain data, so it can travel to a process without its libraries."""
    try:
        outcome = evaluate(*arguments)
        if isinstance(outcome, Lost):
            return outcome
        if isinstance(outcome, Failed):
            return attrs.evolve(outcome, info=as_info(outcome.info))
        values, info = (outcome.values, outcome.info) if isinstance(outcome, Result) else (outcome, None)
        named = hasattr(values, "keys")
        return Result({k: plain(v) for k, v in dict(values).items()} if named else plain(values), as_info(info))
    except Exception:
        return Failed(traceback.format_exc(), raised=True)
