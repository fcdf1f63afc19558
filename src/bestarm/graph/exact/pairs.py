"""Every resistance or path distance within each component, as dense blocks."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csgraph

from bestarm.graph.exact import elimination, kernels
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Floats, Ints, offsets

# Up to this size, one NumPy call over all components of a size beats a call for each.
STACKED_SIZE = 24
_WEIGHT_SPAN = 1e6
_EXTREME_WEIGHT = 1e100
_ROUNDING = 16 * float(np.finfo(float).eps)


def tamed(adjacency: Adjacency, for_inverse: bool = True) -> Adjacency:
    """Cap huge weights and drop tiny ones, which would ruin the arithmetic. Both only add distance."""
    weights = adjacency.data
    lowest, highest = 1 / _EXTREME_WEIGHT, _EXTREME_WEIGHT
    if for_inverse:
        typical = np.clip(np.median(weights), lowest, highest)
        lowest, highest = typical / _WEIGHT_SPAN, typical * _WEIGHT_SPAN
    if lowest <= weights.min() and weights.max() <= highest:
        return adjacency
    adjacency = adjacency.copy()
    adjacency.data = np.where(weights < lowest, 0, np.minimum(weights, highest))
    adjacency.eliminate_zeros()
    return adjacency


def all_pairs(
    adjacency: Adjacency, order: Ints, sizes: Ints, fill: Callable[[Adjacency, Floats], Floats]
) -> tuple[Floats, Floats]:
    """The components' square blocks in a row, and each one's relative error (infinite for a lone arm).

    `order` lists the arms component by component. `sizes` are those of the components, rising or falling.
    """
    first, block_start = offsets(sizes), offsets(sizes**2)
    pairs, errors = np.zeros(block_start[-1]), np.full(len(sizes), np.inf)
    adjacency = adjacency[order][:, order]
    for size, low, count in zip(*np.unique(sizes, return_index=True, return_counts=True), strict=True):
        if size > 1:
            arms = slice(first[low], first[low + count])
            blocks = pairs[block_start[low] : block_start[low + count]].reshape(count, size, size)
            errors[low : low + count] = fill(adjacency[arms, arms], blocks)
    return pairs, errors


def fill_resistances(edges: Adjacency, blocks: Floats) -> Floats:
    """Fill `blocks` (b, s, s) for the b components that `edges` holds in a row.

    Returns each block's relative error (b,), which is infinite if its weights defeat floating point.
    """
    if blocks.shape[1] <= elimination.SMALLEST:
        return _by_inverses(edges, blocks)
    return np.array([_through_core(part, block) for part, block in _components(edges, blocks)])


def _components(edges: Adjacency, blocks: Floats) -> Iterator[tuple[Adjacency, Floats]]:
    size = blocks.shape[1]
    for first, block in zip(range(0, edges.shape[0], size), blocks, strict=True):
        yield edges[first : first + size, first : first + size], block


def _through_core(edges: Adjacency, block: Floats) -> float:
    reduced = elimination.Elimination(edges, squared=True)
    size = reduced.core.shape[0]
    if size == len(block):
        return float(_by_inverses(edges, block[None])[0])
    core = np.zeros((1, size, size))
    error = _by_inverses(reduced.core, core)[0]
    block[:size, :size] = core[0]
    reduced.extend(block)
    degrees = edges.sum(axis=1)
    return float(error + _relative_error(degrees.max(), block[degrees.argmax()].sum()))


def _relative_error(most_degree: Floats, trace: Floats) -> Floats:
    """3·degree bounds a grounded Laplacian's norm, and the trace that of its inverse."""
    error = _ROUNDING * 3 * most_degree * trace
    return np.where(error < 0.1, error, np.inf)


def _by_inverses(edges: Adjacency, blocks: Floats) -> Floats:
    count, size, _ = blocks.shape
    entries, diagonal = edges.tocoo(), np.arange(size)
    degrees = edges.sum(axis=1).reshape(count, size)
    blocks.reshape(-1, size)[entries.row, entries.col % size] = -entries.data
    blocks[:, diagonal, diagonal] = degrees
    # Tying one arm to the ground makes the Laplacian invertible and changes no resistance.
    hub = degrees.argmax(axis=1)
    blocks[np.arange(count), hub, hub] *= 2
    traces = np.empty(count)
    if size <= STACKED_SIZE:
        inverse = np.linalg.inv(blocks)
        own = inverse[:, diagonal, diagonal]
        traces[:] = np.abs(inverse).max(axis=2).sum(axis=1)
        blocks[:] = np.maximum(own[:, :, None] + own[:, None, :] - inverse - inverse.transpose(0, 2, 1), 0)
    else:
        for number, block in enumerate(blocks):
            _, failed = lapack.dpotrf(block.T, clean=False, overwrite_a=True)
            if not failed:
                _, failed = lapack.dpotri(block.T, overwrite_c=True)
            traces[number] = np.inf if failed else block.trace()
            kernels.inverse_to_resistance(block)
    return _relative_error(degrees.max(axis=1), traces)


def fill_path_lengths(edges: Adjacency, blocks: Floats) -> Floats:
    """As `fill_resistances`, for shortest paths whose edges have length 1/weight."""
    count, size, _ = blocks.shape
    if size <= STACKED_SIZE:
        entries = edges.tocoo()
        blocks[:] = np.where(np.eye(size), 0, np.inf)
        blocks.reshape(-1, size)[entries.row, entries.col % size] = 1 / entries.data
        for via in range(size):
            np.minimum(blocks, blocks[:, :, via, None] + blocks[:, None, via, :], out=blocks)
    else:
        for part, block in _components(edges, blocks):
            _fill_one_by_paths(part, block)
    return np.full(count, _ROUNDING * size)


def _fill_one_by_paths(edges: Adjacency, block: Floats) -> None:
    if edges.data.min() == edges.data.max():
        rows = edges.indptr.astype(np.int64), edges.indices.astype(np.int32)
        kernels.count_hops(*rows, 1 / edges.data[0], block)
        return
    reduced = elimination.Elimination(edges, squared=False)
    size = reduced.core.shape[0]
    block[:size, :size] = csgraph.shortest_path(reduced.core.power(-1))
    if size < len(block):
        reduced.extend(block)
