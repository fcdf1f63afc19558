"""`smoothness="auto"`: an estimate of how far means spread within groups. Nothing here is proved."""

from dataclasses import dataclass

import numpy as np

from bestarm.observations import Tally
from bestarm.rules.assumption import Assumption
from bestarm.rules.bounds import Claim
from bestarm.rules.verdict import Check
from bestarm.runtime.arrays import Floats, Ints

# Telling a spread of under this many σ from none would cost more than all the rest of a study.
_NEGLIGIBLE = 0.23
# Past this many pulls of an arm, more say little about the spread between arms.
SATURATION = 50
_ENOUGH_ARMS = 12
_FEWEST_ARMS = 4
_STATED_REPEATS = 5


@dataclass(frozen=True)
class Spread:
    """The variance of means within the groups of one level, by the method of moments.

    `error` is its standard error if there is no spread, and `freedom` the effective number of arms.
    """

    variance: float
    error: float
    freedom: float
    sigma: float

    @property
    def estimate(self) -> float:
        return float(np.sqrt(max(self.variance, 0)))

    @property
    def interval(self) -> tuple[float, float]:
        if self.freedom < _FEWEST_ARMS:
            return 0.0, np.inf
        # Few arms make a large spread uncertain too, and so does the sampler's liking for the best ones.
        factor = np.exp(2 * np.sqrt(2 / self.freedom + 0.03))
        low = (self.variance - 2 * self.error) / factor
        high = (max(self.variance, 0) + 2 * self.error) * factor
        return float(np.sqrt(max(low, 0))), float(np.sqrt(high))

    @property
    def assumed(self) -> float:
        """The interval's upper end, or 0 if the interval holds 0 and only negligible spreads."""
        low, high = self.interval
        if self.freedom >= _ENOUGH_ARMS and low == 0 and high <= _NEGLIGIBLE * self.sigma:
            return 0.0
        # A finite start makes the sampler repeat arms, without which no evidence would come.
        return self.sigma if self.sigma and self.freedom < _FEWEST_ARMS else high

    @property
    def is_in_doubt(self) -> bool:
        """Whether a spread is assumed that more results may yet show to be none."""
        return self.assumed > 0 and self.interval[0] == 0


def estimate_spreads(assumption: Assumption, tally: Tally, cells: Ints, sigma: float) -> list[Spread]:
    """One for each level of the cover."""
    spreads = []
    for level_groups in assumption.cover.groups[:, assumption.to_own(cells)]:
        slots = np.flatnonzero((level_groups >= 0) & (tally.counts > 0))
        groups, counts, means = level_groups[slots], tally.counts[slots], tally.means[slots]
        # Weights near N² make this a sum of products of an arm's repeats, which stopping early does not bias.
        weights = (counts / (1 + counts / SATURATION)) ** 2
        totals = np.maximum(np.bincount(groups, weights), 1e-300)
        free = 1 - weights / totals[groups]
        if not len(slots) or free.max() <= 0:
            spreads.append(Spread(0.0, np.inf, 0, sigma))
            continue
        # Repeats measure the noise better than a stated scale, which is usually too large.
        repeats = (tally.rows[slots] - 1).sum() + _STATED_REPEATS
        noise = (tally.scatter[slots].sum() + _STATED_REPEATS * sigma**2) / repeats if sigma else 0.0
        between = weights @ (means - (np.bincount(groups, weights * means) / totals)[groups]) ** 2
        total, by_chance = weights @ free, (weights / counts) @ free
        error = noise * np.sqrt(2 * (weights / counts) ** 2 @ free + 2 * by_chance**2 / repeats) / total
        freedom = total**2 / (weights**2 @ free)
        spreads.append(
            Spread(float((between - noise * by_chance) / total), float(error), float(freedom), sigma)
        )
    return spreads


def spread_multiples(assumption: Assumption) -> Floats:
    """(D, C): √(2 ln k), which the largest of a group's k normal deviations rarely passes."""
    cover = assumption.cover
    cells = np.arange(len(cover.cells))
    sizes = [
        cover.group_sums(level, cells, cover.cells.size.astype(float)) for level in range(len(cover.groups))
    ]
    multiples: Floats = np.sqrt(2 * np.log(np.maximum(np.reshape(sizes, cover.groups.shape), 8)))
    return multiples


def estimated_claim(assumption: Assumption, multiples: Floats, spreads: list[Spread]) -> Claim:
    groups = assumption.cover.groups
    bias = multiples * np.array([spread.assumed for spread in spreads])[:, None]

    def distance(cell: int, others: Ints) -> Floats:
        shared = (groups[:, others] == groups[:, cell, None]) & (groups[:, cell, None] >= 0)
        nearest: Floats = np.where(shared, 2 * bias[:, cell, None], np.inf).min(axis=0, initial=np.inf)
        return nearest

    in_doubt = next((level for level, spread in enumerate(spreads) if spread.is_in_doubt), None)
    return Claim(assumption, lambda level, cells, pulls: bias[level], distance, in_doubt)


def spread_report(assumption: Assumption, spreads: list[Spread], least: float) -> Check:
    measured = [(level, spread) for level, spread in enumerate(spreads) if spread.freedom >= _FEWEST_ARMS]
    if not measured:
        return Check(assumption.title, "untested", "Too few groups have two pulled arms.", least=least)
    parts = [
        "{:.2g} ({:.2g} to {:.2g})".format(spread.estimate, *spread.interval)
        + (f" at level {level + 1}" if len(spreads) > 1 else "")
        for level, spread in measured
    ]
    detail = (
        f"Means within groups have a standard deviation of about {', '.join(parts)}. "
        f"The least smoothness that the results allow is {least:.3g}."
    )
    finest = measured[-1][1]
    return Check(assumption.title, "estimated", detail, least, None, finest.estimate, finest.interval)
