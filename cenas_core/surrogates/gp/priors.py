"""What the Gaussian process believes before any result. `benchmarks.default.tune` fits these numbers across tasks."""

import attrs


@attrs.frozen(kw_only=True)
class Priors:
    # A feature's weight is its inverse squared length scale. These medians are divided by the number of variables.
    ordered_weight: float = 7.0
    log_factor: float = 1.0  # on the weight of a variable with log=True
    choice_weight: float = 0.5  # of one value of an unordered choice
    sum_weight: float = 1.0  # of a sum over a family of variables
    formula_weight: float = 2.0

    # Deviations of the logarithm of a weight: shared by all, by a variable, by a family's value, and its own.
    shared_spread: float = 0.9
    variable_spread: float = 1.0
    value_spread: float = 0.7
    bend_spread: float = 1.2  # of the input warp, which lets the length scale differ between the ends of a range

    # Median variances of the kernel's parts, and the deviations of their logarithms.
    matern: float = 2.5
    linear: float = 1.5
    quadratic: float = 1.5
    waves: float = 0.02
    hints: float = 0.1
    part_spread: float = 0.9
    noise: float = 2e-3
    noise_spread: float = 3.0
    level: float = 1.0  # the variance of the constant

    # How many deviations worse a point is expected to be for each deviation of a hint.
    centre_pull: float = 0.1
    guess_pull: float = 0.3
    related_pull: float = 0.7

    offset: float = 2.0  # the median c of the output warp log(y - min + c), in median gaps above the minimum
    offset_spread: float = 1.5
    members: int = 3
    diversity: float = 1.0  # how far the members' priors are shifted from each other
    rough: bool = False
    coupling: float = 0.3
    discrete_noise: float = 1.0
    temper: float = 1.0
    sums: bool = True
    mean_sum: bool = True
