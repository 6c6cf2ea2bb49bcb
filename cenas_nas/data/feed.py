"""Batches on the device. Nothing here makes the host wait for a GPU."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cenas_nas.data.prepared import Images
from cenas_nas.device import out_of_memory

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
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            self.resident = None

    def evict(self) -> bool:
        """Stream from now on. Says whether that freed any memory."""
        freed, self.resident = self.resident is not None, None
        return freed

    def batch(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """N×H×W×C bytes and their labels."""
        labels = self.send(self.images.labels[indices])
        if self.resident is None:
            return self.send(self.images.pixels[indices]), labels
        return self.resident[self.send(indices)], labels

    def in_order(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """All images as network inputs, in nearly equal batches of at most `size`."""
        for indices in np.array_split(np.arange(len(self.images)), -(-len(self.images) // size)):
            pixels, labels = self.batch(indices)
            yield self.normalise(pixels), labels

    def normalise(self, pixels: Tensor) -> Tensor:
        """N×C×H×W floats, laid out channels last."""
        mean, std = (each.repeat(pixels.shape[2]) for each in (self.mean, self.std))  # whole rows are quicker
        return pixels.flatten(2).float().sub(mean).div_(std).view(pixels.shape).permute(0, 3, 1, 2)

    def send(self, array: np.ndarray | Tensor) -> Tensor:
        tensor = torch.as_tensor(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


def crop(pixels: Tensor, size: tuple[int, int], zoom: float = 0, rng: np.random.Generator | None = None) -> Tensor:
    """One window of all N×H×W×C images, which lacks up to `zoom` of each side, stretched to `size`."""
    if zoom and rng:
        full = np.array(pixels.shape[1:3])
        lost = zoom * np.clip(rng.random() + rng.uniform(-0.2, 0.2, 2), 0, 1)
        height, width = window = np.ceil(full * (1 - lost)).astype(int)
        top, left = rng.integers(full - window + 1)
        pixels = pixels[:, top : top + height, left : left + width]
    elif pixels.shape[1:3] == size:
        return pixels
    images = pixels.permute(0, 3, 1, 2)
    images = images if images.is_cpu else images.float()  # only the CPU resizes bytes
    return F.interpolate(images, size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


def augment(pixels: Tensor, shift: float, mirror: bool) -> Tensor:
    """Move each N×H×W×C image by up to `shift` of its size, repeating its edge, and mirror half of them if allowed."""
    count, height, width, _ = pixels.shape
    device = pixels.device
    if not int(max(height, width) * shift):
        return torch.cat([pixels[: count // 2].flip(2), pixels[count // 2 :]]) if mirror else pixels

    def moved(size: int) -> Tensor:
        reach = int(size * shift)
        offsets = torch.randint(-reach, reach + 1, (count, 1), device=device)
        return (torch.arange(size, device=device) + offsets).clamp(0, size - 1)

    rows, columns = moved(height), moved(width)
    if mirror:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    return pixels[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]
