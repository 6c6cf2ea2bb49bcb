"""The training loop, and scoring with what it made."""

import attrs
import numpy as np
import pytest
import torch
from sklearn import metrics

from cenas_nas import DARTS_V2, OPERATIONS, Genotype, Network, Plan
from cenas_nas.data.feed import Feed
from cenas_nas.data.prepared import Images
from cenas_nas.device import find_device, seeded
from cenas_nas.files import pack, unpack
from cenas_nas.scoring import cells as scoring
from cenas_nas.scoring import latency_table
from cenas_nas.scoring.cells import SupernetScorer, TrainingFreeScorer
from cenas_nas.spaces.architecture import Cells
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.loop import Trainer
from cenas_nas.training.metrics import accuracies, assess
from cenas_nas.training.recipes import RECIPES, Recipe
from cenas_nas.training.supplies import Supplies

PLAN = Plan((1, 8, 8), 10, 4, 3, 2)
RECIPE = Recipe(epochs=2, batch_size=64)
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="sums on a GPU have no fixed order")


def trainer(images, recipe=RECIPE, supernet=False):
    with seeded(0):
        model = Supernet(PLAN) if supernet else Network(DARTS_V2, PLAN, recipe.dropout, recipe.drop_connect)
    return Trainer(model, images, recipe)


@pytest.fixture(scope="module")
def checkpoint(digits):
    training = trainer(digits["train"], supernet=True)
    training.train()
    return pack(training.state_dict())


def test_a_network_learns_and_its_accuracies_are_those_of_scikit_learn(digits):
    training, test = trainer(digits["train"]), digits["test"]
    training.train()
    uneven = Images(
        *(a[(test.labels > 4) | (np.arange(len(test)) % 4 == 0)] for a in (test.pixels, test.labels)), test.description
    )
    scores = assess(training.model, {"test": uneven}, find_device())["test"]
    logits = training.model(next(Feed(uneven, find_device()).in_order(1000))[0]).detach().cpu().numpy()
    assert scores == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(uneven.labels, logits.argmax(1)),
            "top5": metrics.top_k_accuracy_score(uneven.labels, logits, k=5),
            "balanced_accuracy": metrics.balanced_accuracy_score(uneven.labels, logits.argmax(1)),
        }
    )
    assert scores["accuracy"] > 0.5


def test_the_expected_accuracy_is_the_mean_probability_of_the_true_class():
    logits = torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [torch.nan, 1]]).log()
    scores = accuracies(logits, np.array([0, 0, 1, 0]), expected=True)
    assert scores["accuracy"] == pytest.approx((0.9 + 0.4 + 0.7 + 0) / 4)
    assert scores["balanced_accuracy"] == pytest.approx((1.3 / 3 + 0.7) / 2)


def test_a_broken_network_scores_nothing(digits):
    network = Network(DARTS_V2, PLAN)
    network.classifier[1].bias.data.fill_(torch.nan)
    assert assess(network, digits, find_device())["val"] == {"accuracy": 0, "top5": 0, "balanced_accuracy": 0}


