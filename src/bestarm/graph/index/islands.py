"""Two passes over a matrix on disk, which cut it into blocks that can be indexed on their own.

An island is a component of the graph without its weak edges. A block is a set of whole islands.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from bestarm.graph.index import row_kernels
from bestarm.graph.index.rows import Rows, row_blocks
from bestarm.graph.index.sorting import count_codes, recode, sort_by_code
from bestarm.graph.index.spill import Spill
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Floats, Ints, occurrence, offsets
from bestarm.runtime.limits import Folder
from bestarm.runtime.mapped import BLOCK, blocks_of
from bestarm.runtime.parallel import map_blocks
from bestarm.runtime.progress import Bar

PASS_ENTRIES = 1 << 23
LIGHTEST = float(np.finfo(np.float32).tiny)
# Between islands, a few of the strongest edges find nearly the same paths as all of them.
_BRIDGES_PER_ISLAND = 16


class Bridges(NamedTuple):
    """Edges between arms of different islands."""

    source: Ints
    target: Ints
    weight: Floats


def strong_weight(adjacency: Adjacency) -> float:
    """Edges below this are far weaker than most, and so likely to lie between clusters."""
    places = np.sort(np.random.default_rng(0).integers(adjacency.nnz, size=2000))
    low, middle = np.quantile(np.asarray(adjacency.data[places], float), [0.1, 0.5], method="lower")
    return max(LIGHTEST, min(float(max(low / 4, middle / 16)), 1e38))


def _find_islands(adjacency: Adjacency, strong: float, bar: Bar) -> tuple[Ints, Ints]:
    """Each arm's island, and each island's entries. Arms with no edge share the number after the last."""
    island = np.arange(adjacency.shape[0], dtype=np.int32)
    for first, rows in row_blocks(adjacency, PASS_ENTRIES):
        row_kernels.join(*rows, first, strong, island)
        bar.advance(len(rows.indices))
    count = row_kernels.number_roots(island)
    entries, step = np.zeros(count), max(BLOCK, count)
    for first in range(0, len(island), step):
        degrees = np.diff(adjacency.indptr[first : first + step + 1])
        entries += np.bincount(island[first : first + step], degrees, count)
    linked = entries > 0
    if not linked.all():
        recode(island, np.where(linked, np.cumsum(linked) - 1, linked.sum()))
    return island, entries[linked].astype(np.int64)


class Islands:
    """`of_arm` (n,) numbers the islands. Block b has the arms `order[start[b]:start[b + 1]]`, ascending.

    The arms with no edge come last, in no block.
    """

    def __init__(self, adjacency: Adjacency, strong: float, block_entries: int, bar: Bar) -> None:
        self._adjacency, self._strong = adjacency, strong
        self.of_arm, sizes = _find_islands(adjacency, strong, bar)
        self.count = len(sizes)
        # An island that fills a block shares it with no other.
        is_large, filled = sizes >= block_entries, offsets(sizes)[:-1] // block_entries
        block = np.cumsum((np.diff(filled, prepend=-1) > 0) | is_large, dtype=np.int32) - 1
        self.entries = np.bincount(block, sizes)
        self._block = np.append(block, np.int32(len(self.entries)))
        self.largest = int(count_codes(self.of_arm, self.count + 1)[:-1].max())
        self.order, self.start = sort_by_code(self._block[self.of_arm], len(self.entries) + 1)
        self.bridges = Bridges(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))

    def arms(self, block: int) -> Ints:
        return self.order[self.start[block] : self.start[block + 1]]

    def blocks(self, on_disk: bool, folder: Folder, bar: Bar) -> Iterator[tuple[Rows, Ints]]:
        """Each block's graph and its arms' islands. `bridges` is complete once the first has come."""
        place = np.empty(len(self.order), np.int32)
        for block in range(len(self.start) - 1):
            for number, arms in enumerate(blocks_of(self.arms(block))):
                place[arms] = np.arange(number * BLOCK, number * BLOCK + len(arms), dtype=np.int32)
        with ExitStack() as stack:
            degrees, indices, weights = (stack.enter_context(Spill(on_disk, folder)) for _ in range(3))
            passing = ((first, rows, place) for first, rows in row_blocks(self._adjacency, PASS_ENTRIES))
            found = [self.bridges]
            for start, rows, bridges in map_blocks(lambda each: self._deal(*each), passing):
                degrees.add(np.diff(rows.indptr).astype(np.int32), start)
                indices.add(rows.indices, rows.indptr[start])
                weights.add(rows.weights, rows.indptr[start])
                found.append(bridges)
                if sum(len(each.source) for each in found) > 2 * len(found[0].source) + BLOCK:
                    found = [self._strongest(found)]
                bar.advance(len(rows.indices))
            self.bridges = self._strongest(found)
            place = np.empty(0, np.int32)
            for block in range(len(self.entries)):
                yield (
                    Rows(
                        offsets(degrees.take(block, np.int32)),
                        indices.take(block, np.int32),
                        weights.take(block, np.float32),
                    ),
                    self.of_arm[self.arms(block)],
                )

    def _deal(self, first: int, rows: Rows, place: Ints) -> tuple[Ints, Rows, Bridges]:
        """The rows sorted by block, with their neighbours named by place within it."""
        island = self.of_arm
        order, start = sort_by_code(self._block[island[first : first + rows.n]], len(self.entries) + 1)
        weak = np.flatnonzero(rows.weights < np.float64(self._strong))
        source = (np.searchsorted(rows.indptr, weak, side="right") - 1 + first).astype(np.int32)
        target, weight = rows.indices[weak], rows.weights[weak]
        crossing = (island[source] != island[target]) & (weight > 0)
        bridges = self._strongest([Bridges(source[crossing], target[crossing], weight[crossing])])
        return start, rows.gathered(order, place, island, first, self._strong), bridges

    def _strongest(self, found: list[Bridges]) -> Bridges:
        """One edge for each pair of islands, and a few for each island."""
        source, target, weight = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-weight, kind="stable")
        pairs = self.of_arm[source[order]].astype(np.int64) << 32 | self.of_arm[target[order]]
        order = order[np.sort(np.unique(pairs, return_index=True)[1])]
        order = order[occurrence(self.of_arm[source[order]]) < _BRIDGES_PER_ISLAND]
        return Bridges(source[order], target[order], weight[order])
