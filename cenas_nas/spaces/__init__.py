"""The architectures that a search chooses among."""
