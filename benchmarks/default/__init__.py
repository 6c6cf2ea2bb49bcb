"""The default strategy beside Optuna's samplers."""
