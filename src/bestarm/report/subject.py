"""A study frozen at one moment, and what the plots show of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.report.layout import LEADERS_MARKED, Layout, lay_out
from bestarm.report.timeline import History, replay
from bestarm.result import Result, Row
from bestarm.runtime.arrays import Bools, Ints, occurrence
from bestarm.samplers.view import View
from bestarm.settings import whole_number
from bestarm.study import Study
from bestarm.study.study import frozen_state

CHECKPOINTS = 48
# Each checkpoint takes time for every cell of the cover.
_MANY_CELLS, _FEW_CHECKPOINTS = 200_000, 14
_MOST_DOTS = 4000


@dataclass(frozen=True)
class Map:
    """Columns over the arms drawn. `n_leaders` of the answer come first."""

    layout: Layout
    n_leaders: int
    pulled: Bools
    ruled_out: Bools
    excluded: Bools
    caption: str


class Subject:
    def __init__(self, study: Study) -> None:
        if not isinstance(study, Study):
            raise InputError(
                f"A report is of a Study, not of a {type(study).__name__}. Try Study.load(path)."
            )
        # Other processes may go on telling, and must neither wait nor make the plots disagree.
        self.state = frozen_state(study)
        self.settings, self.graph = self.state.settings, self.state.graphs[0]
        self._leaders: list[Row] = []

    @cached_property
    def result(self) -> Result:
        return self.state.result()

    @cached_property
    def history(self) -> History:
        director = self.state.director
        is_slow = (
            self.can_rule_out and director.paper is None and len(director.pooled.layers.cells) > _MANY_CELLS
        )
        return replay(self.state, _FEW_CHECKPOINTS if is_slow else CHECKPOINTS)

    def leaders(self, k: int) -> list[Row]:
        k = whole_number("k", k, 1)
        # Ranking scores every arm, so the table and the plot share one.
        if k > len(self._leaders) and self.result.answer:
            self._leaders = self.result.top(k)
        return self._leaders[:k]

    def are_exact(self, rows: list[Row]) -> bool:
        """Whether each of these arms' values is known, so that estimates would add nothing."""
        return self.settings.noise == 0 and self.result.grub is None and all(row.pulls for row in rows)

    @property
    def can_rule_out(self) -> bool:
        return self.settings.sigma is not None and "noise" not in self.state.director.verdict().refuted

    @property
    def role(self) -> str:
        """What the page calls the study's choice."""
        return "answer" if self.result.certified else "leader"

    @property
    def meaning_of_out(self) -> str:
        settings, verdict = self.settings, self.state.director.verdict()
        if settings.sigma is None:
            return "No arm can be ruled out, as neither noise nor value_range is stated."
        if "noise" in verdict.refuted:
            return "The stated noise is refuted, so no arm can be trusted to be out."
        margin = f" by more than {settings.tolerance:g}" if settings.tolerance else ""
        rival = f"the {self.role}" if settings.top_k == 1 else f"one of the {settings.top_k:,} chosen"
        words = f"An arm is in play if it may still beat {rival}{margin}. The others are ruled out"
        words += ", though some may be just as good." if settings.tolerance else "."
        if verdict.estimated:
            words += " The bounds are estimated, not proved."
        if drawn := len(self.state.log.draw):
            words += f" Only the {drawn:,} arms drawn for top_fraction are compared with it."
        return words

    def _ruled_out(self, arms: Ints) -> Bools:
        if not self.can_rule_out:
            return np.zeros(len(arms), bool)
        director, draw = self.state.director, self.state.log.draw
        verdict = director.verdict()
        out = ~np.isin(arms, verdict.answer if verdict.proved else director.rule.in_play())
        out &= ~np.isin(arms, self.graph.names.positions(self.result.answer))
        return out & np.isin(arms, draw) if len(draw) else out

    def _arms_to_draw(self, leaders: Ints, view: View, rng: np.random.Generator) -> Ints:
        """The leaders, then pulled arms from best to worst, then others at random."""
        n_arms, pulled = self.graph.n_arms, view.arms[np.argsort(-view.means, kind="stable")]
        if n_arms > _MOST_DOTS and len(pulled) > _MOST_DOTS // 2:
            pulled = pulled[np.linspace(0, len(pulled) - 1, _MOST_DOTS // 2).astype(np.int64)]
        arms = np.concatenate([leaders, pulled, rng.choice(n_arms, min(n_arms, _MOST_DOTS), replace=False)])
        return np.asarray(arms[occurrence(arms) == 0][:_MOST_DOTS])

    @cached_property
    def map(self) -> Map:
        view, n_arms, rng = self.state.director.view(), self.graph.n_arms, np.random.default_rng(0)
        leaders = self.graph.names.positions(self.result.answer[:LEADERS_MARKED])
        arms = self._arms_to_draw(leaders, view, rng)
        try:
            ruled_out, meaning = self._ruled_out(arms), self.meaning_of_out
        except LimitError:
            ruled_out, meaning = np.zeros(len(arms), bool), "Too many arms are in play to mark the others."
        layout = lay_out(self.graph, arms, rng)
        caption = ["A dot is an arm.", layout.note, meaning]
        if len(arms) < n_arms:
            caption.insert(1, f"Only {len(arms):,} of the {n_arms:,} are drawn, with pulled ones favoured.")
        excluded = np.isin(arms, self.state.log.excluded)
        pulled = np.isin(arms, view.arms)
        return Map(layout, len(leaders), pulled, ruled_out, excluded, " ".join(filter(None, caption)))


def history(study: Study, checkpoints: int = CHECKPOINTS) -> History:
    """Arms in play, the proved gap and the best value against pulls, at up to `checkpoints` moments."""
    return replay(Subject(study).state, whole_number("checkpoints", checkpoints, 2))
