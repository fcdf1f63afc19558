"""How δ is shared among the bounds. A *level* is ln(1/α), for a bound that fails with probability α."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bestarm.errors import InputError
from bestarm.graph.cover import Cells, Cover
from bestarm.observations import Ledger, Status
from bestarm.rules.assumption import Assumption
from bestarm.runtime.arrays import Floats, Ints
from bestarm.settings import Settings

# The rest of δ pays for skipping interrupted tickets.
_UNINTERRUPTED_SHARE = 0.99
_LARGE_GROUP = 100


class Levels:
    """For a stack of `groups` (D, C). The *joint* levels hold for all groups and arms at once.

    The *upper* ones protect only `top_k` arms fixed in advance: the best ones.
    """

    def __init__(
        self, settings: Settings, assumptions: Sequence[Assumption], groups: Ints, cells: Cells
    ) -> None:
        self._top_k, self._assumptions, self._groups, self._cells = settings.top_k, assumptions, groups, cells
        self._n_arms = int(cells.start[-1])
        delta = settings.delta - (_miss_chance(settings) if draw_size(settings, self._n_arms) else 0)
        index_failure = sum(each.cover.failure for each in assumptions)
        if delta <= 2 * index_failure:
            raise InputError(
                f"confidence is too near 1: the graph's index fails with chance {index_failure:g}."
            )
        # The part of δ for the upper bounds, and the same again for the lower.
        self._side = (delta - index_failure) * _UNINTERRUPTED_SHARE / 2

    @cached_property
    def _upper_for_groups(self) -> Floats:
        """(C,). A group saves at most a factor of its size, so small ones leave more to the arm itself."""
        groups = self._groups
        sizes = np.bincount((groups + 1).ravel(), np.tile(self._cells.size, len(groups)), 1)
        largest = (sizes[groups + 1] * (groups >= 0)).max(axis=0, initial=0)
        return np.where(largest > 0, np.clip(largest / (2 * _LARGE_GROUP), 0.2, 0.5), 0)

    @cached_property
    def upper_of_groups(self) -> Floats:
        """(D, C)."""
        depth = (self._groups >= 0).sum(axis=0)
        share = np.where(depth > 0, self._upper_for_groups / np.maximum(depth, 1), 1)
        return np.broadcast_to(-np.log(self._side / self._top_k * share), self._groups.shape)

    @cached_property
    def upper_of_arms(self) -> Floats:
        """(C,)."""
        levels: Floats = -np.log(self._side / self._top_k * (1 - self._upper_for_groups))
        return levels

    @cached_property
    def _joint_shares(self) -> tuple[Floats, Floats]:
        groups, arms = np.zeros(self._groups.shape), np.zeros(len(self._cells))
        for assumption in self._assumptions:
            group_share, arm_share = tree_shares(assumption.cover)
            groups[assumption.rows] = assumption.to_stack(group_share) / (2 * len(self._assumptions))
            arms += assumption.to_stack(arm_share) / (2 * len(self._assumptions))
        return groups, arms

    @cached_property
    def joint_of_groups(self) -> Floats:
        """(D, C)."""
        shares = self._joint_shares[0]
        levels: Floats = -np.log(self._side * np.where(shares > 0, shares, 1))
        return levels

    def joint_of_slots(self, cells: Ints, n_drawn: int = 0) -> Floats:
        """`cells` is by slot. The first `n_drawn` slots were drawn for `top_fraction`."""
        share: Floats | float = 1 / self._n_arms
        if n_drawn:
            outside = np.maximum(np.arange(len(cells)) - n_drawn + 1.0, 0)
            share = 0.5 / np.where(outside > 0, outside * (outside + 1), n_drawn)
        half = 0.5 if self._assumptions else 1.0
        levels: Floats = -np.log(self._side * (half * share + self._joint_shares[1][cells]))
        return levels


def tree_shares(cover: Cover) -> tuple[Floats, Floats]:
    """Shares, summing to at most 1, for each cell's groups (D, C) and for each of its arms (C,).

    They are split equally among the top groups and then down the tree, so a large group's share does not
    shrink with the number of arms. Arms that lie beside groups, in none of them, get a part too.
    """
    depth, n_cells = cover.groups.shape
    group_share, arm_share = np.zeros((depth, n_cells)), np.zeros(n_cells)
    # Index 0 stands for the whole graph, and g + 1 for group g.
    parent, inside, size = np.zeros(n_cells, np.int64), np.ones(n_cells, bool), cover.n_groups + 1
    share = np.zeros(size)
    share[0] = 1.0
    kept = share.copy()
    for level, groups in enumerate(cover.groups + 1):
        grouped, loose = groups > 0, inside & (groups == 0)
        parent_of = np.full(size, -1)
        parent_of[groups[grouped]] = parent[grouped]
        children = np.bincount(parent_of[parent_of >= 0], minlength=size)
        loose_arms = np.bincount(parent[loose], cover.cells.size[loose], size)
        loose_parts = np.minimum(loose_arms, children)
        passed = np.where(children > 0, share * (0.5 if level else 1.0), 0)
        part = passed / np.maximum(children + loose_parts, 1)
        kept -= passed
        arm_share[loose] = (part * loose_parts / np.maximum(loose_arms, 1))[parent[loose]]
        share[groups[grouped]] = kept[groups[grouped]] = part[parent[grouped]]
        parent, inside = groups, grouped
    group_share[:] = np.where(cover.groups >= 0, kept[cover.groups + 1], 0)
    if not cover.n_groups:
        arm_share[:] = 1 / cover.cells.start[-1]
    return group_share, arm_share


def interruption_prices(ledger: Ledger, pool_of_slot: Ints, size: int) -> Floats:
    """What each pool adds to its levels for skipping interrupted tickets, however their values lay.

    It is a union bound over every set of runs of tickets that could have been skipped.
    """
    tickets = ledger.log.having(Status.INTERRUPTED)
    is_first = np.diff(tickets, prepend=-2) > 1
    run = np.cumsum(is_first) - 1
    # A start t and a length l weigh (t + 1)^-1.25 / 4.6 and l^-1.25 / 4.6, and each further run a half.
    run_price = 1.25 * np.log((tickets[is_first] + 1.0) * np.bincount(run)) + np.log(2 * 4.6**2)
    pools, runs = np.unique(np.stack([pool_of_slot[ledger.slots(tickets)], run]), axis=1)
    prices = np.bincount(pools, run_price[runs], size)
    return np.where(prices > 0, prices + np.log(_UNINTERRUPTED_SHARE / (1 - _UNINTERRUPTED_SHARE)), 0)


def _miss_chance(settings: Settings) -> float:
    """The chance that the draw for `top_fraction` holds no arm of the best fraction."""
    return settings.delta / 2


def draw_size(settings: Settings, n_arms: int) -> int:
    """How many arms `top_fraction` draws: 0 if it is not stated, or if that would be all of them."""
    if settings.top_fraction is None:
        return 0
    size = np.ceil(-np.log(_miss_chance(settings)) / settings.top_fraction)
    return int(size) if size < n_arms else 0
