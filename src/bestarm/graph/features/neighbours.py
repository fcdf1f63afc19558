"""Edges to nearest neighbours: exact for small sets, approximate for large ones."""

from numbers import Integral
from typing import Any

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.runtime.arrays import Array, Floats, Ints
from bestarm.runtime.optional import require
from bestarm.runtime.parallel import n_cores

DEFAULT_NEIGHBOURS = 10
MAX_EXACT = 30_000
MAX_EDGES = 100_000_000
# A k-d tree is exact at any size, but quick only in few dimensions.
_MOST_TREE_DIMENSIONS = 8
_PAIRS_AT_ONCE = 2_000_000


def check_edges(n_edges: int, remedy: str) -> None:
    if n_edges > MAX_EDGES:
        raise LimitError(f"This graph would have {n_edges:,} edges, and the limit is {MAX_EDGES:,}. {remedy}")


def neighbour_count(neighbours: Any, n_arms: int) -> int:
    if neighbours is None:
        return min(DEFAULT_NEIGHBOURS, n_arms - 1)
    if isinstance(neighbours, bool) or not isinstance(neighbours, Integral) or int(neighbours) < 1:
        raise InputError(f"neighbours must be a whole number of at least 1, not {neighbours!r}.")
    count = min(int(neighbours), n_arms - 1)
    check_edges(count * n_arms, "Ask for fewer neighbours.")
    return count


def nearest(points: Array, asking: Ints, count: int) -> tuple[Ints, Ints]:
    """Pairs of each of `asking` and its nearest others: by Tanimoto for packed words, else Euclidean."""
    if count == 0 or not len(asking):
        return asking[:0], asking[:0]
    if points.dtype != np.uint64 and points.shape[1] <= _MOST_TREE_DIMENSIONS:
        from scipy.spatial import KDTree

        found = KDTree(points).query(points[asking], count + 1, workers=n_cores())[1]
    elif len(asking) * len(points) <= MAX_EXACT**2:
        found = _by_comparing_all(points, asking, count + 1)
    else:
        found = _by_index(points, asking, count + 1)
    # Among equal points, a point may miss its own list. Then the last one found is the spare.
    others = (found != asking[:, None]) & (found >= 0)
    rows, places = np.nonzero(others & (others.cumsum(axis=1) <= count))
    return asking[rows], found[rows, places]


def _by_comparing_all(points: Array, asking: Ints, count: int) -> Ints:
    # Shuffled, so that ties do not go to the first rows.
    order = np.random.default_rng(0).permutation(len(points))
    shuffled = points[order]
    if points.dtype == np.uint64:
        from bestarm.graph.features.bits import tanimoto

        def closeness(rows: Ints) -> Floats:
            return tanimoto(points[rows], shuffled)
    else:
        # In single precision, a cluster far from the origin would lose its inner distances.
        shuffled = shuffled.astype(float)
        half_norms = np.einsum("ij,ij->i", shuffled, shuffled) / 2

        def closeness(rows: Ints) -> Floats:
            return np.asarray(points[rows] @ shuffled.T - half_norms)

    parts = np.array_split(asking, 1 + len(asking) * len(points) // _PAIRS_AT_ONCE)
    return order[np.vstack([np.argpartition(closeness(rows), -count)[:, -count:].copy() for rows in parts])]


def _by_index(points: Array, asking: Ints, count: int) -> Ints:
    packed = points.dtype == np.uint64
    vectors = np.ascontiguousarray(points).view(np.uint8) if packed else points.astype(np.float32)
    index = require("usearch.index").Index(
        ndim=points.shape[1] * (64 if packed else 1),
        metric="tanimoto" if packed else "l2sq",
        dtype="b1" if packed else "f32",
        expansion_add=64,
    )
    # Several threads would build a different graph each time.
    order = np.random.default_rng(0).permutation(len(points))
    index.add(order, vectors[order], threads=1)
    matches = index.search(vectors[asking], count)
    keys = matches.keys.astype(np.int64).reshape(len(asking), -1)
    return np.where(np.arange(count) < np.reshape(matches.counts, (-1, 1)), keys, -1)
