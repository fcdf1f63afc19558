"""Counts and sums for each arm that has a ticket.

Such an arm has a *slot*, numbered in the order of first tickets. Sums are always taken in the order asked,
so they come out the same, to the last bit, however the results arrived.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from bestarm.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Tally:
    """All (slots,). Sums are of differences from the slot's first value, which keeps them accurate."""

    rows: Floats
    counts: Floats
    first: Floats
    sums: Floats
    sum_squares: Floats
    # Tickets whose value is unknown but bounded.
    lost: Floats

    @classmethod
    def empty(cls) -> "Tally":
        return cls(*np.zeros((6, 0)))

    @cached_property
    def means(self) -> Floats:
        return self.first + self.sums / np.maximum(self.counts, 1)

    @cached_property
    def scatter(self) -> Floats:
        """The sum of squared differences between each row's value and the mean, times the row's count."""
        return np.maximum(self.sum_squares - self.sums**2 / np.maximum(self.counts, 1), 0)

    def plus(self, n_slots: int, slots: Ints, values: Floats, counts: Floats) -> "Tally":
        table = np.zeros((6, n_slots))
        for row, column in zip(table, fields(self), strict=True):
            row[: len(self.rows)] = getattr(self, column.name)
        new = Tally(*table)
        unseen = np.flatnonzero(new.rows[slots] == 0)
        if len(unseen):
            firsts = unseen[np.unique(slots[unseen], return_index=True)[1]]
            new.first[slots[firsts]] = values[firsts]
        differences = values - new.first[slots]
        np.add.at(new.rows, slots, 1.0)
        np.add.at(new.counts, slots, counts)
        np.add.at(new.sums, slots, counts * differences)
        np.add.at(new.sum_squares, slots, counts * differences**2)
        return new
