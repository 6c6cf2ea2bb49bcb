"""From a trained network to files that ship: the ONNX graph, its costs, and the truth about its accuracy."""

import os

# ONNX Runtime reports each session to its makers unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
