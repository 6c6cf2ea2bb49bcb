"""Models that are fitted to arrays, and give a scoring function."""
