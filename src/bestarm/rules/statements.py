"""Which of the user's statements are still in force, and what the results say of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bestarm.graph import Graph
from bestarm.observations import Tally
from bestarm.rules.assumption import Assumption
from bestarm.rules.bounds import Claim, stated_claim
from bestarm.rules.checks import NoiseTest, SpreadTest
from bestarm.rules.layers import Layers
from bestarm.rules.spread import estimate_spreads, estimated_claim, spread_multiples, spread_report
from bestarm.rules.verdict import Check
from bestarm.runtime.arrays import Ints


class Statements:
    """In its methods `arms` and `cells` are by slot, and `refuted` holds the dropped statements by title."""

    def __init__(self, graphs: Sequence[Graph], layers: Layers) -> None:
        self._graphs, self._settings, self._assumptions = graphs, layers.settings, layers.assumptions
        self._sigma = layers.settings.sigma or 0.0
        stated = [each for each in layers.assumptions if each.scale is not None]
        # For all results and for the usable ones, since a claim remembers the counts that it last saw.
        self._stated = [[stated_claim(each) for each in stated] for _ in range(2)]
        self._estimated = [
            (each, spread_multiples(each)) for each in layers.assumptions if each.scale is None
        ]
        self.are_estimated = bool(self._estimated)

    def claims(
        self, tally: Tally, cells: Ints, refuted: Mapping[str, Check], usable_only: bool
    ) -> list[Claim]:
        stated = [claim for claim in self._stated[usable_only] if claim.assumption.title not in refuted]
        return stated + [
            estimated_claim(each, multiples, estimate_spreads(each, tally, cells, self._sigma))
            for each, multiples in self._estimated
        ]

    def refuted(self, tally: Tally, cells: Ints, refuted: Mapping[str, Check]) -> Mapping[str, Check]:
        """`refuted`, and whatever else the results now refute."""
        settings, found = self._settings, dict(refuted)
        if not settings.check_assumptions or "noise" in refuted:
            return refuted
        if settings.noise is not None and (repeats := NoiseTest(tally, settings)).refutes(settings.noise):
            return {**found, "noise": repeats.report()}
        for each in self._assumptions:
            if each.scale is None or each.title in refuted:
                continue
            if (test := SpreadTest(each, tally, cells, settings)).refutes(each.scale):
                found[each.title] = test.report()
        return found

    def reports(
        self, tally: Tally, arms: Ints, cells: Ints, refuted: Mapping[str, Check]
    ) -> tuple[Check, ...]:
        found = [
            refuted.get(each.title) or self._report(each, tally, arms, cells) for each in self._assumptions
        ]
        if self._settings.noise is not None:
            found.insert(0, refuted.get("noise") or NoiseTest(tally, self._settings).report())
        return tuple(found)

    def _report(self, assumption: Assumption, tally: Tally, arms: Ints, cells: Ints) -> Check:
        if assumption.scale is not None:
            return SpreadTest(assumption, tally, cells, self._settings).report()
        # The least ε is measured in resistances, whichever groups the estimate uses.
        cover = self._graphs[assumption.stated.graph].structure.cover("resistance")
        as_stated = replace(assumption, cover=cover, own_cell=None)
        least = SpreadTest(as_stated, tally, cover.cells.holding(arms), self._settings).least()
        return spread_report(assumption, estimate_spreads(assumption, tally, cells, self._sigma), least)
