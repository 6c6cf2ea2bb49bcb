"""One algorithm a module. Each is imported only when it is used."""

import pkgutil
from typing import Any

from cenas_core.problem.space import unknown
from cenas_core.strategy import Strategy

NAMES = {
    "bayes": "bayes.strategy:Bayes",
    "random": "random_search:RandomSearch",
    "nsga2": "nsga2:NSGA2",
    "cmaes": "cma.cmaes:CMAES",
    "acmes": "cma.acmes:ACMES",
    "saacmes": "cma.saacmes:SAACMES",
    "lmm-cmaes": "cma.lmm:LMMCMAES",
    "mocmaes": "cma.mocmaes:MOCMAES",
    "cenas": "cenas.strategy:CENAS",
}
DEFAULT = "bayes"


def strategy_class(name: str) -> Any:
    """The class of the strategy with this name."""
    if name not in NAMES:
        raise unknown("strategy", name, NAMES)
    return pkgutil.resolve_name(f"{__name__}.{NAMES[name]}")


def resolve(strategy: Strategy[Any] | str | None) -> Strategy[Any]:
    if strategy is None or isinstance(strategy, str):
        return strategy_class(DEFAULT if strategy is None else strategy)()
    if isinstance(strategy, type):
        raise TypeError(f"give an instance of the strategy: strategy={strategy.__name__}()")
    if not isinstance(strategy, Strategy):
        raise TypeError(f"strategy must be one of {list(NAMES)}, or have start, propose and update; got {strategy!r}")
    return strategy
