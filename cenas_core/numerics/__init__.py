"""Functions on arrays. Objectives are minimised, and the symbols are those of the papers."""
