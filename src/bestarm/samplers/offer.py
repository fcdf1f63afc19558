"""The arms that a round may pull, and the groups or single arms whose pulls would move their bounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bestarm.rules.pooled import PooledRule
from bestarm.runtime.arrays import Array, Bools, Floats, Ints, sums_by
from bestarm.samplers.members import Members
from bestarm.samplers.nodes import Nodes

# A group is spent once its bias is this many times its noise.
_SPENT = 4
_HUGE = 1e300
# About the width of a bound after one pull, in units of σ.
_FIRST_WIDTH = 5.0


@dataclass(frozen=True)
class _Pools:
    """Pools, each with the bound that it gives. A `key` below the number of groups is a group.

    `seen` counts results, and `pulls` pending tickets too. Lower bounds and their means are negated.
    """

    key: Ints
    bound: Floats
    mean: Floats
    bias: Floats
    seen: Floats
    pulls: Floats

    def __getitem__(self, which: Ints) -> "_Pools":
        return _Pools(*(column[which] for column in vars(self).values()))


class Offer:
    """A *candidate* is a pulled arm, or all the unpulled arms of one cell. `among` lists those one by one.

    `unit` (m,) is each candidate's unit in the rule's bounds.
    """

    def __init__(self, rule: PooledRule, among: Ints | None) -> None:
        standing, ledger, settings = rule.standing, rule.ledger, rule.settings
        self._layers, self._bounds, self._answer = rule.layers, standing.bounds, standing.race.answer
        self._tolerance, self.exact = settings.tolerance, settings.noise == 0
        own, n_slots = self._bounds.own, self._bounds.n_slots
        if among is None:
            sizes: Ints = np.concatenate([standing.pullable.astype(np.int64), standing.free])
            self.unit: Ints = np.flatnonzero(sizes)
            arms, sizes = self._by_candidate(ledger.arms, -1), sizes[self.unit]
        else:
            arms = np.setdiff1d(among, ledger.barred(), assume_unique=True)
            slots, sizes = ledger.find(arms), np.ones(len(arms), np.int64)
            self.unit = np.where(slots >= 0, slots, n_slots + rule.layers.cells.holding(arms))
        self.pending = np.bincount(ledger.slots(ledger.log.pending()), minlength=n_slots)
        self.members = Members(
            arms, self._bounds.cell[self.unit], sizes, self._by_candidate(own.counts + self.pending, 0)
        )
        self._usable = self.members.pulls == 0 if self.exact else np.ones(len(arms), bool)
        # Bounds are compared in units of σ from the leaders' level, so that single precision is enough.
        self._origin = float(own.means[self._answer].mean()) if len(self._answer) else 0.0
        self.sigma = settings.sigma or float(np.ptp(own.means) if n_slots else 0) or 1.0

    @cached_property
    def slots(self) -> Ints:
        return self.unit[self.unit < self._bounds.n_slots]

    def _by_candidate(self, by_slot: Array, otherwise: float) -> Array:
        return np.append(by_slot, otherwise).take(self.unit, mode="clip")

    def nodes(self, units: Bools, side: int) -> Nodes | None:
        """The nodes that bound the marked units from above (side 1) or from below (side -1)."""
        chosen = np.flatnonzero(units[self.unit] & self._usable)
        if not len(chosen):
            return None
        members = self.members[chosen]
        tightest = self._tightest_pools(chosen, members, side)
        node, worst = _number_nodes(tightest.key, tightest.bound)
        pools, n_nodes = tightest[worst], len(worst)
        is_group, known = pools.key < self._layers.n_groups, (pools.seen > 0) & (pools.bound < _HUGE)
        bias = pools.bias / self.sigma
        width = np.where(known, pools.bound - pools.mean - np.where(known, pools.bias, 0), 0) / self.sigma
        width = np.maximum(np.where(known, width, _FIRST_WIDTH), 1e-9)
        first_width = width * np.sqrt(np.maximum(pools.seen, 1))
        # An arm stands on its own once its own width is that of the group plus the bias.
        alone = np.where(known, width + np.minimum(bias, 1e9), np.inf)
        most_repeats = np.maximum((first_width / alone) ** 2, 1)
        effort = np.maximum(pools.pulls - (self._leader_pulls(pools.key) if side > 0 else 0), 1)
        effort *= np.sqrt(effort)
        if len(groups := np.flatnonzero(is_group & known)):
            one_by_one = sums_by(node, members.size, n_nodes)[groups] * most_repeats[groups] ** 1.5
            effort[groups] = np.minimum(effort[groups], one_by_one)

        # Members whose bias leaves them well below the worst one can wait.
        urgent = np.flatnonzero(tightest.bound >= (pools.bound - width * self.sigma)[node])
        if len(urgent) < len(node):
            members, node = members[urgent], node[urgent]
        size = sums_by(node, members.size, n_nodes)
        scale = np.minimum(pools.pulls, sums_by(node, members.pulls, n_nodes) + size)

        # A leader's group, or one that pools only its core, needs pulls beyond the chosen arms.
        whole = is_group if side < 0 else self._core_helps(pools, width, bias, size)
        if np.count_nonzero(whole):
            members, node, whole = self._with_pools(members, node, pools.key, whole)
            size = sums_by(node, members.size, n_nodes)
            scale[whole], most_repeats[whole] = pools.pulls[whole], np.inf
        return Nodes(
            base=np.where(known, (pools.bound - side * self._origin) / self.sigma - width, 0),
            width=first_width,
            pulls=pools.pulls,
            copies=np.where(is_group, 1, size),
            scale=scale,
            most=size if self.exact else np.full(n_nodes, np.inf),
            effort=effort / first_width,
            most_repeats=np.ones(n_nodes) if self.exact else most_repeats,
            members=members,
            of_member=node,
        )

    def _tightest_pools(self, chosen: Ints, members: Members, side: int) -> _Pools:
        """For each chosen candidate: the arm itself, unless a group bounds it better."""
        bounds, layers = self._bounds, self._layers
        own, group, slot = bounds.own, bounds.group, np.minimum(self.unit[chosen], bounds.n_slots)
        pools = _Pools(
            key=layers.n_groups + np.arange(len(chosen)),
            bound=np.append(own.upper if side > 0 else -own.lower, np.inf)[slot],
            mean=side * np.append(own.means, 0)[slot],
            bias=np.zeros(len(chosen)),
            seen=np.append(own.counts, 0)[slot],
            pulls=members.pulls.copy(),
        )
        rows = [row for claim in bounds.claims for row in range(len(layers.groups))[claim.assumption.rows]]
        if not rows:
            return pools
        through = self._through_groups(side)
        row, cell = np.array(rows)[through[rows].argmin(axis=0)[members.cell]], members.cell
        by_group = through[row, cell] < pools.bound
        if side < 0:
            # Once the bias outweighs the noise, only the leader's own pulls lift its bound.
            by_group &= group.means[row, cell] - group.lower[row, cell] > bounds.bias[row, cell]
        at = row[by_group], cell[by_group]
        pools.key[by_group], pools.bound[by_group] = layers.groups[at], through[at]
        pools.mean[by_group], pools.bias[by_group] = side * group.means[at], bounds.bias[at]
        pools.seen[by_group] = group.counts[at]
        pools.pulls[by_group] = group.counts[at] + self._pending_in_groups[layers.groups[at]]
        return pools

    def _through_groups(self, side: int) -> Floats:
        """(D, C): the bound that each group gives its cells, or infinity if pulling it is no use."""
        group, bias, layers = self._bounds.group, self._bounds.bias, self._layers
        through = np.minimum((group.upper if side > 0 else -group.lower) + bias, _HUGE)
        through[layers.groups < 0] = np.inf
        if side > 0:
            # Smaller groups take over from one whose bias dwarfs its noise and keeps it in play.
            noise, ceiling = group.upper - group.means, self._origin + self._tolerance
            spent = (bias > _SPENT * noise) & (group.means + bias + noise / _SPENT > ceiling)
            through[spent & layers.has_subgroup] = np.inf
        return through

    def _group_totals(self, slots: Ints, pulls: Array) -> Floats:
        """By group, with a 0 at the end."""
        layers, cells = self._layers, self._bounds.cell[slots]
        pools = np.where(layers.pooled[:, cells], layers.groups[:, cells], layers.n_groups + 1)
        return sums_by(pools.ravel(), np.tile(pulls, len(pools)), layers.n_groups + 2)[:-1]

    @cached_property
    def _pending_in_groups(self) -> Floats:
        slots = np.flatnonzero(self.pending)
        return self._group_totals(slots, self.pending[slots])

    def _leader_pulls(self, keys: Ints) -> Floats:
        """The leaders' own pulls within each node. As a rival's, they would chase themselves."""
        return self._group_totals(self._answer, self._bounds.own.counts[self._answer]).take(keys, mode="clip")

    def _core_helps(self, pools: _Pools, width: Floats, bias: Floats, size: Floats) -> Bools:
        """Pulls of a core do nothing for its other arms' own bounds, so they stop when the bias dominates."""
        helps: Bools = self._layers.has_core.take(pools.key, mode="clip")
        if np.count_nonzero(helps):
            helps &= (pools.seen == 0) | ((8 * width > bias) & (pools.seen < 4 * size))
        return helps

    def _with_pools(
        self, members: Members, node: Ints, keys: Ints, whole: Bools
    ) -> tuple[Members, Ints, Bools]:
        """Replace the members of the `whole` nodes by their groups' pools, where those have arms to offer."""
        layers = self._layers
        node_of_group = np.full(layers.n_groups + 1, -1)
        node_of_group[keys[whole]] = np.flatnonzero(whole)
        pool_node = np.where(layers.pooled, node_of_group[layers.groups], -1).max(axis=0)[self.members.cell]
        pool = np.flatnonzero((pool_node >= 0) & self._usable)
        whole = np.bincount(pool_node[pool], minlength=len(keys)) > 0
        kept = np.flatnonzero(~whole[node])
        return members[kept].joined(self.members[pool]), np.concatenate([node[kept], pool_node[pool]]), whole


def _number_nodes(keys: Ints, bounds: Floats) -> tuple[Ints, Ints]:
    """Each candidate's node, numbered from 0, and each node's candidate with the highest bound."""
    used = np.zeros(int(keys.max()) + 1, bool)
    used[keys] = True
    node = (np.cumsum(used) - 1)[keys]
    highest = np.full(int(node.max()) + 1, -np.inf)
    np.maximum.at(highest, node, bounds)
    worst, reaching = np.empty(len(highest), np.int64), np.flatnonzero(bounds == highest[node])
    worst[node[reaching]] = reaching
    return node, worst
