"""Distances in a large sparse component, from those in a much smaller core.

Arms with few edges are taken out in rounds, and edges among their neighbours keep all other distances as they
were. Afterwards each arm's distances follow from those of the neighbours that it had when it went.
"""

import numpy as np
from scipy.sparse import csr_array

from bestarm.graph.edges import undirected
from bestarm.graph.exact import kernels
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Bools, Floats, Ints, ranks_in_runs

SMALLEST = 1000
# A round must take out this share of the arms to pay for itself.
_LEAST_SHARE = 0.01
# New edges slow down shortest paths in the core, but hardly its dense inverse.
_MOST_PATH_EDGES, _ARMS_PER_EDGE = 8, 40


class Elimination:
    """`core` is what remains of the connected graph `edges`, under resistances if `squared` or else paths."""

    def __init__(self, edges: Adjacency, squared: bool) -> None:
        self.core, self._squared = edges, squared
        # The core comes first in `_order`, then the rounds from last to first.
        self._order = np.arange(edges.shape[0])
        self._rounds: list[tuple[Adjacency, Ints]] = []
        rng = np.random.default_rng(0)
        while (size := self.core.shape[0]) > SMALLEST:
            goes = _far_apart(self.core, size // _ARMS_PER_EDGE if squared else _MOST_PATH_EDGES, rng)
            # The core of a star must keep an edge.
            goes[np.flatnonzero(goes)[size - 2 :]] = False
            if goes.mean() < _LEAST_SHARE:
                break
            stays, arms = np.flatnonzero(~goes), self._order[:size].copy()
            star = self.core[np.flatnonzero(goes)][:, stays]
            self._rounds.append((star, arms[stays]))
            self._order[:size] = np.append(arms[stays], arms[goes])
            self.core = _meshed(self.core[stays][:, stays], star, squared)

    def extend(self, block: Floats) -> None:
        """Fill the whole square `block`, whose first rows and columns hold the distances in the core."""
        known, place = self.core.shape[0], np.argsort(self._order)
        for star, stayed in reversed(self._rounds):
            end, neighbour = known + star.shape[0], place[stayed][star.indices]
            rows = star.indptr.astype(np.int64), neighbour, star.data
            kernels.add_arms(*rows, self._squared, block, known, 0, known)
            block[:known, known:end] = block[known:end, :known].T
            kernels.add_arms(*rows, self._squared, block, known, known, end)
            np.fill_diagonal(block[known:end, known:end], 0)
            known = end
        kernels.reorder(block, place)


def _far_apart(edges: Adjacency, most_edges: int, rng: np.random.Generator) -> Bools:
    """Arms with at most that many edges, no two of them neighbours. Those with fewer come first."""
    count = np.diff(edges.indptr)
    rank = np.where(count <= most_edges, count + rng.random(len(count)), np.inf)
    chosen = np.zeros(len(count), bool)
    for _ in range(3):
        chosen |= rank < np.minimum.reduceat(rank[edges.indices], edges.indptr[:-1])
        rank[chosen | np.logical_or.reduceat(chosen[edges.indices], edges.indptr[:-1])] = np.inf
    return chosen


def _meshed(kept: Adjacency, star: Adjacency, squared: bool) -> Adjacency:
    """`kept`, and an edge between every two arms of a row of `star`. No subtraction loses digits here."""
    count = np.diff(star.indptr)
    earlier = ranks_in_runs(count)
    one = np.repeat(np.arange(star.nnz), earlier)
    other = one - 1 - ranks_in_runs(earlier)
    rows, cols = star.indices[one], star.indices[other]
    if not squared:
        in_series = 1 / (1 / star.data[one] + 1 / star.data[other])
        return kept.maximum(undirected(kept.shape[0], rows, cols, in_series))
    share = star.data / np.repeat(star.sum(axis=1), count)
    mesh = csr_array((share[one] * star.data[other], (rows, cols)), shape=kept.shape)
    return kept + mesh + mesh.T
