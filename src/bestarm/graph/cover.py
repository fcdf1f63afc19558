"""Nested groups of close arms, and how far an arm's mean can lie from a group's.

A cover is fixed by the graph alone. Its unit is the *cell*: arms that lie in the same groups and share
their bounds. A small graph has a cell per arm and a large one a few per cluster, so the certificate never
walks over arms. Bounds are for an assumption of 1: multiply them by `smoothness` or `max_step`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from bestarm.runtime.arrays import Bools, Floats, Ints, ranks_in_runs

# "resistance" is √r(i, j), for `smoothness`. "path" is the sum of 1/weight along a path, for `max_step`.
Metric = Literal["resistance", "path"]

# (level, cells (m,), pulls (m,)) of m distinct arms gives the bias (C,) of every cell against its group at
# that level, where each group's mean is weighted by those pulls. Cells with no group or no pull may get
# anything but NaN.
Bias = Callable[[int, Ints, Floats], Floats]


@dataclass(frozen=True)
class Cells:
    """A partition of the arms. Cell c holds `order[start[c]:start[c + 1]]`, and is never empty.

    `order` (n,) and `of_arm` (n,) may be memory-mapped. Both are None if cells are runs of positions.
    """

    start: Ints
    order: Ints | None = None
    of_arm: Ints | None = None

    def __len__(self) -> int:
        return len(self.start) - 1

    @cached_property
    def size(self) -> Ints:
        return np.diff(self.start)

    def holding(self, arms: Ints) -> Ints:
        if self.of_arm is None:
            return np.searchsorted(self.start, arms, side="right") - 1
        return np.asarray(self.of_arm[arms], np.int64)

    def members(self, cells: Ints) -> Ints:
        sizes = self.size[cells]
        return self.member(np.repeat(cells, sizes), ranks_in_runs(sizes))

    def member(self, cells: Ints, rank: Ints) -> Ints:
        place = self.start[cells] + rank
        return place if self.order is None else np.asarray(self.order[place], np.int64)


@dataclass(frozen=True, kw_only=True)
class Cover:
    """Groups whose bounds go through a centre.

    groups (D, C): each cell's group at each level, or -1. Level 0 is the coarsest, groups nest, their ids
        run from 0 over all levels together, and a cell with no group at one level has none below it.
        A group lies within one component and has at least two arms.
    radius (D, C): a true upper bound on the distance, in the metric, from any arm of the cell to one point
        that the whole group shares, its centre. Finite everywhere, and ignored where there is no group.
    pooled (D, C): the cells whose pulls enter the group's mean, at least one per group. None means all.
        Pooling only the cells near the centre shrinks the bias of every member.
    failure: the chance that a randomised bound is too small. The certificate takes it out of δ.
    """

    cells: Cells
    groups: Ints
    radius: Floats
    pooled: Bools | None = None
    failure: float = 0.0
    has_exact_distances: ClassVar[bool] = False

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def group_sums(self, level: int, cells: Ints, weights: Floats) -> Floats:
        """Each cell's (C,) total of `weights` over those of `cells` that share its group."""
        groups = self.groups[level] + 1
        totals: Floats = np.bincount(groups[cells], weights, self.n_groups + 1)[groups]
        return totals

    def new_bias(self) -> Bias:
        """A function for one study: it may remember its last arguments to save work."""

        def bias(level: int, cells: Ints, pulls: Floats) -> Floats:
            radius = self.radius[level]
            total = np.maximum(self.group_sums(level, cells, pulls), 1)
            return self._via_centre(radius, self.group_sums(level, cells, pulls * radius[cells]) / total)

        return bias

    def distance(self, cell: int, others: Ints) -> Floats:
        """A bound (m,) on the distance from any arm of `cell` to any other arm in each of `others` (m,)."""
        own = self.groups[:, cell, None]
        shared = (self.groups[:, others] == own) & (own >= 0)
        through_centre = self._via_centre(self.radius[:, others].astype(float), self.radius[:, cell, None])
        nearest: Floats = np.where(shared, through_centre, np.inf).min(axis=0, initial=np.inf)
        return nearest

    def _via_centre(self, one: Floats, other: Floats) -> Floats:
        """A bound on the distance between two points that lie this far from the centre."""
        return one + other


def no_groups(n_arms: int) -> Cover:
    return Cover(
        cells=Cells(np.array([0, n_arms])), groups=np.empty((0, 1), np.int32), radius=np.empty((0, 1))
    )
