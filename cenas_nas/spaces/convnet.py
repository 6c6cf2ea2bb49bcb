"""The torch network of a blueprint."""

from torch import Tensor, nn
from torch.nn import functional as F

from cenas_nas.spaces.blueprint import Block, Blueprint, Conv
from cenas_nas.spaces.depthwise import Depthwise

ACTIVATIONS = {"none": nn.Identity, "relu": nn.ReLU, "relu6": nn.ReLU6, "hardswish": nn.Hardswish, "silu": nn.SiLU}


class Gate(nn.Module):
    """Squeeze and excite (Hu et al., 2018): smooth as in EfficientNet, or piecewise linear as in MobileNetV3."""

    def __init__(self, channels: int, hidden: int, smooth: bool) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Conv2d(channels, hidden, 1), nn.Conv2d(hidden, channels, 1)
        self.activation = nn.SiLU() if smooth else nn.ReLU()
        self.limit = nn.Sigmoid() if smooth else nn.Hardsigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.limit(self.excite(self.activation(self.squeeze(x.mean((2, 3), keepdim=True)))))


class Unit(nn.Module):
    """The layers of a `Conv`."""

    def __init__(self, spec: Conv, inputs: int) -> None:
        super().__init__()
        self.spec = spec
        self.conv = (
            Depthwise(inputs, spec.kernel, spec.stride)
            if spec.depthwise
            else nn.Conv2d(inputs, spec.channels, spec.kernel, spec.stride, spec.kernel // 2, bias=False)
        )
        self.norm = nn.BatchNorm2d(spec.channels)
        self.activation = ACTIVATIONS[spec.activation](inplace=spec.activation == "relu")  # the others keep a copy
        self.gate = Gate(spec.channels, spec.gate, spec.activation == "silu") if spec.gate else nn.Identity()
        self.pool: nn.Module = nn.Identity()
        if spec.pool == 2:
            self.pool = nn.MaxPool2d(2, ceil_mode=True)
            self.norm.weight.requires_grad_(False)  # it stays positive, so pooling may come before it or after
        elif spec.pool:
            self.pool = nn.MaxPool2d(spec.pool, 2, spec.pool // 2)

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training and self.spec.pool == 2:  # the same function, with a quarter of the numbers to normalise
            return self.activation(self.norm(self.pool(self.conv(x))))
        return self.finish(self.norm(self.conv(x)))

    def finish(self, normalised: Tensor) -> Tensor:
        return self.gate(self.pool(self.activation(normalised)))


class Section(nn.Module):
    """The layers of a `Block`."""

    def __init__(self, spec: Block, inputs: int) -> None:
        super().__init__()
        widths = [inputs, *(conv.channels for conv in spec.convs)]
        self.residual = spec.residual
        self.shortcut = Unit(spec.shortcut, inputs) if spec.shortcut else nn.Identity()
        self.units = nn.Sequential(*map(Unit, spec.convs, widths, strict=False))
        self.activation = ACTIVATIONS[spec.activation](inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.shortcut(x) + self.units(x)) if self.residual else self.units(x)


class ConvNet(nn.Module):
    """Maps normalised N×C×H×W images to logits."""

    def __init__(self, blueprint: Blueprint, dropout: float = 0) -> None:
        super().__init__()
        widths = [blueprint.image.channels, *(block.convs[-1].channels for block in blueprint.blocks)]
        self.blueprint = blueprint
        self.sections = nn.Sequential(*map(Section, blueprint.blocks, widths, strict=False))
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(widths[-1] * blueprint.grid**2, blueprint.classes)

    def embed(self, images: Tensor) -> Tensor:
        """What the linear layer reads."""
        return F.adaptive_avg_pool2d(self.sections(images), self.blueprint.grid).flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.dropout(self.embed(images)))
