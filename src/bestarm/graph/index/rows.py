"""A sparse graph in the one layout that the kernels take, and ways to cut it up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bestarm.graph.index import row_kernels
from bestarm.graph.index.sorting import sort_by_code
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Floats, Ints, offsets
from bestarm.runtime.mapped import release


class Rows(NamedTuple):
    """CSR arrays of int64, int32 and float32."""

    indptr: Ints
    indices: Ints
    weights: Floats

    @classmethod
    def of(cls, adjacency: Adjacency, first: int = 0, end: int | None = None) -> "Rows":
        """A copy of some rows of a SciPy matrix."""
        indptr = np.array(adjacency.indptr[first : None if end is None else end + 1], np.int64)
        entries = slice(indptr[0], indptr[-1])
        rows = cls(
            indptr - indptr[0],
            np.array(adjacency.indices[entries], np.int32),
            rounded_down(adjacency.data[entries]),
        )
        for array in (adjacency.indptr, adjacency.indices, adjacency.data):
            release(array)
        return rows

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    @property
    def is_even(self) -> bool:
        """Whether there are edges, and all have one weight."""
        return bool(len(self.weights) and self.weights.min() == self.weights.max())

    def matrix(self, dtype: type = np.float32) -> Adjacency:
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return csr_array(
            (self.weights.astype(dtype, copy=False), self.indices, indptr), shape=(self.n, self.n)
        )

    def degrees(self) -> Floats:
        """Each arm's total weight."""
        return row_kernels.add_weights(self.indptr, self.weights)

    def run(self, first: int, end: int) -> "Rows":
        """The graph on a run of arms that no edge leaves."""
        entries = slice(self.indptr[first], self.indptr[end])
        indptr = self.indptr[first : end + 1] - self.indptr[first]
        return Rows(indptr, self.indices[entries] - np.int32(first), self.weights[entries])

    def gathered(self, rows: Ints, place: Ints, label: Ints, first: int = 0, sure: float = np.inf) -> "Rows":
        """These `rows` with only their edges within a label, and each neighbour j called `place[j]`.

        Row i is arm `first + i`. Edges of at least weight `sure` are known to lie within a label.
        """
        kept, to = np.empty(self.n, np.int32), np.full(self.n, -1)
        within = row_kernels.sift(*self, first, label, sure, kept)
        indptr = offsets(kept[rows])
        to[rows] = indptr[:-1]
        indices, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
        row_kernels.scatter(*self, within, to, indices, weights)
        row_kernels.rename(indices, place)
        return Rows(indptr, indices, weights)

    def reordered(self, arms: Ints, label: Ints) -> "Rows":
        """The graph on `arms`, in that order, within labels. They hold all of a label or none."""
        place = np.empty(self.n, np.int32)
        place[arms] = np.arange(len(arms), dtype=np.int32)
        return self.gathered(arms, place, label)

    def pieces(self, label: Ints) -> Ints:
        """The components that remain of each label's own edges."""
        return self.reordered(np.arange(self.n, dtype=np.int32), label).components()

    def components(self) -> Ints:
        parent = np.arange(self.n, dtype=np.int32)
        row_kernels.join(*self, 0, 0.0, parent)
        row_kernels.number_roots(parent)
        return parent


class Groups(NamedTuple):
    """Groups as runs: group g is `arms[start[g]:start[g + 1]]`, and `rows` has the edges within groups."""

    rows: Rows
    arms: Ints
    start: Ints

    @classmethod
    def of(cls, graph: Rows, label: Ints) -> "Groups":
        """Arms with the label -1 are left out. Other labels keep their order but may close up."""
        if not label.any():
            return cls(graph, np.arange(graph.n, dtype=np.int32), np.array([0, graph.n]))
        order, start = sort_by_code(label + 1, int(label.max()) + 2)
        arms, sizes = order[start[1] :], np.diff(start[1:])
        return cls(graph.reordered(arms, label), arms, offsets(sizes[sizes > 0]))

    @property
    def size(self) -> Ints:
        return np.diff(self.start)

    @property
    def label(self) -> Ints:
        return np.repeat(np.arange(len(self.start) - 1, dtype=np.int32), self.size)

    def mean(self, values: Floats) -> Floats:
        means: Floats = np.add.reduceat(values, self.start[:-1]) / self.size
        return means


def rounded_down(weights: Floats) -> Floats:
    """In single precision. A lower weight only lengthens distances, so bounds stay true."""
    with np.errstate(over="ignore"):
        narrow = np.array(weights, np.float32)
    if weights.dtype != np.float32:
        narrow.view(np.int32)[:] -= narrow > weights
    return narrow


def row_blocks(adjacency: Adjacency, entries: int) -> Iterator[tuple[int, Rows]]:
    """The whole matrix from top to bottom, as first rows and blocks of about that many entries."""
    indptr, first, n_arms = adjacency.indptr, 0, adjacency.shape[0]
    while first < n_arms:
        window = np.asarray(indptr[first : first + entries + 1])
        target = window.dtype.type(min(int(window[0]) + entries, int(window[-1])))
        end = first + max(1, int(np.searchsorted(window, target, side="right")) - 1)
        yield first, Rows.of(adjacency, first, end)
        first = end
