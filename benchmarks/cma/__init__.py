"""The figures of docs/cma.md."""
