"""Compiled loops over the dense blocks of pairwise distances."""

import numpy as np

from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.compiled import kernel

# The powers of two in a word all differ modulo 67.
_BIT_NUMBER = np.zeros(67, np.int64)
_BIT_NUMBER[[2**bit % 67 for bit in range(64)]] = np.arange(64)


@kernel
def add_rows(
    totals: Floats, pairs: Floats, row_start: Ints, first: Ints, end: Ints, cells: Ints, pulls: Floats
) -> None:
    """totals[i] += pulls · pairs[cell, i], for each cell and each i from `first` to `end` of that cell."""
    for k in range(len(cells)):
        cell = cells[k]
        row = pairs[row_start[cell] + first[cell] : row_start[cell] + end[cell]]
        into = totals[first[cell] : end[cell]]
        for i in range(len(row)):
            into[i] += pulls[k] * row[i]


@kernel
def inverse_to_resistance(block: Floats) -> None:
    """From the lower triangle of K to the whole of r(i, j) = Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ, in place and tile by tile."""
    size = len(block)
    diagonal = np.empty(size)
    for i in range(size):
        diagonal[i] = block[i, i]
    for top in range(0, size, 64):
        for left in range(0, top + 1, 64):
            for i in range(top, min(top + 64, size)):
                for j in range(left, min(left + 64, i + 1)):
                    block[i, j] = block[j, i] = max(diagonal[i] + diagonal[j] - 2 * block[i, j], 0.0)


@kernel
def count_hops(indptr: Ints, indices: Ints, step: float, block: Floats) -> None:
    """Path lengths in one component whose edges all have the length `step`.

    The breadth-first searches from 64 sources share one pass, each with a bit of every arm's word.
    """
    size = len(block)
    seen, front, reached = np.zeros(size, np.uint64), np.zeros(size, np.uint64), np.zeros(size, np.uint64)
    active, found = np.empty(size, np.int32), np.empty(size, np.int32)
    for first in range(0, size, 64):
        n_found, hops = min(64, size - first), 0
        for arm in range(size):
            seen[arm] = 0
        for bit in range(n_found):
            found[bit] = first + bit
            seen[first + bit] = reached[first + bit] = np.uint64(1) << np.uint64(bit)
        while n_found:
            active, found, n_active, n_found = found, active, n_found, 0
            for arm in active[:n_active]:
                front[arm] = word = reached[arm]
                reached[arm] = 0
                while word:
                    rest = word & (word - np.uint64(1))
                    block[arm, first + _BIT_NUMBER[(word ^ rest) % np.uint64(67)]] = hops * step
                    word = rest
            for arm in active[:n_active]:
                for other in indices[indptr[arm] : indptr[arm + 1]]:
                    new = front[arm] & ~seen[other]
                    if new:
                        if not reached[other]:
                            found[n_found] = other
                            n_found += 1
                        reached[other] |= new
                        seen[other] |= new
            hops += 1


@kernel
def add_arms(
    indptr: Ints,
    neighbour: Ints,
    weights: Floats,
    squared: bool,
    block: Floats,
    first: int,
    low: int,
    high: int,
) -> None:
    """Fill columns `low` to `high` of the rows from `first` on, from their neighbours' rows.

    With an arm's weights d·p, r(i, x) = 1/d + Σⱼ pⱼ r(j, x) − ½ Σⱼₖ pⱼpₖ r(j, k).
    """
    for row in range(len(indptr) - 1):
        edges, into = range(indptr[row], indptr[row + 1]), block[first + row, low:high]
        degree = spread = 0.0
        for edge in edges:
            degree += weights[edge]
            for other in range(indptr[row], edge):
                spread += weights[edge] * weights[other] * block[neighbour[edge], neighbour[other]]
        for i in range(len(into)):
            into[i] = (1 - spread / degree) / degree if squared else np.inf
        for edge in edges:
            known, share, length = block[neighbour[edge], low:high], weights[edge] / degree, 1 / weights[edge]
            if squared:
                for i in range(len(into)):
                    into[i] += share * known[i]
            else:
                for i in range(len(into)):
                    into[i] = min(into[i], length + known[i])


@kernel
def reorder(block: Floats, order: Ints) -> None:
    """block[:] = block[order][:, order], without a second block."""
    size = len(block)
    first_row, placed = np.empty(size), np.zeros(size, np.bool_)
    for start in range(size):
        if placed[start]:
            continue
        for i in range(size):
            first_row[i] = block[start, i]
        row = start
        while not placed[row]:
            source = first_row if order[row] == start else block[order[row]]
            for i in range(size):
                block[row, i] = source[order[i]]
            placed[row] = True
            row = order[row]
