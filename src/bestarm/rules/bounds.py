"""Upper and lower bounds on every arm's mean, from its own results and from those of its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bestarm.graph.cover import Bias
from bestarm.observations import Ledger, Status, Tally
from bestarm.rules.layers import UNINTERRUPTED_SHARE, Assumption, Layers
from bestarm.rules.widths import Noise, Sample
from bestarm.runtime.arrays import Bools, Floats, Ints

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


def interruption_prices(ledger: Ledger, pool_of_slot: Ints, size: int) -> Floats:
    """What each pool adds to its levels for skipping interrupted tickets, however their values lay.

    It is a union bound over every set of runs of tickets that could have been skipped.
    """
    tickets = ledger.log.having(Status.INTERRUPTED)
    is_first = np.diff(tickets, prepend=-2) > 1
    run = np.cumsum(is_first) - 1
    # A start t and a length l weigh (t + 1)^-1.25 / 4.6 and l^-1.25 / 4.6, and each further run a half.
    run_price = 1.25 * np.log((tickets[is_first] + 1.0) * np.bincount(run)) + np.log(2 * 4.6**2)
    pools, runs = np.unique(np.stack([pool_of_slot[ledger.slots(tickets)], run]), axis=1)
    prices = np.bincount(pools, run_price[runs], size)
    return np.where(prices > 0, prices + np.log(UNINTERRUPTED_SHARE / (1 - UNINTERRUPTED_SHARE)), 0)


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
    own_levels = layers.arm_levels(slot_cell, len(log.draw))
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
        upper_levels, own_upper_levels = layers.group_levels, own_levels
    else:
        upper_levels, own_upper_levels = layers.upper_levels[0], layers.upper_levels[1][slot_cell]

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
        intervals(group, layers.group_levels, upper_levels, group_price),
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


@dataclass(frozen=True)
class Contest:
    """How an answer stands against its rivals.

    `gap` is by how much an arm outside the answer may still beat one inside it. `live` (units) marks the
    rivals that may do so by more than the tolerance, and `unsafe` (k,) the members that they may beat.
    """

    answer: Ints
    gap: float
    live: Bools
    unsafe: Bools


def contest(bounds: Bounds, answer: Ints, rivals: Bools, tolerance: float) -> Contest:
    """Apply the stopping rule to the slots `answer`: min(Uᵢ − Lₐ, d(i, a)) ≤ ζ for every rival i."""
    live, unsafe = np.zeros(len(rivals), bool), np.zeros(len(answer), bool)
    lower = bounds.lower[answer]
    reach = rivals & (bounds.upper > lower.min())
    reach[answer] = False
    units, gap = np.flatnonzero(reach), 0.0
    if not len(units):
        return Contest(answer, gap, live, unsafe)
    upper, rival_cells, cells = bounds.upper[units], bounds.cell[units], bounds.cell[answer]
    for cell in set(cells.tolist()):
        members = cells == cell
        apart = bounds.distance(cell, rival_cells)
        margin = np.minimum(upper - lower[members].min(), apart)
        gap = max(gap, float(margin.max()))
        beats = margin > tolerance
        live[units[beats]] = True
        if np.count_nonzero(beats):
            unsafe[members] = upper[beats].max() - lower[members] > tolerance
    return Contest(answer, gap, live, unsafe)
