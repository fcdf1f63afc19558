"""Sets of arms that little weight leaves. Only they can be electrically much closer than the rest."""

import numpy as np

from bestarm.graph.index import row_kernels
from bestarm.graph.index.rows import Rows
from bestarm.linalg import laplacian
from bestarm.runtime.arrays import Floats, Ints

# Any part of a well-mixed cluster loses more than this share of its weight, so merging stops at whole ones.
_LEAK = 0.08
_SWEEPS = 4
_MOST_ROUNDS = 30


def contracted(graph: Rows, label: Ints) -> Rows:
    return Rows.of(laplacian.contracted(graph.matrix(), label))


def leaving(coarse: Rows) -> Floats:
    """The weight that leaves each label of a `contracted` graph."""
    crossing = coarse.indices != np.repeat(np.arange(coarse.n, dtype=np.int32), np.diff(coarse.indptr))
    return coarse._replace(weights=coarse.weights * crossing).degrees()


def find_clusters(graph: Rows) -> Ints:
    """Connected clusters, numbered from 0: labels spread by majority, and leaky clusters go again."""
    cluster, coarse = np.arange(graph.n, dtype=np.int32), graph
    for turn in range(_MOST_ROUNDS):
        leaky = leaving(coarse) > _LEAK * coarse.degrees()
        if not leaky.any():
            break
        label = np.arange(coarse.n, dtype=np.int32)
        for sweep in range(_SWEEPS):
            row_kernels.vote(*coarse, leaky, label, 1 + turn * _SWEEPS + sweep)
        label = (np.cumsum(np.bincount(label) > 0, dtype=np.int32) - 1)[label]
        cluster, coarse = label[cluster], contracted(coarse, label)
    # An early merge may have carried a few arms over a bridge. Their neighbours vote them back.
    everyone = np.ones(graph.n, bool)
    for _ in range(2 * _SWEEPS):
        if not row_kernels.vote(*graph, everyone, cluster, 0):
            break
    return graph.pieces(cluster)
