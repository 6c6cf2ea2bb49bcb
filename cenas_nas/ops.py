"""The eight operations of DARTS, and the adapters that bring a cell's inputs to its shape."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FOLD_UP_TO = 32  # channels


class Separable(nn.Module):
    """ReLU, a depthwise convolution, a pointwise one, batch norm."""

    def __init__(self, channels: int, stride: int, kernel: int, dilation: int = 1) -> None:
        super().__init__()
        self.geometry = stride, dilation * (kernel // 2), dilation
        self.depthwise = nn.Conv2d(channels, channels, kernel, *self.geometry, groups=channels, bias=False)
        self.pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        self.fold = channels <= FOLD_UP_TO and (kernel, dilation) != (3, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(x)
        if self.fold and self.training:
            # The same function as one dense convolution, whose gradient is much faster on few channels.
            weight = self.pointwise.weight * self.depthwise.weight.transpose(0, 1)
            return self.norm(F.conv2d(x, weight, None, *self.geometry))
        return self.norm(self.pointwise(self.depthwise(x)))


class Halve(nn.Module):
    """DARTS's factorised reduction: two pointwise convolutions of stride 2, one of them shifted by a pixel."""

    def __init__(self, channels_in: int, channels: int) -> None:
        super().__init__()
        self.even = nn.Conv2d(channels_in, channels // 2, 1, bias=False)
        self.odd = nn.Conv2d(channels_in, channels - channels // 2, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        even = F.relu(x[:, :, ::2, ::2])
        odd = F.relu(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2))[:, :, 1::2, 1::2])
        return self.norm(torch.cat([self.even(even), self.odd(odd)], dim=1))


class Zero(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x[:, :, :: self.stride, :: self.stride])


def project(channels_in: int, channels: int) -> nn.Module:
    return nn.Sequential(nn.ReLU(), nn.Conv2d(channels_in, channels, 1, bias=False), nn.BatchNorm2d(channels))


def _twice_separable(channels: int, stride: int, kernel: int) -> nn.Module:
    return nn.Sequential(Separable(channels, stride, kernel), Separable(channels, 1, kernel))


BUILDERS: dict[str, Callable[[int, int], nn.Module]] = {
    "none": lambda channels, stride: Zero(stride),
    "max_pool_3x3": lambda channels, stride: nn.MaxPool2d(3, stride, padding=1),
    "avg_pool_3x3": lambda channels, stride: nn.AvgPool2d(3, stride, padding=1, count_include_pad=False),
    "skip_connect": lambda channels, stride: nn.Identity() if stride == 1 else Halve(channels, channels),
    "sep_conv_3x3": partial(_twice_separable, kernel=3),
    "sep_conv_5x5": partial(_twice_separable, kernel=5),
    "dil_conv_3x3": partial(Separable, kernel=3, dilation=2),
    "dil_conv_5x5": partial(Separable, kernel=5, dilation=2),
}
