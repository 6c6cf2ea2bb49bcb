"""The commands on a search of cells, from images to files that run without cenas."""

import json
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
import torch
from PIL import Image

from cenas_core import read_journal
from cenas_nas import Genotype, Settings, count, export, finetune, search
from cenas_nas.commands.cli import _parser, main
from cenas_nas.data.feed import Feed
from cenas_nas.runs.folder import Folder, locked
from cenas_nas.runs.models import find, resolve

HERE = Path(__file__).parent
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="sums on a GPU have no fixed order")


def flags(options):
    return [text for name, value in options.items() for text in (f"--{name.replace('_', '-')}", str(value))]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name}


def results(models):
    return [attrs.evolve(model, latency=0) for model in models]


def stripes(path, rng, **more):
    """Two classes that anything can tell apart."""
    images = rng.integers(100, size=(40, 6, 8), dtype=np.uint8)
    images[:20, ::2] += 150
    np.savez(path, images=images, labels=["striped"] * 20 + ["plain"] * 20, **more)
    return path


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished[0], tmp_path / "run"))


def test_a_search_picks_three_from_its_front_and_trains_them(finished):
    out, models = finished
    record, plan = read_journal(out / "search.jsonl"), Folder.open(out).design.tasks[0].plan
    assert [trial.status for trial in record.trials] == ["done"] * 12
    assert len({model.id for model in models}) == 3
    assert {record.knee().id, record.best("accuracy").id} <= {model.id for model in models}
    for model in models:
        trial = record.trials[model.id]
        assert (model.params, model.macs) == count(Genotype.from_params(trial.params), plan)
        assert (model.params, model.macs) == (trial.values["params"], trial.values["macs"])
        assert model.val["accuracy"] > max(0.4, trial.values["accuracy"])
    assert (out / "report.html").read_text().count("Reduction cell") == 3


def test_the_same_command_again_only_prints(run, finished, tiny, capsys):
    before = contents(run / "models")
    assert main(["search", "--data", "digits", "--out", str(run), "--no-ray", *flags(tiny)]) == 0
    printed = capsys.readouterr().out
    assert all(f"{m.test['accuracy']:.1%}" in printed and f"{m.params:,}" in printed for m in finished[1])
    assert "width 4, 3 cells" in printed
    assert f"{read_journal(run / 'search.jsonl').front()[0].values['macs']:,.0f}" in printed.split("95% interval")[0]
    assert contents(run / "models") == before


@on_cpu
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_in_every_phase_it_ends_as_if_it_had_not_been(finished, tiny, tmp_path):
    command = [sys.executable, HERE / "killed.py", tmp_path, json.dumps(tiny)]
    lives = subprocess.run(command, capture_output=True, text=True, check=True, timeout=600).stdout.splitlines()
    done = " ".join(lives).split()
    assert len(lives) >= 14
    assert [done.count(name) for name in ("run.json", "supernet-0.pt", "score", "picks.json")] == [1, 2, 12, 1]
    assert [done.count(model.weights) for model in finished[1]] == [2, 2, 2]
    assert results(search("digits", tmp_path, ray=False, **tiny)) == results(finished[1])
    assert not list(tmp_path.rglob(".partial-*.pt"))


@on_cpu
def test_ray_workers_give_the_scores_and_models_of_this_process(shared_ray, run, finished, tiny):
    import ray

    (run / "search.jsonl").unlink()
    (run / "picks.json").unlink()
    (run / "rounds.json").unlink()
    shutil.rmtree(run / "models")
    models = search("digits", run, ray=ray.get_runtime_context().gcs_address, workers=2, **tiny)
    there, here = ([trial.values for trial in read_journal(f / "search.jsonl").trials] for f in (run, finished[0]))
    assert there == here
    assert results(models) == results(finished[1])


def test_other_settings_and_data_are_refused(run, tiny, tmp_path, rng):
    before = contents(run)
    with pytest.raises(ValueError, match="max_params was None and is now 9000"):
        search("digits", run, **tiny, max_params="9k")
    with pytest.raises(ValueError, match="other images"):
        search(stripes(tmp_path / "digits.npz", rng), run, **tiny)
    assert contents(run) == before


