"""Numbers that are more likely a slip of the finger than a measurement, such as a yield of 921 among 60 to 83."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from cenas_core.cli.sheets.numbers import TYPED_DIGITS, digits
from cenas_core.problem.space import Params, Space
from cenas_core.problem.variables import Choice
from cenas_core.trial import Trial

FACTOR = 4  # by which a slipped decimal point sets a number apart from the nearest other, at least
MAX_FACTOR = 2000  # a point slips by up to three places. What is farther out is a penalty or a divergence
GAP = 5  # the distance to the others, in widths of their range
MAX_SHARE = 0.2  # of the results that can be mistyped and still be found


def odd_results(new: Sequence[float], earlier: Sequence[float]) -> dict[float, str]:
    """Those of the new values that stand apart from all others by a slipped decimal point, each with the reason."""
    values = sorted([*new, *earlier], key=abs)
    most = max(int(MAX_SHARE * len(values)), 1)
    odd: list[float] = []
    for count in range(min(most, len(values) - 3), 0, -1):
        if abs(values[-count]) > FACTOR * abs(values[-count - 1]) and _is_far_above(values[-count], values[:-count]):
            values, odd = values[:-count], values[-count:]
            odd = [value for value in odd if abs(value) < MAX_FACTOR * abs(values[-1])]
            break
    for count in range(min(most, len(values) - 3), 0, -1):
        if FACTOR * abs(values[count - 1]) < abs(values[count]) and _is_tight(others := values[count:]):
            odd += [value for value in values[:count] if _is_far_below(value, others)]
            values = others
            break
    typed = {value for value in set(odd).intersection(new) if digits(value) <= TYPED_DIGITS}
    usual = f"{min(values):g} to {max(values):g}" if typed else ""
    return {value: f"{value:g} is far from the other results, {usual}" for value in typed}


def _is_tight(values: Sequence[float]) -> bool:
    """The values are in order of size here and below."""
    return abs(values[-1]) < 2 * abs(values[0])


def _is_far_above(value: float, others: Sequence[float]) -> bool:
    if not _is_tight(others) and (len(others) < 5 or abs(others[-1]) >= 10 * abs(statistics.median(others))):
        return False  # among few results, or results of all sizes, a large one is no surprise
    return abs(value) - abs(others[-1]) > GAP * (max(others) - min(others))


def _is_far_below(value: float, others: Sequence[float]) -> bool:
    """A poor result is common, so it must be a hundredth of the usual, or the others must be very much alike."""
    size, least = abs(value), abs(others[0])
    is_apart = least - size > GAP * (max(others) - min(others))
    return least / MAX_FACTOR < size and (size < least / 30 or is_apart)


class OddSettings:
    """Finds settings far outside their ranges. One that earlier trials reach is not odd: the range was narrowed."""

    def __init__(self, space: Space, trials: Sequence[Trial]) -> None:
        self._space = space
        self._outside = [trial.params for trial in trials if trial.outside and not trial.retracted]
        self._reach: dict[str, tuple[float, float]] = {}

    def find(self, params: Params) -> Iterator[tuple[str, str]]:
        """Each such variable, with the reason."""
        for name in self._space.far_outside(params):
            variable = self._space.variables[name]
            assert not isinstance(variable, Choice)
            if name not in self._reach:
                earlier = (point[name] for point in self._outside if isinstance(point.get(name), int | float))
                reached = list(itertools.chain([variable.low, variable.high], earlier))
                self._reach[name] = min(reached), max(reached)
            low, high = self._reach[name]
            if not low <= params[name] <= high:
                yield name, f"{params[name]:g} is far outside {variable.low:g} to {variable.high:g}"
