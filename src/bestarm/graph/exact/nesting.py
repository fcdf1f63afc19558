"""Nested groups within one component, from its distances."""

import numpy as np
from scipy.cluster.hierarchy import linkage

from bestarm.runtime.arrays import Floats, Ints

MAX_LEVELS = 6
SMALLEST_GROUP = 3
# Each level takes a share of δ, so a group must be at most this wide next to the one around it.
_SHRINK = 0.6


def nest(block: Floats, squared: bool) -> tuple[Ints, list[tuple[int, int, int]]]:
    """An order of the arms in which every group is a run, and (level, first, end) of those below the top."""
    size = len(block)
    # SciPy's `squareform` would first copy the whole block.
    merges = linkage(np.concatenate([row[arm + 1 :] for arm, row in enumerate(block)]), "complete")
    children = merges[:, :2].astype(int).tolist()
    widths = np.sqrt(merges[:, 2]) if squared else merges[:, 2]
    counts = [1] * size + merges[:, 3].astype(int).tolist()
    # On a long chain the levels must reach from the whole down to a few arms.
    finest = np.median(widths[merges[:, 3] >= SMALLEST_GROUP])
    shrink = min(_SHRINK, (finest / max(widths[-1], 1e-300)) ** (1 / MAX_LEVELS))
    order, groups = np.empty(size, np.int64), []
    stack = [(2 * size - 2, 0, 0, widths[-1])]
    while stack:
        node, first, level, outer_width = stack.pop()
        if node < size:
            order[first] = node
            continue
        width = widths[node - size]
        if width < shrink * outer_width and counts[node] >= SMALLEST_GROUP and level + 1 < MAX_LEVELS:
            level, outer_width = level + 1, width
            groups.append((level, first, first + counts[node]))
        left, right = children[node - size]
        stack += [(left, first, level, outer_width), (right, first + counts[left], level, outer_width)]
    return order, groups