@on_cpu
@pytest.mark.parametrize(("recipe", "supernet"), [("fast", True), ("paper", False)])
def test_resuming_changes_nothing(digits, recipe, supernet):
    recipe, generator = attrs.evolve(RECIPES[recipe], epochs=0.4, batch_size=64), torch.get_rng_state()
    whole, first, second = (trainer(digits["train"], recipe, supernet) for _ in range(3))
    whole.train()
    for _ in range(3):
        first.step()
    second.load_state_dict(unpack(pack(first.state_dict())))
    second.train()
    torch.testing.assert_close(second.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_paths_are_drawn_uniformly(digits):
    training, drawn = trainer(digits["train"], attrs.evolve(RECIPE, epochs=25), supernet=True), []
    training._descend = lambda *_: drawn.extend(edge.operation for edge in training.model.genotype.normal)
    training.train()
    assert [drawn.count(operation) / len(drawn) for operation in OPERATIONS] == pytest.approx([1 / 8] * 8, abs=0.02)


def test_the_schedule():
    assert [RECIPE.rate(p) / RECIPE.learning_rate for p in (0.05, 0.1, 0.55, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_training_takes_smaller_pieces_when_memory_runs_out(digits):
    training, sizes = trainer(digits["train"], attrs.evolve(RECIPE, epochs=0.1)), []

    def small_memory(_, inputs):
        sizes.append(len(inputs[0]))
        if len(inputs[0]) > 20:
            raise torch.OutOfMemoryError

    training.model.register_forward_pre_hook(small_memory)
    training.train()
    assert sizes[:10] == [64, 32, *[16] * 8]


def test_twin_edges_inherit_one_set_of_weights_but_learn_apart(digits, checkpoint):
    twins = [(0, "dil_conv_3x3")] * 8
    supplies = Supplies({(0, "train"): digits["train"]}, {0: checkpoint})
    network = supplies.trainer(Cells(Genotype(twins, twins), PLAN), 0, RECIPE, 0).model
    first, second = (network.cells[0].operations[slot].depthwise.weight for slot in "01")
    assert torch.cosine_similarity(first.flatten(), second.flatten(), dim=0) > 0.99
    Trainer(network, digits["train"], attrs.evolve(RECIPE, epochs=0.2)).train()
    assert not torch.allclose(first, second, atol=1e-3)


def test_a_score_depends_on_the_candidate_alone(digits, checkpoint, rng):
    first, second = (SupernetScorer(checkpoint, digits["val"], PLAN, "bfloat16", 100) for _ in range(2))
    second.memo.room = 50_000
    parent = Genotype.random(rng).to_params()
    candidates = [parent | {name: operation} for name in list(parent)[1::4] for operation in OPERATIONS[4:5]]
    scores = [first(params) for params in candidates]
    torch.set_num_threads(2)
    try:
        assert [second(params) for params in candidates[::-1]] == scores[::-1]
    finally:
        torch.set_num_threads(1)
    assert len({score["accuracy"] for score in scores}) > 2


@pytest.mark.parametrize("plan", [Plan((1, 8, 8), 10, 5, 4), Plan((1, 8, 8), 10, 4, 3, 8, "darts")])
def test_the_scorer_computes_what_the_inherited_network_does(digits, plan, rng, monkeypatch):
    training, images = Trainer(Supernet(plan), digits["train"], attrs.evolve(RECIPE, epochs=0.2)), digits["val"]
    training.train()
    scorer = SupernetScorer(pack(training.state_dict()), images, plan, "float32", 100)
    monkeypatch.setattr(scoring, "accuracies", lambda logits, *_, **__: logits.cpu())
    inputs = next(Feed(images, torch.device("cpu")).in_order(1000))[0]
    first, second = Genotype.random(rng), Genotype.random(rng)
    for genotype in first, second, Genotype(first.normal, second.reduce), DARTS_V2:
        network = training.model.bequeath(Network(genotype, plan))
        for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.register_forward_pre_hook(keep_first_statistics)
        network.eval()(inputs[:90])
        torch.testing.assert_close(scorer(genotype.to_params()), network(inputs), atol=0.02, rtol=0.02)
    assert scorer.memo.used > 0


def keep_first_statistics(norm, inputs):
    if not norm.num_batches_tracked:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0].detach(), (0, 2, 3), correction=0)
        norm.num_batches_tracked += 1


def test_scoring_waits_for_memory_and_gives_the_same_score(digits, checkpoint, monkeypatch):
    scorer, shortages = SupernetScorer(checkpoint, digits["val"], PLAN, "float32", 100), [1, 2, 3]
    expected = scorer(DARTS_V2.to_params())
    monkeypatch.setattr(scoring, "WAITS", (0, 0, 0))

    def short_of_memory(*_):
        if shortages and shortages.pop():
            raise torch.OutOfMemoryError

    scorer.supernet.finish.register_forward_pre_hook(short_of_memory)
    assert scorer(DARTS_V2.to_params()) == expected
    assert not shortages


def test_the_training_free_score_prefers_convolutions_to_nothing(digits):
    score = TrainingFreeScorer(digits["val"], PLAN)
    empty, full, again = (score(Genotype.uniform(name).to_params()) for name in ("none", *["sep_conv_3x3"] * 2))
    assert empty["naswot"] < full["naswot"] == again["naswot"]


def test_the_latency_table_adds_up(monkeypatch, rng):
    def times(genotypes, *_):
        strided = [sum(len(op) * (source < 2) for source, op in g.reduce if op != "none") for g in genotypes]
        plain = [sum(OPERATIONS.index(op) for _, op in g.normal * 3 + g.reduce) for g in genotypes]
        return [7 + a + b for a, b in zip(strided, plain, strict=True)]

    monkeypatch.setattr(latency_table, "latencies", lambda cells, *_, **__: times([each.genotype for each in cells]))
    table, genotypes = latency_table.measure_table(PLAN, None, "cpu"), [Genotype.random(rng) for _ in range(10)]
    assert [latency_table.estimate(genotype, table) for genotype in genotypes] == times(genotypes)
