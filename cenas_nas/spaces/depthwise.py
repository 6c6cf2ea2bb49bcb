"""A depthwise convolution whose gradients are quick on a CPU.

oneDNN has no fast kernel for the input's gradient under a stride, nor for the gradient of weights wider than three.
Both are themselves depthwise convolutions, for which it has one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

WIDEST_FAST_KERNEL = 3


class Depthwise(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, stride: int) -> None:
        super().__init__(channels, channels, kernel, stride, kernel // 2, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        slow = self.stride[0] > 1 or self.kernel_size[0] > WIDEST_FAST_KERNEL
        if slow and x.is_cpu and x.requires_grad:
            return _Convolve.apply(x, self.weight.to(x.dtype), self.stride[0])
        return super().forward(x)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:  # type: ignore[override]
        x, weight = context.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        of_weight = _weight_gradient(gradient, x, weight, context.stride) if context.needs_input_grad[1] else None
        return _input_gradient(gradient, x, weight, context.stride), of_weight, None


def _input_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """The output's gradient, with zeros where the stride skipped, convolved with the flipped weights."""
    if stride > 1:
        spread = torch.zeros_like(x)
        spread[:, :, ::stride, ::stride] = gradient
        gradient = spread
    return F.conv2d(gradient, weight.flip(2, 3), None, 1, weight.shape[-1] // 2, groups=len(weight))


def _weight_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Each channel of each image, convolved with its output's gradient, and summed over the images."""
    (images, channels, height, width), kernel = x.shape, weight.shape[-1]
    if kernel <= WIDEST_FAST_KERNEL:
        return conv2d_weight(x, weight.shape, gradient, stride, kernel // 2, groups=channels)
    maps = images * channels
    as_one_image = x.permute(2, 3, 0, 1).reshape(1, height, width, maps).permute(0, 3, 1, 2)
    kernels = gradient.reshape(maps, 1, *gradient.shape[2:])
    each = F.conv2d(as_one_image, kernels, None, 1, kernel // 2, dilation=stride, groups=maps)
    return each[0, :, :kernel, :kernel].reshape(images, channels, 1, kernel, kernel).sum(0)
