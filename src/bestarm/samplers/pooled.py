"""The default sampler for a proof: lower the highest upper bounds, and lift the leaders' in step.

A *node* is whatever gives some live arms their tightest bound: a group, or one arm. Pulls given to a
group go to its live members, where they also count for every smaller group and for the arms themselves. So
a group that turns out to be useless has cost nothing.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bestarm.rules.pooled import PooledRule
from bestarm.runtime.arrays import Bools, Ints, merged
from bestarm.samplers.evidence import repeat_panel, repeat_suspects
from bestarm.samplers.members import Spreader
from bestarm.samplers.nodes import GROWTH, Nodes
from bestarm.samplers.offer import Offer

# Below the 1 that theory gives for known means, because pulls of a leader that changes are wasted.
_LEADER_WEIGHT = 0.85
_AUDIT_EVERY = 50
# Past this many pulled arms, their number sets the time of a round.
_MANY = 1000
_NONE: Ints = np.empty(0, np.int64)


class Round:
    """Plans pulls from the rule's last verdict."""

    def __init__(self, rule: PooledRule, among: Ints | None) -> None:
        self._rule, self._standing, self._bounds = rule, rule.standing, rule.standing.bounds
        self._offer = Offer(rule, among)

    def safe_size(self) -> int:
        """A size of round that wastes no pulls. Each round takes time for every pulled arm."""
        n_units = len(self._standing.rivals)
        return max(min(self._n_unseen(), _MANY + 4 * n_units), (self._n_far_ahead() - _MANY) // 2)

    @cached_property
    def _on_their_own(self) -> Ints:
        """The live slots that no group bounds better than their own results do, if there are many."""
        bounds, slots = self._bounds, self._offer.slots
        if len(slots) <= _MANY:
            return _NONE
        live, upper = self._standing.race.live[: bounds.n_slots], bounds.upper[: bounds.n_slots]
        return slots[(live & (bounds.own.upper <= upper) & (upper < np.inf))[slots]]

    def _n_far_ahead(self) -> int:
        """How many arms need another pull of their own, even if the leaders are better than they seem."""
        own, answer = self._bounds.own, self._standing.race.answer
        hope = (0.75 * own.means[answer] + 0.25 * own.upper[answer]).max(initial=-np.inf)
        return int(np.count_nonzero(own.upper[self._on_their_own] > hope + self._rule.settings.tolerance))

    def _at_the_front(self, total: int) -> Bools:
        """The live units, less the single arms that rank too low to get one of `total` pulls."""
        slots, live = self._on_their_own, self._standing.race.live
        if len(slots) > (enough := total + self._rule.ledger.log.n_pending + _MANY):
            upper, live = self._bounds.own.upper[slots], live.copy()
            live[slots[upper < np.partition(upper, -enough)[-enough]]] = False
        return live

    def _n_unseen(self) -> int:
        """A number of pulls that are sure to be needed: one for each top group or lone arm with none."""
        top, members, unit = self._rule.layers.groups[:1], self._offer.members, self._offer.unit
        unseen = (self._standing.race.live & np.isinf(self._bounds.upper))[unit] & (members.pulls == 0)
        if not len(top) or not self._bounds.claims:
            return int(members.size[unseen].sum())
        groups = top[0, members.cell[unseen]]
        return int(members.size[unseen][groups < 0].sum()) + len(merged(groups[groups >= 0]))

    def plan(self, least: int, total: int, rng: np.random.Generator) -> Ints:
        """At most `total` pulls. Only to reach `least` are nodes given more than they are likely to need."""
        race, rule, offer = self._standing.race, self._rule, self._offer
        is_leader = np.zeros(len(race.live), bool)
        is_leader[race.answer[race.unsafe]] = True
        rivals, leaders = offer.nodes(self._at_the_front(total), 1), offer.nodes(is_leader, -1)

        repeats = self._to_measure_spread(total // 2)
        # With `among`, no live arm may be on offer.
        for_audit = total // _AUDIT_EVERY if leaders or rivals else total - len(repeats)
        if for_audit and (audited := offer.nodes(self._taken_on_trust(), 1)):
            # Evidence is wanted where there is least, not where the bound is highest.
            audited = replace(audited, base=np.zeros(len(audited.base)))
            suspects = repeat_suspects(self._bounds, offer.slots, for_audit // 2, rng)
            repeats, for_audit = np.concatenate([repeats, suspects]), for_audit - len(suspects)
        else:
            audited, for_audit = None, 0
        least, total = max(least - len(repeats), 0), total - len(repeats)

        for_leaders = self._leaders_share(leaders, rivals, total - for_audit)
        shares = (leaders, for_leaders), (rivals, total - for_leaders - for_audit), (audited, for_audit)
        spreader = Spreader(rule.layers.cells, rule.ledger, self._standing.free, rule.settings.top_k, rng)
        picks = [rule.ledger.arms[repeats]]
        for nodes, number in shares:
            if nodes is not None and number:
                given = nodes.share_out(-(-number * least // total), number, rng)
                picks.append(spreader.spread(nodes.members, nodes.of_member, given, nodes.most_repeats))
        return rng.permutation(np.concatenate(picks))

    def _to_measure_spread(self, number: int) -> Ints:
        """Slots to repeat while `smoothness="auto"` cannot yet tell its spread from none."""
        bounds, offer = self._bounds, self._offer
        for claim in bounds.claims:
            if claim.level_in_doubt is not None and not offer.exact:
                of_cell = self._rule.layers.groups[claim.assumption.rows][claim.level_in_doubt]
                groups = np.full(bounds.n_slots, -1)
                groups[offer.slots] = of_cell[bounds.cell[offer.slots]]
                return repeat_panel(groups, bounds.own.counts + offer.pending, number)
        return _NONE

    def _taken_on_trust(self) -> Bools:
        """The units that only an assumption rules out. A long study keeps trying them, to test it."""
        bounds, race, settings = self._bounds, self._standing.race, self._rule.settings
        if self._offer.exact or not (bounds.claims and settings.check_assumptions and len(race.answer)):
            return np.zeros(len(race.live), bool)
        trusted = self._standing.rivals & ~race.live
        trusted[race.answer] = False
        trusted[: bounds.n_slots] &= bounds.own.upper > bounds.lower[race.answer].min() + settings.tolerance
        return trusted

    def _leaders_share(self, leaders: Nodes | None, rivals: Nodes | None, total: int) -> int:
        """At the best split, lifting the leaders' bounds takes as much effort as lowering the rivals'."""
        if leaders is None or rivals is None:
            return 0 if leaders is None else total
        room = total - np.maximum(rivals.copies - rivals.pulls, 0).sum()
        pulls, rival_pulls = leaders.pulls.sum(), rivals.pulls.sum()
        # Effort grows as pulls to the power 3/2, so at the balance the two counts stand in this ratio.
        ratio = (
            (_LEADER_WEIGHT * rivals.effort.sum() / leaders.effort.sum()) ** (2 / 3)
            * pulls
            / max(rival_pulls, 1)
        )
        wanted = (ratio * (rival_pulls + total) - pulls) / (1 + ratio)
        most = max(np.ceil(2 * GROWTH * pulls), total // 3)
        # Far from the end the lead may yet change, so the leaders' bounds need be no finer than what is left.
        left = (rivals.base + rivals.width / np.sqrt(np.maximum(rivals.pulls, 1))).max()
        left += (leaders.base + leaders.width / np.sqrt(np.maximum(leaders.pulls, 1))).max()
        left = max(left - self._rule.settings.tolerance / self._offer.sigma, 1e-9)
        enough = np.maximum((leaders.width / left) ** 2, 1.25 * rivals.pulls.max())
        most = min(most, np.ceil(np.maximum(enough - leaders.pulls, 0).sum()))
        return int(max(min(np.round(wanted), most, np.ceil(2 * total / 3), room), 0))
