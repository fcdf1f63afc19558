"""A cover with a cell per arm and the exact bias."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bestarm.graph.cover import Bias, Cover
from bestarm.runtime.arrays import Floats, Ints

# Sums of distances over millions of pulls round by far less than this share.
SUM_ERROR = 1e-9


@dataclass(frozen=True, kw_only=True)
class ExactCover(Cover):
    """Every group is a run of cells. `radius` is half the group's diameter; the bias does not use it.

    pairs[row_start[i] + j] is r(i, j) if `squared`, else the path distance, for cells of one component.
    error (C,) is the relative error of those numbers.
    """

    pairs: Floats
    row_start: Ints
    error: Floats
    squared: bool
    has_exact_distances: ClassVar[bool] = True

    def new_bias(self) -> Bias:
        """Σⱼ wⱼ d(i, j) for paths; for resistances ‖eᵢ − w‖² = Σⱼ wⱼ r(i, j) − ½ Σⱼₖ wⱼwₖ r(j, k)."""
        # Here, so that reading a saved cover does not wait for Numba.
        from bestarm.graph.exact import kernels

        counted, totals = np.zeros(self.groups.shape), np.zeros(self.groups.shape)
        runs = [_runs(groups) for groups in self.groups]

        def bias(level: int, cells: Ints, pulls: Floats) -> Floats:
            now = np.bincount(cells, pulls, len(self.cells))
            change = now - counted[level]
            if change.min() < 0:
                # Start afresh: subtracting would leave rounding errors that nothing bounds.
                totals[level], change = 0, now
            changed = np.flatnonzero(change * (self.groups[level] >= 0))
            kernels.add_rows(
                totals[level], self.pairs, self.row_start, *runs[level], changed, change[changed]
            )
            counted[level] = now
            group_pulls = np.maximum(self.group_sums(level, cells, pulls), 1)
            mean_distance: Floats = totals[level] / group_pulls
            if not self.squared:
                return mean_distance * (1 + self.error)
            spread = self.group_sums(level, cells, pulls * mean_distance[cells]) / group_pulls / 2
            return np.sqrt(np.maximum(mean_distance * (1 + SUM_ERROR) - spread, 0) * (1 + self.error))

        return bias

    def distance(self, cell: int, others: Ints) -> Floats:
        component = self.groups[0, cell]
        joined = (self.groups[0, others] == component) & (component >= 0)
        apart = np.full(len(others), np.inf)
        apart[joined] = self.pairs[self.row_start[cell] + others[joined]]
        # Paths stay as they are, so that a tolerance equal to `max_step` covers one step.
        return np.sqrt(apart * (1 + self.error[cell])) if self.squared else apart


def _runs(groups: Ints) -> tuple[Ints, Ints]:
    """Where each cell's run of equal groups starts and ends."""
    edges = np.flatnonzero(np.diff(groups, prepend=-2, append=-2))
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))
