"""Compiled shortest paths, in graphs whose groups are runs of arms that no edge leaves."""

import numpy as np

from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.compiled import kernel


@kernel
def _spread(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    is_even: bool,
    source: int | np.int64,
    reach: float,
    distance: Floats,
    owner: Ints,
    heap: Ints,
    slot: Ints,
) -> None:
    """Dijkstra's search, claiming the arms within `reach` that are nearer to `source` than `distance` says.

    `slot` is each arm's place in `heap`, and is all -1 before and after. If the graph `is_even`, with one
    weight on all edges, arms are found in order of distance, and `heap` serves as a plain queue.
    """
    distance[source], owner[source], heap[0], size = 0.0, source, source, 1
    if is_even:
        done, step = 0, 1.0 / np.float64(weights[0])
        while done < size and distance[heap[done]] + step <= reach:
            arm, through = heap[done], distance[heap[done]] + step
            done += 1
            for edge in range(indptr[arm], indptr[arm + 1]):
                other = indices[edge]
                if through < distance[other]:
                    distance[other], owner[other], heap[size] = through, source, other
                    size += 1
        return
    while size:
        arm = heap[0]
        size -= 1
        last, hole = heap[size], 0
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            if child + 1 < size and distance[heap[child + 1]] < distance[heap[child]]:
                child += 1
            if distance[heap[child]] >= distance[last]:
                break
            heap[hole], slot[heap[child]] = heap[child], hole
            hole = child
        heap[hole], slot[last] = last, hole
        slot[arm] = -1
        for edge in range(indptr[arm], indptr[arm + 1]):
            other, through = indices[edge], distance[arm] + 1.0 / np.float64(weights[edge])
            if through < distance[other] and through <= reach:
                distance[other], owner[other] = through, source
                hole = slot[other]
                if hole < 0:
                    hole, size = size, size + 1
                while hole and distance[heap[(hole - 1) >> 1]] > through:
                    above = heap[(hole - 1) >> 1]
                    heap[hole], slot[above] = above, hole
                    hole = (hole - 1) >> 1
                heap[hole], slot[other] = other, hole


@kernel
def from_centres(
    indptr: Ints, indices: Ints, weights: Floats, is_even: bool, start: Ints, degree: Floats, best: Floats
) -> None:
    """Fill `best` with each arm's distance from a central arm of its group.

    The centre is the heaviest arm unless another is clearly nearer to the rest. The search alternates between
    the arm farthest from the last source and the arm whose worst distance from all sources is least.
    """
    n = len(degree)
    distance, worst = np.empty(n), np.zeros(n)
    owner, heap, slot = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int32)
    for group in range(len(start) - 1):
        first, end = start[group], start[group + 1]
        source, lowest = first, np.inf
        for arm in range(first, end):
            slot[arm], best[arm] = -1, np.inf
            if degree[arm] > degree[source]:
                source = arm
        for attempt in range(6):
            for arm in range(first, end):
                distance[arm] = np.inf
            _spread(indptr, indices, weights, is_even, source, np.inf, distance, owner, heap, slot)
            total, farthest, middle = 0.0, source, first
            for arm in range(first, end):
                if distance[arm] < np.inf:
                    total += distance[arm]
                    if distance[arm] > distance[farthest]:
                        farthest = arm
                worst[arm] = max(worst[arm], distance[arm])
                if worst[arm] < worst[middle]:
                    middle = arm
            if total < 0.85 * lowest:
                lowest = total
                for arm in range(first, end):
                    best[arm] = distance[arm]
            # Where nearly all arms are equally far away, no arm is more central than another.
            if attempt == 0 and distance[farthest] * (end - first) <= 1.6 * total:
                break
            source = middle if attempt == 2 or attempt == 4 else farthest


@kernel
def carve(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    is_even: bool,
    start: Ints,
    turn: Ints,
    width: Floats,
    reach: Floats,
    most: Floats,
) -> Ints:
    """Cut each group into balls, and give each arm its ball's seed, or -1 if the group is left whole.

    Seeds are taken in the order of `turn`. A group's `reach` grows until it has at most `most` balls, and
    no more than their gain is worth: the fourth power of `width` over reach.
    """
    n = len(turn)
    distance = np.empty(n)
    owner, heap, slot = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int32)
    for group in range(len(start) - 1):
        first, end, radius = start[group], start[group + 1], reach[group]
        while True:
            for arm in range(first, end):
                distance[arm], owner[arm], slot[arm] = np.inf, -1, -1
            if not 0 < 2 * radius <= width[group]:
                break
            left = min(most[group], (width[group] / radius) ** 4)
            for place in range(first, end):
                if owner[turn[place]] < 0 and left >= 0:
                    seed = np.int64(turn[place])
                    _spread(indptr, indices, weights, is_even, seed, radius, distance, owner, heap, slot)
                    left -= 1
            if left >= 0:
                break
            radius *= 1.5
    return owner
