"""Compiled flows and solves on a connected graph whose arms run outwards from arm 0, the ground.

Matrices are (n, WIDTH), and row 0 stays zero. `parent` and `link` are a spanning tree and its weights.
Where there is a `split`, rows are sorted, and it says where each row's edges turn from inwards to outwards.
"""

import numpy as np

from bestarm.graph.index.lanes import WIDTH, get, put, same, total
from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.compiled import kernel

# Edges whose currents are drawn together, so that their cache misses overlap.
_BATCH = 32


@kernel
def inward_energies(indptr: Ints, indices: Ints, weights: Floats, energy: Floats) -> None:
    """The energies of unit flows that only move inwards. `energy` starts as 0 at centres, else inf.

    An arm sends shares pⱼ to earlier neighbours. Their onward flows avoid its own edges, so the whole costs
    at most Σ pⱼ²/wⱼ + (Σ pⱼ√energyⱼ)².
    """
    for arm in range(len(energy)):
        least = energy[arm]
        for edge in range(indptr[arm], indptr[arm + 1]):
            if indices[edge] < arm:
                least = min(least, energy[indices[edge]] + 1.0 / np.float64(weights[edge]))
        shares = near = onward = 0.0
        for edge in range(indptr[arm], indptr[arm + 1]):
            weight, beyond = np.float64(weights[edge]), energy[indices[edge]]
            if indices[edge] < arm and beyond < least:
                share = weight * (least - beyond)
                shares += share
                near += share * share / weight
                onward += share * np.sqrt(beyond)
        energy[arm] = min(least, (near + onward * onward) / (shares * shares)) if shares > 0 else least


@kernel
def relax(indptr: Ints, indices: Ints, weights: Floats, bound: Floats) -> None:
    """Resistance is a metric, so an arm is at most one edge farther than a neighbour."""
    for arm in range(len(bound)):
        for edge in range(indptr[arm], indptr[arm + 1]):
            bound[arm] = min(bound[arm], bound[indices[edge]] + 1.0 / np.float64(weights[edge]))


@kernel
def plant_tree(
    indptr: Ints, indices: Ints, weights: Floats, split: Ints, parent: Ints, link: Floats, hops: Ints
) -> None:
    """Hang each arm on its heaviest edge inwards. All four outputs start as zeros."""
    for arm in range(1, len(parent)):
        edge = indptr[arm]
        while edge < indptr[arm + 1] and indices[edge] < arm:
            if weights[edge] > link[arm]:
                parent[arm], link[arm], hops[arm] = indices[edge], weights[edge], hops[indices[edge]] + 1
            edge += 1
        split[arm] = edge


@kernel
def factor(indptr: Ints, indices: Ints, weights: Floats, split: Ints, spare: float, pivot: Floats) -> None:
    """The pivots of an incomplete Cholesky factor, from the outside in, into the zeros `pivot`.

    All but the share `spare` of the dropped fill goes to the diagonal. On a tree nothing is dropped.
    """
    for arm in range(len(pivot) - 1, 0, -1):
        excess, inward = pivot[arm], 0.0
        for edge in range(indptr[arm], split[arm]):
            inward += weights[edge]
        pivot[arm] += inward
        for edge in range(indptr[arm], split[arm]):
            pivot[indices[edge]] += weights[edge] * (excess + spare * (inward - weights[edge])) / pivot[arm]


@kernel
def draw_currents(
    indptr: Ints, indices: Ints, weights: Floats, split: Ints, rng: np.random.Generator, out: Floats
) -> None:
    """Add a normal current of variance w along each edge, so that each column has the covariance L."""
    normals = np.empty((_BATCH, WIDTH))
    for arm in range(1, len(out)):
        for first in range(indptr[arm], split[arm], _BATCH):
            count = min(_BATCH, split[arm] - first)
            for row in range(count):
                for column in range(WIDTH):
                    normals[row, column] = rng.standard_normal()
            for edge in range(first, first + count):
                current = same(np.sqrt(np.float64(weights[edge]))) * get(normals, edge - first)
                put(out, arm, get(out, arm) + current)
                put(out, indices[edge], get(out, indices[edge]) - current)
    put(out, 0, same(0.0))


