"""Kills running searches with SIGKILL at random moments, and resumes them.

No acknowledged result may be lost, and each search must end as the one that was never interrupted.
"""

import argparse
import json
import math
import multiprocessing
import random
import signal
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

from cenas_core import Choice, Integer, Optimizer, Real, read_journal, run
from cenas_core.strategies import NAMES

NUMERIC = {"a": Real(1e-3, 1, log=True), "b": Real(-3, 5), "c": Integer(0, 9)}
MIXED = NUMERIC | {"kind": Choice(["x", None, (1, 2)]), "d": Real(0, 1, when={"kind": ["x"]})}
FORK = multiprocessing.get_context("fork")  # a warm parent makes each life cheap
STEPS = 4
PATIENCE = 120  # seconds without a result


def optimizer(strategy, seed, journal):
    """On the richest problem that the strategy takes. With an odd seed, trials report steps and may be stopped."""
    options = {"strategy": strategy, "seed": seed, "journal": journal, "steps": STEPS if seed % 2 else None}
    for space, names in [(MIXED, "fg"), (NUMERIC, "fg")]:
        with suppress(ValueError):
            return Optimizer(space, dict.fromkeys(names, "min"), **options)
    return Optimizer(NUMERIC, {"f": "min"}, **options)


def search(strategy, seed, journal, budget, acknowledge):
    opt = optimizer(strategy, seed, journal)
    count = opt.problem.n_objectives

    def evaluate(p):
        if p["b"] > 4:
            raise ArithmeticError("diverged")
        base = math.log(p["a"] * 10) ** 2 + (p["c"] - 3) ** 2 + p.get("d", 0.5)
        return [base + p["b"] ** 2, base + (p["b"] - 2) ** 2][:count]

    def train(p):
        for step in range(1, STEPS + 1):
            yield [value + 1 / step for value in evaluate(p)]

    def acknowledging(method):
        def call(trial, *arguments, **options):
            answer = method(trial, *arguments, **options)
            if trial.status != "pending":
                acknowledge(json.dumps([trial.id, trial.status, trial.values]).encode())
            return answer

        return call

    opt.tell, opt.report = acknowledging(opt.tell), acknowledging(opt.report)
    run(opt, train if opt.steps else evaluate, budget=budget // 2 if opt.steps else budget, progress=False)


def facts(journal):
    return [(trial.params, trial.status, trial.values, trial.curve) for trial in read_journal(journal).trials]


def one_life(strategy, seed, journal, budget, results, delay):
    """Kills the search `delay` seconds after its `results`-th result. Returns whether it was still running."""
    ours, theirs = FORK.Pipe(duplex=False)
    child = FORK.Process(target=search, args=(strategy, seed, journal, budget, theirs.send_bytes))
    child.start()
    theirs.close()
    told = []
    try:
        while True:
            if len(told) == results:
                time.sleep(delay)
                child.kill()
            if not ours.poll(PATIENCE):
                child.kill()
                raise TimeoutError(f"{strategy} with seed {seed} hung")
            told.append(json.loads(ours.recv_bytes()))
    except EOFError:
        child.join()
    assert child.exitcode in (0, -signal.SIGKILL), f"{strategy} crashed by itself"
    kept = facts(journal) if told else []
    assert all(list(kept[id][1:3]) == ending for id, *ending in told), f"{strategy} lost a result"
    return child.exitcode != 0, len(told)


def torment(strategy, kills, budget, rng, folder):
    searches = acknowledged = 0
    while kills > 0:
        whole, cut = (folder / f"{strategy}-{searches}-{name}.jsonl" for name in ("whole", "cut"))
        seed, times = 2 * rng.randrange(2**31) + (searches + len(strategy)) % 2, []
        search(strategy, seed, whole, budget, lambda _, times=times: times.append(time.perf_counter()))
        step = (times[-1] - times[len(times) // 2]) / (len(times) // 2)
        killed, results = True, 1
        while killed:
            # After no result, the kill lands in opening or replay. Twice in a row, one trial could die three times,
            # and would rightly fail.
            results = rng.randint(0 if results else 1, 6) if kills > 0 else -1
            killed, told = one_life(strategy, seed, cut, budget, results, rng.uniform(0, step if results else 4 * step))
            kills, acknowledged = kills - killed, acknowledged + told
        assert facts(cut) == facts(whole), f"{strategy} with seed {seed} resumed differently"
        searches += 1
    return searches, acknowledged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--budget", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--strategies", nargs="+", default=list(NAMES))
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*torn last line")
    rng, each = random.Random(args.seed), math.ceil(args.kills / len(args.strategies))
    with tempfile.TemporaryDirectory() as folder:
        for strategy in args.strategies:
            searches, told = torment(strategy, each, args.budget, rng, Path(folder))
            print(f"{strategy:10} {each} kills in {searches} searches, {told} acknowledged results", flush=True)
    print(f"{each * len(args.strategies)} kills: nothing lost, and every search equals its uninterrupted twin")


if __name__ == "__main__":
    main()
