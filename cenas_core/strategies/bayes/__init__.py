"""The default strategy: Bayesian optimization for any space. docs/strategies.md describes it."""
