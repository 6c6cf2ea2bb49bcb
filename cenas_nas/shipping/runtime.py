"""An ONNX file in ONNX Runtime, on the CPU."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession as Session

from cenas_nas.data.pictures import as_input

BATCH_VALUES = 2**19  # of input in one call, which bounds the memory that a large set of images takes


def open_session(model: bytes, threads: int = 1) -> Session:
    """0 threads stands for one for each core that this process may use."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or os.process_cpu_count() or 1
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(model, options, providers=["CPUExecutionProvider"])


def open_file(path: Path) -> Session:
    model = path.read_bytes()
    try:
        return open_session(model, threads=0)
    except Exception as error:  # ONNX Runtime's errors have no other common base
        raise ValueError(f"{path} is damaged. Export the model again. {error}") from None


def logits(session: Session, pixels: np.ndarray) -> np.ndarray:
    """Of N×H×W×C bytes."""
    name = session.get_inputs()[0].name
    batches = np.array_split(pixels, min(len(pixels), -(-pixels.size // BATCH_VALUES)))
    return np.concatenate([session.run(None, {name: as_input(batch)})[0] for batch in batches])
