"""From a matrix to a cover: all distances within each component, then nested groups."""

import numpy as np

from bestarm.graph.cover import Cells, Metric
from bestarm.graph.exact import kernels
from bestarm.graph.exact.cover import SUM_ERROR, ExactCover
from bestarm.graph.exact.nesting import MAX_LEVELS, nest
from bestarm.graph.exact.pairs import all_pairs, fill_path_lengths, fill_resistances, tamed
from bestarm.graph.structure import Adjacency
from bestarm.linalg.laplacian import components
from bestarm.runtime.arrays import Bools, Floats, Ints, offsets, ranks_in_runs
from bestarm.runtime.progress import progress_bar

MAX_PAIRS = 105_000_000
# With a cell per arm, each round of a study walks over all arms.
MAX_ARMS = 300_000
_SMALLEST_NESTED = 6
_MOST_NESTED = 5000
_BAR_FROM = 10**7


def exact_cover(adjacency: Adjacency, metric: Metric) -> ExactCover | None:
    """None if the graph is too large."""
    n_arms, squared = adjacency.shape[0], metric == "resistance"
    if n_arms > MAX_ARMS:
        return None
    adjacency = tamed(adjacency.astype(float), squared)
    component = components(adjacency)
    sizes = np.bincount(component)
    if (n_pairs := (sizes**2).sum()) > MAX_PAIRS:
        return None
    order, sizes = np.lexsort((component, -sizes[component])), -np.sort(-sizes)
    with progress_bar("Finding groups", None, show=None if n_pairs > _BAR_FROM else False):
        pairs, errors = all_pairs(adjacency, order, sizes, fill_resistances if squared else fill_path_lengths)
        usable = np.isfinite(errors)
        groups, widest = _find_groups(pairs, order, sizes, usable, squared)
    error = np.repeat(np.where(usable, errors, 0), sizes) + SUM_ERROR
    diameter = widest * (1 + error)
    block_start = np.repeat(offsets(sizes**2)[:-1] - offsets(sizes)[:-1], sizes)
    return ExactCover(
        cells=Cells(np.arange(n_arms + 1), order, np.argsort(order)),
        groups=groups,
        radius=(np.sqrt(diameter) if squared else diameter) / 2,
        pairs=pairs,
        row_start=block_start + ranks_in_runs(sizes) * np.repeat(sizes, sizes),
        error=error,
        squared=squared,
    )


def _find_groups(
    pairs: Floats, order: Ints, sizes: Ints, usable: Bools, squared: bool
) -> tuple[Ints, Floats]:
    """Each arm's group at each level (D, n), and the largest of `pairs` in that group.

    `pairs` and `order` are rearranged within each component, so that every group is a run.
    """
    first, block_start = offsets(sizes), offsets(sizes**2)
    groups, widest = np.full((MAX_LEVELS, len(order)), -1), np.zeros((MAX_LEVELS, len(order)))
    groups[0] = np.repeat(np.where(usable, np.cumsum(usable) - 1, -1), sizes)
    widest[0] = np.repeat(np.where(usable, np.maximum.reduceat(pairs, block_start[:-1]), 0), sizes)
    n_groups = int(usable.sum())
    for number in np.flatnonzero(usable & (sizes >= _SMALLEST_NESTED))[:_MOST_NESTED]:
        block = pairs[block_start[number] : block_start[number + 1]].reshape(sizes[number], -1)
        within, runs = nest(block, squared)
        kernels.reorder(block, within)
        start = first[number]
        order[start : first[number + 1]] = order[start + within]
        for level, low, high in runs:
            groups[level, start + low : start + high] = n_groups
            widest[level, start + low : start + high] = block[low:high, low:high].max()
            n_groups += 1
    depth = max(1, int((groups >= 0).any(axis=1).sum()))
    return groups[:depth], widest[:depth]
