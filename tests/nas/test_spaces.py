"""Blueprints, the stages, and the parts of a pretrained network."""

import attrs
import numpy as np
import pytest
import timm
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from cenas_core import Choice, Optimizer
from cenas_nas.data.shape import Shape
from cenas_nas.device import seeded
from cenas_nas.scoring.costs import measure
from cenas_nas.scoring.ladder import Rung
from cenas_nas.scoring.meter import Meter
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.spaces.depthwise import Depthwise
from cenas_nas.spaces.pretrained import reading
from cenas_nas.spaces.pretrained.channels import Ranking, channel_groups, rank_channels
from cenas_nas.spaces.pretrained.inheritance import inherit
from cenas_nas.spaces.pretrained.parts import Parts
from cenas_nas.spaces.stages import Stages


def candidates(family, count):
    space = {"family": Choice(["it"])} | family.variables({"family": ["it"]})
    return [trial.params for trial in Optimizer(space, {"y": "min"}, strategy="random", seed=0).ask_many(count)]


def assert_costs_are_torchs(blueprint):
    network = ConvNet(blueprint).eval()
    with FlopCounterMode(display=False) as flops, torch.no_grad():
        assert network(torch.zeros(1, *blueprint.image)).shape == (1, blueprint.classes)
    assert blueprint.cost == (sum(weight.numel() for weight in network.parameters()), flops.get_total_flops() // 2)


@pytest.fixture(scope="module", params=["mobilenetv3_small_050", "resnet18"])
def whole(request, calibrated):
    narrow = {"channels": (16, 16, 24, 32)} if request.param == "resnet18" else {}
    return reading.convert(calibrated(request.param, **narrow), Shape(3, 48, 48), 3)


def test_the_costs_of_stages_are_those_that_torch_counts():
    stages = Stages(Shape(3, 23, 37), 4, [16, 29])
    for params in candidates(stages, 10):
        assert_costs_are_torchs(stages.blueprint(params, 0.3, 4))


@pytest.mark.parametrize(("kernel", "stride", "size"), [(3, 2, (7, 8)), (5, 1, (3, 6)), (5, 2, (8, 7)), (5, 2, (1, 2))])
def test_the_quick_depthwise_gradients_are_torchs(kernel, stride, size):
    layer, x = Depthwise(6, kernel, stride), torch.randn(3, 6, *size, requires_grad=True)
    quick, usual = layer(x), F.conv2d(x, layer.weight, None, stride, kernel // 2, groups=6)
    direction = torch.randn_like(usual)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, layer.weight], direction) for y in (quick, usual)))


def test_pooling_first_in_training_is_the_function_that_ships():
    network, x = ConvNet(Blueprint(Shape(1, 7, 7), (Block((Conv(4, pool=2),)),), 2)), torch.randn(500, 1, 7, 7)
    network.sections[0].units[0].norm.momentum = 1
    torch.testing.assert_close(network(x), network.eval()(x), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("cost", "most"), [("params", 3000), ("macs", 200_000), ("size", 30_000), ("ram", 9000)])
def test_a_network_is_widened_until_it_just_fits(digits, cost, most):
    data, stages = digits["val"].description, Stages(Shape(1, 8, 8), 10, [8])
    blueprint = Rung({cost: most}, 5000).fit(stages, stages.starts(5000, timed=False)[0], Meter(data))
    assert 0.7 * most < measure(blueprint, data, [cost])[cost] <= most


@pytest.mark.parametrize("gray", [False, True])
def test_a_pretrained_network_takes_images_as_the_run_normalises_them(digits, calibrated, gray):
    model, mean, std = calibrated("mobilenetv3_small_050"), [0.3, 0.5, 0.6], [0.2, 0.1, 0.3]
    channels = 1 if gray else 3
    data = attrs.evolve(
        digits["val"].description, shape=Shape(channels, 32, 32), mean=mean[:channels], std=std[:channels]
    )

    def normalised(images, mean, std):
        return (images - torch.tensor(mean).view(-1, 1, 1)) / torch.tensor(std).view(-1, 1, 1)

    images, card = torch.rand(2, channels, 32, 32), model.pretrained_cfg
    ours = reading.for_data(model, data).sections[0](normalised(images, data.mean, data.std))
    theirs = model.bn1(model.conv_stem(normalised(images, card["mean"], card["std"])))
    torch.testing.assert_close(ours[..., 1:, 1:], theirs[..., 1:, 1:], atol=1e-3, rtol=0)  # padding differs


def test_a_network_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="cannot take test_vit apart"):
        reading.convert(timm.create_model("test_vit"), Shape(3, 32, 32), 2)


def test_a_part_with_all_channels_computes_what_the_whole_does(whole):
    with seeded(0):
        images = torch.randn(16, 3, 48, 48)
        rankings = rank_channels(whole, images)
    parts = Parts(whole.blueprint, rankings, [48])
    blueprint = parts.blueprint(parts.starts(1e9, timed=False)[0], 1, 4)
    assert blueprint.cost == whole.blueprint.cost
    order = rankings[channel_groups(blueprint)[-1].convs[-1]].channels
    found, wanted = inherit(whole, rankings, blueprint, images).embed(images), whole.embed(images)[:, order]
    assert (found - wanted).norm() < 0.02 * wanted.norm()
    for params in candidates(parts, 3):
        assert_costs_are_torchs(part := parts.blueprint(params, 0.4, 4))
        assert inherit(whole, rankings, part, images[:4])(images).isfinite().all()


def test_a_copy_of_a_channel_ranks_last_and_is_cut_at_no_loss():
    blocks = Block((Conv(4),), origin=0), Block((Conv(3, 1, activation="none"),), origin=1)
    with seeded(0), torch.no_grad():
        whole, images = ConvNet(Blueprint(Shape(3, 8, 8), blocks, 3)).eval(), torch.randn(32, 3, 8, 8)
        weight = whole.sections[0].units[0].conv.weight
        weight[2] = 3 * weight[0]
    rankings = rank_channels(whole, images)
    assert rankings[0].channels[-1] in (0, 2)
    assert rankings[0].gains[-1] < 1e-3 * rankings[0].gains[-2]
    narrower = attrs.evolve(whole.blueprint, blocks=(Block((Conv(3),), origin=0), blocks[1]))
    part = inherit(whole, [rankings[0], Ranking([0, 1, 2], [])], narrower, images)
    np.testing.assert_allclose(part.sections(images).detach(), whole.sections(images).detach(), atol=0.01)
