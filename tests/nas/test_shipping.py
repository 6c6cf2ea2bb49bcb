"""ONNX files, their costs and their accuracies, against torch, SciPy, scikit-learn and sums by hand."""

import json
import os
import subprocess
import sys

import attrs
import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from sklearn import metrics
from torch import nn

from cenas_nas import DARTS_V2, OPERATIONS, Genotype, Network, Plan, count
from cenas_nas.commands.predict import predict
from cenas_nas.data.pictures import prepare
from cenas_nas.data.prepared import Description, Images
from cenas_nas.data.shape import Shape
from cenas_nas.shipping import bundle, costs, int8, runtime, text
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.shipping.figures import Shown, model_figures
from cenas_nas.shipping.graph import Normalised, to_onnx

CLASSES = ["=red", "green", "blue"]
DATA = Description("colours", CLASSES, Shape(3, 13, 16), {}, 0, 1, [0.4, 0.5, 0.3], [0.2, 0.3, 0.25], False, "")
PLAN = Plan(image=DATA.shape, classes=3, width=4, depth=3)


class Forward(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def headed(*layers, channels=4):
    stem = nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
    return nn.Sequential(*stem, *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 3))


def scrambled(network):
    """With batch norms that do something, as after training."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor in module.weight, module.bias, module.running_mean, module.running_var:
                nn.init.uniform_(tensor, 0.5, 1.5)
    return network


def from_timm(name):
    import timm

    return timm.create_model(name, num_classes=3)


NETWORKS = {
    "activations": lambda: headed(
        nn.SiLU(True), nn.Hardswish(), nn.LeakyReLU(0.2), nn.ReLU6(), nn.Tanh(), nn.Dropout()
    ),
    "pools": lambda: headed(nn.MaxPool2d(2, ceil_mode=True), nn.AvgPool2d(3, 1, 1), nn.AdaptiveMaxPool2d((7, 2))),
    "padding": lambda: headed(
        nn.Conv2d(4, 4, (3, 1), (1, 2), 2, 2, 2, padding_mode="reflect"), nn.ZeroPad2d((0, 1, 2, 0))
    ),
    "gate": lambda: headed(Forward(lambda x: x * x.amax((2, 3), keepdim=True).sigmoid() + 0.5 * x.view(x.shape))),
    "mobilenet": lambda: from_timm("mobilenetv3_small_050"),
    "darts": lambda: Network(DARTS_V2, PLAN),
    "nothing": lambda: Network(Genotype.uniform("none"), attrs.evolve(PLAN, skeleton="darts")),
} | {name: lambda name=name: Network(Genotype.uniform(name), PLAN) for name in OPERATIONS}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_file_is_clean_and_answers_as_torch_does(name):
    torch.manual_seed(0)
    network, images = NETWORKS[name](), torch.rand(3, *DATA.shape)
    untrained = to_onnx(network, DATA)
    model = to_onnx(scrambled(network), DATA)
    expected = Normalised(network, DATA)(images).detach().numpy()
    found = runtime.open_session(model).run(None, {"images": images.numpy()})[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * abs(expected).max())
    assert (len(model), costs.peak_ram(model)) == (len(untrained), costs.peak_ram(untrained))

    proto = onnx.load_from_string(model)
    onnx.checker.check_model(proto, full_check=True)
    assert (proto.ir_version, [opset.version for opset in proto.opset_import]) == (7, [13])
    assert not any(
        node.op_type == "BatchNormalization" or node.metadata_props or node.name for node in proto.graph.node
    )
    read = {"logits", *(name for node in proto.graph.node for name in node.input)}
    assert {node.output[0] for node in proto.graph.node} | {tensor.name for tensor in proto.graph.initializer} <= read


def test_a_layer_that_cannot_be_exported_is_named():
    with pytest.raises(ValueError, match="group_norm"):
        to_onnx(headed(nn.GroupNorm(2, 4)), DATA)


def test_costs_by_hand():
    area = 13 * 16
    plain = to_onnx(headed(nn.ReLU(), nn.MaxPool2d(2)), DATA)
    assert costs.peak_ram(plain) == 4 * (3 + 4) * area  # the image and the first layer's output
    assert costs.macs(plain) == 27 * 4 * area + 4 * 3
    assert len(plain) < 4 * (27 * 4 + 4 + 4 * 3 + 3) + 900
    inner = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1))
    assert costs.peak_ram(to_onnx(headed(Forward(lambda x: x + inner(x))), DATA)) == 4 * 3 * 4 * area
    assert costs.macs(to_onnx(Network(DARTS_V2, PLAN), DATA)) == count(DARTS_V2, PLAN)[1]


def test_latency_follows_the_work():
    models = [to_onnx(headed(nn.Conv2d(4, 64, 7), channels=64), DATA, (side, side)) for side in (8, 128)]
    small, large = costs.latencies(models, seconds=0)
    assert 0 < 5 * small < large


def test_onnx_runtime_is_told_to_send_nothing():
    script = "import os, cenas_nas.shipping; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_accuracies_and_intervals(rng):
    labels = rng.choice(3, 200, p=[0.7, 0.2, 0.1])
    scores = rng.normal(size=(200, 4)) + np.diag([3, 3, 0.5, 0])[labels]
    confusion, answers = Confusion.of(scores, labels), scores.argmax(1)
    assert np.array_equal(confusion.matrix, metrics.confusion_matrix(labels, answers))
    recalls = metrics.recall_score(labels, answers, labels=range(3), average=None)
    assert [rate.value for rate in confusion.recalls.values()] == pytest.approx(recalls)
    assert confusion.balanced_accuracy.value == pytest.approx(recalls.mean())
    interval = binomtest(int((answers == labels).sum()), 200).proportion_ci(method="wilson")
    assert confusion.accuracy[1:] == pytest.approx(interval)
    assert confusion.missed == [2]
    assert Confusion.of(np.array([[1, 1], [np.nan, 0], [0, np.nan]]), np.zeros(3, int)).accuracy.value == 0


def test_the_interval_of_balanced_accuracy_covers_the_truth(rng):
    labels, recalls = np.repeat([0, 1], [150, 15]), np.array([0.95, 0.6])
    draws = [np.where(rng.random(165) < recalls[labels], labels, 1 - labels) for _ in range(400)]
    rates = [Confusion.of(np.eye(2)[answers], labels).balanced_accuracy for answers in draws]
    assert 0.92 < np.mean([rate.low <= recalls.mean() <= rate.high for rate in rates]) < 0.98


def test_a_model_that_misses_half_the_defects_is_shown_to():
    classes = ["good", "<b>cracked\x1b[2J"]
    confusion = Confusion.of(np.eye(2)[[0] * 85 + [1] * 15], np.repeat([0, 1], [70, 30]))
    said = text.assessment(confusion, classes)
    assert "accuracy 85.0% (76.7-90.7)" in said
    assert "misses 15 of the 30 images of '<b>cracked\\x1b[2J' (50%), and most often answers 'good'" in said
    perfect = Confusion.of(np.eye(2), np.arange(2))
    assert not text.missed_classes(perfect, classes)
    models = [Shown("1", {"params": 9}, perfect), Shown("2", {"params": 5}, confusion)]
    trade_off, recalls, matrix = model_figures(models, classes, "balanced_accuracy", best="2").values()
    assert (trade_off.data[0].x, trade_off.data[0].y, recalls.data[0].x) == ((5, 9), (0.75, 1), (1, 0.5))
    assert np.array_equal(matrix.data[0].text, [[70, 0], [15, 15]])
    assert "<b>" not in "".join(matrix.layout.xaxis.ticktext + recalls.data[0].hovertext)


def colours(number, seed):
    labels = np.arange(number) % 3
    noise = np.random.default_rng(seed).integers(200, size=(number, 13, 16, 3))
    return Images((noise + 30 * np.eye(3)[labels][:, None, None]).astype(np.uint8), labels, DATA)


def brightest(outlier=0):
    """Answers with the brightest channel. `outlier` scales a channel that the answer does not need."""
    layers = first, second, head = nn.Conv2d(3, 64, 1), nn.Conv2d(64, 64, 1), nn.Linear(64, 3)
    for layer, gain in zip(layers, [torch.tensor(DATA.std), 20, 1], strict=True):
        weight = gain * torch.eye(*layer.weight.shape[:2])
        layer.load_state_dict({"weight": weight.view_as(layer.weight), "bias": torch.zeros(len(weight))})
    first.bias.data[:4] = torch.tensor([*DATA.mean, outlier])
    return nn.Sequential(first, nn.ReLU(), second, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


@pytest.mark.parametrize(("outlier", "scheme"), [(0, "8-bit weights and activations"), (1e4, "float activations")])
def test_int8_backs_off_until_the_answers_hold(outlier, scheme):
    val = colours(30, 1)
    found = int8.quantise(to_onnx(brightest(outlier), DATA), colours(6, 0).pixels, val)
    assert scheme in found.scheme
    assert np.array_equal(runtime.logits(runtime.open_session(found.model), val.pixels).argmax(1), val.labels)


@pytest.mark.parametrize("name", ["darts", "none", "gate"])
def test_every_scheme_gives_a_valid_file_close_to_the_float_one(name):
    torch.manual_seed(0)
    model, pixels = to_onnx(NETWORKS[name](), DATA), colours(2, 0).pixels
    exact = runtime.logits(runtime.open_session(model), pixels)
    for found in int8._schemes(model, pixels):
        onnx.checker.check_model(found.model, full_check=True)
        assert onnx.TensorProto.INT8 in {t.data_type for t in onnx.load_from_string(found.model).graph.initializer}
        np.testing.assert_allclose(runtime.logits(runtime.open_session(found.model), pixels), exact, atol=0.05)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A model that takes smaller images than were stored, and a folder of its test images."""
    root, parts = (
        tmp_path_factory.mktemp("exported"),
        {"train": colours(6, 0), "val": colours(9, 1), "test": colours(12, 2)},
    )
    built = bundle.build(brightest(), (8, 10), parts, "accuracy", int8=True)
    bundle.write(built, {"val": {}, "test": {}}, root / "model")
    for index, (pixels, label) in enumerate(zip(parts["test"].pixels, parts["test"].labels, strict=True)):
        (folder := root / "photos" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return root / "model", root / "photos", built


def test_the_card_describes_the_files(exported):
    model, photos, _ = exported
    card = json.loads((model / "model.json").read_text("utf-8"))
    assert {name: file["size"] for name, file in card["files"].items()} == {
        path.name: path.stat().st_size for path in model.glob("*.onnx")
    }
    assert (
        card["test"]["confusion"] == card["files"]["model.int8.onnx"]["test"]["confusion"] == (4 * np.eye(3)).tolist()
    )
    given = prepare([photos / "=red" / "0.png"], **card["preprocessing"])
    assert np.array_equal(np.rint(255 * given[0]).transpose(1, 2, 0), colours(12, 2).resized(8, 10).pixels[0])


def test_a_new_export_leaves_no_stale_int8_file(exported, tmp_path):
    built, facts = exported[2], {"val": {}, "test": {}}
    bundle.write(built, facts, tmp_path)
    bundle.write(built._replace(files={"model.onnx": built.files["model.onnx"]}), facts, tmp_path)
    with pytest.raises(ValueError, match="again with --int8"):
        predict(tmp_path, exported[1], int8=True)
    (tmp_path / "model.int8.onnx").write_text("mine")
    with pytest.raises(ValueError, match="not from an earlier export"):
        bundle.require_free(tmp_path, int8=True)


def test_predict_takes_images_in_every_form(exported, tmp_path, capsys):
    (model, photos, _), test = exported, colours(12, 2)
    np.savez(
        tmp_path / "a.npz",
        x_train=test.pixels[:3],
        y_train=[2, 2, 2],
        x_test=test.pixels,
        y_test=test.labels,
        classes=CLASSES,
    )
    for labelled in photos, sorted(photos.glob("*/*")), [*photos.iterdir()], tmp_path / "a.npz":
        assert np.array_equal(predict(model, labelled).confusion.matrix, 4 * np.eye(3))
        assert "On 12 images, with 95% intervals: accuracy 100.0% (75.8-100.0)" in capsys.readouterr().out
    bare = predict(model, [test.pixels[:2], Image.fromarray(test.pixels[2]), test.pixels[3] * 1.0], int8=True)
    assert ([row.answer for row in bare], bare.confusion) == ([*CLASSES, "=red"], None)


def test_predict_answers_what_it_can_and_names_the_rest(exported, tmp_path):
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(ValueError, match=r"empty\.jpg"):
        predict(exported[0], [tmp_path / "empty.jpg", exported[1] / "=red"], csv=tmp_path / "answers.csv")
    rows = (tmp_path / "answers.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[1] for row in rows] == ["answer", *["'=red"] * 4]
    with pytest.raises(ValueError, match="does not hold earlier answers"):
        predict(exported[0], exported[1], csv=tmp_path / "empty.jpg")
    with pytest.raises(ValueError, match=r"holds no model\.json"):
        predict(exported[1], exported[0])


def test_predict_needs_no_torch(exported):
    script = "import sys; sys.modules['torch'] = None\n"
    script += "from cenas_nas.commands.predict import predict; predict(*sys.argv[1:])"
    ended = subprocess.run([sys.executable, "-c", script, *exported[:2]], capture_output=True, text=True, check=True)
    assert "accuracy 100.0%" in ended.stdout
