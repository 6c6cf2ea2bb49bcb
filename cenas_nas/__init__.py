"""Neural architecture search on cenas_core. `__init__.pyi` lists the public names, each loaded when first used."""

from importlib.util import find_spec

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if error.name and not error.name.startswith("cenas") and not find_spec(error.name.partition(".")[0]):
            advice = 'In a clone of cenas, run: pip install ".[nas]"'
            raise ModuleNotFoundError(f"cenas_nas needs {error.name}. {advice}", name=error.name) from error
        raise
