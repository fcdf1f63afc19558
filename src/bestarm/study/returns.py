"""What `evaluate` gave back, checked and held until the log has it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bestarm.errors import InputError, StorageError
from bestarm.observations import Origin, Status
from bestarm.runtime.arrays import Array, Floats, Ints
from bestarm.study import tickets as life
from bestarm.study.state import State
from bestarm.study.tickets import Batch
from bestarm.study.values import check_order, checked_values, is_reordering

_REMEDY = "raise an exception that is named in catch="
_UNSAVED_LISTED = 1000


class _Reordered(NamedTuple):
    """The values of a call that reordered its arms."""

    values: Any


def evaluate_batch(evaluate: Callable[[Array], Any], arms: Array) -> Any:
    """It runs where `evaluate` does, as only there can a change to the array be seen."""
    values = evaluate(given := arms.copy())
    is_untouched = np.array_equal(given, arms)
    return values if is_untouched or not is_reordering(given, arms) else _Reordered(values)


class Returns:
    """Outcomes by ticket. `withdrawn` pulls were taken back from an executor before they began."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._low, self._high = state.settings.limits
        self.values: dict[int, float] = {}
        self.failures: dict[int, BaseException] = {}
        self.withdrawn: list[int] = []
        self._repeat_of: dict[int, int] = {}

    def keep(self, ticket: int, arm: Any, value: Any) -> None:
        if not (isinstance(value, float) and self._low <= value <= self._high):
            try:
                value = checked_values(value, 1, self._state.settings, _REMEDY)[0]
            except InputError as error:
                raise InputError(f"evaluate returned {value!r} for arm {arm!r}. {error}") from None
        self.values[ticket] = float(value)

    def keep_batch(self, batch: Batch, values: Any) -> None:
        """`values` are from `evaluate_batch`. If they are refused, the error has them as `returned`."""
        try:
            if isinstance(values, _Reordered):
                values = values.values
                raise InputError("It reordered the array of arms, so its values cannot be matched to them.")
            check_order(values, batch.arms)
            self._keep_in_order(batch, values)
        except InputError as cause:
            error = InputError(f"evaluate returned something wrong, kept in this error's `returned`. {cause}")
            vars(error)["returned"] = values
            raise error from None

    def _keep_in_order(self, batch: Batch, values: Any) -> None:
        tickets = batch.tickets.tolist()
        try:
            checked = checked_values(values, len(tickets), self._state.settings, _REMEDY)
        except InputError:
            # One bad value must not cost the good ones that were paid for.
            if isinstance(values, list | tuple) or getattr(values, "shape", None):
                for ticket, value in zip(tickets, values, strict=True) if len(values) == len(tickets) else ():
                    with suppress(InputError):
                        self.keep(ticket, None, value)
            raise
        self.values.update(zip(tickets, checked.tolist(), strict=True))

    def fail(self, tickets: list[int], error: BaseException) -> None:
        self.failures.update(dict.fromkeys(tickets, error))

    def tell(self) -> None:
        """Call it in a transaction. It may be repeated, as Ctrl-C can hide whether that was committed."""
        log = self._state.log
        if self.values:
            tickets, values = np.array(list(self.values)), np.array(list(self.values.values()))
            if np.count_nonzero(log.status[tickets]):
                self._tell_closed(tickets, values)
            else:
                log.close(tickets, Status.TOLD, values)
        for closed, status in ((self.failures, Status.FAILED), (self.withdrawn, Status.CANCELLED)):
            # Someone may have closed them by hand meanwhile.
            if pending := [ticket for ticket in closed if log.status[ticket] == Status.PENDING]:
                log.close(np.array(pending), status)
                self._state.agenda.drop_queue()

    def _tell_closed(self, tickets: Ints, values: Floats) -> None:
        """Someone may have told one of these tickets another value. Ours is then a repeat of its arm."""
        log = self._state.log
        taken = (log.status[tickets] == Status.TOLD) & (log.value[tickets] != values)
        life.tell_tickets(log, tickets[~taken], values[~taken])
        for ticket, value in zip(tickets[taken].tolist(), values[taken].tolist(), strict=True):
            repeat = self._repeat_of.get(ticket, len(log))
            if repeat >= len(log) or (log.arm[repeat], log.value[repeat]) != (log.arm[ticket], value):
                self._repeat_of[ticket] = len(log)
                log.close(log.issue(log.arm[[ticket]], Origin.OWN_PICK), Status.TOLD, np.array([value]))

    def hand_over(self, error: StorageError) -> None:
        """Put the values that could not be stored into the error, so that the user can tell them later."""
        if self.values:
            vars(error)["unsaved"] = dict(self.values)
            listed = dict(list(self.values.items())[:_UNSAVED_LISTED])
            more = f" and {len(self.values) - len(listed):,} more" if len(self.values) > len(listed) else ""
            error.add_note(f"These results were not stored. Tell them by ticket: {listed}{more}.")
