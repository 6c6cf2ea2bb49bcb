"""The eight operations of DARTS, and the adapters that bring a cell's inputs to its shape.

In training mode some of them compute the same function as one convolution, which on few channels is much faster.
"""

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
        padding = dilation * (kernel // 2)
        self.depthwise = nn.Conv2d(channels, channels, kernel, stride, padding, dilation, channels, bias=False)
        self.pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        self.geometry = kernel // 2, stride, dilation
        self.fold = channels <= FOLD_UP_TO and (kernel, stride, dilation) != (3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        if self.fold and self.training:
            return self.norm(self._as_one(x))
        return self.norm(self.pointwise(self.depthwise(F.relu(x))))

    def _as_one(self, x: Tensor) -> Tensor:
        radius, stride, dilation = self.geometry
        if stride == dilation > 1:  # it reads only every other pixel
            x, stride, dilation = x[:, :, ::stride, ::stride], 1, 1
        reach = min(radius, (max(x.shape[2:]) - 1) // dilation)  # weights further out meet only padding
        used = slice(radius - reach, radius + reach + 1)
        weight = self.pointwise.weight * self.depthwise.weight[:, :, used, used].transpose(0, 1)
        x, padding = F.relu(x), reach * dilation
        if padding >= x.shape[2] // 2:  # oneDNN has no fast kernel for so much padding
            x, padding = F.pad(x, (padding,) * 4), 0
        return F.conv2d(x, weight, None, stride, padding, dilation)


class Halve(nn.Module):
    """DARTS's factorised reduction: two pointwise convolutions of stride 2, one of them shifted by a pixel."""

    def __init__(self, channels_in: int, channels: int) -> None:
        super().__init__()
        self.even = nn.Conv2d(channels_in, channels // 2, 1, bias=False)
        self.odd = nn.Conv2d(channels_in, channels - channels // 2, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(x)
        if x.shape[2] % 2 or x.shape[3] % 2:
            x = F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2))
        if self.training:
            weight = torch.cat([F.pad(self.even.weight, (0, 1, 0, 1)), F.pad(self.odd.weight, (1, 0, 1, 0))])
            return self.norm(F.conv2d(x, weight, stride=2))
        return self.norm(torch.cat([self.even(x[:, :, ::2, ::2]), self.odd(x[:, :, 1::2, 1::2])], dim=1))


class AveragePool(nn.AvgPool2d):
    def __init__(self, stride: int) -> None:
        super().__init__(3, stride, padding=1, count_include_pad=False)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        sums = partial(
            F.conv2d, weight=x.new_ones(x.shape[1], 1, 3, 3), stride=self.stride, padding=1, groups=x.shape[1]
        )
        return sums(x) / sums(torch.ones_like(x[:1]))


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
    "avg_pool_3x3": lambda channels, stride: AveragePool(stride),
    "skip_connect": lambda channels, stride: nn.Identity() if stride == 1 else Halve(channels, channels),
    "sep_conv_3x3": partial(_twice_separable, kernel=3),
    "sep_conv_5x5": partial(_twice_separable, kernel=5),
    "dil_conv_3x3": partial(Separable, kernel=3, dilation=2),
    "dil_conv_5x5": partial(Separable, kernel=5, dilation=2),
}
