"""What only a GPU does, played by stand-ins on the CPU. test_cuda.py has the real thing."""

import gc
import weakref
from unittest import mock

import pytest
import torch
from torch import nn

from cenas_nas.commands.cli import main
from cenas_nas.data.shape import Shape
from cenas_nas.device import Hardware, out_of_memory
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.training.loop import Trainer
from cenas_nas.training.optimizers import Muon, make_optimizers
from cenas_nas.training.recipes import RECIPES, Recipe
from cenas_nas.training.replay import STEPS_BEFORE_CAPTURE, Replay

NO_ROOM = "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported"


@pytest.fixture
def captured(digits, monkeypatch):
    """Makes a trainer that takes the path of a captured step."""
    for name in ("Stream", "CUDAGraph", "Event", "stream", "current_stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())

    def make():
        network = ConvNet(Blueprint(Shape(1, 8, 8), (Block((Conv(4),)),), 10))
        trainer = Trainer(network, digits["train"], Recipe(epochs=1, batch_size=64), hardware=Hardware.here("cpu"))
        trainer._replay = Replay()
        return trainer

    return make


def test_a_trainer_with_a_graph_is_freed_without_the_garbage_collector(captured):
    captured().step()  # torch's first optimizer is held by the imports that it starts
    gc.disable()
    try:
        trainer = captured()
        for _ in range(STEPS_BEFORE_CAPTURE + 2):
            trainer.step()
        alive = weakref.ref(trainer._replay), weakref.ref(trainer.feed)
        del trainer
        assert [each() for each in alive] == [None, None]
    finally:
        gc.enable()


def test_training_goes_on_without_a_graph_that_has_no_room(captured):
    trainer = captured()
    torch.cuda.graph.side_effect = torch.AcceleratorError(NO_ROOM)
    trainer.train()
    assert (trainer.steps_done, trainer.pieces, trainer._replay) == (19, 1, None)


def test_another_error_of_the_device_is_not_taken_for_a_lack_of_memory(captured):
    torch.cuda.graph.side_effect = torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(torch.AcceleratorError, match="illegal"):
        captured().train()


def test_an_error_that_a_lack_of_memory_caused_counts_as_one():
    error = torch.AcceleratorError("CUDA error: operation failed due to a previous error during capture")
    assert not out_of_memory(error)
    error.__context__ = torch.OutOfMemoryError()
    assert out_of_memory(error)


def test_sgd_starts_from_no_momentum_when_loss_scaling_skips_its_first_step(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, 1e6))  # what memory may hold
    layer, scaler = nn.Linear(1, 1, bias=False), torch.amp.GradScaler("cpu")
    (sgd,) = make_optimizers(layer, RECIPES["paper"], torch.tensor(0.1), None)
    nn.init.zeros_(layer.weight)
    for x in (torch.inf, 2.0):
        sgd.zero_grad()
        scaler.scale(layer(torch.tensor([x])).sum()).backward()
        scaler.step(sgd)
        scaler.update()
    assert layer.weight.item() == pytest.approx(-0.2)


def test_muon_steps_along_the_orthogonal_factor_of_the_gradient():
    weight, generator = torch.zeros(6, 4, 3, 3, requires_grad=True), torch.Generator().manual_seed(0)
    weight.grad = torch.randn(weight.shape, generator=generator) * torch.logspace(0, 1, 6).view(-1, 1, 1, 1)
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    Muon([weight], torch.tensor(1.0), 0).step()
    assert torch.cosine_similarity(weight.flatten(), -(left @ right).flatten(), dim=0) > 0.93


@pytest.mark.parametrize(
    ("error", "advice"),
    [("CUDA error: no kernel image is available", "built for it"), (NO_ROOM, "Free its memory")],
)
def test_a_card_that_cannot_compute_is_refused_before_the_run_is_recorded(tmp_path, monkeypatch, capsys, error, advice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=torch.AcceleratorError(error)))
    assert main(["search", "--data", "digits", "--out", str(tmp_path), "--no-ray"]) == 2
    assert f"{advice}, or use --device cpu" in capsys.readouterr().err
    assert not (tmp_path / "run.json").exists()
