"""The default search: a ladder of sizes, from scratch and from pretrained weights. Also run folders of format 1."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import cenas_nas
from cenas_core import read_journal
from cenas_nas import Settings, export, finetune, search
from cenas_nas.commands.cli import main
from cenas_nas.data.prepared import Images
from cenas_nas.data.shape import Shape
from cenas_nas.device import Hardware
from cenas_nas.runs import jobs, ladder_design
from cenas_nas.runs.ladder_design import LadderDesign
from cenas_nas.scoring.meter import Meter
from cenas_nas.scoring.mirroring import mirroring_is_harmless
from cenas_nas.shipping import costs
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv
from cenas_nas.training.supplies import Supplies

QUICK = {"max_params": "30k", "budget": 5, "epochs": 1.5, "ray": False}


@pytest.fixture(scope="module", autouse=True)
def _brief_candidates():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ladder_design.SHORT_STEPS, "cpu", 2)
        patch.setattr("cenas_nas.scoring.meter.CALIBRATION_SECONDS", 0.01)
        patch.setattr("cenas_nas.runs.models.TIMED_FOR", 0.001)
        yield


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    out = tmp_path_factory.mktemp("ladder") / "run"
    return out, search("digits", out, **QUICK)


@pytest.fixture
def colours(tmp_path, rng):
    images = rng.integers(100, size=(40, 48, 48, 3), dtype=np.uint8)
    images[:20, ..., 0] += 100
    np.savez(tmp_path / "colours.npz", images=images, labels=["red"] * 20 + ["gray"] * 20)
    return tmp_path / "colours.npz"


def test_five_models_span_twentyfold_and_are_trained_alike(ladder):
    out, models = ladder
    sizes = [model.params for model in models]
    assert len(models) == 5
    assert sizes == sorted(sizes, reverse=True)
    assert 20 * sizes[-1] <= sizes[0] <= 30_000
    assert len({model.epochs for model in models}) == 1
    assert models[0].test["accuracy"] > 0.8
    assert sizes == [read_journal(out / "search.jsonl").trials[model.id].values["params"] for model in models]
    assert "Confusion matrix" in (out / "report.html").read_text()


def test_models_lists_the_costs_and_accuracy_of_the_exported_file(ladder, tmp_path, capsys):
    assert main(["models", str(ladder[0]), "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert [entry["id"] for entry in listed] == [model.id for model in ladder[1]]
    entry = listed[1]
    card = json.loads((export(ladder[0], entry["id"], to=tmp_path) / "model.json").read_text())
    assert entry["size_bytes"] == (tmp_path / "model.onnx").stat().st_size
    assert entry["test"]["confusion"] == card["test"]["confusion"]
    assert entry["test"]["accuracy"] == np.trace(entry["test"]["confusion"]) / 269
    assert 0 < entry["latency_ms"] < 1


def test_more_time_trains_the_same_picks_on_and_the_same_time_does_not(ladder, tmp_path):
    run = shutil.copytree(ladder[0], tmp_path / "run")
    assert search("digits", run, **QUICK) == ladder[1]
    longer = search("digits", run, **QUICK, time="1m")
    assert [model.id for model in longer] == [model.id for model in ladder[1]]
    gains = [new.val["accuracy"] - old.val["accuracy"] for new, old in zip(longer, ladder[1], strict=True)]
    assert min(gains) >= 0
    assert np.mean(gains) > 0.02
    for new, old, gain in zip(longer, ladder[1], gains, strict=True):
        assert gain == 0 or new.epochs == 2 * old.epochs
    assert search("digits", run, **QUICK, time="1m") == longer


@pytest.mark.parametrize("slowdown", [1, 1.8])
def test_turns_fill_the_time_and_end_in_it(monkeypatch, slowdown):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pace, progress, done = jobs._Pace(400, 1e-4), 0, 0
    while progress < 1:
        share, progress = pace.next_turn(progress, 1 - done)
        clock.now += 0.5 + 3000 * share * (slowdown if clock.now > 200 else 1)
        done += share
        assert progress == pytest.approx(clock.now / 400, abs=0.15)
    assert 390 < clock.now < 405


def test_latency_makes_a_finer_ladder_within_its_limit(digits, monkeypatch):
    monkeypatch.setattr(costs, "latencies", lambda models, _: [0.02 + costs.macs(m) / 5e7 for m in models])
    data = attrs.evolve(digits["val"].description, shape=Shape(3, 64, 64))
    design = LadderDesign.fit(Settings(max_latency="0.3ms"), data, Hardware.here("cpu"))
    ceilings = [rung.ceilings["latency"] for rung in design.rungs]
    assert design.objectives == ("accuracy", "latency")
    assert len(ceilings) > 5
    assert ceilings == sorted(ceilings, reverse=True)
    assert 0.27 < ceilings[0] <= 0.3


def test_a_candidates_latency_holds_when_the_machine_slows_down(digits, monkeypatch):
    data, load = digits["val"].description, SimpleNamespace(slowdown=1)
    monkeypatch.setattr(costs, "latencies", lambda models, _: [load.slowdown * costs.macs(m) / 1e4 for m in models])
    meter, load.slowdown = Meter.calibrated(data, "cpu"), 2
    blueprint = Blueprint(data.shape, (Block((Conv(4),)),), 10)
    assert meter(blueprint, ["latency"]) == {"latency": pytest.approx((8 * 8 * 9 * 4 + 4 * 10) / 1e4)}


@pytest.mark.parametrize("harmless", [True, False])
def test_mirroring_is_used_only_where_it_keeps_the_label(digits, rng, harmless):
    labels, pixels = np.arange(200) % 2, rng.integers(100, size=(200, 8, 8, 1), dtype=np.uint8)
    upright = np.tri(8, dtype=np.uint8)[:, :, None]
    shapes = [upright + upright[:, ::-1], np.zeros_like(upright)] if harmless else [upright, upright[:, ::-1]]
    data = attrs.evolve(digits["val"].description, classes=["a", "b"], counts={"train": [100, 100]})
    images = Images(pixels + 70 * np.array(shapes)[labels], labels, data)
    design = LadderDesign.fit(Settings(max_params="5k"), data, Hardware.here("cpu"))
    supplies = Supplies({(0, "train"): images, (0, "val"): images})
    assert mirroring_is_harmless(supplies, design.typical, design.short_recipe(design.typical, 12)) == harmless


def test_weights_from_a_file_are_inherited_and_named_in_the_card(colours, calibrated, tmp_path):
    save_file(calibrated("mobilenetv3_small_050").state_dict(), weights := tmp_path / "weights.safetensors")
    options = QUICK | {"space": "pretrained", "pretrained": weights, "image_size": 48, "mirror": False, "budget": 2}
    models = search(colours, tmp_path / "run", **options | {"epochs": 8})
    assert models[0].blueprint.inherits
    assert models[0].test["accuracy"] == 1
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    weights.unlink()  # the run needs nothing outside its folder
    finetune(tmp_path / "run", models[1].id, epochs=1, ray=False)
    card = (export(tmp_path / "run", to=tmp_path / "out") / "model.json").read_text()
    assert json.loads(card)["pretrained"] == f"mobilenetv3_small_050 from weights.safetensors, sha256 {digest}"
    assert str(tmp_path) not in card


def test_without_a_network_it_goes_on_from_scratch_and_says_so(colours, tmp_path, monkeypatch, capsys):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ValueError, match="Could not download"):
        search(colours, tmp_path / "run", **QUICK, space="pretrained")
    (model,) = search(colours, tmp_path / "run", **QUICK | {"budget": 1, "max_ram": "30kB"})
    assert "goes on from scratch" in capsys.readouterr().out
    assert (model.pretrained, model.teacher) == (None, None)
    assert model.ram <= 30_000


def test_a_file_that_holds_more_than_weights_is_refused(colours, tmp_path):
    torch.save({"weight": tmp_path}, tmp_path / "resnet18.pt")
    with pytest.raises(ValueError, match="more than weights"):
        search(colours, tmp_path / "run", pretrained=tmp_path / "resnet18.pt", ray=False)


def test_a_run_of_format_1_resumes_lists_fine_tunes_and_exports(tmp_path):
    """Version 0.1.0 made it, from the archive's stripes.npz and the options below."""
    with tarfile.open(Path(__file__).with_name("data") / "format1.tar.xz") as archive:
        archive.extractall(tmp_path)
    run, options = tmp_path / "run", {"width": 2, "depth": 3, "supernet_epochs": 2, "epochs": 20, "budget": 6}
    picks = search(tmp_path / "stripes.npz", run, ray=False, **options)
    assert [(model.id, model.params, model.confusion["test"].accuracy.value) for model in picks] == [
        (1, 1694, 1),
        (4, 3278, 1),
        (2, 4266, 1),
    ]
    finetune(run, 0, epochs=2, ray=False)
    assert {model.id for model in cenas_nas.models(run)} == {0, 1, 2, 4}
    card = json.loads((export(run, "knee", to=tmp_path / "out") / "model.json").read_text())
    assert (card["id"], card["test"]["accuracy"], card["plan"]["width"]) == (1, 1, 2)
