"""Graphs given as group labels: a clique per label, with no edge built and no object per arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bestarm.errors import LimitError
from bestarm.graph.cover import Bias, Cells, Cover, Metric
from bestarm.graph.edges import check_size
from bestarm.graph.index.sorting import count_codes, recode, sort_by_code
from bestarm.graph.label_columns import find_levels
from bestarm.graph.room import check_memory
from bestarm.graph.structure import Adjacency, Structure
from bestarm.runtime.arrays import Array, Floats, Ints, offsets, ranks_in_runs
from bestarm.runtime.mapped import BLOCK, blocks_of
from bestarm.runtime.progress import progress_bar

MAX_EDGES = 50_000_000


@dataclass(frozen=True, kw_only=True)
class _JoinedCells(Cells):
    """Runs of the cells of `parts`, so that no level of labels needs its own array over the arms."""

    parts: Cells
    of_part: Ints

    def holding(self, arms: Ints) -> Ints:
        return self.of_part[self.parts.holding(arms)]


class CliqueCover(Cover):
    """In a clique of k arms r = 2/k, and ‖eᵢ − w‖² = (1 − 2wᵢ + Σw²)/k."""

    def new_bias(self) -> Bias:
        def bias(level: int, cells: Ints, pulls: Floats) -> Floats:
            total = np.maximum(self.group_sums(level, cells, pulls), 1)
            squares = self.group_sums(level, cells, np.square(pulls, dtype=float)) / total**2
            norm: Floats = self.radius[level] * np.sqrt(2 * (1 + squares))
            return norm

        return bias


class LabelStructure(Structure):
    """`leaves` are the arms that agree at every level, ordered so that each group is a run of leaves.

    codes (depth, leaves): k + 1 for `labels[level][k]`, or 0 for a missing label.
    """

    def __init__(self, leaves: Cells, codes: Ints, labels: Sequence[Array]) -> None:
        self.leaves, self.codes, self.labels = leaves, codes, labels
        self.n_arms, self.depth = int(leaves.start[-1]), len(labels)
        self._covers: dict[Metric, Cover] = {}

    @cached_property
    def _groups(self) -> Ints:
        return _number_groups(self.codes, self.leaves.size)

    def _cells(self, depth: int) -> tuple[Cells, Ints]:
        """The cells that the first `depth` levels tell apart, and their groups."""
        groups = self._groups[:depth]
        is_first = np.diff(groups, axis=1, prepend=-2).any(axis=0)
        if is_first.all():
            return self.leaves, groups
        start = self.leaves.start[np.append(is_first, True)]
        cells = _JoinedCells(start, self.leaves.order, parts=self.leaves, of_part=np.cumsum(is_first) - 1)
        return cells, groups[:, is_first]

    @property
    def n_edges(self) -> int:
        cells, groups = self._cells(1)
        sizes = cells.size[groups[0] >= 0]
        return int((sizes * (sizes - 1) // 2).sum())

    def adjacency(self) -> Adjacency:
        from scipy.sparse import csr_array

        if self.n_edges > MAX_EDGES:
            raise LimitError(
                f"These labels stand for {self.n_edges:,} edges, and at most {MAX_EDGES:,} can be built. "
                "The default rule and samplers need no edges: use those, or finer labels."
            )
        cells, groups = self._cells(1)
        grouped = np.flatnonzero(groups[0] >= 0)
        cell = np.repeat(grouped, cells.size[grouped])
        arms = cells.member(cell, ranks_in_runs(cells.size[grouped]))
        ends = arms.astype(np.int32), cell.astype(np.int32)
        membership = csr_array((np.ones(len(arms)), ends), shape=(self.n_arms, len(cells)))
        cliques = (membership @ membership.T).tocsr()
        cliques.sort_indices()
        cliques.data[cliques.indices == np.repeat(np.arange(self.n_arms), np.diff(cliques.indptr))] = 0
        cliques.eliminate_zeros()
        return cliques

    def cover(self, metric: Metric) -> Cover:
        if metric not in self._covers:
            if metric == "path":
                self._covers[metric] = self.nested_cover([1.0])
            else:
                cells, groups = self._cells(1)
                radius = np.sqrt(2 / cells.size)[None] / 2
                self._covers[metric] = CliqueCover(cells=cells, groups=groups, radius=radius)
        return self._covers[metric]

    def nested_cover(self, steps: Sequence[float]) -> Cover:
        """Arms that share a label differ by at most its step, so lie within half a step of a centre."""
        cells, groups = self._cells(len(steps))
        radius = np.repeat(np.array(steps, float)[:, None] / 2, len(cells), axis=1)
        return Cover(cells=cells, groups=groups, radius=radius)

    def label_of(self, arm: int) -> Any:
        """A tuple if the labels nest. None stands for a missing label."""
        codes = self.codes[:, self.leaves.holding(np.array([arm]))[0]]
        found = tuple(
            labels[code - 1 : code].tolist()[0] if code else None
            for labels, code in zip(self.labels, codes, strict=True)
        )
        return found if self.depth > 1 else found[0]


def _number_groups(codes: Ints, sizes: Ints) -> Ints:
    """Each leaf's group at each level, or -1 where its label is missing or has one arm."""
    groups, n_groups = np.full(codes.shape, -1), 0
    for level, own in enumerate(codes):
        parent = groups[level - 1] if level else np.zeros(len(own), np.int64)
        _, found = np.unique((parent + 1) << 32 | own, return_inverse=True)
        kept = (np.bincount(found, sizes)[found] > 1) & (own > 0) & (parent >= 0)
        distinct, number = np.unique(found[kept], return_inverse=True)
        groups[level, kept] = number + n_groups
        n_groups += len(distinct)
    return groups


