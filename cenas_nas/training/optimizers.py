"""The optimizers of a recipe. Their learning rate is a tensor, so that a captured step follows it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from cenas_nas.training.recipes import Recipe

MOMENTUM = 0.9
NEWTON_SCHULZ = (4.08, -6.89, 2.93), (3.74, -5.59, 2.30), (2.84, -3.05, 1.20)  # odd polynomials, applied in turn
ADAM_RMS = 0.2  # the usual size of AdamW's updates, which Muon's match, so that one rate serves both


class Muon(Optimizer):
    """Nesterov momentum, made nearly orthogonal (Jordan et al., 2024), and scaled as by Liu et al. (2025).

    torch's own takes only matrices, and no rate that is a tensor.
    """

    def __init__(self, filters: Sequence[Tensor], rate: Tensor, weight_decay: float) -> None:
        super().__init__(filters, {"lr": rate, "weight_decay": weight_decay})
        for weight in filters:
            self.state[weight]["momentum"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            updates = [_orthogonal(update) for update in torch._foreach_lerp(gradients, momenta, MOMENTUM)]
            torch._foreach_add_(updates, weights, alpha=group["weight_decay"])
            torch._foreach_mul_(updates, group["lr"])
            torch._foreach_sub_(weights, updates)


def _orthogonal(update: Tensor) -> Tensor:
    """With a row for each filter, its singular values are brought near one another."""
    filters = update.permute(0, 2, 3, 1)  # as they lie in memory
    matrix = filters.flatten(1)
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    x = ADAM_RMS * math.sqrt(x.shape[1]) * (x.T if tall else x)
    return x.reshape(filters.shape).permute(0, 3, 1, 2)


def make_optimizers(model: nn.Module, recipe: Recipe, rate: Tensor, head_rate: Tensor) -> list[Optimizer]:
    learning = [weight for weight in model.parameters() if weight.requires_grad]
    if recipe.optimizer == "sgd":
        sgd = SGD(learning, rate, momentum=MOMENTUM, weight_decay=recipe.weight_decay, fused=True)
        # Fused SGD leaves its first step to fill the momentum, and float16's loss scaling may skip that step.
        for weight in learning:
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return [sgd]
    layers = list(model.modules()) if recipe.optimizer == "muon" else []
    mixing = [layer for layer in layers if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None]
    filters = [layer.weight for layer in mixing if layer.weight.requires_grad]
    heads = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
    taken = {*filters, *heads}
    others = [weight for weight in learning if weight not in taken]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in others if weight.ndim > 1]},
        {"params": [weight for weight in others if weight.ndim <= 1], "weight_decay": 0.0},
        {"params": heads, "lr": head_rate},
    ]
    adam = AdamW(groups, rate, (MOMENTUM, 0.99), weight_decay=recipe.weight_decay, fused=True, capturable=rate.is_cuda)
    return [adam, Muon(filters, rate, recipe.weight_decay)] if filters else [adam]
