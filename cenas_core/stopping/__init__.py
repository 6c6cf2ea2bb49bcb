"""Stops poor trials early, and forecasts where they would have ended. It sees arrays only, and no strategy."""

from cenas_core.stopping.forecaster import Ends
from cenas_core.stopping.rule import StoppingRule

__all__ = ["Ends", "StoppingRule"]
