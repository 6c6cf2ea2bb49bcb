"""An ask/tell optimizer for expensive evaluations. `__init__.pyi` lists the public names."""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Nothing loads until a public name is used, so `cenas --help` is instant. Then `vars(cenas_core)` has them all."""
    if name in __all__:
        globals().update({public: _load(public) for public in __all__})
    return _load(name)
