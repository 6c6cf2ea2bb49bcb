"""How a candidate is measured: accuracy and latency."""
