"""Genotypes, the networks built from them, and their costs."""

from itertools import combinations

import numpy as np
import pytest
import torch
from torch import nn

from cenas_core import Optimizer
from cenas_nas import DARTS_V2, OPERATIONS, Genotype, Network, Plan, canonical, count, search_space
from cenas_nas.runs.skeleton import TYPICAL
from cenas_nas.spaces.cells.drawing import draw
from cenas_nas.spaces.cells.ops import BUILDERS
from cenas_nas.spaces.cells.supernet import Supernet


@pytest.mark.parametrize(
    ("genotype", "plan", "expected"),
    [
        (DARTS_V2, Plan((3, 32, 32), 10, 36, 20, 1, "darts"), (3_349_342, 528_359_040)),
        (DARTS_V2, Plan((3, 32, 32), 10, 16, 8, 1, "darts"), (246_106, 43_444_736)),
        (DARTS_V2, Plan((3, 224, 224), 1000, 48, 14, 8, "darts"), (4_718_752, 529_911_552)),
        (Genotype.uniform("max_pool_3x3"), Plan((3, 32, 32), 10, 36, 20, 1, "darts"), (1_370_134, 227_272_320)),
        (Genotype.uniform("sep_conv_5x5"), Plan((3, 32, 32), 10, 36, 20, 1, "darts"), (5_144_086, 817_833_600)),
    ],
)
def test_counts_of_the_darts_networks(genotype, plan, expected):
    assert count(genotype, plan) == expected


@pytest.mark.parametrize("skeleton", ["dense", "darts"])
@pytest.mark.parametrize("stride", [1, 2, 4, 8])
def test_arithmetic_equals_the_built_network(skeleton, stride, rng):
    for _ in range(4):
        image = int(rng.choice([1, 3])), *rng.integers(4, 40, 2).tolist()
        plan = Plan(image, int(rng.integers(2, 9)), int(rng.integers(2, 8)), int(rng.integers(3, 8)), stride, skeleton)
        genotype, macs = Genotype.random(rng), []
        network = Network(genotype, plan).eval()
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.register_forward_hook(
                    lambda m, _, out, macs=macs: macs.append(m.weight[0].numel() * out.numel())
                )
        assert network(torch.randn(1, *image)).shape == (1, plan.classes)
        assert count(genotype, plan) == (sum(p.numel() for p in network.parameters()), sum(macs))


def test_the_typical_genotype_costs_what_random_ones_do(rng):
    plan = Plan((3, 32, 32), 10, 16, 8)
    mean = np.mean([count(Genotype.random(rng), plan) for _ in range(200)], axis=0)
    assert count(TYPICAL, plan) == pytest.approx(mean, rel=0.05)


def test_the_encoding_matrix():
    assert DARTS_V2.matrix("normal").tolist() == [[0, 1, 0, 1, 1, 0, 0, 2], [4, 4, 4, 4, 4, 3, 3, 6]]
    assert Genotype.from_params(DARTS_V2.to_params()) == DARTS_V2


@pytest.mark.parametrize(
    ("edges", "message"),
    [([(0, "none")] * 7, "8 edges"), ([(2, "none")] * 8, "Node 2 can only"), ([(0, "conv")] * 8, "Unknown operation")],
)
def test_a_wrong_cell_is_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        Genotype(edges, edges)


def test_the_space_is_every_genotype():
    opt = Optimizer(search_space(), {"y": "max"}, strategy="random", seed=0)
    genotypes = [Genotype.from_params(trial.params) for trial in opt.ask_many(300)]
    assert len(search_space()) == 32
    assert {genotype.reduce[7] for genotype in genotypes} == {(s, o) for s in range(5) for o in OPERATIONS}


def test_spellings_of_one_design_are_one_network(rng):
    supernet, images = Supernet(Plan((1, 8, 8), 3, 4, 3)), torch.randn(4, 1, 8, 8)
    for _ in range(5):
        supernet.genotype = genotype = Genotype.random(rng)
        swapped = Genotype(*([genotype.edges(kind)[slot ^ 1] for slot in range(8)] for kind in ("normal", "reduce")))
        assert canonical(swapped.to_params()) == canonical(genotype.to_params())
        before = supernet(images)
        supernet.genotype = Genotype.from_params(canonical(genotype.to_params()))
        torch.testing.assert_close(supernet(images), before)


@pytest.mark.parametrize("skeleton", ["dense", "darts"])
def test_a_network_inherits_its_path(skeleton, rng):
    plan, images = Plan((3, 9, 11), 4, 4, 4, 1, skeleton), torch.randn(6, 3, 9, 11)
    supernet = Supernet(plan)
    for _ in range(3):
        supernet.genotype = Genotype.random(rng)
        torch.testing.assert_close(supernet.bequeath(Network(supernet.genotype, plan))(images), supernet(images))


def test_dense_skips_carry_the_image_past_empty_cells():
    def tells_images_apart(skeleton):
        logits = Network(Genotype.uniform("none"), Plan((1, 8, 8), 3, 4, 5, 1, skeleton))(torch.randn(2, 1, 8, 8))
        return not torch.allclose(logits[0], logits[1])

    assert tells_images_apart("dense")
    assert not tells_images_apart("darts")


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_computes_the_same_in_its_training_form(name, stride):
    operation = BUILDERS[name](5, stride)
    for x in (torch.randn(3, 5, *size) for size in [(1, 1), (2, 3), (4, 4), (7, 4), (12, 13)]):
        for module in operation.train().modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        torch.testing.assert_close(operation(x), operation.eval()(x))


def test_the_drawing_names_every_operation():
    labels = [name for note in draw(DARTS_V2).layout.annotations[2:] for name in note.text.split("<br>")]
    assert sorted(labels) == sorted(edge.operation for edge in DARTS_V2.normal + DARTS_V2.reduce)


def test_no_two_labels_of_a_drawing_overlap(rng):
    for genotype in Genotype.uniform("sep_conv_3x3"), *(Genotype.random(rng) for _ in range(5)):
        for a, b in combinations(draw(genotype).layout.annotations[2:], 2):
            lines = 2 + a.text.count("<br>") + b.text.count("<br>")
            assert a.xref != b.xref or abs(a.x - b.x) > 1.1 or abs(a.y - b.y) > 0.125 * lines
