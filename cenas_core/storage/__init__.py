"""A search as recorded facts: the events, the file that keeps them, and the state that they amount to."""