@kernel
def apply_laplacian(
    indptr: Ints, indices: Ints, weights: Floats, x: Floats, out: Floats, squares: Floats
) -> None:
    """out = Lx, from differences, so that rounding stays small next to the currents.

    `squares` gets the squared length of each row of Ax, where A holds the weights.
    """
    for arm in range(1, len(x)):
        own, leaving, around = get(x, arm), same(0.0), same(0.0)
        for edge in range(indptr[arm], indptr[arm + 1]):
            weight, other = same(weights[edge]), get(x, indices[edge])
            leaving, around = leaving + weight * (own - other), around + weight * other
        put(out, arm, leaving)
        squares[arm] = total(around * around)


@kernel
def begin(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    split: Ints,
    pivot: Floats,
    currents: Floats,
    state: Floats,
    sizes: Floats,
) -> None:
    """Set the `state` and `sizes` of `iterate` for a solution of 0."""
    x, residual, direction, size = state[0], state[1], state[2], same(0.0)
    for arm in range(len(x) - 1, 0, -1):
        row = get(currents, arm)
        for edge in range(np.uint64(split[arm]), np.uint64(indptr[arm + 1])):
            row = row + same(weights[edge]) * get(residual, indices[edge])
        scaled = row * same(1 / pivot[arm])
        put(residual, arm, scaled)
        put(x, arm, same(0.0))
        put(direction, arm, same(0.0))
        size = size + row * scaled
    put(sizes, 0, size)
    put(sizes, 1, size)


@kernel
def iterate(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    split: Ints,
    pivot: Floats,
    degree: Floats,
    state: Floats,
    sizes: Floats,
    enough: float,
    most_steps: int,
) -> int:
    """Steps of conjugate gradients until the residual's size is `enough`. Returns how many were taken.

    In Eisenstat's form the two sweeps of the preconditioner also give the product with L. `state` holds the
    solution, the residual after an inward sweep, the direction and the results of the two sweeps.
    `sizes` (2, WIDTH) holds the residual's size now and a step ago.
    """
    x, residual, direction, outer, inner = state[0], state[1], state[2], state[3], state[4]
    for taken in range(most_steps):
        before = get(sizes, 0)
        if not total(before) > enough:
            return taken
        carried = before / (get(sizes, 1) + same(1e-300))
        for arm in range(1, len(x)):
            row = same(pivot[arm]) * get(residual, arm) + carried * get(direction, arm)
            put(direction, arm, row)
            for edge in range(np.uint64(indptr[arm]), np.uint64(split[arm])):
                row = row + same(weights[edge]) * get(outer, indices[edge])
            put(outer, arm, row * same(1 / pivot[arm]))
        curvature = same(0.0)
        for arm in range(len(x) - 1, 0, -1):
            row = get(direction, arm) - same(2 * pivot[arm] - degree[arm]) * get(outer, arm)
            for edge in range(np.uint64(split[arm]), np.uint64(indptr[arm + 1])):
                row = row + same(weights[edge]) * get(inner, indices[edge])
            row = row * same(1 / pivot[arm])
            put(inner, arm, row)
            curvature = curvature + get(direction, arm) * (row + get(outer, arm))
        step, size = before / (curvature + same(1e-300)), same(0.0)
        for arm in range(1, len(x)):
            put(x, arm, get(x, arm) + step * get(outer, arm))
            row = get(residual, arm) - step * (get(inner, arm) + get(outer, arm))
            put(residual, arm, row)
            size = size + same(pivot[arm]) * row * row
        put(sizes, 0, size)
        put(sizes, 1, before)
    return most_steps


@kernel
def tree_energy(parent: Ints, link: Floats, currents: Floats) -> float:
    """The energy of draining all columns of `currents` through the tree, which overwrites them."""
    energy = same(0.0)
    for arm in range(len(currents) - 1, 0, -1):
        row = get(currents, arm)
        energy = energy + row * row * same(1 / link[arm])
        put(currents, parent[arm], get(currents, parent[arm]) + row)
    return float(total(energy))


@kernel
def subtract_outer(matrix: Floats, column: Floats, row: Floats) -> None:
    """matrix -= column ⊗ row, without a second matrix."""
    for arm in range(len(matrix)):
        put(matrix, arm, get(matrix, arm) - same(column[arm]) * get(row, 0))
