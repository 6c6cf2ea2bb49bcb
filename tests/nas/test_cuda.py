"""The paths that only a GPU takes."""

import gc

import pytest
import torch

from cenas_nas import DARTS_V2, Genotype, Network, Plan, search
from cenas_nas.data.prepared import Images
from cenas_nas.device import Hardware, seeded
from cenas_nas.files import pack, unpack
from cenas_nas.scoring.cells import SupernetScorer
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.loop import Trainer
from cenas_nas.training.metrics import assess
from cenas_nas.training.recipes import RECIPES, Recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PLAN = Plan((1, 8, 8), 10, 8, 3)
RECIPE = Recipe(epochs=8, batch_size=64)


def network(plan=PLAN, recipe=RECIPE):
    with seeded(0):
        return Network(DARTS_V2, plan, recipe.dropout, recipe.drop_connect)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("recipe", [RECIPE, RECIPES["paper"]])
def test_a_captured_step_learns_and_resumes(digits, precision, recipe):
    first = Trainer(network(recipe=recipe), digits["train"], recipe, hardware=Hardware("cuda", "", precision))
    for _ in range(20):
        first.step()
    assert first.feed.resident.is_cuda
    second = Trainer(network(recipe=recipe), digits["train"], recipe, hardware=Hardware("cuda", "", precision))
    second.load_state_dict(unpack(pack(first.state_dict())))
    second.train()
    assert assess(second.model, digits, second.device)["test"]["accuracy"] > 0.93


def test_a_captured_step_follows_the_learning_rate(digits):
    trainer = Trainer(network(), digits["train"], RECIPE)
    for _ in range(6):
        trainer.step()
    before = trainer.model.classifier[1].weight.clone()
    trainer.progress = 1.0  # where the rate is 0
    trainer.step()
    assert torch.equal(trainer.model.classifier[1].weight, before)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("build", [network, lambda: Supernet(PLAN)])
def test_no_step_waits_for_the_gpu(digits, build, streamed):
    trainer = Trainer(build(), digits["train"], RECIPE)
    if streamed:
        trainer.feed.evict()
    for _ in range(5):
        trainer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(5):
            trainer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.steps_done == 10


def test_training_goes_on_when_memory_runs_out(digits):
    small = digits["train"]
    images = Images(small.pixels.repeat(8, 1).repeat(8, 2), small.labels, small.description)
    trainer = Trainer(network(Plan((1, 64, 64), 10, 16, 3)), images, Recipe(epochs=3, batch_size=256))
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        trainer.train()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.pieces > 1
    assert trainer.steps_done == 12
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())


def test_a_score_does_not_depend_on_what_else_was_scored(digits, rng):
    trainer = Trainer(Supernet(PLAN), digits["train"], Recipe(epochs=2, batch_size=64))
    trainer.train()
    first, second = (SupernetScorer(pack(trainer.state_dict()), digits["val"], PLAN, "bfloat16", 100) for _ in range(2))
    second.feed.evict()
    candidates = [Genotype.random(rng).to_params() for _ in range(10)]
    assert [first(params) for params in candidates] == [second(params) for params in candidates[::-1]][::-1]


def test_a_whole_search(tmp_path):
    models = search("digits", tmp_path, device="cuda", ray=False, budget=10, epochs=10)
    assert max(model.test["accuracy"] for model in models) > 0.95
