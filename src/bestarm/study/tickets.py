"""The life of tickets. Each function checks all of its input before it changes the log."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestarm.errors import BestarmWarning, InputError, LimitError
from bestarm.graph.ids import Ids
from bestarm.observations import Log, Origin, Status
from bestarm.observations.log import status_table
from bestarm.runtime.arrays import Array, Bools, Floats, Ints, merged, occurrence

MAX_COUNT = 10**9
# What each new status may follow.
_MAY_FOLLOW = {
    Status.FAILED: status_table(Status.PENDING, Status.INTERRUPTED),
    Status.ABANDONED: status_table(Status.PENDING, Status.INTERRUPTED),
    Status.CANCELLED: status_table(Status.PENDING),
    Status.INTERRUPTED: status_table(Status.PENDING),
    Status.RETRACTED: status_table(Status.TOLD, Status.HINT),
}


class TicketNumbers(np.ndarray[Any, Any]):
    """Marks an array and its parts as tickets, which `tell` could otherwise take for the ids of arms."""

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        # What is computed from tickets need not be tickets.
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, eq=False)
class Batch:
    """Pulls to make: `arms` holds ids, and `tickets` a number for each. An arm may appear more than once."""

    arms: Array
    tickets: Ints

    def __post_init__(self) -> None:
        object.__setattr__(self, "tickets", np.asarray(self.tickets).view(TicketNumbers))

    def __len__(self) -> int:
        return len(self.tickets)

    def __getitem__(self, which: Any) -> "Batch":
        places = np.atleast_1d(np.arange(len(self))[which])
        return Batch(self.arms[places], self.tickets[places])

    def __iter__(self) -> Any:
        return iter(self.arms.tolist())


def checked_tickets(log: Log, names: Ids, tickets: Any) -> Ints:
    numbers = np.array(tickets.tickets if isinstance(tickets, Batch) else tickets, ndmin=1)
    if numbers.ndim != 1 or (len(numbers) and numbers.dtype.kind not in "iu"):
        raise InputError("tickets must be a batch, or whole numbers from batch.tickets.")
    numbers = numbers.astype(np.int64, copy=False)
    # As unsigned numbers, negative ones are huge.
    unknown = numbers.view(np.uint64) >= len(log)
    if np.count_nonzero(unknown):
        raise InputError(
            f"Ticket {numbers[unknown][0]} is unknown: this study has issued {len(log):,}, from 0 on."
        )
    if isinstance(tickets, Batch) and not np.array_equal(names.at(log.arm[numbers]), tickets.arms):
        raise InputError(
            "The batch's arms are not those of its tickets. Was it reordered, or is it another study's?"
        )
    return numbers


def tell_tickets(log: Log, tickets: Ints, values: Floats) -> None:
    """A value that the ticket already has counts once. A late result resolves a lost ticket."""
    before = log.status[tickets]
    if len(tickets) > 1 and not (tickets[1:] > tickets[:-1]).all():
        numbers, first, which = np.unique(tickets, return_index=True, return_inverse=True)
        if (clash := values != values[first][which]).any():
            raise InputError(f"Ticket {tickets[clash][0]} appears twice, with different values.")
        tickets, values, before = numbers, values[first], before[first]
    if np.count_nonzero(before):
        # A retracted value stays retracted when its file is imported again. Another value corrects it.
        new = log.value[tickets] != values
        is_closed = (before == Status.TOLD) | (before == Status.HINT)
        if (clash := new & is_closed).any():
            ticket = tickets[clash][0]
            raise InputError(
                f"Ticket {ticket} already has the value {log.value[ticket]}, not {values[clash][0]}. "
                "To correct it, retract it first. To add a repeat, tell it by arm."
            )
        # A retracted hint is marked as cancelled. Its correction is a hint again.
        hints = new & (before == Status.CANCELLED) & (log.origin[tickets] == Origin.HISTORY)
        if hints.any():
            log.close(tickets[hints], Status.HINT, values[hints])
        tickets, values = tickets[new & ~hints], values[new & ~hints]
    if len(tickets):
        log.close(tickets, Status.TOLD, values)


def tell_arms(log: Log, arms: Ints, values: Floats, reserved: Ints) -> None:
    """Close each arm's oldest pending tickets that are not `reserved`, and issue tickets for the rest."""
    pending = np.setdiff1d(log.pending(), reserved, assume_unique=True) if len(reserved) else log.pending()
    pending = pending[np.argsort(log.arm[pending], kind="stable")]
    pending_arms = log.arm[pending]
    place, end = np.searchsorted(pending_arms, arms), np.searchsorted(pending_arms, arms, side="right")
    if len(arms) > 1:
        place += occurrence(arms)
    asked = place < end
    n_asked = np.count_nonzero(asked)
    if n_asked < len(arms):
        if log.totals[Status.INTERRUPTED]:
            _check_not_late(log, arms[~asked])
        log.close(log.issue(arms[~asked], Origin.OWN_PICK), Status.TOLD, values[~asked])
    if n_asked:
        # High values may come back first, so each could belong to any of the arm's pending tickets.
        log.close(pending[place[asked]], Status.TOLD, values[asked], spans=pending[end[asked] - 1])


