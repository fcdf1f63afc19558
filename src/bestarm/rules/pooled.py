"""The pooled certificate: the default stopping rule. docs/guarantee.md states and proves it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bestarm.errors import LimitError
from bestarm.graph import Graph
from bestarm.observations import Ledger, Tally
from bestarm.observations.log import LOST
from bestarm.rules.bounds import Bounds, find_bounds, without_noise
from bestarm.rules.contest import Contest, best_of, contest
from bestarm.rules.layers import Layers
from bestarm.rules.statements import Statements
from bestarm.rules.verdict import Check, Verdict
from bestarm.runtime.arrays import Bools, Ints
from bestarm.settings import Settings

MAX_LISTED = 20_000_000
# The leader has the highest point this far from its estimate towards its lower bound. Nearer the estimate,
# one lucky pull would lead; at the bound, a much-pulled arm would lead for too long.
_CAUTION = 0.6


@dataclass(frozen=True)
class Standing:
    """The race as all results show it. `free` (C,) counts each cell's unexcluded arms with no slot."""

    bounds: Bounds
    race: Contest
    free: Ints
    pullable: Bools
    rivals: Bools


def check_listable(n_in_play: int) -> None:
    if n_in_play > MAX_LISTED:
        raise LimitError(f"{n_in_play:,} arms are in play, and at most {MAX_LISTED:,} can be listed.")


def _undecided(answer: Ints, rivals: Bools) -> Contest:
    live = rivals.copy()
    live[answer] = False
    return Contest(answer, np.inf, live, np.zeros(len(answer), bool))