def from_labels(labels: Any, columns: str | Sequence[str] | None = None) -> LabelStructure:
    """From one column, a list of columns (coarsest first), or the named `columns` of a frame or Parquet file.

    An arm whose label is missing or blank has no group at that level or below.
    """
    levels, n_arms = find_levels(labels, columns)
    check_size(n_arms)
    check_memory(8.5 * n_arms, f"Grouping {n_arms:,} arms", "Use a machine with more, or fewer arms.")

    with progress_bar("Reading labels", len(levels) + 1, show=None if n_arms > BLOCK else False) as bar:
        leaf, distinct = levels[0]()
        codes: Ints = np.arange(len(distinct) + 1)[None]
        found = [distinct]
        for read in levels[1:]:
            bar.advance()
            own, distinct = read()
            codes = _refine(leaf, codes, own, len(distinct) + 1)
            found.append(distinct)
            del own
        bar.advance()
        sizes = count_codes(leaf, codes.shape[1])
        used = np.flatnonzero(sizes)
        used = used[np.lexsort(_number_groups(codes[:, used], sizes[used])[::-1])]
        rank = np.zeros(len(sizes), np.int32)
        rank[used] = np.arange(len(used))
        recode(leaf, rank)
        order, _ = sort_by_code(leaf, len(used))
    return LabelStructure(Cells(offsets(sizes[used]), order, leaf), codes[:, used].astype(np.int32), found)


def _refine(leaf: Ints, codes: Ints, own: Ints, n_own: int) -> Ints:
    """Split the leaves by one more level of labels, in place. Returns the codes of the new leaves."""
    blocks = list(zip(blocks_of(leaf), blocks_of(own), strict=True))
    seen = []
    for outer, inner in blocks:
        keys = outer.astype(np.int64) * n_own + inner
        if codes.shape[1] * n_own <= 4 * len(keys):
            present = np.bincount(keys) > 0
            pairs, outer[:] = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
        else:
            pairs, outer[:] = np.unique(keys, return_inverse=True)
        seen.append(pairs)
    every = np.unique(np.concatenate(seen))
    for (outer, _), pairs in zip(blocks, seen, strict=True):
        recode(outer, np.searchsorted(every, pairs))
    return np.vstack([codes[:, every // n_own], every % n_own])