def _check_not_late(log: Log, arms: Ints) -> None:
    """The late values of interrupted pulls may be the high ones, so they must not pass for fresh picks."""
    tickets = log.having(Status.INTERRUPTED)
    if len(tickets := tickets[np.isin(log.arm[tickets], arms)]):
        raise InputError(
            f"Ticket {tickets[0]} of one of these arms was interrupted. Tell its late value with "
            "tickets=, or give a new measurement to add_history with complete=True."
        )


def _may_be_swapped(log: Log, tickets: Ints) -> Bools:
    """Whether a value told by arm may belong to each of these tickets."""
    spanning = np.flatnonzero(log.span[: len(log)] > np.arange(len(log)))
    arms, place = np.unique(np.concatenate([log.arm[tickets], log.arm[spanning]]), return_inverse=True)
    reach = np.full(len(arms), -1)
    np.maximum.at(reach, place[len(tickets) :], log.span[spanning])
    swapped: Bools = reach[place[: len(tickets)]] >= tickets
    return swapped


def mark(log: Log, tickets: Ints, status: Status) -> None:
    """Give tickets a status that has no value. Those that have it already stay as they are."""
    tickets = merged(tickets)
    tickets = tickets[log.status[tickets] != status]
    if status == Status.RETRACTED:
        tickets = tickets[(log.status[tickets] != Status.CANCELLED) | (log.origin[tickets] != Origin.HISTORY)]
    wrong = tickets[~_MAY_FOLLOW[status][log.status[tickets]]]
    if len(wrong):
        state = Status(log.status[wrong[0]])
        verb = "cancelled" if status == Status.ABANDONED else status.name.lower()
        remedy = " To withdraw a result, retract it." if state == Status.TOLD else ""
        raise InputError(f"Ticket {wrong[0]} is {state.name.lower()}, so it cannot be {verb}.{remedy}")
    if status == Status.INTERRUPTED and (swapped := _may_be_swapped(log, tickets)).any():
        # The price of skipping depends on which tickets are missing, and here nobody knows.
        log.close(tickets[swapped], Status.ABANDONED)
        tickets = tickets[~swapped]
    hints = log.status[tickets] == Status.HINT
    if hints.any():
        # The certificate never saw them, so they leave no hole.
        log.close(tickets[hints], Status.CANCELLED)
    if not hints.all():
        log.close(tickets[~hints], status)


def _warn_of_new_results(log: Log, arms: Ints, values: Floats, source: str) -> None:
    past = np.flatnonzero(log.origin[: len(log)] == Origin.HISTORY)
    # A complex number holds an arm and its value as one key.
    if n_new := np.count_nonzero(~np.isin(arms + 1j * values, log.arm[past] + 1j * log.value[past])):
        warnings.warn(
            f"The source {source!r} was added before, so it is ignored, but the study lacks {n_new:,} of its "
            f"{len(arms):,} results. If they are new, add them under another source.",
            BestarmWarning,
            stacklevel=7,
        )


def add_history(
    log: Log, arms: Ints, values: Floats, counts: Any, source: str | None, complete: bool
) -> None:
    repeats = np.ones(len(arms)) if counts is None else np.atleast_1d(counts)
    if repeats.shape != arms.shape:
        raise InputError(
            f"counts must have one entry for each of the {len(arms):,} values, not {repeats.size:,}."
        )
    if repeats.dtype.kind not in "iuf" or not ((repeats >= 1) & (repeats == np.floor(repeats))).all():
        raise InputError("counts must be whole numbers of at least 1.")
    if repeats.max(initial=0) > MAX_COUNT:
        raise LimitError(f"counts may be at most {MAX_COUNT:,}.")
    if source is not None and not isinstance(source, str):
        raise InputError(f"source must be text, such as a file's name, not {source!r}.")
    if source is not None and source in log.sources:
        return _warn_of_new_results(log, arms, values, source)
    if not len(arms):
        return
    tickets = log.issue(arms, Origin.HISTORY, repeats.astype(np.int64))
    log.close(tickets, Status.TOLD if complete else Status.HINT, values)
    if source is not None:
        log.sources.add(source)
