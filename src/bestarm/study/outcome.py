"""Builds a `Result` from a study as it stands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from bestarm.graph import Graph
from bestarm.graph.communities import community_around
from bestarm.graph.labels import LabelStructure
from bestarm.result.guarantee import Guarantee
from bestarm.result.result import GrubArms, Result
from bestarm.result.rows import Estimates, Ranking
from bestarm.rules.contest import best_of
from bestarm.rules.verdict import Check
from bestarm.runtime.arrays import Floats, Ints
from bestarm.study.director import Director


@dataclass(frozen=True)
class _GrubEstimates:
    """The paper's own estimates and widths, in place of the model's."""

    estimates: Floats
    widths: Floats

    def predict(self, arms: Ints) -> tuple[Floats, Floats, Floats]:
        return (
            self.estimates[arms],
            (self.estimates - self.widths)[arms],
            (self.estimates + self.widths)[arms],
        )

    def best(self, k: int, without: Ints) -> Ints:
        order = np.argsort(-self.estimates, kind="stable")
        return order[~np.isin(order, without)][:k]

    def weights(self) -> dict[str, float]:
        return {}


def _group_around(graph: Graph, arm: int, members: Callable[[], Ints] | None) -> Any:
    if isinstance(graph.structure, LabelStructure):
        return graph.structure.label_of(arm)
    return graph.names.at(np.sort(members() if members else community_around(graph, arm)))


def build_result(director: Director, stopped_by: str | None = None) -> Result:
    """`stopped_by` is the reason to give if the study itself has none."""
    settings, log, graph, verdict = director.settings, director.log, director.graphs[0], director.verdict()
    goal = director.agenda.goal or director.goal()
    view, excluded = director.view(), log.excluded
    arms, counts, means, squares = view.arms, view.counts, view.means, view.squares
    pooled = director.pooled if director.paper is None and settings.sigma is not None else None

    grub, own_estimates = None, None
    if director.paper is not None:
        state = director.paper.state
        own_estimates = _GrubEstimates(np.array(state.estimates), np.array(state.widths))
        grub = GrubArms(
            settings.sign * own_estimates.estimates, np.array(state.plays), own_estimates.widths, state.rho
        )

    @cache
    def fit() -> Estimates:
        return own_estimates or director.model.fit(arms, counts, means, squares)

    answer, gap = verdict.answer, verdict.gap
    is_guess = goal == "search" or not len(answer) or "noise" in verdict.refuted
    if is_guess and not verdict.proved and director.paper is None:
        allowed = np.flatnonzero(~np.isin(arms, excluded))
        if settings.noise == 0 or len(allowed) < 2:
            answer = arms[best_of(means, arms, allowed, settings.top_k, settings.seed)]
        else:
            answer = director.model.fit(arms, counts, means, squares).best_pulled(settings.top_k, excluded)
        gap = pooled.gap_of(answer) if pooled and "noise" not in verdict.refuted else np.inf
    if verdict.estimated and not verdict.proved:
        gap = np.inf

    members, n_members = None, 0
    if pooled and verdict.proved and len(group_cells := pooled.interchangeable(answer)):
        cells = pooled.layers.cells
        members, n_members = partial(cells.members, group_cells), int(cells.size[group_cells].sum())

    checks: Callable[[], tuple[Check, ...]] = pooled.checks(verdict.refuted) if pooled else tuple
    stop_reason = director.stop_reason(goal)
    # Under Grub, the tickets that Ctrl-C cuts short are at once unresolved.
    if stop_reason is None or (stop_reason, stopped_by) == ("unresolved", "interrupted"):
        stop_reason = stopped_by
    ids = graph.names.at(answer).tolist()
    words = Guarantee(
        settings=settings,
        log=log,
        verdict=verdict,
        answer=ids,
        stuck=graph.names.at(verdict.stuck).tolist(),
        gap=gap,
        stop_reason=stop_reason,
        goal=goal,
        whole_group=n_members,
        by_paper=director.paper is not None,
        labelled=[isinstance(each.structure, LabelStructure) for each in director.graphs],
    )
    return Result(
        answer=ids,
        certified=verdict.proved and not verdict.estimated,
        # An estimated spread proves no gap.
        gap=np.inf if verdict.estimated else float(gap),
        pulls=log.pulls,
        stop_reason=stop_reason,
        guarantee=str(words),
        goal=goal,
        in_play=verdict.n_in_play,
        unresolved=verdict.blocking,
        settings=settings,
        grub=grub,
        _ranking=Ranking(graph, settings.sign, settings.limits, arms, counts, means, excluded, answer, fit),
        _checks=checks,
        _best_group=lambda: _group_around(graph, int(answer[0]), members),
    )