def test_a_folder_that_is_not_ours_or_is_in_use_is_refused(run, tiny):
    with pytest.raises(ValueError, match="neither empty nor"):
        search("digits", run / "models")
    with locked(run), pytest.raises(ValueError, match="Another cenas-nas"):
        search("digits", run, **tiny)
    with pytest.raises(ValueError, match="holds no run"):
        finetune(run / "models")
    (run / "run.json").write_text('{"format": 3}')
    with pytest.raises(ValueError, match="has format 3"):
        finetune(run)


def test_a_checkpoint_that_holds_more_than_weights_is_refused(run, finished, tmp_path):
    for model in finished[1]:
        torch.save({"model": tmp_path}, run / "models" / model.weights, pickle_module=pickle)
    with pytest.raises(ValueError, match="more than weights"):
        export(run, to=tmp_path / "out")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--strategy", "cenass"], "cenas"),
        (["--strategy", "cmaes"], "CMA"),
        (["--device", "tpu"], "device must be"),
        (["--space", "stages", "--width", "4"], "belongs to the space cells"),
        (["--max-params", "50"], "No network meets the limits"),
        (["--max-ram", "100"], "No network meets the limits"),
        (["--pretrained", "mobilenet9"], "a timm name"),
        (["--pretrained", "missing.safetensors"], "missing.safetensors"),
        (["--time", "soon"], "time must be"),
        (["--data", "missing"], "'missing' is not a folder"),
        (["--workers", "2", "--no-ray"], "need Ray"),
    ],
)
def test_a_refused_search_leaves_the_folder_free(tmp_path, more, message, capsys):
    assert main(["search", "--data", "digits", "--out", str(tmp_path), *more]) == 2
    assert message in capsys.readouterr().err
    assert not contents(tmp_path)


def test_a_time_limit_shortens_every_phase(tmp_path, rng, tiny):
    endless = tiny | {"supernet_epochs": 10**6, "epochs": 10**6, "budget": 10**6}
    models = search(stripes(tmp_path / "a.npz", rng), tmp_path / "run", time="3s", ray=False, **endless)
    assert len(models) == 3
    assert all(0 < model.epochs < 1000 for model in models)


def test_finetune_completes_what_a_time_limit_cut_short(run):
    short, full = (finetune(run, "knee", epochs=1, time=time, ray=False)[0] for time in (0.001, None))
    assert short.epochs < full.epochs == 1


def test_several_data_sets_latency_and_limits(tmp_path, rng, tiny):
    data, options = (
        [stripes(tmp_path / f"{name}.npz", rng) for name in "ab"],
        tiny | {"max_params": 3000, "max_size": "18kB"},
    )
    models = search(data, tmp_path / "run", ray=False, objectives="balanced_accuracy,latency", **options)
    record = read_journal(tmp_path / "run" / "search.jsonl")
    assert list(record.problem.objectives) == ["balanced_accuracy_a", "balanced_accuracy_b", "latency"]
    assert max(trial.values["params"] for trial in record.trials) <= 3000
    assert max(model.size for model in models) <= 18_000
    assert [model.data for model in models] == ["a", "b"] * 3
    assert find(Folder.open(tmp_path / "run"), "knee", "b")[0] == models[1]


def test_the_training_free_search_needs_no_supernet(tmp_path, rng, tiny):
    search(
        stripes(tmp_path / "a.npz", rng), tmp_path / "run", ray=False, scorer="training-free", strategy="random", **tiny
    )
    assert "naswot" in read_journal(tmp_path / "run" / "search.jsonl").best("naswot").values
    assert not list(tmp_path.rglob("supernet*"))


def test_scores_never_see_the_test_images(run, finished, tiny):
    for path in run.glob("data-0/test-*"):
        path.unlink()
    trial = read_journal(run / "search.jsonl").trials[5]
    folder = Folder.open(run)
    assert folder.design.scorer(folder.supplies(["val"]))()(trial.params) == {"accuracy": trial.values["accuracy"]}


