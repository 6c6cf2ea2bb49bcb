"""Words of the form NAME=VALUE."""

from collections.abc import Iterable, Mapping

from cenas_core.cli.sheets.cells import Setting
from cenas_core.cli.sheets.table import tidy
from cenas_core.problem.space import Params, Space, unknown


def pairs(words: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not name or not equals:
            raise ValueError(
                f"write NAME=VALUE with no spaces around =, as in accuracy=0.93, not {word!r:.80}. "
                'Where a name or a value has a space, quote the pair: "stir speed=800"'
            )
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = text
    return found


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"write a number with a decimal point, such as 0.93, not {text!r:.80}") from None


def settings(space: Space, texts: Mapping[str, str]) -> Params:
    """Values for some of the variables. Numbers may be outside their bounds."""
    params = {}
    for name, text in texts.items():
        if name not in space.variables:
            raise unknown("variable", name, space.names)
        try:
            params[name] = Setting(space.variables[name], number).read(tidy(text))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return params
