"""An ONNX file in ONNX Runtime, on the CPU."""

import numpy as np
import onnxruntime

from cenas_nas.data.pictures import as_input
from cenas_nas.shipping.nodes import INPUT

BATCH_VALUES = 2**19  # of input in one call, which bounds the memory that a large set of images takes


def open_session(model: bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """With 0 threads, ONNX Runtime takes one for each core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def batches(pixels: np.ndarray) -> list[np.ndarray]:
    return np.array_split(pixels, min(len(pixels), -(-pixels.size // BATCH_VALUES)))


def logits(session: onnxruntime.InferenceSession, pixels: np.ndarray) -> np.ndarray:
    """Of N×H×W×C bytes."""
    return np.concatenate([session.run(None, {INPUT: as_input(batch)})[0] for batch in batches(pixels)])