def test_finetune_trains_any_trial_and_keeps_the_better_training(run, finished):
    folder, picks = Folder.open(run), {model.id: model for model in finished[1]}
    other = min(set(range(12)) - set(picks))
    with pytest.raises(ValueError, match=f"finetune .* --model {other}"):
        export(run, other, to=run / "out")
    assert main(["finetune", str(run), "--model", str(other), "--epochs", "0.2", "--no-ray"]) == 0
    assert find(folder, other, None)[0].epochs < 0.3
    best = resolve(folder, "best")
    assert picks[best].val["accuracy"] == max(model.val["accuracy"] for model in picks.values())
    (worse,) = finetune(run, "best", recipe="paper", epochs=0.1, ray=False)
    assert (worse.id, worse.recipe) == (best, "paper")
    assert find(folder, "best", None)[0] == picks[best]
    with pytest.raises(ValueError, match="id from 0 to 11"):
        finetune(run, 12)


STANDALONE = """
import json, sys
sys.modules["cenas_nas"] = sys.modules["cenas_core"] = None
import numpy as np, onnxruntime, torch
from preprocess import prepare

card = json.load(open("model.json", encoding="utf-8"))
images = prepare([*np.load("../raw.npy"), "../big.tif"], **card["preprocessing"])
session, program = onnxruntime.InferenceSession("model.onnx"), torch.export.load("model.pt2").module()
for batch in images, images[:1]:
    onnx, native = session.run(None, {"images": batch})[0], program(torch.tensor(batch)).detach().numpy()
    np.save(f"../logits-{len(batch)}.npy", [onnx, native])
"""


def test_an_export_predicts_the_same_without_cenas(finished, tmp_path):
    from sklearn.datasets import load_digits

    out, folder = tmp_path / "out", Folder.open(finished[0])
    assert main(["export", str(folder.path), "--model", "knee", "--to", str(out)]) == 0
    listing = json.loads((folder.data(0) / "split.json").read_text())["test"]
    raw = load_digits().images[sorted(int(item[6:-1]) for items in listing.values() for item in items)]
    np.save(tmp_path / "raw.npy", raw)
    Image.fromarray(raw[0].repeat(3, 0).repeat(3, 1).astype(np.float32)).save(tmp_path / "big.tif")
    subprocess.run([sys.executable, "-c", STANDALONE], cwd=out, check=True, timeout=600)

    (model, network), test = find(folder, "knee", None), folder.images(0, "test")
    expected = network(next(Feed(test, torch.device("cpu")).in_order(1000))[0]).detach().numpy()
    for logits, alone in zip(np.load(tmp_path / "logits-270.npy"), np.load(tmp_path / "logits-1.npy"), strict=True):
        np.testing.assert_allclose(logits[:-1], expected, atol=1e-3)
        np.testing.assert_allclose(alone, expected[:1], atol=1e-3)
        assert (logits[:-1].argmax(1) == test.labels).mean() == pytest.approx(model.test["accuracy"], abs=0.004)
    card = json.loads((out / "model.json").read_text("utf-8"))
    assert (card["classes"], Genotype(**card["genotype"])) == (list("0123456789"), model.genotype)
    assert str(HERE.parents[1]).encode() not in b"".join(contents(out).values())


def test_an_export_writes_over_no_file_of_the_user(finished, tmp_path):
    (tmp_path / "preprocess.py").write_text("mine")
    with pytest.raises(ValueError, match="not from an earlier export"):
        export(finished[0], to=tmp_path)
    assert contents(tmp_path) == {tmp_path / "preprocess.py": b"mine"}


def test_help_needs_no_heavy_import_and_a_missing_extra_says_what_to_install(tmp_path):
    script = (
        "import sys; from cenas_nas.commands.cli import main; assert not {'torch', 'numpy', 'ray'} & set(sys.modules)\n"
        "sys.modules['torch'] = None; sys.exit(main(['search', '--data', 'digits', '--out', 'run']))"
    )
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[nas]"' in ended.stderr


def test_every_setting_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        _parser().parse_args(["search", "--help"])
    text = capsys.readouterr().out
    assert all(f"--{name.replace('_', '-')}" in text for name in attrs.fields_dict(Settings))


def test_the_example_runs_on_a_cluster(shared_ray, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["nas_on_ray.py", "--steps", "5", "--budget", "6"])
    example = runpy.run_path(HERE.parents[1] / "examples" / "nas_on_ray.py", run_name="__main__")
    assert [trial.status for trial in example["opt"].trials] == ["done"] * 6
    assert "parameters" in capsys.readouterr().out
