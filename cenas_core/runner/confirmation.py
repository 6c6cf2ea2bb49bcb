"""The repeats that end a noisy search, whose best result is partly luck.

As in LUCB (Kalyanakrishnan, Tewari, Auer and Stone, 2012), they go to the leader, and to the rivals whose optimistic
bound is best.
"""

from collections import Counter

import numpy as np

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.problem.variables import Array
from cenas_core.storage.points import point_key
from cenas_core.trial import Trial

SHORTLIST = 30  # points of the model's ranking among which the rivals are sought
RIVALS = 2  # at a time; more where there are more workers


def repeats_made(opt: Optimizer) -> int:
    """The trials at the journal's end that repeat an earlier point. So a resumed run goes on where it was."""
    seen, repeats = set(), 0
    for trial in opt.trials:
        if trial.status != "cancelled":
            point = point_key(trial.params)
            repeats = repeats + 1 if point in seen else 0
            seen.add(point)
    return repeats


def ask_repeats(opt: Optimizer, lease: Lease, most: int, confirm: int, budget: float) -> list[Trial]:
    """Up to `most` new trials, until `confirm` repeats are made. The contender with the fewest trials goes first."""
    with opt.locked():
        wanted = int(min(most, confirm - repeats_made(opt), lease.room(budget)))
        if wanted <= 0 or not opt.front():
            return []
        contenders = _contenders(opt, max(RIVALS, wanted - 1))
        counts = Counter(point_key(trial.params) for trial in opt.trials if trial.status != "cancelled")
        repeats = []
        for _ in range(wanted if contenders else 0):
            chosen = min(contenders, key=lambda trial: counts[point_key(trial.params)])
            counts[point_key(chosen.params)] += 1
            repeats.append(lease.repeat(chosen))
        return repeats


def _contenders(opt: Optimizer, rivals: int) -> list[Trial]:
    """The recommended point, the one that `best` or `knee` shows, and those with the best chance to beat the first."""
    shortlist = opt.estimates().ranking()[:SHORTLIST]
    expected, optimistic = _predicted(opt, shortlist)
    lower, upper = np.percentile(expected, [25, 75], axis=0)
    scale = np.where(upper > lower, upper - lower, 1)
    shortfall = ((optimistic[1:] - expected[0]) / scale).max(axis=1)  # below zero, it may dominate the leader
    best_rivals = [shortlist[1 + row] for row in np.argsort(shortfall, kind="stable")]
    inside = [trial for trial in [shortlist[0], opt.knee(), *best_rivals] if not trial.outside]
    return list({trial.id: trial for trial in inside}.values())[: 1 + rivals]


def _predicted(opt: Optimizer, trials: list[Trial]) -> tuple[Array, Array]:
    """The objectives as they are minimised: the model's mean, and the best that its interval allows."""
    problem = opt.problem
    try:
        predictions = opt.estimates().predict_many([trial.params for trial in trials])
    except ValueError:  # too few results for a model, so the observed values stand in
        predictions = [{} for _ in trials]

    def signed(part: str) -> Array:
        estimated = [{name: getattr(estimate, part) for name, estimate in row.items()} for row in predictions]
        return problem.signed([trial.values | values for trial, values in zip(trials, estimated, strict=True)])

    low, high = signed("low"), signed("high")
    on_target = problem.is_target & (low * high <= 0)
    optimistic = np.where(on_target, 0, np.minimum(problem.minimised(low), problem.minimised(high)))
    return problem.minimised(signed("mean")), optimistic
