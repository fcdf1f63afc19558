"""The Louvain method (Blondel et al., 2008): arms vote, each label becomes one node, and so on."""

import numpy as np

from bestarm.graph.structure import Adjacency
from bestarm.linalg.laplacian import contracted
from bestarm.runtime.arrays import Bools, Floats, Ints
from bestarm.runtime.compiled import kernel

_MOST_SWEEPS = 10
# A sweep that moves under this share of the nodes is the last of its level.
_FEW_MOVES = 0.02
# Nodes take turns at random within runs of this many, whose rows stay in the processor's cache.
_RUN = 4096


def louvain(edges: Adjacency) -> Ints:
    """Each arm's community, numbered from 0."""
    rng, community = np.random.default_rng(0), np.arange(edges.shape[0], dtype=np.int32)
    while True:
        label = _settled_labels(edges, rng)
        if label.max() + 1 == len(label):
            return community
        community, edges = label[community], contracted(edges, label)


def _settled_labels(edges: Adjacency, rng: np.random.Generator) -> Ints:
    size, weights = edges.shape[0], edges.data.astype(float, copy=False)
    rows = edges.indptr.astype(np.int64), edges.indices.astype(np.int32), weights
    degree, label = edges @ np.ones(size), np.arange(size, dtype=np.int32)
    order = np.concatenate([rng.permutation(label[first : first + _RUN]) for first in range(0, size, _RUN)])
    tally, is_due = np.column_stack([np.zeros(size), degree]), np.ones(size, bool)
    for _ in range(_MOST_SWEEPS):
        if _sweep(*rows, degree, degree.sum() or 1.0, order, is_due, label, tally) <= _FEW_MOVES * size:
            break
    return (np.cumsum(np.bincount(label) > 0, dtype=np.int32) - 1)[label]


@kernel
def _sweep(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    degree: Floats,
    total: float,
    order: Ints,
    is_due: Bools,
    label: Ints,
    tally: Floats,
) -> int:
    """Each node that is due takes the label with the most weight among its neighbours. Counts the moves.

    A label's votes are lessened by those it would get by chance, or one label would swallow a hub graph.
    `tally` (n, 2) holds each label's votes, which are 0 between turns, and its total degree.
    """
    moves = 0
    for node in order:
        if not is_due[node]:
            continue
        edges, best, chance = range(indptr[node], indptr[node + 1]), label[node], degree[node] / total
        tally[best, 1] -= degree[node]
        for edge in edges:
            if indices[edge] != node:
                tally[label[indices[edge]], 0] += weights[edge]
        highest = tally[best, 0] - chance * tally[best, 1]
        for edge in edges:
            other = label[indices[edge]]
            gain = tally[other, 0] - chance * tally[other, 1]
            if gain > highest:
                best, highest = other, gain
            tally[other, 0] = 0.0
        tally[best, 1] += degree[node]
        if best != label[node]:
            label[node], moves = best, moves + 1
            for edge in edges:
                if label[indices[edge]] != best:
                    is_due[indices[edge]] = True
        is_due[node] = False
    return moves
