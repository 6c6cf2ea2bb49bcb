"""A teacher that costs one pass over the images: a frozen pretrained network under a fitted linear layer.

It is also what the parts of that network inherit their weights from.
"""

import math
import time
import warnings
from typing import Self

import attrs
import msgspec
import numpy as np
import torch
from torch import Tensor

from cenas_nas.data.feed import Feed
from cenas_nas.data.prepared import Images
from cenas_nas.device import find_device, keep_freed_memory, seeded
from cenas_nas.files import pack, unpack
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.spaces.family import side_of, with_side
from cenas_nas.spaces.pretrained.channels import Ranking, rank_channels
from cenas_nas.spaces.pretrained.inheritance import inherit
from cenas_nas.training.losses import Teaching
from cenas_nas.training.metrics import accuracies, outputs

CHUNK = 256  # images that are resized at once
FITTED_AT_MOST = 20_000  # images, for the linear layer
JUDGED_AT_MOST = 1000
PENALTY = 50.0  # on the linear layer's weights, for features of unit spread
FEATURES = 32  # principal components that students learn to predict
SAMPLE, SAMPLE_SIDE = 96, 128  # the images on which channels are ranked and weights inherited


@attrs.frozen(eq=False)
class Teacher:
    network: ConvNet
    rankings: list[Ranking]
    teaching: Teaching
    accuracy: dict[str, float]  # on validation images

    def bequeath(self, blueprint: Blueprint, train: Images) -> ConvNet:
        """A part of the network, with inherited weights."""
        count = SAMPLE * min(1, (SAMPLE_SIDE / side_of(blueprint.image)) ** 2)
        return inherit(self.network, self.rankings, blueprint, _inputs(train, round(count / 2), *blueprint.image[1:]))

    def pack(self) -> bytes:
        plain = {"blueprint": self.network.blueprint, "rankings": self.rankings, "accuracy": self.accuracy}
        tensors = {"model": self.network.state_dict(), "teaching": list(self.teaching)}
        return pack(tensors | {name: msgspec.json.encode(value).decode() for name, value in plain.items()})

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        state = unpack(packed)
        with torch.device("meta"):
            network = ConvNet(msgspec.json.decode(state["blueprint"], type=Blueprint))
        network.load_state_dict(state["model"], assign=True)
        rankings = msgspec.json.decode(state["rankings"], type=list[Ranking])
        return cls(network.eval(), rankings, Teaching(*state["teaching"]), msgspec.json.decode(state["accuracy"]))


def make_teacher(
    network: ConvNet, train: Images, val: Images, balanced: bool, kind: str | None = None, seconds: float = math.inf
) -> bytes:
    """It sees the images at its blueprint's size, in random order, for at most about `seconds`."""
    keep_freed_memory()
    device, size, deadline = find_device(kind), network.blueprint.image[1:], time.monotonic() + seconds
    network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embedded(images: Images, rows: np.ndarray) -> Tensor:
        chunk = Images(images.pixels[rows], images.labels[rows], images.description)
        return outputs(network.embed, chunk.resized(*size), device)

    order, chunks = _each_class_first(train.labels), []
    for start in range(0, len(order), CHUNK):
        chunks.append(embedded(train, order[start : start + CHUNK]))
        if time.monotonic() > deadline and start + CHUNK >= len(train.description.classes):
            break
    features = torch.cat(chunks)
    seen, judged = order[: len(features)], _each_class_first(val.labels)[: min(JUDGED_AT_MOST, len(features))]
    val_features = torch.cat([embedded(val, rows) for rows in np.array_split(judged, math.ceil(len(judged) / CHUNK))])
    with torch.no_grad():
        _fit_classifier(network.cpu(), features[:FITTED_AT_MOST], train.labels[seen[:FITTED_AT_MOST]], balanced)
        taught = network.classifier(features), _principal(features), torch.ones(len(seen))
        accuracy = accuracies(network.classifier(val_features), val.labels[judged])
    teaching = Teaching(
        *(torch.zeros(len(train), *rows.shape[1:]).index_put_((torch.tensor(seen),), rows) for rows in taught)
    )
    small = with_side(network.blueprint.image, min(SAMPLE_SIDE, side_of(network.blueprint.image)))
    with seeded(0):
        rankings = rank_channels(network, _inputs(train, SAMPLE, *small[1:]))
    return Teacher(network, rankings, teaching, accuracy).pack()


def _each_class_first(labels: np.ndarray) -> np.ndarray:
    """A random order that begins with one image of each class."""
    order = np.random.default_rng(0).permutation(len(labels))
    first = np.unique(labels[order], return_index=True)[1]
    return np.concatenate([order[first], np.delete(order, first)])


def _inputs(images: Images, count: int, height: int, width: int) -> Tensor:
    return next(Feed(images.sample(count).resized(height, width), torch.device("cpu")).in_order(count))[0]


def _fit_classifier(network: ConvNet, features: Tensor, labels: np.ndarray, balanced: bool) -> None:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean, spread = features.mean(0), features.std(0).mean() + 1e-6
    regression = LogisticRegression(alpha=PENALTY, class_weight="balanced" if balanced else None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(((features - mean) / spread).numpy(), labels)
    weight, bias = torch.tensor(regression.coef_).float() / spread, torch.tensor(regression.intercept_).float()
    if len(weight) == 1:  # two classes get one row, for the difference of their logits
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    network.classifier.load_state_dict({"weight": weight, "bias": bias - weight @ mean})


def _principal(features: Tensor) -> Tensor:
    """The leading principal components, whitened halfway, with a mean variance of one."""
    centred = features - features.mean(0)
    variances, directions = torch.linalg.eigh(centred.T.cov())
    components = centred @ directions[:, -FEATURES:] / variances[-FEATURES:].clamp(min=1e-8) ** 0.25
    return components / (components.std() + 1e-6)
