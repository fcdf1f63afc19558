"""A study frozen at one moment, and what the plots show of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.report.layout import Layout, lay_out
from bestarm.report.timeline import History, replay
from bestarm.result import Result, Row
from bestarm.runtime.arrays import Bools, Floats, Ints
from bestarm.settings import whole_number
from bestarm.study import Study
from bestarm.study.study import frozen_state

CHECKPOINTS = 48
_MOST_DOTS = 4000
_LEADERS_MARKED = 10


@dataclass(frozen=True)
class Map:
    """Columns over the arms drawn. `n_leaders` of the answer come first. `means` is NaN if never pulled."""

    layout: Layout
    n_leaders: int
    means: Floats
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

    @cached_property
    def result(self) -> Result:
        return self.state.result()

    @cached_property
    def history(self) -> History:
        return replay(self.state, CHECKPOINTS)

    def leaders(self, k: int) -> list[Row]:
        k = whole_number("k", k, 1)
        return self.result.top(k) if self.result.answer else []

    @property
    def meaning_of_out(self) -> str:
        settings, verdict = self.settings, self.state.director.verdict()
        if settings.sigma is None:
            return "No arm can be ruled out, as neither noise nor value_range is stated."
        if "noise" in verdict.refuted:
            return "The stated noise is refuted, so no arm can be trusted to be out."
        margin = f" by more than {settings.tolerance:g}" if settings.tolerance else ""
        words = f"An arm is ruled out while the bounds say that it does not beat the answer{margin}."
        if verdict.estimated:
            words += " The bounds are estimated, not proved."
        if drawn := len(self.state.log.draw):
            words += f" Only the {drawn:,} arms drawn for top_fraction are compared with it."
        return words

    def _ruled_out(self, arms: Ints) -> Bools:
        director, draw = self.state.director, self.state.log.draw
        verdict = director.verdict()
        if self.settings.sigma is None or "noise" in verdict.refuted:
            return np.zeros(len(arms), bool)
        out = ~np.isin(arms, verdict.answer if verdict.proved else director.view().in_play)
        return out & np.isin(arms, draw) if len(draw) else out

    @cached_property
    def map(self) -> Map:
        view, n_arms, rng = self.state.director.view(), self.graph.n_arms, np.random.default_rng(0)
        leaders = self.graph.names.positions(self.result.answer[:_LEADERS_MARKED])
        pulled = np.argsort(-view.means, kind="stable")
        if n_arms > _MOST_DOTS and len(pulled) > _MOST_DOTS // 2:
            pulled = pulled[np.linspace(0, len(pulled) - 1, _MOST_DOTS // 2).astype(np.int64)]
        others = rng.choice(n_arms, min(n_arms, _MOST_DOTS), replace=False)
        arms = np.array(list(dict.fromkeys(np.concatenate([leaders, view.arms[pulled], others]).tolist())))
        arms = arms[:_MOST_DOTS]
        drawn = np.isin(view.arms, arms)
        mean_of = dict(zip(view.arms[drawn].tolist(), self.settings.sign * view.means[drawn], strict=True))
        try:
            ruled_out, meaning = self._ruled_out(arms), self.meaning_of_out
        except LimitError:
            ruled_out, meaning = np.zeros(len(arms), bool), "Too many arms are in play to mark the others."
        ruled_out[: len(leaders)] = False
        layout = lay_out(self.graph, arms, rng)
        sample = f"It shows {len(arms):,} of {n_arms:,} arms, with pulled ones favoured." * (
            len(arms) < n_arms
        )
        return Map(
            layout,
            len(leaders),
            np.array([mean_of.get(arm, np.nan) for arm in arms.tolist()]),
            ruled_out,
            np.isin(arms, self.state.log.excluded),
            " ".join(filter(None, ["A dot is an arm.", layout.note, sample, meaning])),
        )


def history(study: Study, checkpoints: int = CHECKPOINTS) -> History:
    """Arms in play, the proved gap and the best value against pulls, at up to `checkpoints` moments."""
    return replay(Subject(study).state, whole_number("checkpoints", checkpoints, 2))
