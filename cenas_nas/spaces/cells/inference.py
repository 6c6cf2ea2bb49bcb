"""A trained supernet rebuilt to run many paths on the same images: batch norm folded away, and early layers kept."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cenas_nas.spaces.cells.ops import AveragePool, Halve, Separable, Zero
from cenas_nas.spaces.cells.supernet import Supernet


class _Folded(nn.Module):
    """A convolution and its batch norm. A pass in training mode takes the statistics, and folds them into weights."""

    folded: tuple[Tensor, Tensor]

    def __init__(self, convolution: Any, norm: Any, dtype: torch.dtype, channels: slice = slice(None)) -> None:
        super().__init__()
        self.convolve, self.exact, self.eps = convolution._conv_forward, convolution.weight, norm.eps
        self.plain, self.scale, self.shift = self.exact.to(dtype), norm.weight[channels], norm.bias[channels]

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return self.convolve(x, *self.folded)
        x = self.convolve(x, self.plain, None)
        x, mean, inverse_deviation = torch.native_batch_norm(x, self.scale, self.shift, None, None, True, 0, self.eps)
        gain = self.scale * inverse_deviation
        self.folded = (self.exact * gain.view(-1, 1, 1, 1)).to(x.dtype), (self.shift - mean * gain).to(x.dtype)
        return x


def fold(supernet: Supernet, dtype: torch.dtype) -> list[nn.Module]:
    """Returns the modules that take statistics while they are in training mode."""
    modules: list[Any] = list(supernet.eval().requires_grad_(False).modules())
    for module in modules:
        match module:
            case Separable():
                module.depthwise.to(dtype)
                _put(module, pointwise=_Folded(module.pointwise, module.norm, dtype), norm=nn.Identity())
            case Halve():
                half = module.even.out_channels
                even = _Folded(module.even, module.norm, dtype, slice(half))
                _put(
                    module,
                    even=even,
                    odd=_Folded(module.odd, module.norm, dtype, slice(half, None)),
                    norm=nn.Identity(),
                )
            case nn.Sequential() if isinstance(module[-1], nn.BatchNorm2d):
                module[-2], module[-1] = _Folded(module[-2], module[-1], dtype), nn.Identity()
            case nn.Sequential() if isinstance(norm := module[0], nn.BatchNorm2d):  # it follows no convolution
                module[0] = nn.BatchNorm2d(norm.num_features, momentum=1, device=norm.weight.device)
                _put(module[0], weight=norm.weight, bias=norm.bias)
            case AveragePool():
                module.train()  # which is its faster form
            case nn.MaxPool2d() if not next(supernet.parameters()).is_cuda:
                module.forward = partial(_max_pool, stride=module.stride)  # type: ignore[method-assign]
    return [module for module in supernet.modules() if isinstance(module, _Folded | nn.BatchNorm2d)]


def _max_pool(x: Tensor, stride: Any) -> Tensor:
    """3×3, by rows and then by columns. PyTorch's own also finds indices, and is slow on few channels."""
    x = F.pad(x, (1, 1, 1, 1), value=-torch.inf)
    x = x[:, :, :-2:stride].maximum(x[:, :, 1:-1:stride]).maximum(x[:, :, 2::stride])
    return x[..., :-2:stride].maximum(x[..., 1:-1:stride]).maximum(x[..., 2::stride])


def _put(module: nn.Module, **parts: Any) -> None:
    for name, part in parts.items():
        setattr(module, name, part)


class Memo:
    """The most recently used tensors, up to `room` bytes. Each carries its key, which says how it was made."""

    def __init__(self, room: int) -> None:
        self.room, self.used = room, 0
        self.kept: OrderedDict[Hashable, Tensor] = OrderedDict()

    def get(self, origin: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if (tensor := self.kept.pop(origin, None)) is None:
            tensor = compute()
            tensor.origin = origin  # type: ignore[attr-defined]
            self.used += tensor.nbytes
        self.kept[origin] = tensor
        while self.used > self.room:
            self.used -= self.kept.popitem(last=False)[1].nbytes
        return tensor

    def shrink(self) -> None:
        self.room, self.used, self.kept = self.used // 4, 0, OrderedDict()

    def watch(self, supernet: Supernet) -> None:
        """Keeps what many candidates share: all that reads only the stem, and the first cell's whole output."""
        cells: list[Any] = list(supernet.cells[:2])
        early = [*supernet.stem, cells[0], *(m for cell in cells for m in (*cell.adapters, *cell.operations.values()))]
        for module in early:
            if not isinstance(module, nn.Identity | Zero):
                module.forward = partial(self._recall, module.forward)

    def _recall(self, forward: Callable[..., Tensor], *inputs: Any) -> Tensor:
        origins = [getattr(x, "origin", None) if isinstance(x, Tensor) else x for x in inputs]
        return forward(*inputs) if None in origins else self.get((forward, *origins), partial(forward, *inputs))
