"""Spreads points evenly over the constraints' region by hit-and-run (Smith, 1984), one chain for each row.

A chain moves along a direction in which one variable changes, and as few others as the equations need. For fractions
with one sum, that shares out anew what two of them hold together. Where variables have grids, it moves by whole steps.
"""

import math
from fractions import Fraction

import attrs
import numpy as np

from cenas_core.problem.linear.system import Bounded, System
from cenas_core.problem.variables import Array

BASES = 30  # choices of which entries follow the others
MOVES_PER_VARIABLE = 15
MAX_MOVES = 3000
NOISE = 1e-9


@attrs.frozen(eq=False)
class Directions:
    """A row for each direction, with the entries that it changes. The first of them rises, and the others follow."""

    columns: Array
    rates: Array  # 0 where a row is padded
    whole: Array  # a mask of the directions along which only whole multiples keep to the grids


def directions(system: System, movable: Array) -> Directions | None:
    """The directions that change only the masked entries, or None if there are none."""
    rng = np.random.default_rng(0)
    is_total = np.arange(len(movable)) >= system.n_variables
    width = np.where(movable, system.high - system.low, 0)
    found = {}
    for basis in range(BASES):
        # Totals that follow let a variable move alone. Totals that lead give the directions along a thin region.
        priority = np.exp(3 * rng.standard_normal(len(movable))) * np.where(is_total, (1e6, 1, 1e-6)[basis % 3], 1)
        followers, reduced = _eliminate(system.E * width, priority)
        for leader in np.setdiff1d(np.flatnonzero(movable), followers):
            involved = abs(reduced[:, leader]) > NOISE
            columns = np.append(leader, followers[involved])
            rates = np.append(1, -reduced[involved, leader]) * width[columns]
            found[leader, frozenset(columns)] = columns, rates
    scaled = [(columns, _in_whole_steps(rates, system.step[columns])) for columns, rates in found.values()]
    usable = [(columns, rates) for columns, rates in scaled if rates is not None]
    if not usable:
        return None
    size = max(len(columns) for columns, _ in usable)
    columns = np.array([np.pad(columns, (0, size - len(columns)), "edge") for columns, _ in usable])
    rates = np.array([np.pad(rates, (0, size - len(rates))) for _, rates in usable])
    return Directions(columns, rates, (system.step[columns] > 0).any(axis=1))


def _eliminate(E: Array, priority: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination that prefers pivots of high priority. Returns their columns, and their rows."""
    largest = abs(E).max(axis=1, keepdims=True)
    E = E / np.where(largest > 0, largest, 1)
    pivots = {}
    for i in range(len(E)):
        if (candidates := abs(E[i]) > NOISE).any():
            pivots[i] = j = int((priority * candidates).argmax())
            row = E[i] / E[i, j]
            E -= np.outer(E[:, j], row)
            E[i] = row
    return np.array(list(pivots.values()), int), E[list(pivots)]


def _in_whole_steps(rates: Array, steps: Array) -> Array | None:
    """The shortest multiple that changes each variable with a grid by whole steps, if a short one does."""
    counts = rates[steps > 0] / steps[steps > 0]
    if not len(counts):
        return rates
    shortest = abs(counts).min()
    ratios = [Fraction(count / shortest).limit_denominator(1000) for count in counts]
    if not np.allclose(np.array(ratios, float), counts / shortest, rtol=NOISE, atol=0):
        return None
    return rates / shortest * float(math.lcm(*(ratio.denominator for ratio in ratios)))


def walk(system: System, points: Bounded, along: Directions, rng: np.random.Generator) -> Bounded:
    """From rows that meet the constraints to rows that are uniform over them, or over their logarithms."""
    Z = points.Z.copy()
    rows = np.arange(len(Z))[:, None]
    for _ in range(min(MOVES_PER_VARIABLE * system.n_variables, MAX_MOVES)):
        picks = rng.integers(len(along.rates), size=len(Z))
        columns, rates, whole = along.columns[picks], along.rates[picks], along.whole[picks]
        z = Z[rows, columns]
        back, forth = _chord(Bounded(z, points.low[rows, columns], points.high[rows, columns]), rates, whole)
        if system.log.any():
            length = _logarithmic_move(z, rates, system.log[columns] & (rates != 0), back, forth, whole, rng)
        else:
            length = _whole_where(whole, back + (forth - back) * rng.random(len(Z)))
        np.add.at(Z, (rows, columns), length[:, None] * rates)
    return points.moved(Z.clip(points.low, points.high))


def _chord(at: Bounded, rates: Array, whole: Array) -> tuple[Array, Array]:
    """How far each row may go each way. Whole multiples get half a step more, so that the ends are as likely."""
    rates = np.where(rates == 0, np.nan, rates)
    to_low, to_high = (at.low - at.Z) / rates, (at.high - at.Z) / rates
    back = np.minimum(np.fmax.reduce(np.minimum(to_low, to_high), axis=1), 0)
    forth = np.maximum(np.fmin.reduce(np.maximum(to_low, to_high), axis=1), 0)
    half = 0.5 - NOISE
    return np.where(whole, np.ceil(back - 1e-6) - half, back), np.where(whole, np.floor(forth + 1e-6) + half, forth)


def _whole_where(whole: Array, length: Array) -> Array:
    return np.where(whole, np.rint(length), length)


def _logarithmic_move(
    z: Array, rates: Array, log: Array, back: Array, forth: Array, whole: Array, rng: np.random.Generator
) -> Array:
    """A Metropolis-Hastings move towards the density 1 / value for each entry on a logarithmic scale.

    The leading entry is proposed from its own density, so only those that follow decide whether to accept.
    """
    share = rng.random(len(z))
    length = back + (forth - back) * share
    leads = log[:, 0]
    value, rate = z[leads, 0], rates[leads, 0]
    lowest = value + back[leads] * rate
    lowest = np.maximum(lowest, (lowest + whole[leads] * rate / 2) / 2).clip(min=1e-15 * value)  # stays above 0
    highest = value + forth[leads] * rate
    length[leads] = (lowest * (highest / lowest) ** share[leads] - value) / rate
    length = _whole_where(whole, length)
    after = z + length[:, None] * rates
    odds = np.divide(z, after, out=np.ones_like(z), where=log & (after > 0))[:, 1:].prod(axis=1)
    return np.where((rng.random(len(z)) < odds) & ((after > 0) | ~log).all(axis=1), length, 0)
