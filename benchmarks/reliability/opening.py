"""The CPU time of opening a journal and listing its trials, beside Optuna's journal of the same trials."""

import argparse
import gc
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cenas_core import Choice, Integer, Optimizer, Real

SPACE = {"lr": Real(1e-5, 1, log=True), "x": Real(0, 1), "y": Real(0, 1), "n": Integer(1, 12), "c": Choice(list("abc"))}
DISTRIBUTIONS = {
    "lr": optuna.distributions.FloatDistribution(1e-5, 1, log=True),
    "x": optuna.distributions.FloatDistribution(0, 1),
    "y": optuna.distributions.FloatDistribution(0, 1),
    "n": optuna.distributions.IntDistribution(1, 12),
    "c": optuna.distributions.CategoricalDistribution(list("abc")),
}


def ours(path):
    return Optimizer(SPACE, {"f": "min"}, strategy="random", seed=0, journal=path)


def theirs(path):
    return optuna.create_study(
        study_name="s", storage=JournalStorage(JournalFileBackend(str(path))), load_if_exists=True
    )


def write(folder, sizes):
    """Ours by an ask and a tell for each trial, its longest form. Optuna's by add_trial, its shortest."""
    opt, study = ours(folder / "ours"), theirs(folder / "theirs")
    for count in range(1, max(sizes) + 1):
        trial = opt.ask()
        opt.tell(trial, value := trial.params["x"])
        study.add_trial(optuna.trial.create_trial(params=trial.params, distributions=DISTRIBUTIONS, value=value))
        if count in sizes:
            for name in ("ours", "theirs"):
                shutil.copy(folder / name, folder / f"{name}{count}")


def seconds(read, size):
    gc.collect()
    start = time.process_time()
    assert len(read()) == size
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    sizes = parser.parse_args().sizes
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with mock.patch("os.fsync"):  # only to write the files sooner
            write(folder, sizes)
        print("trials   cenas s  µs a trial  MB   Optuna s  MB   ratio   (best of 3, interleaved)")
        for size in sizes:
            a, b = folder / f"ours{size}", folder / f"theirs{size}"
            readers = lambda a=a: ours(a).trials, lambda b=b: theirs(b).get_trials(deepcopy=False)
            mine, peer = map(min, zip(*([seconds(read, size) for read in readers] for _ in range(3)), strict=True))
            print(
                f"{size:<8} {mine:<8.2f} {mine / size * 1e6:<11.1f} {a.stat().st_size / 1e6:<4.0f} "
                f"{peer:<9.2f} {b.stat().st_size / 1e6:<4.0f} {peer / mine:.1f}"
            )


if __name__ == "__main__":
    main()