class PooledRule:
    def __init__(self, graphs: Sequence[Graph], settings: Settings, ledger: Ledger) -> None:
        self._graphs, self.settings, self.ledger = graphs, settings, ledger
        self._slot_cells: Ints = np.empty(0, np.int64)
        self.standing: Standing
        self._usable: Bounds

    @cached_property
    def layers(self) -> Layers:
        return Layers(self._graphs, self.settings)

    @cached_property
    def _statements(self) -> Statements:
        return Statements(self._graphs, self.layers)

    def _bounds(
        self,
        unit_cells: Ints,
        refuted: Mapping[str, Check],
        tally_for: Callable[[Ints], Tally],
        *,
        usable_only: bool,
    ) -> Bounds:
        claims = self._statements.claims(self.ledger.told, self._slot_cells, refuted, usable_only)
        return find_bounds(self.layers, self.ledger, unit_cells, claims, tally_for)

    def verdict(self, refuted: Mapping[str, Check]) -> Verdict:
        ledger, settings, cells = self.ledger, self.settings, self.layers.cells
        ledger.refresh()
        self._slot_cells = np.concatenate(
            [self._slot_cells, cells.holding(ledger.arms[len(self._slot_cells) :])]
        )
        refuted = self._statements.refuted(ledger.told, self._slot_cells, refuted)
        free, eligible, rivals = self._field()
        unit_cells = np.concatenate([self._slot_cells, np.arange(len(cells))])
        self._usable = bounds = self._bounds(unit_cells, refuted, lambda _: ledger.told, usable_only=False)
        race = best = self._race(bounds, eligible, rivals, _CAUTION)
        # The highest lower bound may finish a little sooner than the leader does.
        if settings.tolerance < race.gap < np.inf and bounds.lower[race.answer].min() < bounds.lower.max():
            best = self._or_safest(race, bounds, eligible, rivals)
        if "noise" in refuted:
            race = _undecided(race.answer, rivals)
        pullable = eligible.copy()
        pullable[ledger.hopeless] = False
        self.standing = Standing(bounds, race, free, pullable, rivals)
        if "noise" in refuted:
            return Verdict(
                ledger.arms[race.answer], np.inf, False, False, self._count_in_play(race), refuted=refuted
            )
        settled = best.gap <= settings.tolerance

        # So far every result has counted. A proof may use only those before their pools' unresolved tickets.
        tail = ledger.tail
        blocking = tail[ledger.is_unresolved[ledger.log.status[tail]]]
        if len(blocking) and settings.noise != 0:
            self._usable = self._bounds(unit_cells, refuted, ledger.usable, usable_only=True)
            hoped = self._contest(self._usable, best.answer, rivals)
            best = self._or_safest(hoped, self._usable, eligible, rivals)
            if settled and best.gap > settings.tolerance:
                blocking = self._holding_up(blocking, hoped)
        proved = best.gap <= settings.tolerance
        if not (proved or settled) and ledger.told.lost.any() and self._losses_block(refuted):
            settled, blocking = True, ledger.log.having(*LOST)
        stuck = blocking[:0] if proved or settled else self._stuck()
        return Verdict(
            answer=ledger.arms[best.answer],
            gap=best.gap,
            proved=proved,
            settled=proved or settled or len(stuck) > 0,
            n_in_play=self._count_in_play(best if proved else race),
            blocking=blocking if settled and not proved else blocking[:0],
            stuck=stuck,
            refuted=refuted,
            estimated=self._statements.are_estimated,
        )

    def _or_safest(self, race: Contest, bounds: Bounds, eligible: Bools, rivals: Bools) -> Contest:
        """The contest of the highest lower bounds instead, if its gap is smaller."""
        return min(race, self._race(bounds, eligible, rivals, 1.0), key=lambda each: each.gap)

    def _field(self) -> tuple[Ints, Bools, Bools]:
        """The `free` arms by cell, the slots that may be the answer, and the units that it must beat."""
        ledger, cells = self.ledger, self.layers.cells
        excluded, n_drawn = ledger.log.excluded, len(ledger.log.draw)
        free = cells.size - np.bincount(self._slot_cells, minlength=len(cells))
        eligible = np.ones(len(ledger.arms), bool)
        if len(excluded):
            slots = ledger.find(excluded)
            eligible[slots[slots >= 0]] = False
            free = free - np.bincount(cells.holding(excluded[slots < 0]), minlength=len(cells))
        rivals = np.concatenate([eligible, free > 0])
        # The draw stands for all arms, so it must be beaten whole, excluded or not.
        return free, eligible, np.arange(len(rivals)) < n_drawn if n_drawn else rivals

    def _race(self, bounds: Bounds, eligible: Bools, rivals: Bools, caution: float) -> Contest:
        own, group, settings = bounds.own, bounds.group, self.settings
        candidates = np.flatnonzero(eligible & (self.ledger.told.counts > 0))
        own_score = (1 - caution) * own.means + caution * own.lower
        by_cell = ((1 - caution) * group.means + caution * group.lower - bounds.bias).max(
            axis=0, initial=-np.inf
        )
        score = np.maximum(own_score, by_cell[self._slot_cells])
        pick = partial(best_of, arms=self.ledger.arms, seed=settings.seed)
        answer = pick(score, candidates=candidates, number=settings.top_k)
        if len(answer) == 1 and score[answer[0]] > own_score[answer[0]]:
            # Among near equals, the arm with the best results of its own is safest if the graph is wrong.
            cell = self._slot_cells[answer[0]]
            margin = 0.05 * (group.upper[:, cell] - group.lower[:, cell]).min()
            mates = candidates[score[candidates] >= score[answer[0]] - margin]
            top_groups = self.layers.groups[0]
            mates = mates[top_groups[self._slot_cells[mates]] == top_groups[cell]]
            answer = pick(own_score, candidates=mates, number=1)
        return self._contest(bounds, answer, rivals)

    def _contest(self, bounds: Bounds, answer: Ints, rivals: Bools) -> Contest:
        wanted = min(self.settings.top_k, self.layers.n_arms - len(self.ledger.log.excluded))
        if len(answer) >= max(wanted, 1):
            return contest(bounds, answer, rivals, self.settings.tolerance)
        # Too few arms have results to make an answer.
        return _undecided(answer, rivals)

    def _stuck(self) -> Ints:
        """The live rivals, if none can be pulled and more pulls of the answer are unlikely to beat them."""
        standing, n_slots = self.standing, len(self._slot_cells)
        race, bounds = standing.race, standing.bounds
        live = np.flatnonzero(race.live[:n_slots])
        if not len(live) or standing.pullable[live].any() or race.live[n_slots:].any():
            return live[:0]
        hope = np.maximum(bounds.own.means, bounds.lower)[race.answer].min(initial=np.inf)
        beatable = len(race.answer) and bounds.upper[live].max() < hope + self.settings.tolerance
        return live[:0] if beatable else self.ledger.arms[live]

    def _holding_up(self, tickets: Ints, race: Contest) -> Ints:
        """Those of the unresolved tickets that share a pool with the answer or with a live rival."""
        involved = race.live.copy()
        involved[race.answer] = True
        slots, groups = self.ledger.slots(tickets), self.layers.groups
        touched = np.zeros(self.layers.n_groups + 1, bool)
        touched[groups[:, self._usable.cell[involved]]] = True
        touched[-1] = False
        return tickets[involved[slots] | touched[groups[:, self._slot_cells[slots]]].any(axis=0)]

    def _losses_block(self, refuted: Mapping[str, Check]) -> bool:
        """Whether the results make a proof, but lost values at their worst would always undo it."""
        standing, told = self.standing, self.ledger.told
        bounds, found = standing.bounds, replace(told, lost=np.zeros_like(told.lost))
        hopeful = self._bounds(bounds.cell, refuted, lambda _: found, usable_only=True)
        race = self._contest(hopeful, standing.race.answer, standing.rivals)
        if race.gap > self.settings.tolerance:
            return False
        assert self.settings.signed_range is not None
        noiseless = without_noise(bounds, hopeful, self.settings.signed_range)
        return self._contest(noiseless, race.answer, standing.rivals).gap > self.settings.tolerance

    def _count_in_play(self, race: Contest) -> int:
        n_slots = len(self._slot_cells)
        unslotted = self.standing.free[race.live[n_slots:]].sum()
        return int(len(race.answer) + np.count_nonzero(race.live[:n_slots]) + unslotted)

    def in_play(self) -> Ints:
        race, cells, ledger = self.standing.race, self.layers.cells, self.ledger
        check_listable(self._count_in_play(race))
        live_cells = np.flatnonzero(race.live[len(ledger.arms) :])
        members = cells.members(live_cells)
        slots = np.concatenate([race.answer, np.flatnonzero(race.live[: len(ledger.arms)])])
        arms = np.concatenate([members[ledger.find(members) < 0], ledger.arms[slots]])
        return np.sort(arms[~np.isin(arms, ledger.log.excluded)] if len(ledger.log.excluded) else arms)

    def gap_of(self, arms: Ints) -> float:
        """The gap that the last verdict's bounds prove for any other answer made of pulled arms."""
        return self._contest(self._usable, self.ledger.find(arms), self.standing.rivals).gap

    def interchangeable(self, answer: Ints) -> Ints:
        """The cells of the largest group around a proved answer of which any member would do."""
        bounds, layers, tolerance = self._usable, self.layers, self.settings.tolerance
        if len(answer) != 1 or len(self.ledger.log.excluded) or self._statements.are_estimated:
            return np.empty(0, np.int64)
        cell = int(layers.cells.holding(answer)[0])
        lower = (bounds.group.lower - bounds.bias).max(axis=0, initial=-np.inf)
        for each in (claim.assumption for claim in bounds.claims):
            for groups, radius in zip(
                layers.groups[each.rows], each.to_stack(each.cover.radius), strict=True
            ):
                inside = groups == groups[cell]
                if groups[cell] >= 0 and 2 * float(radius[inside].max()) * (each.scale or 0) <= tolerance:
                    rivals = self.standing.rivals & ~inside[bounds.cell]
                    if bounds.upper[rivals].max(initial=-np.inf) - lower[inside].min() <= tolerance:
                        return np.flatnonzero(inside)
        return np.empty(0, np.int64)

    def checks(self, refuted: Mapping[str, Check]) -> Callable[[], tuple[Check, ...]]:
        """A report on every statement as the last verdict saw it, worked out when it is called."""
        ledger = self.ledger
        return partial(self._statements.reports, ledger.told, ledger.arms, self._slot_cells, refuted)
