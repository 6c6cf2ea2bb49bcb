"""The figures of the CMA family in docs/figures.md."""
