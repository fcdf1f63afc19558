"""Running tallies of a log, and which of its results a certificate may use."""

import numpy as np

from bestarm.observations.log import LOST, Log, Status, status_table
from bestarm.observations.tally import Tally
from bestarm.runtime.arrays import Bools, Ints, merged

_FEWEST_FAILURES = 3


def unbroken_prefix(pool: Ints, tickets: Ints, spans: Ints, unresolved: Bools) -> Ints:
    """Which of the ascending `tickets` come before the first unresolved one of their pool (places in them).

    The prefix also stops short of values that may belong to a ticket beyond it.
    """
    order = np.argsort(pool, kind="stable")
    # Lifting each pool above the one before lets one running maximum serve them all.
    lift = pool[order].astype(np.int64) << 33
    reach = np.maximum.accumulate(np.where(unresolved, 2**32, spans.astype(np.int64))[order] + lift)
    ends = np.flatnonzero(reach == tickets[order] + lift)
    last_end = np.full(int(pool.max(initial=0)) + 1, -1)
    np.maximum.at(last_end, pool[order[ends]], tickets[order[ends]])
    return np.flatnonzero(tickets <= last_end[pool])


class Ledger:
    """Running tallies of a log. Call `refresh` first.

    Tickets before the `frontier` are all resolved and summed once. Later ones are added on demand.
    `losses` says what a lost ticket does: "block" its pools, count as "bounded", or get a "skip".
    """

    def __init__(self, log: Log, sign: float, losses: str) -> None:
        self.log, self._sign = log, sign
        self.arms: Ints = log.draw
        self._by_arm: Ints = np.argsort(log.draw)
        self._sorted_arms: Ints = log.draw[self._by_arm]
        self._slots: Ints = np.empty(0, np.int32)
        self._n_slotted = 0
        self.is_unresolved = status_table(Status.PENDING, *(LOST if losses == "block" else ()))
        self._is_bounded = status_table(*(LOST if losses == "bounded" else ()))
        self._base, self.frontier = Tally.empty(), 0
        self._version, self._revision = -1, log.revision
        self.told = self._base
        self.hopeless: Ints = np.empty(0, np.int64)

    def refresh(self) -> None:
        log = self.log
        if self._version == log.version:
            return
        self._assign_slots()
        if self._revision != log.revision:
            self._base, self.frontier, self._revision = Tally.empty(), 0, log.revision
        frontier = resolved_until(log, self.frontier, self.is_unresolved)
        self._base = self._add(self._base, np.arange(self.frontier, frontier))
        self.frontier = frontier
        # Every result there is, whether or not the certificate may use it yet.
        self.told = self._base if frontier == len(log) else self._add(self._base, self.tail)
        self.hopeless, self._version = self._find_hopeless(), log.version

    @property
    def tail(self) -> Ints:
        return np.arange(self.frontier, len(self.log))

    def slots(self, tickets: Ints) -> Ints:
        return self._slots[tickets].astype(np.intp)

    def find(self, arms: Ints) -> Ints:
        """The slots of positions, with -1 for those that have none."""
        if not len(self.arms):
            return np.full(len(arms), -1)
        # Searching in order keeps to the cache.
        order, place = np.argsort(arms), np.empty(len(arms), np.intp)
        place[order] = np.minimum(np.searchsorted(self._sorted_arms, arms[order]), len(self.arms) - 1)
        return np.where(self._sorted_arms[place] == arms, self._by_arm[place], -1)

    def usable(self, pool_of_slot: Ints) -> Tally:
        """Each pool's results in the order asked, up to its own first unresolved ticket."""
        log, tail = self.log, self.tail
        kept = unbroken_prefix(
            pool_of_slot[self.slots(tail)], tail, log.span[tail], self.is_unresolved[log.status[tail]]
        )
        return self._add(self._base, tail[kept])

    def _find_hopeless(self) -> Ints:
        """The slots whose pulls fail far more often than chance would explain."""
        log = self.log
        if not log.totals[Status.FAILED]:
            return np.empty(0, np.int64)
        failures = np.bincount(self.slots(log.having(Status.FAILED)), minlength=len(self.arms))
        results = self.told.rows
        usual = failures[results > 0].sum()
        rate = min((usual + 1) / (usual + results.sum() + 2), 0.9)
        unlucky = max(_FEWEST_FAILURES, np.log(100 * len(self.arms)) / -np.log(rate))
        return np.flatnonzero(failures >= unlucky + 4 * results * max(1, rate / (1 - rate)))

    def barred(self) -> Ints:
        """The sorted positions that are not to be asked: the excluded ones, and those that always fail."""
        if not self.log.totals[Status.FAILED]:
            return self.log.excluded
        self.refresh()
        return merged(self.log.excluded, self.arms[self.hopeless])

    def with_hints(self) -> Tally:
        """All that the model may see."""
        hints = self.log.having(Status.HINT)
        return self._add(self.told, hints, Status.HINT) if len(hints) else self.told

    def _add(self, tally: Tally, tickets: Ints, status: Status = Status.TOLD) -> Tally:
        log = self.log
        statuses = log.status[tickets]
        valued = tickets[statuses == int(status)]
        values, counts = self._sign * log.value[valued], log.count[valued].astype(float)
        tally = tally.plus(len(self.arms), self.slots(valued), values, counts)
        if len(lost := tickets[self._is_bounded[statuses]]):
            np.add.at(tally.lost, self.slots(lost), log.count[lost])
        return tally

    def _assign_slots(self) -> None:
        log, rows = self.log, slice(self._n_slotted, len(self.log))
        arms = log.arm[rows].astype(np.int64)
        slots = self.find(arms)
        new = np.flatnonzero(slots < 0)
        if len(new):
            distinct, first, which = np.unique(arms[new], return_index=True, return_inverse=True)
            arrival = np.argsort(first)
            numbers = np.empty(len(distinct), np.int64)
            numbers[arrival] = len(self.arms) + np.arange(len(distinct))
            slots[new] = numbers[which]
            self.arms = np.concatenate([self.arms, distinct[arrival]])
            merged = np.concatenate([self._sorted_arms, distinct])
            order = np.argsort(merged, kind="stable")
            self._sorted_arms, self._by_arm = merged[order], np.concatenate([self._by_arm, numbers])[order]
        if len(self._slots) < len(log):
            self._slots = np.concatenate([self._slots, np.empty(len(log.arm) - len(self._slots), np.int32)])
        self._slots[rows], self._n_slotted = slots, len(log)


def resolved_until(log: Log, start: int, is_unresolved: Bools) -> int:
    """The end of the longest run of tickets from `start` that are resolved and hold their own values."""
    rows = slice(start, len(log))
    unresolved = is_unresolved[log.status[rows]]
    if not np.count_nonzero(unresolved):
        return len(log)
    stop = start + int(unresolved.argmax())
    ends = np.flatnonzero(np.maximum.accumulate(log.span[start:stop]) == np.arange(start, stop))
    return start + int(ends[-1]) + 1 if len(ends) else start
