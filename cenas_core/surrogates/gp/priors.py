"""What the Gaussian process believes before any result. `benchmarks.default.tune` fits these numbers across tasks."""

import attrs


@attrs.frozen(kw_only=True)
class Priors:
    # A feature's weight is its inverse squared length scale. These medians are divided by the number of variables.
    ordered_weight: float = 5.0
    choice_weight: float = 0.55  # of one value of an unordered choice
    sum_weight: float = 1.0  # of a sum over several variables
    formula_weight: float = 2.0

    # Deviations of the logarithm of a weight: shared by all features, by those of a variable, and by a single value.
    shared_spread: float = 1.2
    variable_spread: float = 1.2
    value_spread: float = 0.7
    bend_spread: float = 1.2  # of the input warp, which lets the length scale differ between the ends of a range

    # Median variances of the kernel's parts, and the deviations of their logarithms.
    matern: float = 1.2
    linear: float = 1.0
    quadratic: float = 1.5
    waves: float = 0.2
    hints: float = 0.1
    part_spread: float = 1.5
    noise: float = 2e-3
    choice_noise: float = 1e-2  # where no variable is a continuum, each combination has a quirk of its own
    noise_spread: float = 3.0

    # A search gathers its results where they are good, so elsewhere it expects this many deviations worse.
    pessimism: float = 0.3
    level: float = 0.3  # the variance of that constant

    # How many deviations worse a point is expected to be for each deviation of a hint.
    centre_pull: float = 0.15
    guess_pull: float = 0.3
    related_pull: float = 1.4  # shared among the related searches

    offset: float = 1.5  # the median c of the output warp log(y - min + c), in median gaps above the minimum
    offset_spread: float = 1.5
    members: int = 3
    diversity: float = 1.0  # how far the members' priors are shifted from the common one
