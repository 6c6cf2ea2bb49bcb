"""Whatever a user hands over, as the plain Python values that the journal can hold."""

import math
import numbers
import operator
from collections.abc import Mapping
from typing import Any

MAX_TEXT = 20_000  # characters of a reason; the middle of a longer one is left out
MAX_DEPTH = 32  # of the containers in `info`; deeper ones become text


def plain(value: Any) -> Any:
    """NumPy and torch values as Python's own, and lists as tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, (list, tuple)) else value  # a union would be built each time


def number(value: Any, what: str) -> float:
    """A Python, NumPy or torch number, alone or as the one element of an array."""
    if type(value) is float:
        return value
    item = plain(value)
    while isinstance(item, tuple) and len(item) == 1:
        item = item[0]
    if not isinstance(item, numbers.Number) or isinstance(item, complex):
        raise TypeError(f"{what} must be a number, not {value!r:.80}")
    try:
        return float(item)  # type: ignore[arg-type]
    except OverflowError:
        raise ValueError(f"{what} is too large for a float; give its logarithm") from None


def finite(value: Any, what: str) -> float:
    if not math.isfinite(result := number(value, what)):
        raise ValueError(f"{what} must be finite, not {value!r}")
    return result + 0.0  # -0.0 is 0.0


def whole_number(value: Any, what: str, least: int = 0, most: float = math.inf) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be a whole number, not {value!r:.80}")
    if not least <= value <= most:
        span = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{what} must be {span}, not {value}")
    return operator.index(value)


def seconds(value: Any, what: str) -> float:
    """A duration. None is for ever."""
    if not (duration := math.inf if value is None else number(value, f"{what}, in seconds,")) >= 0:
        raise ValueError(f"{what} must be a number of seconds, or None for no limit, not {value!r}")
    return duration


def as_reason(reason: object) -> str:
    text = _encodable(reason if isinstance(reason, str) else repr(reason))
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]} … {text[3 - MAX_TEXT // 2 :]}"


def as_info(info: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """`info` as the journal will give it back. What JSON lacks, NaN included, becomes its text, and costs no result."""
    if info is None:
        return None
    if not isinstance(info, Mapping):
        raise TypeError(f"info must be a mapping, as in {{'model': '7.pt'}}, not {info!r:.80}")
    return _json(info, ())


def _json(value: Any, within: tuple[int, ...]) -> Any:
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < 10_000 else hex(value)  # Python reads at most 4,300 digits
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return _encodable(str(value))
    if id(value) in within or len(within) == MAX_DEPTH:
        return "…"
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {_encodable(str(key)): _json(item, within) for key, item in value.items()}
    return [_json(item, within) for item in value]


def _encodable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()
