"""Upper and lower bounds on every arm's mean, from its own results and from those of its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bestarm.graph.cover import Bias
from bestarm.observations import Ledger, Status, Tally
from bestarm.rules.assumption import Assumption
from bestarm.rules.layers import Layers
from bestarm.rules.levels import interruption_prices
from bestarm.rules.widths import Noise, Sample
from bestarm.runtime.arrays import Floats, Ints

# Pooled means round by far less than this share of their size.
_MEAN_ROUNDING = 1e-13


@dataclass(frozen=True)
class Claim:
    """An assumption in force, with its bounds in the units of the values and over its cover's cells.

    `level_in_doubt` is the coarsest level whose estimated spread may yet turn out to be none.
    """

    assumption: Assumption
    bias: Bias
    distance: Callable[[int, Ints], Floats]
    level_in_doubt: int | None = None


@dataclass(frozen=True)
class Intervals:
    """Bounds on the means of some pools, before any bias."""

    counts: Floats
    means: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Bounds:
    """A *unit* is a slot, or after the slots, all the arms of one cell that have no slot.

    `cell` (T + C,) is each unit's cell and `own` (T,) is by slot. `group` and `bias` are (D, C).
    """

    cell: Ints
    own: Intervals
    group: Intervals
    bias: Floats
    claims: Sequence[Claim]

    @property
    def n_slots(self) -> int:
        return len(self.own.counts)

    @cached_property
    def group_upper(self) -> Floats:
        return self.group.upper + self.bias

    @cached_property
    def upper(self) -> Floats:
        """By unit."""
        upper: Floats = self.group_upper.min(axis=0, initial=np.inf)[self.cell]
        np.minimum(upper[: self.n_slots], self.own.upper, out=upper[: self.n_slots])
        return upper

    @cached_property
    def lower(self) -> Floats:
        """By slot."""
        by_cell = (self.group.lower - self.bias).max(axis=0, initial=-np.inf)
        lower: Floats = np.maximum(by_cell[self.cell[: self.n_slots]], self.own.lower)
        return lower

    def distance(self, cell: int, others: Ints) -> Floats:
        """How far apart the assumptions let two arms' means lie, before any pull."""
        nearest = np.full(len(others), np.inf)
        for claim in self.claims:
            to_own = claim.assumption.to_own
            nearest = np.fmin(nearest, claim.distance(int(to_own(np.array([cell]))[0]), to_own(others)))
        return nearest


def scaled(values: Floats, scale: float) -> Floats:
    """Infinity stays infinite even at a scale of 0: nothing is known between components."""
    return values * scale if scale else np.where(np.isinf(values), np.inf, 0.0)


def stated_claim(assumption: Assumption) -> Claim:
    cover, scale = assumption.cover, assumption.scale
    assert scale is not None
    bias = cover.new_bias()
    return Claim(
        assumption,
        lambda level, cells, pulls: scaled(bias(level, cells, pulls), scale),
        lambda cell, others: scaled(cover.distance(cell, others), scale),
    )


def arm_sample(tally: Tally) -> Sample:
    variances = np.where(tally.rows == tally.counts, tally.scatter / np.maximum(tally.counts, 1), np.nan)
    return Sample(tally.counts, tally.means, variances, tally.lost)


def _pooled_sample(arms: Sample, pool: Ints, size: int, with_variance: bool) -> Floats:
    """The fields of a Sample (4, size), where each slot adds to its `pool`."""
    sample = np.zeros((4, size))
    sample[0] = np.bincount(pool, arms.counts, size)
    counts = np.maximum(sample[0], 1)
    sample[1] = np.bincount(pool, arms.counts * arms.means, size) / counts
    if with_variance:
        sample[2] = np.bincount(
            pool, arms.counts * (arms.variances + (arms.means - sample[1][pool]) ** 2), size
        )
        sample[2] /= counts
        sample[3] = np.bincount(pool, arms.lost, size)
    return sample


def find_bounds(
    layers: Layers, ledger: Ledger, cell: Ints, claims: Sequence[Claim], tally_for: Callable[[Ints], Tally]
) -> Bounds:
    """`tally_for(pool of each slot)` gives the results that those pools may use."""
    log, settings, noise = ledger.log, layers.settings, Noise.stated(layers.settings)
    n_slots = len(ledger.arms)
    slot_cell, slots = cell[:n_slots], np.arange(n_slots)
    priced = log.totals[Status.INTERRUPTED] > 0 and not settings.random_losses

    own_tally = tally_for(slots)
    own = arm_sample(own_tally)
    own_levels = layers.levels.joint_of_slots(slot_cell, len(log.draw))
    own_price = interruption_prices(ledger, slots, n_slots) if priced else 0.0

    # Rows of dropped assumptions and cells without a group keep a count of 0, and so bound nothing.
    pooled, bias = np.zeros((4, *layers.groups.shape)), np.zeros(layers.groups.shape)
    group_price = np.zeros(layers.groups.shape) if priced else 0.0
    for claim in claims:
        assumption = claim.assumption
        own_cell = assumption.to_own(slot_cell)
        for level, row in enumerate(range(assumption.rows.start, assumption.rows.stop)):
            groups = layers.groups[row] + 1
            pool = np.where(layers.pooled[row], groups, 0)[slot_cell]
            tally = tally_for(pool)
            arms = own if tally is own_tally else arm_sample(tally)
            sample = _pooled_sample(arms, pool, layers.n_groups + 1, noise.ends is not None)
            sample[:, 0] = 0
            pooled[:, row] = sample[:, groups]
            bias[row] = assumption.to_stack(
                claim.bias(level, own_cell, (arms.counts + arms.lost) * (pool > 0))
            )
            if isinstance(group_price, np.ndarray):
                group_price[row] = interruption_prices(ledger, pool, layers.n_groups + 1)[groups]
    group = Sample(*pooled)
    # An overflow must bound nothing: a NaN would compare as ruled out.
    bias = np.where(np.isnan(bias), np.inf, bias + _MEAN_ROUNDING * np.abs(group.means))

    # Once arms are excluded by their results, the best arm left is no longer fixed in advance.
    if log.excluded_after_results:
        upper_levels, own_upper_levels = layers.levels.joint_of_groups, own_levels
    else:
        upper_levels, own_upper_levels = layers.levels.upper_of_groups, layers.levels.upper_of_arms[slot_cell]

    def intervals(sample: Sample, lower: Floats, upper: Floats, price: Floats | float) -> Intervals:
        return Intervals(
            sample.counts + sample.lost,
            sample.means,
            np.fmax(noise.bound(sample, lower + price, -1), -np.inf),
            np.fmin(noise.bound(sample, upper + price, 1), np.inf),
        )

    return Bounds(
        cell,
        intervals(own, own_levels, own_upper_levels, own_price),
        intervals(group, layers.levels.joint_of_groups, upper_levels, group_price),
        bias,
        claims,
    )


def without_noise(bounds: Bounds, found: Bounds, ends: tuple[float, float]) -> Bounds:
    """Where `bounds` would end up if values went on being lost at the same rate. `found` leaves those out."""

    def limit(whole: Intervals, kept: Intervals) -> Intervals:
        lost_share, seen = 1 - kept.counts / np.maximum(whole.counts, 1), whole.counts > 0
        lower, upper = (whole.means + lost_share * (end - whole.means) for end in ends)
        return replace(whole, lower=np.where(seen, lower, -np.inf), upper=np.where(seen, upper, np.inf))

    return replace(bounds, own=limit(bounds.own, found.own), group=limit(bounds.group, found.group))
