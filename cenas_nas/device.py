"""The device that this process computes on, and its number type, threads and random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

DEVICES = ("cpu", "cuda", "mps")
KEPT_BY_MALLOC = 2**25 - 2**14  # bytes, just under the largest block to which glibc adapts


class Hardware(NamedTuple):
    kind: str
    name: str
    precision: str  # half precision where the hardware computes in it, and does not merely emulate it

    @classmethod
    def here(cls, kind: str | None = None) -> Hardware:
        """By default, CUDA if there is a GPU."""
        kind = find_device(kind).type
        if kind == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(kind, torch.cuda.get_device_name(), "bfloat16" if native else "float16")
        if kind == "mps":
            return cls(kind, "Apple GPU", "float32")
        return cls(kind, "CPU", "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32")

    @classmethod
    def tested(cls, kind: str | None = None) -> Hardware:
        """Refuses a device that cannot train. PyTorch calls a card available even if it has no kernels for it."""
        kind = kind or ("cuda" if torch.cuda.is_available() else "cpu")
        if not getattr(torch, kind).is_available():
            raise ValueError(f"device is {kind}, but PyTorch finds no such device here. Use --device cpu.")
        try:
            weights = torch.ones(1, 1, 3, 3, device=kind, requires_grad=True)
            torch.conv2d(weights, weights).sum().backward()
            synchronize(weights.device)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            advice = "Free its memory" if out_of_memory(error) else "Install a PyTorch that was built for it"
            raise ValueError(
                f"PyTorch cannot compute on this {kind} device: {cause}. {advice}, or use --device cpu."
            ) from error
        return cls.here(kind)


def find_device(kind: str | None = None) -> torch.device:
    if kind == "cuda" or (kind is None and torch.cuda.is_available()):
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device(kind or "cpu")


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def out_of_memory(error: BaseException | None) -> bool:
    """Only PyTorch's own allocator raises OutOfMemoryError.

    CUDA raises AcceleratorError when it has no room for a context or a graph, cuBLAS and Metal raise RuntimeError, and
    a capture that ran out of memory ends with an error of its own, raised while the first is handled.
    """
    if not isinstance(error, RuntimeError):
        return False
    said = "out of memory" in str(error) or "ALLOC_FAILED" in str(error)
    return said or isinstance(error, torch.OutOfMemoryError) or out_of_memory(error.__context__)


def keep_freed_memory() -> None:
    """After it has freed one large block, glibc stops handing smaller ones back, to fault them in again every step."""
    np.empty(KEPT_BY_MALLOC, np.uint8)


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
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        for generator in [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]:
            generator.manual_seed(int(rng.integers(2**62)))
        yield rng
