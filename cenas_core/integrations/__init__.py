"""Adapters for other tools. Each is imported when it is first used, and needs its own extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["optuna"])
