"""Settings, and the defaults that are fitted to them."""

import attrs
import numpy as np
import pytest

from cenas_core import CENAS
from cenas_nas import Genotype, Settings, count
from cenas_nas.data.shape import Shape
from cenas_nas.device import Hardware
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.settings import PRESETS
from cenas_nas.runs.skeleton import TYPICAL
from cenas_nas.scoring import latency_table
from cenas_nas.shipping import costs


@pytest.fixture
def design(digits):
    def fit(shape=(1, 28, 28), images=(5500,) * 10, kind="cpu", **options):
        counts = {"train": list(images), "val": [500] * len(images), "test": [500] * len(images)}
        names = list(map(str, range(len(images))))
        data = attrs.evolve(digits["train"].description, shape=Shape(*shape), counts=counts, classes=names)
        return CellDesign.fit(Settings(**options), [data], Hardware(kind, kind, "float32"))

    return fit


def test_amounts_are_read_as_people_write_them():
    settings = Settings(min_params="2M", max_params="2.5e6", max_macs="1G", max_latency="0.5s", image_size="24x32")
    assert settings.limits == {"params": (2e6, 2.5e6), "macs": (None, 1e9), "latency": (None, 500)}
    assert Settings(max_ram="64kB", max_size="1MiB", max_latency="200us").limits == {
        "latency": (None, 0.2),
        "size": (None, 2**20),
        "ram": (None, 64_000),
    }
    assert settings.image_size == (24, 32)
    assert Settings(max_params="50k", objectives="params, top5") == Settings(
        max_params=50_000, objectives=["top5", "params"]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_params": "lots"},
        {"max_params": "5 bananas"},
        {"epochs": 0},
        {"epochs": float("nan")},
        {"min_params": "5M", "max_params": "2M"},
        {"image_size": 100_000},
        {"image_size": "0x5"},
        {"width": 2.5},
        {"budget": True},
        {"objectives": "params"},
        {"objectives": "accuracy,flops"},
        {"recipe": "slow"},
        {"space": "resnet"},
        {"pretrained": "resnet18", "space": "stages"},
        {"max_ram": "1 floppy"},
    ],
)
def test_a_wrong_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Settings(**options)


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
@pytest.mark.parametrize("limits", [{"max_params": 8000}, {"max_params": 50_000}, {"max_macs": 2e6}])
def test_the_skeleton_fits_itself_just_within_a_limit(design, kind, limits):
    fitted, ((name, limit),) = design(kind=kind, **limits), limits.items()
    assert 0.55 * limit < fitted.cost(name[4:], TYPICAL.to_params()) <= limit
    assert fitted.tasks[0].supernet_plan == fitted.tasks[0].plan


def test_a_given_width_or_depth_is_kept(design):
    assert design(width=5, max_params="30k").tasks[0].plan.width == 5
    assert design(depth=11, max_params="30k").tasks[0].plan.depth == 11


def test_the_skeleton_fits_itself_to_a_latency(design, monkeypatch):
    monkeypatch.setattr(costs, "latency", lambda model, _: costs.macs(model) / 1e6)
    monkeypatch.setattr(latency_table, "measure_table", lambda *_: {})
    assert design(max_latency="1ms").tasks[0].plan == design(max_macs="1M").tasks[0].plan


def test_the_papers_imagenet_search_counts_at_the_deployed_size(design):
    fitted = design((3, 224, 224), (1281,) * 1000, "cuda", **PRESETS["paper-imagenet"])
    task, recipe = fitted.tasks[0], fitted.recipe(None, 0, "paper", None)
    sizes = [count(Genotype.from_params(t.params), task.plan).params for t in fitted.optimizer(CENAS()).ask_many()]
    assert 2e6 <= min(sizes) < 3.2e6 < max(sizes) <= 5e6
    assert (task.plan.stride, len(task.plan.stem), task.supernet_plan.width, task.supernet_plan.depth) == (8, 4, 16, 8)
    assert (recipe.epochs, recipe.optimizer, recipe.learning_rate, recipe.batch_size) == (60, "sgd", 0.025, 64)


def test_limits_that_nothing_meets_are_refused(design):
    with pytest.raises(ValueError, match=r"No network meets the limits.*params from [\d,]+ to"):
        design(max_params=100).check("cenas")


def test_training_follows_the_data_and_the_device(design):
    def steps(fitted):
        task, recipe = fitted.tasks[0], fitted.recipe(None, 0, "fast", None)
        return recipe.epochs, recipe.epochs * max(1, task.data.size("train") // recipe.batch_size)

    few, usual, many, gpu = map(
        steps, [design(images=(5, 5)), design(), design(images=(10**6,) * 2), design(kind="cuda")]
    )
    assert few[1] >= 400
    assert few[0] > usual[0] >= many[0] == 5
    assert gpu[0] > 3 * usual[0]


def test_unequal_classes_are_judged_by_balanced_accuracy(design):
    assert design(images=(500, 400)).metric == "accuracy"
    fitted = design(images=(500, 40))
    assert fitted.metric == "balanced_accuracy"
    assert fitted.recipe(None, 0, "fast", None).balanced


def test_top5_needs_more_than_five_classes(design):
    with pytest.raises(ValueError, match="too few classes"):
        design(images=np.full(5, 100).tolist(), objectives="top5")
