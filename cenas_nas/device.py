"""The device that this process computes on, and its number type, threads and random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch


class Hardware(NamedTuple):
    kind: str
    name: str
    precision: str  # half precision where the hardware computes in it, and does not merely emulate it

    @classmethod
    def here(cls) -> Hardware:
        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls("cuda", torch.cuda.get_device_name(), "bfloat16" if native else "float16")
        return cls("cpu", "CPU", "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32")


def current_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def synchronize() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


@contextmanager
def threads(most: int) -> Iterator[None]:
    """With one, sums are taken in one order, however many cores the process has."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(*key: int) -> Iterator[np.random.Generator]:
    """Make torch's random numbers, and the generator yielded, depend on `key` alone. The caller's are put back."""
    rng = np.random.default_rng(key)
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        for generator in [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]:
            generator.manual_seed(int(rng.integers(2**62)))
        yield rng
