"""Stops poor trials early, and forecasts where they would have ended. It sees arrays only, and no strategy."""

from cenas_core.stopping.rule import StoppingRule
from cenas_core.stopping.rung import Ends

__all__ = ["Ends", "StoppingRule"]
