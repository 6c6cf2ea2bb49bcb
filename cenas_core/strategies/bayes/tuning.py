"""The default's own constants. `benchmarks.default.tune` fits them across tasks, and measures each by its absence."""

import attrs

from cenas_core.surrogates.gp.priors import Priors


@attrs.frozen(kw_only=True)
class Tuning(Priors):
    optimism: float = 1.0  # a factor on the models' deviations, with one objective
    front_optimism: float = 1.0  # the same with several
    batch_optimism: float = 0.1  # what each pending trial adds to it
    depth_power: float = 1.0
    doubt: float = 15.0  # how much a threshold loses for each result that was expected to reach it, and did not
    near_margin: float = 0.15
    far_margin: float = 0.3
    typical_share: float = 0.0
    plateau: float = 3.0
    denoise: bool = True
    augment: bool = True
    middle_first: bool = True
    agree: bool = True
    extremes: bool = False
    extra_first: int = 0
    rounds: int = 4
    floors: bool = False
    wide: bool = True
