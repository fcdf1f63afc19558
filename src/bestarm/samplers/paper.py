"""The paper's four sampling policies. Their picks follow from the counts and the survivors alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.rules import grub_kernels as kernels
from bestarm.rules.grub_design import Design, default_rho, resistances_for, typical_resistance
from bestarm.runtime.arrays import Floats, Ints
from bestarm.settings import POLICIES, Settings

if TYPE_CHECKING:
    from bestarm.rules.grub_state import GrubState
    from bestarm.samplers.view import View

_CODES = dict(zip(POLICIES, (kernels.CYCLIC, kernels.MVM, kernels.JVM_N, kernels.JVM_O), strict=True))


class PaperPolicy:
    """Among the survivors A, with S = (N + ρL)⁻¹ and ties broken at random:

    cyclic: each surviving component in turn, and in it the arm with the fewest pulls.
    mvm: the largest Sᵢᵢ.
    jvm-n: the largest Σ_{j∈A} Sᵢⱼ²/(1 + Sᵢᵢ), which leaves the least trace over A.
    jvm-o: the largest ‖row i of S‖²/(1 + Sᵢᵢ).

    Pending pulls, and earlier picks of the same batch, count as made. With no `state`, the survivors are
    the arms that the study's own rule has in play.
    """

    def __init__(self, name: str, graph: Graph, settings: Settings, state: GrubState | None = None) -> None:
        if name not in POLICIES:
            raise InputError(f"sampler must be one of {', '.join(map(repr, POLICIES))}, not {name!r}.")
        self._policy, self._state, self._exact = _CODES[name], state, settings.noise == 0
        self._design = _own_design(graph, settings) if state is None else state.design
        self._counted = np.ones(graph.n_arms)
        self._scored: tuple[Ints, Ints] | None = None

    def propose(self, view: View, n: int, rng: np.random.Generator) -> Ints:
        design, pending = self._design, view.pending
        if self._state is None:
            self._follow(self._counts(view, pending))
            live: Ints = np.sort(design.slot_of[view.in_play])
        else:
            live = self._state.live
            if len(pending):
                # Results that wait behind a pending one have not reached the rule either.
                extra = self._counts(view, pending) - design.arrays.counts
                design, slots = design.copy(), live[extra[live] > 0]
                design.add(slots, extra[slots])
        allowed = live
        if len(barred := view.barred):
            allowed = allowed[~np.isin(design.arm_at[allowed], barred)]
        if view.among is not None:
            allowed = allowed[np.isin(design.arm_at[allowed], view.among)]
        if self._exact:
            return self._distinct_picks(live, allowed[design.arrays.counts[allowed] == 0], rng.random(n))
        return self._picks(design, live, allowed, rng.random(n))

    def plan(self, draws: Floats) -> Ints:
        """Grub's next pulls if no arm were to go, one for each of `draws` in [0, 1), which break the ties."""
        assert self._state is not None
        return self._picks(self._design, self._state.live, self._state.live, draws)

    def _picks(self, design: Design, live: Ints, allowed: Ints, draws: Floats) -> Ints:
        if not len(allowed):
            return np.empty(0, np.int64)
        if design is self._design and len(draws) > 1:
            design = design.copy()
        if self._policy >= kernels.JVM_N:
            design.flush(whole_rows=True)
            if self._scored is None or self._scored[0] is not live or self._scored[1] is not allowed:
                self._scored = live, allowed
                design.arrays.stale[:] = self._design.arrays.stale[:] = True
                if self._policy == kernels.JVM_N:
                    self._counted = np.bincount(live, minlength=len(self._counted)).astype(float)
        picks, done = np.empty(len(draws), np.int64), 0
        while True:
            done += kernels.choose(
                design.arrays, self._policy, allowed, self._counted, draws[done:], picks[done:]
            )
            if done == len(picks):
                return design.arm_at[picks]
            design.flush()

    def _distinct_picks(self, live: Ints, allowed: Ints, draws: Floats) -> Ints:
        """With exact values a second pull of an arm tells nothing."""
        design, picks = self._design.copy(), []
        for draw in draws[: len(allowed), None]:
            slot = design.slot_of[self._picks(design, live, allowed, draw)]
            design.add(slot, np.ones(1))
            allowed = allowed[allowed != slot]
            picks.append(slot[0])
        return design.arm_at[np.array(picks, np.int64)]

    def _counts(self, view: View, pending: Ints) -> Floats:
        slot_of = self._design.slot_of
        counts = np.bincount(slot_of[pending], minlength=len(slot_of)).astype(float)
        counts[slot_of[view.arms]] += view.proof_counts
        return counts

    def _follow(self, counts: Floats) -> None:
        arrays = self._design.arrays
        for first in set(arrays.first[counts < arrays.counts].tolist()):
            self._design.recount(first, counts)
        slots = np.flatnonzero(counts > arrays.counts)
        self._design.add(slots, (counts - arrays.counts)[slots])


def _own_design(graph: Graph, settings: Settings) -> Design:
    stated = {each.name: each.value for each in settings.assumptions if each.graph == 0}
    # A search on a budget assumes nothing, but may still be steered by the graph.
    resistances = resistances_for(graph, use_edges=bool(stated) or settings.sigma is None)
    smoothness = stated.get("smoothness")
    if isinstance(smoothness, float) and settings.sigma:
        rho = default_rho(resistances, settings.sigma, smoothness, settings.delta, settings.tolerance)
    else:
        # One pull is then worth half a play to a typical other arm.
        rho = typical_resistance(resistances)
    return Design(resistances, rho)
