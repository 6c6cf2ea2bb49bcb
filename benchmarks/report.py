"""What the report costs, from a journal alone: python -m benchmarks.report

Times are the process's CPU seconds, after the imports. The results are a noisy bowl for each objective.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from cenas_core import Optimizer, Real, read_journal
from cenas_core.report import write_report

CASES = [  # trials, variables, objectives, steps
    (50, 5, 1, None),
    (500, 10, 2, None),
    (500, 100, 2, None),
    (10_000, 10, 3, None),
    (1000, 10, 1, 1000),
]
STOPPED = 0.5  # the share of the trials with steps that end early


def write_journal(path, trials, variables, objectives, steps):
    rng, space = np.random.default_rng(0), {f"x{j}": Real(0, 1) for j in range(variables)}
    goals, centres = {f"f{k}": "min" for k in range(objectives)}, rng.random((objectives, variables))
    with Optimizer(space, goals, strategy="random", steps=steps, journal=path) as opt, opt.transaction():
        for x in rng.random((trials, variables)):
            params, f = dict(zip(space, x, strict=True)), ((x - centres) ** 2).sum(axis=1) + rng.normal(0, 0.1)
            if steps is None:
                opt.add(params, f)
                continue
            last = int(rng.integers(1, steps)) if rng.random() < STOPPED else steps
            values = f[0] + np.exp(-5 * np.arange(last) / steps) + rng.normal(0, 0.02, last)
            opt.add(params, values[-1] if last == steps else None, curve=dict(enumerate(values.tolist(), 1)))


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        write_journal(warm_up := Path(folder, "first.jsonl"), *CASES[0])
        write_report(warm_up, page)
        print("| Trials | Variables | Objectives | Steps | Reading the journal | Writing the page | Size |")
        print("|---" * 7 + "|")
        for i, case in enumerate(CASES):
            write_journal(journal := Path(folder, f"{i}.jsonl"), *case)
            record, reading = timed(read_journal, journal)
            _, writing = timed(write_report, record, page)
            sizes = " | ".join(f"{count:,}" if count else "" for count in case)
            print(f"| {sizes} | {reading:.2f} s | {writing:.2f} s | {page.stat().st_size / 1e6:.1f} MB |", flush=True)
