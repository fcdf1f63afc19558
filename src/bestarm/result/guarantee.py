"""The claim in plain words, with all that it assumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestarm.observations import Log, Status
from bestarm.observations.log import LOST
from bestarm.rules.verdict import Verdict
from bestarm.settings import Settings, Stated

_MOST_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """whole_group: the size of a group around the answer of which any member would do, or 0.

    labelled: for each graph, whether it was made from labels.
    """

    settings: Settings
    log: Log
    verdict: Verdict
    answer: Sequence[Any]
    stuck: Sequence[Any]
    gap: float
    stop_reason: str | None
    goal: str
    whole_group: int
    by_paper: bool
    labelled: Sequence[bool]

    def __str__(self) -> str:
        refuted = [
            f"The results refute {check.name}. {check.detail}"
            + (
                ""
                if title == "noise"
                else " The study dropped it, and brought back the arms that it had ruled out."
            )
            for title, check in self.verdict.refuted.items()
        ]
        return " ".join(filter(None, [*self._claim(), *refuted, self._obstacle()]))

    def _claim(self) -> list[str]:
        settings, verdict = self.settings, self.verdict
        if not self.answer:
            return ["There are no results yet."]
        if not np.isfinite(self.gap):
            return [f"Nothing is proved: {self._subject()} is only the best guess so far."]
        margin = settings.tolerance if verdict.proved else self.gap
        claim = self._statement(margin)
        if verdict.estimated:
            opening = f"Estimated, not proved: {claim}."
        else:
            certain = settings.noise == 0 and not len(self.log.draw) and not settings.assumptions
            confidence = "With certainty" if certain else f"With {100 * settings.confidence:.10g}% confidence"
            opening = f"{confidence}, {claim}."
            if not verdict.proved:
                opening = f"Not certified: that needs a gap of {settings.tolerance:g}. {opening}"
        group = (
            f"Any of the {self.whole_group:,} arms of its group would do as well." if self.whole_group else ""
        )
        return [opening, group, f"This assumes that {'; that '.join(self._assumed())}."]

    def _subject(self) -> str:
        return f"arm {self.answer[0]!r}" if len(self.answer) == 1 else f"the set of {len(self.answer):,} arms"

    def _statement(self, margin: float) -> str:
        subject, excluded = self._subject(), len(self.log.excluded)
        amount = f"{margin:g}" if self.verdict.proved else _rounded_up(margin)
        if len(self.log.draw):
            within = f"within {amount} of an arm" if margin else "at least as good as an arm"
            share = f"{100 * (self.settings.top_fraction or 0):.10g}%"
            return f"{subject} is {within} in the best {share}" + (", or better" if margin else "")
        aside = f" ({excluded:,} excluded arms aside)" if excluded else ""
        if len(self.answer) > 1:
            by = f" by more than {amount}" if margin else ""
            return f"no arm outside {subject} is better than one inside it{by}{aside}"
        return f"{subject} is {f'within {amount} of the best' if margin else 'the best'}{aside}"

    def _assumed(self) -> list[str]:
        settings, assumed = self.settings, []
        if settings.noise is not None:
            noisy = f"the noise is sub-Gaussian with a scale of at most {settings.noise:g}"
            assumed.append(noisy if settings.noise else "values are exact")
        if settings.value_range is not None:
            assumed.append("values lie between {:g} and {:g}".format(*settings.value_range))
        dropped = {check.name for check in self.verdict.refuted.values()}
        assumed += [
            _in_words(each, settings, self.labelled[each.graph])
            for each in settings.assumptions
            if settings.title(each) not in dropped
        ]
        if settings.noise != 0:
            assumed.append("the means do not drift, and no result was held back because of its value")
            if settings.random_losses and (skipped := len(self.log.having(*LOST, Status.INTERRUPTED))):
                assumed.append(f"the loss of {skipped:,} result(s) did not depend on their values")
        if self.by_paper:
            assumed.append("Lemma 3.2 of the GRUB paper holds, on which this rule rests")
        return assumed

    def _obstacle(self) -> str:
        settings, verdict = self.settings, self.verdict
        if verdict.proved:
            return "For a proof, state smoothness or max_step as a number." if verdict.estimated else ""
        if settings.sigma is None:
            return (
                "For a proof, state noise= or value_range=. To prove it without pulling every arm, "
                "also state smoothness=, max_step= or top_fraction=."
            )
        if "noise" in verdict.refuted:
            return "No certificate is given. Retract any wrong result, or call study.update(noise=...)."
        if self.stuck:
            remedy = (
                "They were drawn for top_fraction, so the proof needs their values."
                if len(self.log.draw)
                else "Exclude them to prove the claim among the others, or tell their values."
            )
            return (
                f"The proof waits on arms that always fail or are excluded: {_listed(self.stuck)}. {remedy}"
            )
        if len(verdict.blocking):
            return (
                f"The proof waits on unresolved tickets: {_listed(verdict.blocking.tolist())}. "
                "Tell their values. If they are lost for reasons that have nothing to do with their values, "
                "fail any that are pending and call study.update(random_losses=True)."
            )
        if self.stop_reason == "refuted":
            return "Without it a proof is out of reach. Try top_fraction=, or a search on a budget."
        if self.goal == "search" and not settings.assumptions and settings.top_fraction is None:
            return "A proof must pull every arm, unless smoothness=, max_step= or top_fraction= is stated."
        if self.stop_reason == "budget":
            return "A larger budget or tolerance would allow a proof."
        return ""


def _listed(items: Sequence[Any]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(map(repr, items[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")


def _rounded_up(value: float) -> str:
    step = 10.0 ** (np.floor(np.log10(max(value, 1e-300))) - 2)
    return f"{np.ceil(value / step) * step:,.10g}"


def _in_words(stated: Stated, settings: Settings, labelled: bool) -> str:
    title = settings.title(stated)
    if stated.value == "auto":
        return f"unpulled arms spread within their groups no more than pulled ones appear to ({title})"
    if stated.name == "smoothness":
        return f"the means are smooth on the graph, with √(μᵀLμ) at most {stated.value:g} ({title})"
    if isinstance(stated.value, tuple):
        return f"arms that share a label differ by at most that level's step ({title})"
    if labelled:
        return f"arms that share a label differ by at most {stated.value:g} ({title})"
    return f"joined arms differ by at most {stated.value:g} divided by their edge's weight ({title})"
