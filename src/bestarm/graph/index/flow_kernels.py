"""Compiled flows and solves on a connected graph whose arms run outwards from arm 0, the ground.

Matrices are (n, WIDTH), and row 0 stays zero. `parent` and `link` are a spanning tree and its weights.
Where there is a `split`, rows are sorted, and it says where each row's edges turn from inwards to outwards.
"""

import numpy as np

from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.compiled import kernel, summing_kernel

# Columns solved together. Kernels take it from their arrays, as a constant would unroll to scalar code.
WIDTH = 16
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
    width = out.shape[1]
    normals = np.empty((_BATCH, width))
    for arm in range(1, len(out)):
        for first in range(indptr[arm], split[arm], _BATCH):
            count = min(_BATCH, split[arm] - first)
            for row in range(count):
                for k in range(width):
                    normals[row, k] = rng.standard_normal()
            for row in range(count):
                scale, other = np.sqrt(np.float64(weights[first + row])), indices[first + row]
                for k in range(width):
                    out[arm, k] += scale * normals[row, k]
                for k in range(width):
                    out[other, k] -= scale * normals[row, k]
    out[0] = 0.0


@kernel
def apply_laplacian(
    indptr: Ints, indices: Ints, weights: Floats, x: Floats, out: Floats, squares: Floats
) -> None:
    """out = Lx, from differences, so that rounding stays small next to the currents.

    `squares` gets the squared length of each row of Ax, where A holds the weights.
    """
    width = x.shape[1]
    leaving, around = np.empty(width), np.empty(width)
    for arm in range(1, len(x)):
        for k in range(width):
            leaving[k] = around[k] = 0.0
        for edge in range(np.uint64(indptr[arm]), np.uint64(indptr[arm + 1])):
            weight, other = np.float64(weights[edge]), np.uint64(indices[edge])
            for k in range(width):
                leaving[k] += weight * (np.float64(x[arm, k]) - x[other, k])
                around[k] += weight * x[other, k]
        total = 0.0
        for k in range(width):
            out[arm, k] = leaving[k]
            total += around[k] * around[k]
        squares[arm] = total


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
    x, residual, direction, width = state[0], state[1], state[2], state.shape[2]
    row, size = np.empty(width, state.dtype), np.zeros(width)
    for arm in range(len(x) - 1, 0, -1):
        for k in range(width):
            row[k] = currents[arm, k]
        for edge in range(np.uint64(split[arm]), np.uint64(indptr[arm + 1])):
            weight, other = weights[edge], np.uint64(indices[edge])
            for k in range(width):
                row[k] += weight * residual[other, k]
        inverse = 1 / pivot[arm]
        for k in range(width):
            residual[arm, k] = row[k] * inverse
            size[k] += row[k] * (row[k] * inverse)
        for k in range(width):
            x[arm, k] = direction[arm, k] = 0
    for k in range(width):
        sizes[0, k] = sizes[1, k] = size[k]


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
    width = state.shape[2]
    row, ratio, sums = np.empty(width, state.dtype), np.empty(width), np.empty(width)
    for taken in range(most_steps):
        if not sizes[0].sum() > enough:
            return taken
        for k in range(width):
            ratio[k], sums[k] = sizes[0, k] / (sizes[1, k] + 1e-300), 0.0
        for arm in range(1, len(x)):
            own = pivot[arm]
            for k in range(width):
                direction[arm, k] = row[k] = own * residual[arm, k] + ratio[k] * direction[arm, k]
            for edge in range(np.uint64(indptr[arm]), np.uint64(split[arm])):
                weight, other = weights[edge], np.uint64(indices[edge])
                for k in range(width):
                    row[k] += weight * outer[other, k]
            inverse = 1 / own
            for k in range(width):
                outer[arm, k] = row[k] * inverse
        for arm in range(len(x) - 1, 0, -1):
            excess, inverse = 2 * pivot[arm] - degree[arm], 1 / pivot[arm]
            for k in range(width):
                row[k] = direction[arm, k] - excess * outer[arm, k]
            for edge in range(np.uint64(split[arm]), np.uint64(indptr[arm + 1])):
                weight, other = weights[edge], np.uint64(indices[edge])
                for k in range(width):
                    row[k] += weight * inner[other, k]
            for k in range(width):
                inner[arm, k] = row[k] * inverse
            for k in range(width):
                sums[k] += direction[arm, k] * (np.float64(inner[arm, k]) + outer[arm, k])
        for k in range(width):
            ratio[k], sums[k] = sizes[0, k] / (sums[k] + 1e-300), 0.0
        for arm in range(1, len(x)):
            own = pivot[arm]
            for k in range(width):
                x[arm, k] += ratio[k] * outer[arm, k]
            for k in range(width):
                left = residual[arm, k] - ratio[k] * (np.float64(inner[arm, k]) + outer[arm, k])
                residual[arm, k] = left
                sums[k] += own * left * left
        for k in range(width):
            sizes[0, k], sizes[1, k] = sums[k], sizes[0, k]
    return most_steps


@summing_kernel
def tree_energy(parent: Ints, link: Floats, currents: Floats) -> float:
    """The energy of draining all columns of `currents` through the tree, which overwrites them."""
    energy = 0.0
    for arm in range(len(currents) - 1, 0, -1):
        squares, above = 0.0, parent[arm]
        for k in range(currents.shape[1]):
            squares += currents[arm, k] * currents[arm, k]
        for k in range(currents.shape[1]):
            currents[above, k] += currents[arm, k]
        energy += squares / link[arm]
    return energy


@kernel
def subtract_outer(matrix: Floats, column: Floats, row: Floats) -> None:
    """matrix -= column ⊗ row, without a second matrix."""
    for arm in range(len(matrix)):
        for k in range(len(row)):
            matrix[arm, k] -= column[arm] * row[k]
