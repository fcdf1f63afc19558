"""Shares pulls among groups and single arms, each time to the one whose bound is predicted to be highest."""

from dataclasses import dataclass

import numpy as np

from bestarm.runtime.arrays import Array, Floats, Ints, ranks_in_runs
from bestarm.samplers.members import Members

# A node grows by at most this share in a round, unless the batch is too large for that.
GROWTH = 0.25
_STEPS = 6


@dataclass(frozen=True)
class Nodes:
    """After t more pulls, a node's bound is predicted at `base + width / √((pulls + t) / copies)`.

    copies: how many unpulled arms the node stands for, if no group pools them. Otherwise 1.
    scale: the count that its growth is measured against. most: the most pulls that it can take.
    effort: the pulls needed to move its bound by a unit, up to a common factor.
    `members[i]` may be pulled for node `of_member[i]`, each `most_repeats` times before standing alone.
    """

    base: Floats
    width: Floats
    pulls: Floats
    copies: Floats
    scale: Floats
    most: Floats
    effort: Floats
    most_repeats: Floats
    members: Members
    of_member: Ints

    def share_out(self, least: int, total: int, rng: np.random.Generator) -> Ints:
        """Give from `least` to `total` pulls, each to the node whose predicted bound is highest."""
        given = np.zeros(len(self.base), np.int64)
        if total <= 0:
            return given
        nodes = np.arange(len(given))
        if len(nodes) > total:
            now = self._bound(slice(None), 0)
            nodes = np.flatnonzero(now >= np.partition(now, -total)[-total])
        nodes = rng.permutation(nodes)
        if len(nodes) > total:
            nodes = nodes[_highest_first(now[nodes])[:total]]
        scale = np.maximum(self.scale[nodes], self.copies[nodes])
        growth = max(GROWTH, 2 * least / scale.sum())
        unseen = np.maximum(self.copies[nodes] - self.pulls[nodes], 0)
        offer = np.minimum(np.maximum(np.ceil(growth * scale), unseen), np.minimum(self.most[nodes], total))
        step = np.ceil(offer / _STEPS)
        n_steps = np.ceil(offer / step).astype(np.int64)
        owner = np.repeat(np.arange(len(nodes)), n_steps)
        before = ranks_in_runs(n_steps) * step[owner]
        order = _highest_first(self._bound(nodes[owner], before))
        owner = owner[order]
        reached = np.minimum(np.cumsum(np.minimum(step[owner], offer[owner] - before[order])), total)
        reached[1:] -= reached[:-1].copy()
        given[nodes] = np.bincount(owner, reached, len(nodes))
        return given

    def _bound(self, nodes: Ints | slice, more: Array | int) -> Floats:
        each = (self.pulls[nodes] + more) / self.copies[nodes]
        bound = self.base[nodes] + self.width[nodes] / np.sqrt(np.maximum(each, 1))
        # Single precision lets bounds that differ only by rounding tie, and so be ordered at random.
        return np.where(each < 1, np.inf, np.clip(bound, -1e30, 1e30)).astype(np.float32)


def _highest_first(values: Floats) -> Ints:
    """A stable order of single-precision values. Sorting them packed with their places is far quicker."""
    bits = (-values).view(np.int32).astype(np.int64)
    ranks = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return np.sort(ranks << 32 | np.arange(len(values))) & 0xFFFFFFFF
