"""Real training, beside Optuna's pruners: python -m benchmarks.stopping [--seeds 8] [--budget 16] [--cpu-time]

It tunes a PyTorch perceptron on scikit-learn's digits, for the validation loss after 30 epochs, on one thread.
"""

import argparse
import functools
import time

import numpy as np
import optuna
import torch
from sklearn.datasets import load_digits
from torch import nn

from benchmarks.stopping.searches import Task, best_by, in_optuna, ours, pruners
from cenas_core import Integer, Real

EPOCHS, CHANCE = 30, np.log(10)
SPACE = {
    "learning_rate": Real(1e-4, 1, log=True),
    "momentum": Real(0, 0.99),
    "weight_decay": Real(1e-6, 1e-1, log=True),
    "dropout": Real(0, 0.8),
    "input_noise": Real(0, 0.5),
    "width": Integer(16, 256, log=True),
}


@functools.cache
def digits() -> tuple[tuple[torch.Tensor, ...], ...]:
    """The images and the labels, each split into 1,200 for training and the rest for validation."""
    X, y = load_digits(return_X_y=True)
    return torch.tensor(X / 16, dtype=torch.float32).tensor_split([1200]), torch.tensor(y).tensor_split([1200])


def train(p: dict, rng: np.random.Generator):
    (X, X_valid), (y, y_valid) = digits()
    torch.manual_seed(rng.integers(2**31))
    net = nn.Sequential(nn.Linear(64, p["width"]), nn.ReLU(), nn.Dropout(p["dropout"]), nn.Linear(p["width"], 10))
    sgd = torch.optim.SGD(net.parameters(), p["learning_rate"], p["momentum"], weight_decay=p["weight_decay"])
    for _ in range(EPOCHS):
        noisy = X + p["input_noise"] * torch.randn_like(X)
        net.train()
        for batch in torch.randperm(len(X)).split(100):
            sgd.zero_grad()
            nn.functional.cross_entropy(net(noisy[batch]), y[batch]).backward()
            sgd.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(net.eval()(X_valid), y_valid).item()
        yield loss


def first_reaching(runs, cost: str, target: float) -> str:
    """The cost at which the mean over these runs first reaches the target."""
    limits = np.sort([getattr(finish, cost) for run in runs for finish in run])
    reached = best_by(runs, cost, limits, CHANCE) <= target * (1 + 1e-9)
    return f"{limits[reached.argmax()]:.1f}" if reached.any() else "not reached"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--budget", type=int, default=16, help="in full trainings")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a machine that is busy")
    options = parser.parse_args()
    torch.set_num_threads(1)
    common = {"clock": time.process_time if options.cpu_time else time.perf_counter}
    searches = {
        "cenas": functools.partial(ours, **common),
        "cenas, never stopping": functools.partial(ours, stop=False, **common),
    }
    for name, pruner in pruners(EPOCHS).items():
        searches[f"Optuna's TPE, {name}"] = functools.partial(
            in_optuna, sampler=optuna.samplers.TPESampler, pruner=pruner, **common
        )
    task, budget, runs = Task(SPACE, train, EPOCHS), options.budget, {}
    for name, search in searches.items():
        search(task, 2, 0)  # imports and first calls are not timed
        runs[name] = [search(task, budget, seed) for seed in range(options.seeds)]

    limits = [budget // 4, budget // 2, budget]
    losses = {name: best_by(found, "work", limits, CHANCE) for name, found in runs.items()}
    target = min(loss[-1] for name, loss in losses.items() if name.startswith("Optuna"))
    columns = [*(f"Loss after {limit} trainings" for limit in limits), f"Trainings to reach {target:.3f}", "Seconds"]
    print("| Search |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for name, found in runs.items():
        costs = (first_reaching(found, cost, target) for cost in ("work", "seconds"))
        print(f"| {name} |", " | ".join([*(f"{loss:.3f}" for loss in losses[name]), *costs]), "|")
