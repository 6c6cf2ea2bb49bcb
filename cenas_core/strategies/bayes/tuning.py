"""The default's own constants. `benchmarks.default.tune` fits them across tasks, and measures each by its absence."""

import attrs

from cenas_core.surrogates.gp.priors import Priors


@attrs.frozen(kw_only=True)
class Tuning(Priors):
    optimism: float = 1.0  # a factor on the model's deviations, with one objective
    batch_optimism: float = 0.04  # what each pending trial adds to it, so that a large batch stakes less on the model
    front_optimism: float = 1.2  # the factor with several objectives
    doubt: float = 15.0  # how much a threshold loses for each result that was expected to reach it, and did not
    plateau_aversion: float = 3.0  # the power of the chance to miss a plateau, by which a candidate's gain is weighed
    agreeing_points: int = 8  # the most first points at which related choices agree
    rounds: int = 4  # of the local search
