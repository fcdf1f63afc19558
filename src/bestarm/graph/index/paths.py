"""Nested balls, with each arm's path distance to the centre of its own."""

from typing import NamedTuple

import numpy as np

from bestarm.graph.index import path_kernels
from bestarm.graph.index.rows import Groups, Rows
from bestarm.runtime.arrays import Floats, Ints

# Each level takes a share of δ and of every round's time, so it must shrink the radius by about this much.
_LEAST_SHRINK = 3.0
_LEAST_BALLS, _SMALLEST_BALL = 3, 6


class Level(NamedTuple):
    """Each arm's group (n,) or -1, and a bound (n,) on its path length or resistance to the centre."""

    label: Ints
    length: Floats

    @classmethod
    def of(cls, n_arms: int, groups: Groups, length: Floats) -> "Level":
        level = cls(np.full(n_arms, -1, np.int32), np.zeros(n_arms))
        level.label[groups.arms], level.length[groups.arms] = groups.label, length
        return level


def centre_distances(groups: Groups, degree: Floats) -> Floats:
    """For `groups.arms`. Every group must be connected."""
    distance = np.empty(len(groups.arms))
    path_kernels.from_centres(*groups.rows, groups.rows.is_even, groups.start, degree, distance)
    if not np.isfinite(distance).all():
        raise AssertionError("A group of the index is not connected.")
    return distance


def path_levels(graph: Rows, label: Ints, depth: int, most_groups: float) -> list[Level]:
    """The connected groups of `label`, then at most `depth - 1` levels of at most `most_groups` balls."""
    levels: list[Level] = []
    while True:
        groups = Groups.of(graph, label)
        degree = groups.rows.degrees()
        distance = centre_distances(groups, degree)
        levels.append(Level.of(graph.n, groups, distance))
        most = np.minimum(groups.size * most_groups / graph.n, groups.size / _SMALLEST_BALL)
        if len(levels) == depth or most.max() < _LEAST_BALLS:
            return levels
        ball = _balls(groups, degree, distance, most, depth - len(levels))
        if ball.max() < 0:
            return levels
        label = np.full(graph.n, -1, np.int32)
        label[groups.arms] = ball


def _balls(groups: Groups, degree: Floats, distance: Floats, most: Floats, levels_left: int) -> Ints:
    firsts, label = groups.start[:-1], groups.label
    # A few stray arms should not make a compact group look wide.
    width = np.minimum(np.maximum.reduceat(distance, firsts), 2 * groups.mean(distance))
    step = np.diff(groups.rows.indptr[groups.start]) / np.maximum(np.add.reduceat(degree, firsts), 1e-300)
    # Equal ratios from here down to the finest balls that a chain of this width could afford.
    ratio = np.minimum(width / np.maximum(step, 1e-300), most) ** (1 / levels_left)
    reach = np.where(most < _LEAST_BALLS, 0, np.maximum(width / np.maximum(ratio, _LEAST_SHRINK), step))
    # Hubs seed first, since their balls hold the most.
    is_plain = degree < 2 * groups.mean(degree)[label]
    turn = np.lexsort((np.where(is_plain, 0, -degree), label)).astype(np.int32)
    seed = path_kernels.carve(*groups.rows, groups.rows.is_even, groups.start, turn, width, reach, most)
    # Rounding can cut a ball off from part of itself.
    return np.where(seed < 0, -1, groups.rows.pieces(seed)) if seed.max() >= 0 else seed
