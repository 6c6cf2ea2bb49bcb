"""The CENAS paper's space: two cells in a fixed skeleton, and their supernet."""
