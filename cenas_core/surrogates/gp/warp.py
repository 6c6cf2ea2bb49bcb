"""The output warp, which spreads out the best values and draws in the worst (Snelson et al., 2003)."""

import attrs
import numpy as np

from cenas_core.problem.variables import Array

OFFSETS = np.array([100, 20, 6, 2, 1, 0.5, 0.2, 0.1, 0.04])  # the first is as good as no warp


@attrs.frozen
class Warp:
    """z is log(gap + offset), standardised, where a gap is a value's distance above the least, in median gaps."""

    least: float
    unit: float
    offset: float  # infinity is no warp
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, y: Array, offset: float) -> Warp:
        gaps = y - y.min()
        warp = cls(y.min(), np.median(gaps[gaps > 0]) if gaps.any() else abs(y[0]) or 1.0, offset)
        z = warp(y)
        return attrs.evolve(warp, centre=z.mean(), scale=z.std() or 1e-9)

    def __call__(self, y: Array | float) -> Array:
        with np.errstate(over="ignore"):
            gaps = np.clip((y - np.float64(self.least)) / self.unit, -1e15, 1e15)
        warped = gaps if np.isinf(self.offset) else np.log(np.maximum(gaps + self.offset, 1e-30))
        return np.asarray((warped - self.centre) / self.scale)

    def inverse(self, z: Array) -> Array:
        warped = z * self.scale + self.centre
        gaps = warped if np.isinf(self.offset) else np.exp(np.minimum(warped, 40)) - self.offset
        return self.least + self.unit * gaps

    def slope(self, y: Array) -> Array:
        gaps = (y - self.least) / self.unit
        return 1 / (self.unit * self.scale * (np.ones(len(y)) if np.isinf(self.offset) else gaps + self.offset))


def likeliest_warp(y: Array, R: Array, median: float, spread: float) -> Warp:
    """The offset with the highest posterior under the members' whiteners R, each with the amplitude that suits it."""
    warp = Warp.of(y, np.inf)
    Z = np.log((y - warp.least)[:, None] / warp.unit + OFFSETS)
    misfit = ((R @ (Z - Z.mean(axis=0))) ** 2).sum(axis=1) + 1e-300
    log_jacobian = -Z.sum(axis=0)
    log_prior = -((np.log(OFFSETS / median) / spread) ** 2) / 2
    return Warp.of(y, OFFSETS[(log_jacobian + log_prior - len(y) / 2 * np.log(misfit).mean(axis=0)).argmax()])
