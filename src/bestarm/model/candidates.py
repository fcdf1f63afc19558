"""Short lists of arms that are worth a closer look."""

import numpy as np

from bestarm.graph.cover import Cover
from bestarm.runtime.arrays import Floats, Ints, highest, merged, offsets, ranks_in_runs


def apart(arms: Ints, closed: Ints) -> Ints:
    """Those of `arms` that are not in the sorted `closed`, sorted and distinct."""
    arms = merged(arms)
    return np.asarray(arms[np.searchsorted(closed, arms) == np.searchsorted(closed, arms, side="right")])


def best_places(values: Floats, size: int, rng: np.random.Generator) -> Ints:
    """The places of the `size` highest values, highest first, with ties in random order."""
    return highest(values, size, lambda places: rng.random(len(places)))


def random_arms(n_arms: int, size: int, without: Ints, rng: np.random.Generator) -> Ints:
    """Distinct arms in random order, none of them in the sorted, distinct `without`."""
    free = n_arms - len(without)
    ranks = rng.choice(free, min(size, free), replace=False)
    return ranks + np.searchsorted(without - np.arange(len(without)), ranks, side="right")


def group_mates(cover: Cover, leaders: Ints, size: int, rng: np.random.Generator) -> Ints:
    """For each level, arms from the groups of `leaders`: up to `size` from the first, then ever fewer."""
    cells, found = cover.cells, [leaders[:0]]
    held = cells.holding(leaders)
    for level in cover.groups:
        groups = level[held]
        groups = groups[np.sort(np.unique(groups, return_index=True)[1])]
        groups = groups[groups >= 0][:size]
        if not len(groups):
            continue
        inside = np.flatnonzero(np.isin(level, groups))
        inside = inside[np.argsort(level[inside], kind="stable")]
        ends = offsets(cells.size[inside])
        low, high = (ends[np.searchsorted(level[inside], edge)] for edge in (groups, groups + 1))
        wanted = np.minimum(high - low, 1 + size // np.arange(1, len(groups) + 1) ** 1.5).astype(np.int64)
        which = np.repeat(np.arange(len(groups)), wanted)
        # Evenly spaced from a random start, so that no member comes twice.
        turn = ranks_in_runs(wanted)
        span = (high - low)[which]
        spots = low[which] + (rng.integers(high - low)[which] + turn * span // wanted[which]) % span
        cell = np.searchsorted(ends, spots, side="right") - 1
        found.append(cells.member(inside[cell], spots - ends[cell]))
    return np.concatenate(found)


def spread_over_groups(cover: Cover, size: int, rng: np.random.Generator) -> Ints:
    """One arm from each of some cells, so that a small group is seen as often as a large one."""
    cells = rng.choice(len(cover.cells), min(size, len(cover.cells)), replace=False)
    return cover.cells.member(cells, rng.integers(cover.cells.size[cells]))
