"""What every feature costs, beside its peers. docs/figures.md holds the table."""
