"""Every ticket of a study, in the order asked. The ticket is the row number."""

from enum import IntEnum

import numpy as np

from bestarm.errors import LimitError
from bestarm.runtime.arrays import Array, Bools, Floats, Ints
from bestarm.runtime.sizes import MAX_TICKETS


class Status(IntEnum):
    """Study files hold these numbers."""

    PENDING = 0
    TOLD = 1
    FAILED = 2
    RETRACTED = 3
    ABANDONED = 4  # Cancelled after it started.
    CANCELLED = 5  # Cancelled before it started, so it costs nothing and hides nothing.
    INTERRUPTED = 6  # Cut short by Ctrl-C or a crash. The certificate skips it, at a price.
    HINT = 7  # A past result that may have been chosen by its value. Only the model sees it.


class Origin(IntEnum):
    """Study files hold these numbers."""

    ASKED = 0
    OWN_PICK = 1
    HISTORY = 2


LOST = (Status.FAILED, Status.RETRACTED, Status.ABANDONED)
COLUMNS = {
    "arm": np.int32,
    "status": np.uint8,
    "origin": np.uint8,
    "batch": np.int32,
    # As the user gave it: the direction has not been applied.
    "value": np.float64,
    # How many pulls the value is the mean of. Only history has more than 1.
    "count": np.int32,
    # A value told by arm may belong to any ticket of that arm up to this one.
    "span": np.int32,
}


def status_table(*statuses: Status) -> Bools:
    """Index it by statuses to learn which of them are among `statuses`."""
    table = np.zeros(len(Status), bool)
    table[list(statuses)] = True
    return table


class Log:
    """The methods check nothing: callers do, before they change anything.

    Columns have spare room at the end, so index them by ticket or cut them at `len(log)`.
    """

    arm: Ints
    status: Ints
    origin: Ints
    batch: Ints
    value: Floats
    count: Ints
    span: Ints

    def __init__(self, draw: Ints | None = None) -> None:
        for name, kind in COLUMNS.items():
            setattr(self, name, np.empty(0, kind))
        self.size = 0
        # The arms drawn for `top_fraction`.
        self.draw = np.empty(0, np.int64) if draw is None else draw
        self.excluded: Ints = np.empty(0, np.int64)
        self.excluded_after_results = False
        self.sources: set[str] = set()
        self.n_batches = 0
        # Tickets of each status, history aside.
        self.totals = [0] * len(Status)
        # Rises with every change.
        self.version = 0
        # Rises when a ticket that was closed changes, which makes running sums stale.
        self.revision = 0
        # The version at which the sampler had nothing left to propose.
        self.exhausted_at = -1
        self._first_pending = 0

    def __len__(self) -> int:
        return self.size

    @property
    def pulls(self) -> int:
        return self.totals[Status.TOLD]

    @property
    def n_pending(self) -> int:
        return self.totals[Status.PENDING]

    @property
    def spent(self) -> int:
        """What counts against the budget: every ticket that was or may be started."""
        return sum(self.totals) - self.totals[Status.CANCELLED]

    def pending(self) -> Ints:
        if not self.n_pending:
            self._first_pending = self.size
            return np.empty(0, np.int64)
        tickets = np.flatnonzero(self.status[self._first_pending : self.size] == 0) + self._first_pending
        self._first_pending = int(tickets[0])
        return tickets

    def having(self, *statuses: Status) -> Ints:
        return np.flatnonzero(status_table(*statuses)[self.status[: self.size]])

    def issue(self, arms: Ints, origin: Origin = Origin.ASKED, counts: Ints | int = 1) -> Ints:
        """Open one batch of pending tickets."""
        rows = self._append(len(arms))
        tickets = np.arange(rows.start, rows.stop)
        self.arm[rows], self.origin[rows], self.batch[rows] = arms, int(origin), self.n_batches
        self.status[rows], self.value[rows], self.count[rows], self.span[rows] = 0, np.nan, counts, tickets
        self.n_batches += 1
        if origin != Origin.HISTORY:
            self.totals[Status.PENDING] += len(arms)
        return tickets

    def close(
        self, tickets: Ints, status: Status, values: Floats | None = None, spans: Ints | None = None
    ) -> None:
        """Give distinct tickets a status other than pending."""
        before = self.status[tickets]
        if np.count_nonzero(before) or np.count_nonzero(self.origin[tickets] == int(Origin.HISTORY)):
            self.revision += bool(before.any())
            before = before[self.origin[tickets] != Origin.HISTORY]
            for old, number in enumerate(np.bincount(before).tolist()):
                self.totals[old] -= number
        else:
            self.totals[Status.PENDING] -= len(before)
        self.totals[status] += len(before)
        self.status[tickets] = int(status)
        if values is not None:
            self.value[tickets] = values
        if spans is not None:
            self.span[tickets] = spans
        self.version += 1

    def set_excluded(self, arms: Ints) -> None:
        """Replace the sorted, distinct positions that are out of the running."""
        self.excluded_after_results |= self.size > 0
        self.excluded = arms
        self.version += 1

    def extend(self, columns: dict[str, Array]) -> None:
        """Append whole rows, as read from a study's file."""
        rows = self._append(len(columns["arm"]))
        for name in COLUMNS:
            getattr(self, name)[rows] = columns[name]
        self.n_batches = max(self.n_batches, int(self.batch[rows].max(initial=-1)) + 1)
        for status, number in enumerate(np.bincount(self.status[rows][self.origin[rows] != Origin.HISTORY])):
            self.totals[status] += int(number)

    def _append(self, number: int) -> slice:
        size = self.size + number
        if size > len(self.arm):
            if size > MAX_TICKETS:
                raise LimitError(f"A study may hold {MAX_TICKETS:,} tickets, and this would make {size:,}.")
            for name, kind in COLUMNS.items():
                grown = np.empty(min(2 * size + 256, MAX_TICKETS), kind)
                grown[: self.size] = getattr(self, name)[: self.size]
                setattr(self, name, grown)
        rows, self.size = slice(self.size, size), size
        self.version += 1
        return rows
