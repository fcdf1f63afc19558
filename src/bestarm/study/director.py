"""Decides whether a study goes on, which sampler it hears, and how many pulls to plan at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bestarm import planning
from bestarm.errors import InputError, OutOfReachError
from bestarm.graph import Graph
from bestarm.graph.communities import community_of
from bestarm.graph.edges import Edgeless
from bestarm.graph.graph import METRICS
from bestarm.observations import Ledger, Log
from bestarm.rules.pooled import PooledRule, check_listable
from bestarm.rules.verdict import Check, Rule, Verdict
from bestarm.runtime.arrays import Ints, occurrence
from bestarm.samplers.pooled import Round
from bestarm.samplers.view import Sampler, View
from bestarm.settings import PULL_CAP, Settings

if TYPE_CHECKING:
    from bestarm.model import Model
    from bestarm.rules.grub import Grub
    from bestarm.rules.paper_rule import PaperRule
    from bestarm.samplers.search import Search

# Each round adds this share to the pulls so far, so on average half of it is spent after the proof is there.
_ROUND_SHARE = 0.04
_MOST_LENT = 2000
MAX_BATCH = 10_000_000
_NONE: Ints = np.empty(0, np.int64)


@dataclass
class Agenda:
    """What the next asks depend on, besides the log and the settings.

    queue: the pulls planned for this round, of which `taken` have been asked.
    goal: what the last pulls were chosen for.
    reviewed_at: the pulls at which goal="auto" last asked whether the budget would do for a proof.
    gave_up: it found that it would not.
    """

    queue: Ints = field(default_factory=lambda: _NONE)
    taken: int = 0
    refuted: dict[str, Check] = field(default_factory=dict)
    goal: str | None = None
    reviewed_at: int = 0
    gave_up: bool = False

    def drop_queue(self) -> None:
        self.queue, self.taken = _NONE, 0


class Director:
    """Holds only what can be rebuilt from its arguments."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        settings: Settings,
        log: Log,
        agenda: Agenda,
        grub: Grub | None,
        sampler: str | Sampler | None,
    ) -> None:
        self.graphs, self.settings, self.log, self.agenda = graphs, settings, log, agenda
        bounded = settings.value_range is not None and settings.noise != 0
        # An exact value cannot be biased by which other values were lost.
        losses = (
            "skip" if settings.random_losses or settings.noise == 0 else "bounded" if bounded else "block"
        )
        self.ledger = Ledger(log, settings.sign, losses)
        self.pooled = PooledRule(graphs, settings, self.ledger)
        self.paper: PaperRule | None = None
        if grub is not None:
            from bestarm.rules import paper_rule

            self.paper = paper_rule.PaperRule(grub, graphs[0], settings, log)
        self.rule: Rule = self.paper or self.pooled
        self._sampler = "mvm" if grub is not None and sampler is None else sampler
        self._policy: tuple[Any, Sampler] | None = None
        self._verdict: tuple[int, Verdict] | None = None
        self._bits = np.random.Philox(settings.seed)
        self._first_state, self._rng = self._bits.state, np.random.Generator(self._bits)
        if isinstance(self._sampler, str):
            self._chosen_sampler()

    @cached_property
    def model(self) -> Model:
        from bestarm.model import Model

        settings = self.settings
        # Sharing the certificate's metric lets a huge graph make do with one index.
        metric = METRICS[settings.assumptions[0].name] if settings.assumptions else "path"
        return Model(self.graphs, noise=settings.sigma, seed=settings.seed, metric=metric)

    @cached_property
    def _search(self) -> Search:
        from bestarm.samplers.search import Search

        return Search(self.model)

    def verdict(self) -> Verdict:
        if self._verdict is None or self._verdict[0] != self.log.version:
            if self.settings.sigma is None:
                verdict = Verdict(_NONE, np.inf, False, False, self.graphs[0].n_arms - len(self.log.excluded))
            else:
                verdict = self.rule.verdict(self.agenda.refuted)
            self._verdict = self.log.version, verdict
        return self._verdict[1]

    def view(self, among: Ints | None = None) -> View:
        return View(self.graphs, self.settings, self.ledger, self._in_play, among)

    def _in_play(self) -> Ints:
        verdict = self.verdict()
        if self.settings.sigma is None:
            check_listable(verdict.n_in_play)
            return np.setdiff1d(np.arange(self.graphs[0].n_arms), self.log.excluded, assume_unique=True)
        arms = self.rule.in_play()
        if self.settings.noise == 0 and len(unasked := arms[~np.isin(arms, self._asked())]):
            return unasked
        return arms

    def _asked(self) -> Ints:
        self.ledger.refresh()
        return np.concatenate([self.ledger.arms[self.ledger.told.counts > 0], self.view().pending])

    def goal(self, optimizing: bool = False) -> str:
        settings = self.settings
        if settings.goal != "auto":
            return settings.goal
        if settings.sigma is None:
            return "search"
        if self._sampler is not None:
            return "certify"
        if settings.budget is None:
            stated = settings.assumptions or settings.top_fraction is not None
            return "certify" if optimizing or stated or self.agenda.goal == "certify" else "search"
        # With noise, one pull of each group never makes a proof.
        too_few = self._fewest_pulls * (2 if settings.sigma else 1) > settings.budget
        return "search" if self.agenda.gave_up or too_few else "certify"

    @cached_property
    def _fewest_pulls(self) -> int:
        return planning.fewest_pulls(self.pooled.layers, len(self.log.draw))

    def _review_budget(self, verdict: Verdict) -> None:
        """After an eighth, a quarter and half of the budget, search if a proof looks out of reach."""
        settings, agenda, pulls = self.settings, self.agenda, self.log.pulls
        if settings.goal != "auto" or settings.budget is None or self._sampler is not None or agenda.gave_up:
            return
        is_due = max(settings.budget / 8, 2 * agenda.reviewed_at) <= pulls < 0.75 * settings.budget
        if is_due and len(verdict.answer):
            agenda.reviewed_at, layers = pulls, self.pooled.layers
            scenario = planning.from_pilot(self.pooled.standing, layers)
            dropped = not self.pooled.standing.bounds.claims
            # The predictor is good to a factor of 2.
            agenda.gave_up = planning.predicted_pulls(layers, scenario, dropped) > 2 * settings.budget

    def check_within_reach(self) -> None:
        """Refuse to start an `optimize` with no budget that could not end in a proof."""
        settings = self.settings
        if settings.goal == "search":
            raise OutOfReachError('goal="search" has no end of its own: give a budget.')
        if settings.sigma is None:
            raise OutOfReachError(
                "With no budget, optimize looks for a proof, and that needs noise= (0 for exact values) "
                "or value_range=. State one, or give a budget to search without a proof."
            )
        if self.paper is None and (fewest := self._fewest_pulls) > PULL_CAP:
            remedy = "a tolerance that covers a group" if settings.assumptions else "smoothness or max_step"
            raise OutOfReachError(
                f"A proof needs at least {fewest:,} pulls, and optimize makes at most {PULL_CAP:,} without a "
                f"budget. State {remedy}, or a (larger) top_fraction, or give a budget."
            )

    def _is_refuted(self, verdict: Verdict) -> bool:
        """Whether what was refuted leaves no way to a proof."""
        if "noise" in verdict.refuted:
            return True
        if not verdict.refuted or self.pooled.standing.bounds.claims:
            return False
        return (len(self.log.draw) or self.graphs[0].n_arms) > (self.settings.budget or PULL_CAP)

    def _conclusion(self, goal: str) -> str | None:
        """The reason, if the results themselves end the study."""
        verdict = self.verdict()
        if verdict.proved:
            return "estimated" if verdict.estimated else "certified"
        if goal == "certify" and (verdict.settled or self._is_refuted(verdict)):
            return "unresolved" if verdict.settled else "refuted"
        return None

    def stop_reason(self, goal: str) -> str | None:
        log, budget = self.log, self.settings.budget
        if conclusion := self._conclusion(goal):
            return conclusion
        if log.n_pending:
            return None
        if budget is not None and log.spent >= budget:
            return "budget"
        return "exhausted" if log.exhausted_at == log.version else None

    def next_arms(self, n: int | None, room: int, among: Ints | None, optimizing: bool) -> Ints:
        """Up to `n` positions, or a batch of the study's own choosing. At most `room` pulls remain."""
        room = min(room, MAX_BATCH)
        arms = self._from_queue(n, room) if among is None else None
        if arms is None:
            arms = self._propose(n, room, among, optimizing)
        if self.settings.group_cap is not None:
            arms = arms[occurrence(community_of(self.graphs[0], arms)) < self.settings.group_cap]
        return arms

    def _from_queue(self, n: int | None, room: int) -> Ints | None:
        agenda, known = self.agenda, self._verdict
        if n is None or agenda.taken + n > len(agenda.queue) or n > room:
            return None
        if known is not None and known[0] == self.log.version and known[1].settled:
            return None
        agenda.taken += n
        return agenda.queue[agenda.taken - n : agenda.taken]

    def _propose(self, n: int | None, room: int, among: Ints | None, optimizing: bool) -> Ints:
        verdict, agenda, log = self.verdict(), self.agenda, self.log
        self._review_budget(verdict)
        goal, agenda.refuted = self.goal(optimizing), dict(verdict.refuted)
        if room <= 0 or self._conclusion(goal):
            return _NONE
        # A stream for each length of the log, so that a reloaded study draws the same numbers.
        self._first_state["state"]["counter"][2] = len(log)
        self._bits.state = self._first_state
        if self._sampler is not None:
            size = min(n or (1 if self.paper else self._round_size()), room)
            proposal = self._chosen_sampler().propose(self.view(among), size, self._rng)
            planned = self._checked(proposal, size, among)
        elif goal == "search":
            view = self.view(among)
            planned = self._search.propose(view, min(n or self._search.batch_size(view), room), self._rng)
        elif not len(planned := self._lent_to_search(n, room, among)):
            planned = self._plan_round(n, room, among)
        arms = planned[:n]
        agenda.queue, agenda.taken = (planned, len(arms)) if len(planned) > len(arms) else (_NONE, 0)
        agenda.goal = goal
        if not len(arms) and among is None:
            log.exhausted_at = log.version
        return arms

    def _lent_to_search(self, n: int | None, room: int, among: Ints | None) -> Ints:
        window, spent = self._search_window, self.log.spent
        if spent not in window:
            return _NONE
        size = n or min(max(len(window) // 5, 1), window.stop - spent)
        return self._search.propose(self.view(among), min(size, room), self._rng)

    def _plan_round(self, n: int | None, room: int, among: Ints | None) -> Ints:
        coming = Round(self.pooled, among)
        size = max(self._round_size(), coming.safe_size())
        if (until_search := self._search_window.start - self.log.spent) > 0:
            size = min(size, until_search)
        if n is not None:
            # A queue would outlive `among`.
            size = max(n, size) if among is None else n
        size = min(size, room)
        return coming.plan(min(n or 1, size), size, self._rng)

    def _round_size(self) -> int:
        """A round takes time for each pulled arm, so it can be a smaller share once arms have many pulls."""
        spent = self.log.spent
        costly = max(_ROUND_SHARE / 2 * spent, 100 + 4 * len(self.ledger.arms))
        return int(max(1, spent**0.5 / 2, min(_ROUND_SHARE * spent, costly)))

    @cached_property
    def _search_window(self) -> range:
        """The pulls that `top_fraction` lends to the model's search, once part of the draw has taught it."""
        drawn, budget = len(self.log.draw), self.settings.budget
        if not drawn or all(isinstance(graph.structure, Edgeless) for graph in self.graphs):
            return range(0)
        start = min(drawn // 2, _MOST_LENT)
        return range(start, start + min(start, max((budget - drawn) // 2, 0) if budget else start))

    def _chosen_sampler(self) -> Sampler:
        if not isinstance(self._sampler, str):
            assert self._sampler is not None
            return self._sampler
        state = self.paper.state if self.paper else None
        if self._policy is None or self._policy[0] is not state:
            from bestarm.samplers.paper import PaperPolicy

            self._policy = state, PaperPolicy(self._sampler, self.graphs[0], self.settings, state)
        return self._policy[1]

    def _checked(self, proposal: Any, n: int, among: Ints | None) -> Ints:
        arms, n_arms = np.array(proposal, ndmin=1), self.graphs[0].n_arms
        if arms.ndim != 1 or (len(arms) and arms.dtype.kind not in "iu"):
            raise InputError("The sampler's propose must return a list of positions, as whole numbers.")
        arms = arms[:n].astype(np.int64, copy=False)
        if np.count_nonzero(arms.view(np.uint64) >= n_arms):
            raise InputError(f"The sampler proposed a position outside 0 to {n_arms - 1}.")
        if len(barred := self.ledger.barred()):
            arms = arms[~np.isin(arms, barred)]
        if among is not None:
            arms = arms[np.isin(arms, among)]
        if self.settings.noise == 0:
            arms = arms[(occurrence(arms) == 0) & ~np.isin(arms, self._asked())]
        return arms
