"""Regret against evaluations, beside Optuna: python -m benchmarks.default.regret several one limited crashing"""

import argparse

import numpy as np

from benchmarks.default import problems
from benchmarks.default.searches import PEERS, mean_regret, ours, peer_run, record, speed_up
from cenas_core import CENAS

VARIANTS = {"cenas-unfiltered": CENAS(classifier=None)}
SUITES = {"several": problems.SEVERAL, "one": problems.ONE, "limited": problems.LIMITED, "crashing": problems.CRASHING}


def compare(suite: str, strategies: list[str], seeds: range, budget: int) -> dict:
    """Prints a table of final regrets, and of speed-ups over the lower of the peers' curves. Returns the curves."""
    peers = [*PEERS, *(f"{peer} with a penalty" for peer in PEERS if suite == "crashing")]
    names, curves, gains = [*strategies, *peers], {}, []
    print(f"\n| {suite} | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for title, make in SUITES[suite].items():
        problem = make()
        runs = {
            s: [record(problem, *ours(problem, VARIANTS.get(s, s), budget, seed)) for seed in seeds] for s in strategies
        }
        runs |= {peer: [peer_run(title, problem, peer, budget, seed) for seed in seeds] for peer in peers}
        curves[title] = mean = {name: mean_regret(runs[name]) for name in names}
        gains.append([speed_up(mean[s], np.min([mean[peer] for peer in peers], axis=0)) for s in strategies])
        cells = [f"{mean[name][-1]:.2g}" for name in names]
        for i, name in enumerate(names):
            if suite == "crashing":
                cells[i] += (
                    f", {np.mean([run['crashed'][budget // 2 :] for run in runs[name]]):.0%} of the later half crash"
                )
            elif name in strategies:
                cells[i] += f" ({gains[-1][i]:.2f}x)"
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    if strategies and suite != "crashing":
        print("| Speed-up, geometric mean |", *(f"{gain:.2f}x |" for gain in np.exp(np.log(gains).mean(axis=0))))
    return curves


def plot(curves: dict, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((13, 2.7 * -(-len(curves) // 4)), layout="constrained")
    for i, (title, lines) in enumerate(curves.items()):
        axes = figure.add_subplot(-(-len(curves) // 4), 4, i + 1, title=title, yscale="log", xlabel="evaluations")
        for name, regret in lines.items():
            axes.plot(np.arange(len(regret)) + 1, regret, label=name, linewidth=2.5 if name == "bayes" else 1.2)
        axes.set_ylabel("" if i % 4 else "regret")
    figure.axes[0].legend()
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--strategies", nargs="*", default=["bayes"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--plot", help="a picture file for the curves")
    options = parser.parse_args()
    seeds, curves = range(options.first_seed, options.first_seed + options.seeds), {}
    for suite in options.suites:
        curves |= compare(suite, options.strategies, seeds, options.budget)
    if options.plot:
        plot(curves, options.plot)
