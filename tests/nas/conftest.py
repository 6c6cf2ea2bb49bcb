import numpy as np
import pytest
import torch

from cenas_nas import search
from cenas_nas.data.prepared import describe, load, store, survey
from cenas_nas.data.sources import open_source
from cenas_nas.device import seeded

TINY = {"width": 4, "depth": 3, "stride": 2, "supernet_epochs": 1, "epochs": 2, "budget": 12}


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny():
    """The options of a search that takes seconds."""
    return dict(TINY)


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Each part of scikit-learn's digits, as `Images`."""
    found, folder = survey(open_source("digits")), tmp_path_factory.mktemp("digits")
    description = describe(found, None, 64)
    store(found, description, folder)
    return {part: load(folder, description, part) for part in ("train", "val", "test")}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of a finished search on the digits, and its picks. Copy it before changing it."""
    out = tmp_path_factory.mktemp("finished") / "run"
    return out, search("digits", out, ray=False, **TINY)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def calibrated():
    """Makes a timm network with random weights, and the batch statistics that keep its activations alive."""
    import timm

    def make(name, **options):
        with seeded(0), torch.no_grad():
            model = timm.create_model(name, **options)
            for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
                norm.momentum, norm.weight.data = 1, torch.rand_like(norm.weight) + 0.5
            model(torch.randn(8, 3, 64, 64))
        return model.eval()

    return make
