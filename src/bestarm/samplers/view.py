"""What a sampler may see of a study."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from bestarm.graph import Graph
from bestarm.observations import Ledger, Tally
from bestarm.runtime.arrays import Floats, Ints, read_only
from bestarm.settings import Settings


class View:
    """A read-only look at a study, good for one call of `propose`.

    Arms are positions 0..n_arms-1. Values have been turned so that higher is better, in both directions.
    `arms`, `counts`, `means` and `squares` run in parallel over the arms that have a result.
    """

    def __init__(
        self,
        graphs: Sequence[Graph],
        settings: Settings,
        ledger: Ledger,
        in_play: Callable[[], Ints],
        among: Ints | None = None,
    ) -> None:
        self.graphs, self.settings = graphs, settings
        # The sorted positions that may be proposed, or None for all.
        self.among = None if among is None else read_only(among)
        self._ledger, self._in_play = ledger, in_play

    @property
    def n_arms(self) -> int:
        return self.graphs[0].n_arms

    @property
    def spent(self) -> int:
        """Pulls made or under way."""
        return self._ledger.log.spent

    @property
    def remaining(self) -> int | None:
        """What is left of the budget, or None if there is none."""
        return None if self.settings.budget is None else max(self.settings.budget - self.spent, 0)

    @property
    def pending(self) -> Ints:
        """The arm of each pending ticket."""
        log = self._ledger.log
        return log.arm[log.pending()].astype(np.int64)

    @property
    def barred(self) -> Ints:
        """The sorted positions that must not be proposed: excluded arms, and those that always fail."""
        return read_only(self._ledger.barred())

    @cached_property
    def in_play(self) -> Ints:
        """Sorted: the leaders and the arms not yet ruled out, or with exact values those not yet asked."""
        return read_only(self._in_play())

    @cached_property
    def _tally(self) -> Tally:
        self._ledger.refresh()
        return self._ledger.with_hints()

    @cached_property
    def _slots(self) -> Ints:
        return np.flatnonzero(self._tally.counts)

    @cached_property
    def arms(self) -> Ints:
        slots = self._slots
        return read_only(self._ledger.arms[slots])

    @cached_property
    def counts(self) -> Ints:
        return read_only(self._tally.counts[self._slots].astype(np.int64))

    @cached_property
    def proof_counts(self) -> Ints:
        """`counts` without the history that only the model sees."""
        slots = self._slots
        return read_only(self._ledger.told.counts[slots].astype(np.int64))

    @cached_property
    def means(self) -> Floats:
        return read_only(self._tally.means[self._slots])

    @cached_property
    def squares(self) -> Floats:
        """Sums of squared differences from the mean. NaN where history gave only one mean with its count."""
        rows = self._tally.rows[self._slots]
        scaled = self._tally.scatter[self._slots] * (self.counts - 1) / np.maximum(rows - 1, 1)
        return read_only(np.where((rows == 1) & (self.counts > 1), np.nan, scaled))


class Sampler(Protocol):
    def propose(self, view: View, n: int, rng: np.random.Generator) -> Ints:
        """At most `n` positions to pull next, with repeats if wanted. None at all ends the study."""
