"""Stopping early: on real training, on curves that mislead, and inside Optuna."""
