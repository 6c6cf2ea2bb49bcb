"""CMA-ES, and its variants that spend fewer evaluations by way of a surrogate."""
