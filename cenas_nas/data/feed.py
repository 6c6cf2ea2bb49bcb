"""Batches on the device. Nothing here makes the host wait for a GPU."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cenas_nas.data.prepared import Images

RESIDENT_SHARE = 0.25  # of the GPU's free memory


class Feed:
    """Keeps the images on the GPU if they fit, and otherwise streams each batch from memory or disk."""

    def __init__(self, images: Images, device: torch.device) -> None:
        self.images, self.device = images, device
        self.mean = 255 * torch.tensor(images.description.mean, device=device)
        self.std = 255 * torch.tensor(images.description.std, device=device)
        fits = device.type == "cuda" and images.pixels.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
        try:
            self.resident = torch.tensor(images.pixels, device=device) if fits else None
        except torch.OutOfMemoryError:
            self.resident = None

    def evict(self) -> bool:
        """Stream from now on. Says whether that freed any memory."""
        freed, self.resident = self.resident is not None, None
        return freed

    def batch(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """N×H×W×C bytes and their labels."""
        labels = self._send(self.images.labels[indices])
        if self.resident is None:
            return self._send(self.images.pixels[indices]), labels
        return self.resident[self._send(indices)], labels

    def in_order(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """All images as network inputs, in nearly equal batches of at most `size`."""
        for indices in np.array_split(np.arange(len(self.images)), -(-len(self.images) // size)):
            pixels, labels = self.batch(indices)
            yield self.normalise(pixels), labels

    def normalise(self, pixels: Tensor) -> Tensor:
        """N×C×H×W floats, laid out channels last."""
        return ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)

    def _send(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


def augment(pixels: Tensor, shift: float, mirror: bool) -> Tensor:
    """Move each N×H×W×C image by up to `shift` of its size, repeating its edge, and mirror half of them if allowed."""
    count, height, width, _ = pixels.shape
    device = pixels.device

    def moved(size: int) -> Tensor:
        reach = int(size * shift)
        offsets = torch.randint(-reach, reach + 1, (count, 1), device=device)
        return (torch.arange(size, device=device) + offsets).clamp(0, size - 1)

    rows, columns = moved(height), moved(width)
    if mirror:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    return pixels[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]
