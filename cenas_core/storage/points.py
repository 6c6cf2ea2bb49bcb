"""Trials and waiting points, found by their params."""

import bisect
from collections import Counter, deque

import msgspec

from cenas_core.problem.space import Params
from cenas_core.storage.events import Point
from cenas_core.trial import Trial


def point_key(params: Params) -> bytes:
    """Equal for equal points, where True is not 1."""
    return msgspec.json.encode(params, order="sorted")


def agrees(params: Params, fixed: Params) -> bool:
    """Whether the params have each of the fixed values."""
    return point_key({name: params[name] for name in fixed if name in params}) == point_key(fixed)


class Repeats:
    """The trials of each point. They are grouped only when someone asks, which keeps opening a journal quick."""

    def __init__(self, trials: list[Trial]) -> None:
        self._trials = trials
        self._groups: dict[bytes, list[Trial]] = {}
        self._amended: dict[bytes, dict[int, Trial]] = {}  # by the point that they were asked at
        self._grouped = 0

    def groups(self) -> dict[bytes, list[Trial]]:
        for trial in self._trials[self._grouped :]:
            group = self._groups.setdefault(point_key(trial._params), [])
            if not group or group[-1].id < trial.id:  # Ctrl-C may have stopped an earlier call
                group.append(trial)
        self._grouped = len(self._trials)
        return self._groups

    def standing(self, params: Params) -> int:
        """How many trials were made or asked at this point, and still count."""
        key = point_key(params)
        trials = {trial.id: trial for trial in self.groups().get(key, [])} | self._amended.get(key, {})
        return sum(not trial.retracted and trial.status != "cancelled" for trial in trials.values())

    def move(self, trial: Trial, params: Params) -> None:
        """Call it before the trial takes these params."""
        groups, key = self.groups(), point_key(trial._params)
        groups[key] = [other for other in groups[key] if other is not trial]
        if not groups[key]:
            del groups[key]
        bisect.insort(groups.setdefault(point_key(params), []), trial, key=lambda other: other.id)
        self._amended.setdefault(point_key(trial.asked), {})[trial.id] = trial


class Queue:
    """The points that the user has enqueued, in order."""

    def __init__(self) -> None:
        self.points: deque[Point] = deque()
        self._waiting: Counter[bytes] = Counter()
        self._completed: Counter[bytes] = Counter()  # partial points, which no trial's params show to have been asked

    def extend(self, point: Point, count: int) -> None:
        self.points.extend([point] * count)
        self._waiting[point_key(point.params)] += count

    def take(self, place: int = 0) -> Point:
        if not 0 <= place < len(self.points):
            raise ValueError(f"no enqueued point waits at place {place}")
        point = self.points[place]
        del self.points[place]
        key = point_key(point.params)
        self._waiting[key] -= 1
        self._completed[key] += point.partial
        return point

    def count(self, params: Params) -> int:
        """How often this point waits or, if it is partial, has been completed."""
        key = point_key(params)
        return self._waiting[key] + self._completed[key]

    def clear(self) -> None:
        self.points.clear()
        self._waiting.clear()
