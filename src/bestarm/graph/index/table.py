"""The table of cells: merging its rows, dropping groups that gain little, and choosing what to pool."""

from dataclasses import dataclass

import numpy as np

from bestarm.runtime.arrays import Bools, Floats, Ints, offsets

# A group is kept if its mean radius is at most this share of that of the group around it.
SHRINK = 0.6
FINEST_BAND = 1.03
# A core has enough arms for the assumption's tests to compare, and a radius that hardly adds to the bias.
_CORE_ARMS, _CORE_RADIUS, _WIDEST_CORE = 8, 0.25, 0.5
# From fine to coarse: the ratio of radii within a band, and the share of the median under which all is one.
_BANDINGS = (
    (FINEST_BAND, 0.25),
    (1.06, 0.25),
    (1.12, 0.5),
    (1.12, 1.0),
    (1.3, 1.0),
    (2.0, 1.0),
    (1e9, 1.0),
    (np.inf, 1.0),
)
_SPARE_CELLS, _MOST_SPARE_CELLS = 500, 4000


@dataclass(frozen=True)
class Table:
    """`groups` (D, C) and `radius` (D, C) as in a cover, and each cell's `size` (C,).

    Until `pruned`, each level numbers its own groups, and a level may be -1 above one that is not.
    """

    groups: Ints
    radius: Floats
    size: Ints

    def merged(self, bands: Ints) -> tuple["Table", Ints]:
        """One row for the cells that share their groups and `bands` (any, C), and each cell's new row."""
        # Bands only steer the merging, and the radii are maxima, so a collision of this hash does no harm.
        mixed = np.zeros(len(self.size), np.int64)
        for band in bands:
            mixed = (mixed * 1_000_003 + band) & 0x7FFFFFFF
        leaf, first = np.zeros(len(self.size), np.int64), 1
        for groups in self.groups:
            leaf = np.where(groups >= 0, groups + np.int64(first), leaf)
            first += int(groups.max()) + 1
        distinct, row = np.unique(leaf << 31 | mixed, return_inverse=True)
        example, radius = np.empty(len(distinct), np.int64), np.zeros((len(self.radius), len(distinct)))
        example[row] = np.arange(len(row))
        for widest, own in zip(radius, self.radius, strict=True):
            np.maximum.at(widest, row, own)
        return Table(self.groups[:, example], radius, np.bincount(row, self.size).astype(np.int64)), row

    def pruned(self) -> "Table":
        """Without groups of one arm or little gain. The rest move up, and are numbered over all levels."""
        groups, radius = np.full(self.groups.shape, -1, np.int32), np.zeros(self.radius.shape)
        depth, above, n_groups = np.zeros(len(self.size), np.int64), np.full(len(self.size), np.inf), 0
        for label, own in zip(self.groups + 1, self.radius, strict=True):
            arms = np.bincount(label, self.size)
            mean, outer = (
                np.bincount(label, self.size * each) / np.maximum(arms, 1) for each in (own, above)
            )
            kept = (arms > 1) & (mean <= SHRINK * outer)
            kept[0] = False
            cells = np.flatnonzero(kept[label])
            groups[depth[cells], cells] = (np.cumsum(kept) - 1 + n_groups)[label[cells]]
            radius[depth[cells], cells] = own[cells]
            # Arms near a group's centre still carry the bias of all that it pools.
            above[cells] = np.maximum(own, mean[label])[cells]
            depth[cells] += 1
            n_groups += int(kept.sum())
        return Table(groups[: depth.max()], radius[: depth.max()], self.size)

    def _radius_at(self, level: int, arms: Floats | int | None = None) -> Floats:
        """By cell: the radius within which its group has that many `arms`, by default half of them."""
        label = self.groups[level] + 1
        totals = np.bincount(label, self.size).astype(np.int64)
        order = np.lexsort((self.radius[level], label))
        wanted = (totals + 1) // 2 if arms is None else np.minimum(arms, totals)
        reached = np.searchsorted(np.cumsum(self.size[order]), offsets(totals)[:-1] + wanted)
        radius: Floats = self.radius[level, order[reached]][label]
        return radius

    def cores(self) -> Bools:
        """(D, C): the cells near the centre where a few arms are far nearer than most, and otherwise all."""
        pooled = np.ones(self.groups.shape, bool)
        for level, radius in enumerate(self.radius):
            typical = self._radius_at(level)
            limit = np.maximum(self._radius_at(level, _CORE_ARMS), _CORE_RADIUS * typical)
            pooled[level] = (radius <= limit) | (limit > _WIDEST_CORE * typical)
        return pooled

    def banded(self, pooled: Bools) -> tuple["Table", Ints]:
        """In the finest bands of radius that leave few cells. Pooled cells never merge with others."""
        n_groups = int(self.groups.max()) + 1
        allowed = n_groups + min(_SPARE_CELLS + 2 * n_groups, _MOST_SPARE_CELLS)
        typical = np.stack([self._radius_at(level) for level in range(len(self.groups))])
        relative = self.radius / np.maximum(typical, 1e-100)
        for ratio, floor in _BANDINGS:
            table, row = self.merged(2 * bands_of(np.maximum(relative, floor), ratio) + pooled)
            if len(table.size) <= allowed:
                break
        return table, row


def bands_of(radius: Floats, ratio: float) -> Ints:
    bands: Ints = np.ceil(np.log(np.maximum(radius, 1e-300)) / np.log(ratio)).astype(np.int32)
    return bands


def stacked(tables: list[Table]) -> Table:
    """The tables of separate blocks as one. Level 0 keeps its numbers, which all blocks share."""
    depth, ends = max(len(table.groups) for table in tables), offsets(np.array([len(t.size) for t in tables]))
    groups, radius = np.full((depth, ends[-1]), -1, np.int32), np.zeros((depth, ends[-1]))
    first = np.zeros((depth, 1), np.int32)
    for table, low, high in zip(tables, ends, ends[1:], strict=False):
        own = len(table.groups)
        groups[:own, low:high] = np.where(table.groups >= 0, table.groups + first[:own], -1)
        radius[:own, low:high] = table.radius
        first[1:own] += table.groups[1:].max(axis=1, keepdims=True) + 1
    return Table(groups, radius, np.concatenate([table.size for table in tables]))
