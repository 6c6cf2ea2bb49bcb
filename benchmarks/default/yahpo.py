"""Real tuning tasks: YAHPO Gym's models of experiments on OpenML data sets (Pfisterer et al., 2022; Apache-2.0).

The experiments are LCBench's (Zimmer et al., 2021) and those of Binder et al. (2020). From slds-lmu/yahpo_data, put
`lcbench/model.onnx` and `lcbench/encoding.json` in one folder as `lcbench.onnx` and `lcbench.json`, and likewise
`rbv2_xgboost`.
"""

# ruff: noqa: SIM905
import functools
import json
import os
from pathlib import Path

import numpy as np

from benchmarks.default.tasks import Task
from cenas_core import Choice, Integer, Real

# The default was tuned on the first of each pair. Figures are reported on the second.
NETWORKS = (
    "126025 126029 167083 167149 167161 167181 167184 167200 167201 168329 168335 168868 168910 189354 189865 189866 "
    "189905 189908".split(),
    "3945 7593 167152 167168 167185 168331 189873 189906".split(),
)
BOOSTERS = "3 15 38 46 312 1510 4534 40978 40983 40984".split(), "44 188 307 1049 1468 1479 1501 40670".split()
EPOCHS = 52


@functools.cache
def _model(folder: Path, name: str):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(folder / f"{name}.onnx", options), json.loads(
        (folder / f"{name}.json").read_text()
    )


def _outputs(folder: Path, name: str, rows: list[dict], labels: list[str], numeric: list[str]) -> np.ndarray:
    """An absent variable is 0 to the model."""
    session, encoding = _model(folder, name)
    feeds = {
        "x_cat": np.int32([[encoding[column][str(row[column])] for column in labels] for row in rows]),
        "x_cont": np.float32([[row.get(column, 0) for column in numeric] for row in rows]),
    }
    return session.run(None, feeds)[0].astype(float)


def network(folder: Path, data_set: str, budget: int, timed: bool = False) -> Task:
    """A perceptron's validation error after its last epoch and, if `timed`, the logarithm of its training time."""
    variables = {
        "batch_size": Integer(16, 512, log=True),
        "learning_rate": Real(1e-4, 0.1, log=True),
        "momentum": Real(0.1, 0.99),
        "weight_decay": Real(1e-5, 0.1),
        "num_layers": Integer(1, 5),
        "max_units": Integer(64, 1024, log=True),
        "max_dropout": Real(0, 1),
    }

    def f(X):
        rows = [params | {"OpenML_task_id": data_set, "epoch": EPOCHS} for params in task.space.decode(X)]
        seconds, accuracy = _outputs(folder, "lcbench", rows, ["OpenML_task_id"], ["epoch", *variables]).T[:2]
        return np.column_stack([100 - accuracy, *[np.log(seconds.clip(1))] * timed])

    return (task := Task(f"network {data_set}{', timed' * timed}", variables, f, budget))


def booster(folder: Path, data_set: str, budget: int) -> Task:
    """XGBoost's error. The model is wrong in corners that no experiment saw, so the best is that of random points."""
    tree, dart = {"booster": ["gbtree", "dart"]}, {"booster": ["dart"]}
    numbers = {
        "nrounds": Integer(7, 2981, log=True),
        "eta": Real(1e-3, 1, log=True, when=tree),
        "gamma": Real(5e-5, 7.3, log=True, when=tree),
        "lambda": Real(1e-3, 1e3, log=True),
        "alpha": Real(1e-3, 1e3, log=True),
        "subsample": Real(0.1, 1),
        "max_depth": Integer(1, 15, when=tree),
        "min_child_weight": Real(2.72, 148, log=True, when=tree),
        "colsample_bytree": Real(0.01, 1, when=tree),
        "colsample_bylevel": Real(0.01, 1, when=tree),
        "rate_drop": Real(0, 1, when=dart),
        "skip_drop": Real(0, 1, when=dart),
    }
    choices = {
        "booster": Choice(["gblinear", "gbtree", "dart"]),
        "num.impute.selected.cpo": Choice(["impute.mean", "impute.median", "impute.hist"]),
    }

    def f(X):
        rows = [params | {"task_id": data_set, "trainsize": 1, "repl": 10} for params in task.space.decode(X)]
        return 1 - _outputs(folder, "rbv2_xgboost", rows, ["task_id", *choices], [*numbers, "trainsize", "repl"])[:, :1]

    return (task := Task(f"booster {data_set}", choices | numbers, f, budget, generations=0))
