"""One training loop, with its recipes and losses."""
