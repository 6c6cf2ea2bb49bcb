"""The CPU time of opening a journal of many long curves, and of each further report and ask."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.reliability.fuzz import seal
from cenas_core import Optimizer, Real

SPACE = {"x": Real(0, 1), "y": Real(0, 1)}


def optimizer(path, steps):
    return Optimizer(SPACE, {"loss": "min"}, steps=steps, strategy="random", seed=0, journal=path)


def losses(params, steps, rng):
    progress = np.arange(1, steps + 1) / steps
    return (params["x"] + np.exp(-5 * (0.5 + params["y"]) * progress) + rng.normal(0, 0.01, steps)).tolist()


def transactions(declaration, trials, steps, rng):
    """The longest form of such a search: no trial is stopped, and each report has a line of its own."""
    yield declaration
    for id in range(trials):
        params = {name: rng.random() for name in SPACE}
        yield [{"type": "propose", "points": [{"params": params}]}, {"type": "ask", "id": id}]
        for step, loss in enumerate(losses(params, steps, rng), 1):
            yield [{"type": "report", "id": id, "step": step, "values": {"loss": loss}}]
        yield [{"type": "tell", "id": id, "values": {"loss": loss}}]


def timed(call, *arguments):
    start = time.process_time()
    result = call(*arguments)
    return result, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--reports", type=int, default=3000, help="further reports to time, at least")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync", lambda descriptor: None):
        path = Path(folder, "run.jsonl")
        optimizer(path, args.steps)
        path.write_bytes(seal(transactions(json.loads(path.read_text())["events"], args.trials, args.steps, rng)))
        opt, opening = timed(optimizer, path, args.steps)
        print(
            f"{args.trials} trials of {args.steps} steps, {path.stat().st_size / 1e6:.0f} MB: open in {opening:.2f} s"
        )
        asks, reports = [], []
        while len(reports) < args.reports:
            trial, seconds = timed(opt.ask)
            asks.append(seconds)
            for step, loss in enumerate(losses(trial.params, args.steps, rng), 1):
                going, seconds = timed(opt.report, trial, step, loss)
                reports.append(seconds)
                if not going:
                    break
    print(
        f"the first ask, which reads all the curves: {asks[0]:.2f} s; each later one: {np.mean(asks[1:]) * 1e3:.1f} ms"
    )
    print(f"a report, beyond the sync: {np.mean(reports) * 1e3:.2f} ms on average, {max(reports) * 1e3:.0f} ms at most")


if __name__ == "__main__":
    main()
