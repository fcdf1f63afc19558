"""Runs the paper's algorithm over a study's log."""

from collections.abc import Mapping

import numpy as np

from bestarm.graph import Graph
from bestarm.observations import Log, Status
from bestarm.observations.ledger import resolved_until
from bestarm.observations.log import LOST, status_table
from bestarm.rules.grub import Grub
from bestarm.rules.verdict import Check, Verdict
from bestarm.runtime.arrays import Ints
from bestarm.settings import Settings

_NONE = np.empty(0, np.int64)
_BLOCK = 2**20


class PaperRule:
    """Results go in in the order asked, up to the first unresolved ticket.

    The paper's widths spend all of δ, which leaves none to pay for skipping an interrupted ticket as the
    default rule does. So here it counts as lost.
    """

    def __init__(self, grub: Grub, graph: Graph, settings: Settings, log: Log) -> None:
        self._grub, self._graph, self._settings, self._log = grub, graph, settings, log
        self._blocking = () if settings.random_losses else (*LOST, Status.INTERRUPTED)
        self._is_unresolved = status_table(Status.PENDING, *self._blocking)
        self._restart()

    def _restart(self) -> None:
        self.state = self._grub.start(self._graph, self._settings)
        self._fed, self._revision = 0, self._log.revision

    def verdict(self, refuted: Mapping[str, Check]) -> Verdict:
        log = self._log
        if self._revision != log.revision:
            self._restart()
        state, rows = self.state, slice(self._fed, resolved_until(log, self._fed, self._is_unresolved))
        if rows.stop > rows.start:
            # A mean of several pulls has the same sum as that many pulls at the mean.
            repeats = log.count[rows] * (log.status[rows] == int(Status.TOLD))
            arms, values = log.arm[rows].astype(np.int64), self._settings.sign * log.value[rows]
            if repeats.sum() <= _BLOCK:
                state.update(arms.repeat(repeats), values.repeat(repeats))
            else:
                ends = np.cumsum(repeats)
                for start in range(0, ends[-1], _BLOCK):
                    row = np.searchsorted(ends, np.arange(start, min(start + _BLOCK, ends[-1])), side="right")
                    state.update(arms[row], values[row])
            self._fed = rows.stop
        stopped = state.stopped
        # Elimination cannot pass a lost ticket, so further pulls would be wasted.
        blocking = _NONE if stopped or self._fed == len(log) else log.having(*self._blocking)
        return Verdict(
            answer=_NONE if (best := state.best) is None else np.array([best]),
            gap=state.gap,
            proved=stopped,
            settled=stopped or len(blocking) > 0,
            n_in_play=len(state.live),
            blocking=blocking,
        )

    def in_play(self) -> Ints:
        return self.state.survivors
