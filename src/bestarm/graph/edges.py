"""Graphs given edge by edge."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.graph.cover import Cover, Metric, no_groups
from bestarm.graph.ids import Ids, check_present, distinct, id_array
from bestarm.graph.room import check_memory
from bestarm.graph.structure import Adjacency, Structure
from bestarm.runtime.arrays import Array, Floats, Ints
from bestarm.runtime.limits import Folder

MAX_ARMS = 2**31 - 1
_BYTES_PER_ARM, _BYTES_PER_EDGE = 16, 64


def check_size(n_arms: int) -> None:
    if n_arms < 1:
        raise InputError("A graph needs at least one arm.")
    if n_arms > MAX_ARMS:
        raise LimitError(f"A graph may have {MAX_ARMS:,} arms, and this one has {n_arms:,}.")


class EdgeStructure(Structure):
    """`edges` is the adjacency matrix, or a function that builds it when it is first needed."""

    def __init__(self, n_arms: int, edges: Adjacency | Callable[[], Adjacency]) -> None:
        check_size(n_arms)
        self.n_arms = n_arms
        self._edges = edges
        self.covers: dict[Metric, Cover] = {}

    @property
    def n_edges(self) -> int:
        return int(self.adjacency().nnz) // 2

    def adjacency(self) -> Adjacency:
        if callable(self._edges):
            self._edges = self._edges()
        return self._edges

    def cover(self, metric: Metric, executor: Executor | None = None, folder: Folder = None) -> Cover:
        if metric not in self.covers:
            self.covers[metric] = self._build_cover(metric, executor, folder)
        return self.covers[metric]

    def indexed_metrics(self) -> list[Metric]:
        """Those whose cover needs no building, in an order that does not depend on which came first."""
        return sorted(self.covers)

    def _build_cover(self, metric: Metric, executor: Executor | None, folder: Folder) -> Cover:
        from bestarm.graph.exact.build import exact_cover

        if self.n_edges == 0:
            return no_groups(self.n_arms)
        if (cover := exact_cover(self.adjacency(), metric)) is not None:
            return cover
        from bestarm.graph.index import build_cover

        return build_cover(self.adjacency(), metric, executor=executor, folder=folder)


class Edgeless(Structure):
    """Arms that nothing joins. It takes no memory per arm."""

    def __init__(self, n_arms: int) -> None:
        check_size(n_arms)
        self.n_arms = n_arms

    @property
    def n_edges(self) -> int:
        return 0

    def adjacency(self) -> Adjacency:
        from scipy.sparse import csr_array

        return csr_array((self.n_arms, self.n_arms))

    def cover(self, metric: Metric) -> Cover:
        return no_groups(self.n_arms)


def _checked_weights(weights: Any, n_edges: int, edge_name: Callable[[int], str]) -> Floats:
    if weights is None:
        return np.ones(n_edges)
    try:
        if np.iscomplexobj(weights):
            raise TypeError("they are complex")
        checked = np.asarray(weights, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be real numbers: {error}.") from error
    if checked.shape != (n_edges,):
        raise InputError(
            f"weights must have one entry per edge ({n_edges:,}), but its shape is {checked.shape}."
        )
    if n_edges and not (checked.min() >= 0 and checked.max() < np.inf):
        first = int(np.argmin((checked >= 0) & (checked < np.inf)))
        weight = checked[first]
        fault = "a NaN" if np.isnan(weight) else "an infinite" if np.isinf(weight) else "a negative"
        raise InputError(
            f"The edge {edge_name(first)} has {fault} weight ({weight}). "
            "Weights are similarities: they must be finite and at least 0."
        )
    return checked


def undirected(n_arms: int, rows: Ints, cols: Ints, weights: Any = None, ids: Ids | None = None) -> Adjacency:
    """Symmetric, without loops or zero weights, each pair once at its greatest weight."""
    from scipy.sparse import csr_array

    check_size(n_arms)
    check_memory(
        _BYTES_PER_ARM * n_arms + _BYTES_PER_EDGE * len(rows),
        f"A graph of {n_arms:,} arms and {len(rows):,} edges",
        "Write the edges to a CSV or Parquet file for Graph.read, which works from disk.",
    )
    names = ids or Ids(n_arms)
    checked = _checked_weights(
        weights, len(rows), lambda edge: f"({names.one(rows[edge])!r}, {names.one(cols[edge])!r})"
    )
    kept = (rows != cols) & (checked > 0)
    low, high = np.minimum(rows, cols)[kept].astype(np.int32), np.maximum(rows, cols)[kept].astype(np.int32)
    checked = checked[kept]
    upper = csr_array((checked, (low, high)), shape=(n_arms, n_arms))
    if upper.nnz < len(checked):
        # SciPy has added up the repeated pairs.
        if checked.min() == checked.max():
            upper.data[:] = checked[0]
        else:
            pairs = low.astype(np.int64) * n_arms + high
            order = np.argsort(pairs)
            firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
            upper.data[:] = np.maximum.reduceat(checked[order], firsts)
    return (upper + upper.T).tocsr()


def from_matrix(matrix: Any, ids: Any = None) -> tuple[EdgeStructure, Ids]:
    from scipy.sparse import coo_array

    try:
        entries = coo_array(matrix)
    except (TypeError, ValueError) as error:
        raise InputError(f"adjacency must be a square matrix of numbers: {error}.") from error
    n_arms = entries.shape[0]
    if entries.shape != (n_arms, n_arms):
        raise InputError(f"adjacency must be square, but its shape is {entries.shape}.")
    return _joined(Ids.checked(ids, n_arms), entries.row, entries.col, entries.data)


def from_list(edges: Any, weights: Any = None, ids: Any = None) -> tuple[EdgeStructure, Ids]:
    """From an (m, 2) array of ids, or any iterable of pairs."""
    if not hasattr(edges, "__array__"):
        if not isinstance(edges, Iterable):
            raise InputError(f"edges must be a list or array of pairs of ids, not {type(edges).__name__}.")
        rows = list(edges)
        for number, row in enumerate(rows):
            if not isinstance(row, (tuple, list, np.ndarray)) or len(row) != 2:
                raise InputError(
                    f"edges must be pairs of ids, but edge {number} is {row!r}. Pass weights as weights=."
                )
        return from_pairs([row[0] for row in rows], [row[1] for row in rows], weights, ids)
    pairs = np.asarray(edges)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"edges must have the shape (m, 2), not {pairs.shape}. Pass weights as weights=.")
    if pairs.dtype.kind not in "iuU":
        sources, targets = pairs.reshape(-1, 2).T
        return from_pairs(sources, targets, weights, ids)
    # These need no check for missing ids, and so no copy.
    names, ends = _placed(pairs.reshape(-1), ids)
    return _joined(names, ends[::2], ends[1::2], weights)


def from_pairs(sources: Any, targets: Any, weights: Any = None, ids: Any = None) -> tuple[EdgeStructure, Ids]:
    """Edges between named arms. Without `ids`, the arms are those that the edges name, in sorted order."""
    sources, targets = id_array(sources, "edges"), id_array(targets, "edges")
    if len(sources) != len(targets):
        raise InputError(f"edges has {len(sources):,} sources but {len(targets):,} targets.")
    check_present(sources, "edges")
    check_present(targets, "edges")
    if sources.dtype.kind != targets.dtype.kind or sources.dtype.kind == "O":
        named = id_array(sources.tolist() + targets.tolist())
    else:
        named = np.concatenate([sources, targets])
    names, ends = _placed(named, ids)
    del named
    return _joined(names, ends[: len(sources)], ends[len(sources) :], weights)


def _joined(names: Ids, rows: Ints, cols: Ints, weights: Any) -> tuple[EdgeStructure, Ids]:
    return EdgeStructure(names.n_arms, undirected(names.n_arms, rows, cols, weights, names)), names


def _placed(ends: Array, ids: Any) -> tuple[Ids, Ints]:
    """The arms, which are `ids` or else those that the edges' `ends` name, and each end's position."""
    if ids is not None:
        names = Ids.checked(ids)
        check_size(names.n_arms)
        return names, names.positions(ends, "edges")
    if ends.dtype.kind == "O":
        # Mixed ids have no order, so they keep that of their first mention.
        names = Ids.checked(list(dict.fromkeys(ends.tolist())))
        return names, names.positions(ends)
    if ends.dtype.kind in "iu" and len(ends) and ends.min() == 0 and ends.max() < len(ends):
        counts = np.bincount(ends.astype(np.int64, copy=False))
        if counts.all():
            return Ids(len(counts)), ends
    values, positions = distinct(ends)
    return Ids(len(values), values), positions


def from_networkx(network: Any, weight: str | None = "weight") -> tuple[EdgeStructure, Ids]:
    if not hasattr(network, "adjacency") or not hasattr(network, "nodes"):
        raise InputError(f"network must be a NetworkX graph, not {type(network).__name__}.")
    place = {node: position for position, node in enumerate(network)}
    names, is_multigraph = Ids.checked(list(place)), network.is_multigraph()
    rows: list[int] = []
    cols: list[int] = []
    weights = []
    # Several times quicker than `network.edges`. An undirected edge comes twice, and counts once.
    for node, neighbours in network.adjacency():
        if is_multigraph:
            links = [attributes for parallel in neighbours.values() for attributes in parallel.values()]
            neighbours = [other for other, parallel in neighbours.items() for _ in parallel]
        else:
            links = neighbours.values()
        rows += [place[node]] * len(neighbours)
        cols += map(place.__getitem__, neighbours)
        weights += [attributes.get(weight, 1) for attributes in links]
    return _joined(names, np.array(rows, int), np.array(cols, int), weights)
