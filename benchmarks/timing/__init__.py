"""What every feature costs, beside its peers. docs/timing.md holds the table."""
