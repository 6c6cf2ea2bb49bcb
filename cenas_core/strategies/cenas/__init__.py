"""CENAS (Ma et al., 2024). docs/cenas.md maps the paper to these modules."""
