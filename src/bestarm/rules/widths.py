"""Bounds on a mean that hold at every sample size at once, whichever arms the pulls came from.

Each is one-sided, at a level ln(1/α). docs/guarantee.md has the proofs.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from bestarm.runtime.arrays import Floats
from bestarm.settings import Settings

_PRIOR_PULLS = np.array([0.25, 4, 64, 1024])[:, None]
# The boundary rises with both the count and the level, so a table that rounds both up is safe.
_COUNT_STEP, _LEVEL_STEP = 0.01, 0.0625
_TABLE_COUNTS = np.exp(_COUNT_STEP * np.arange(4100))


@cache
def _boundary_row(step: int) -> Floats:
    """The s at which the mean over n₀ of √(n₀/(N + n₀))·(2·exp(s²/2(N + n₀)) − 1) reaches 1/α."""
    rate = 0.5 / (_TABLE_COUNTS + _PRIOR_PULLS)
    weight = np.sqrt(2 * rate * _PRIOR_PULLS) / len(_PRIOR_PULLS)
    target = np.logaddexp(step * _LEVEL_STEP, np.log(weight.sum(axis=0)))
    log_weight = np.log(2 * weight) - target
    # Start where one term alone is enough. On a convex function Newton's steps then never cross the root.
    squared = (-log_weight / rate).min(axis=0)
    for _ in range(3):
        terms = np.exp(log_weight + rate * squared)
        total = terms.sum(axis=0)
        squared -= np.log(total) * total / (rate * terms).sum(axis=0)
    row: Floats = np.sqrt(squared)
    return row


@lru_cache(maxsize=16)
def _boundary_rows(*steps: int) -> Floats:
    return np.stack([_boundary_row(step) for step in steps])


def gaussian_radius(counts: Floats, levels: Floats | float) -> Floats:
    """u(N, α) for noise of scale 1 and counts of at least 1."""
    column = np.ceil(np.log(counts) / _COUNT_STEP).astype(np.intp)
    steps = np.ceil(np.asarray(levels) / _LEVEL_STEP).astype(np.intp)
    if not steps.size or not column.size:
        return np.zeros(counts.shape)
    lowest, highest = int(steps.min()), int(steps.max())
    if lowest == highest:
        return _boundary_row(lowest)[column] / counts
    used = np.flatnonzero(np.bincount((steps - lowest).ravel()))
    radius: Floats = _boundary_rows(*(used + lowest).tolist())[np.searchsorted(used, steps - lowest), column]
    return radius / counts


_BETS = 2.0 ** np.arange(3, -7.1, -2 / 3)[:, None]
_SMALL_BETS = np.concatenate([[0.9, 0.75], 2.0 ** np.arange(-1, -7.1, -1)])[:, None]
_CENTRES = 32
_BERNSTEIN_SHARE = 0.05


def unit_lower_bound(counts: Floats, means: Floats, variances: Floats, levels: Floats) -> Floats:
    """For values in [0, 1]: the better of a sub-Bernoulli and an empirical Bernstein bound. All (m,)."""
    level = levels + np.log(len(_BETS) / (1 - _BERNSTEIN_SHARE))
    gain = _BETS * counts * means - level
    # The best single bet is enough. From there Newton's steps on the mixture, which is convex, stay safe.
    bound = np.maximum((np.expm1(gain / counts) / np.expm1(_BETS)).max(axis=0), 0)
    for _ in range(2):
        growth = 1 + bound * np.expm1(_BETS)
        terms = np.exp(np.minimum(gain - counts * np.log(growth), 50))
        total = terms.sum(axis=0)
        slope = counts * (terms * np.expm1(_BETS) / growth).sum(axis=0)
        bound += np.log(np.maximum(total, 1)) * total / np.maximum(slope, 1e-300)

    level = levels + np.log(len(_SMALL_BETS) * (_CENTRES + 1) / _BERNSTEIN_SHARE)
    # Fan's inequality holds about any fixed centre, so every centre on a grid takes a share of α.
    about_centre = variances + (means - np.round(means * _CENTRES) / _CENTRES) ** 2
    cost = ((-np.log1p(-_SMALL_BETS) - _SMALL_BETS) * about_centre + level / counts) / _SMALL_BETS
    best: Floats = np.maximum(bound, means - cost.min(axis=0))
    return best


@dataclass(frozen=True)
class Sample:
    """The results of some pools of pulls. `variances` is NaN where it is unknown."""

    counts: Floats
    means: Floats
    variances: Floats
    lost: Floats


@dataclass(frozen=True)
class Noise:
    """What the user stated of the noise: a scale, a range of (signed) values, or both."""

    scale: float | None
    ends: tuple[float, float] | None

    @classmethod
    def stated(cls, settings: Settings) -> "Noise":
        return cls(settings.noise, None if settings.noise == 0 else settings.signed_range)

    def bound(self, sample: Sample, levels: Floats, side: int) -> Floats:
        """An upper (side 1) or lower (side -1) bound on the mean of each pool's pulled arms' means."""
        total = sample.counts + sample.lost
        if self.ends is None:
            assert self.scale is not None
            radius = self.scale * gaussian_radius(np.maximum(total, 1), levels)
            return np.where(total > 0, sample.means + side * radius, side * np.inf)

        low, high = self.ends
        seen = np.flatnonzero(total)
        pulls, level = total.ravel()[seen], np.broadcast_to(levels, total.shape).ravel()[seen]
        worst = high if side > 0 else low
        # On a scale from 0 at the worst end, where lost values count, to 1 at the other.
        means = np.clip(
            (sample.counts * side * (worst - sample.means)).ravel()[seen] / (high - low) / pulls, 0, 1
        )
        variances = np.where(sample.lost > 0, np.nan, sample.variances).ravel()[seen] / (high - low) ** 2
        variances = np.fmin(variances, means * (1 - means))
        if self.scale is not None:
            level = level + np.log(2)
        clear = np.empty(len(seen))
        for start in range(0, len(seen), 2048):
            part = slice(start, start + 2048)
            clear[part] = unit_lower_bound(pulls[part], means[part], variances[part], level[part])
        if self.scale is not None:
            clear = np.maximum(clear, means - self.scale / (high - low) * gaussian_radius(pulls, level))
        bound = np.full(total.size, side * np.inf)
        bound[seen] = worst - side * clear * (high - low)
        return bound.reshape(total.shape)
