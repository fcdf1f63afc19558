"""What each call that changes a study does. All run inside a transaction."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.observations import Status
from bestarm.runtime.arrays import Ints, merged
from bestarm.runtime.sizes import MAX_TICKETS
from bestarm.settings import PULL_CAP, whole_number
from bestarm.study import claims, setup
from bestarm.study import tickets as life
from bestarm.study.director import Agenda
from bestarm.study.state import State
from bestarm.study.tickets import Batch, TicketNumbers
from bestarm.study.values import check_order, checked_values

# Any other setting fixes how δ is shared out, so changing it after seeing results would void the proof.
_UPDATABLE = ("budget", "tolerance", "noise", "goal", "group_cap", "random_losses", "check_assumptions")


def next_batch(state: State, n: int | None, among: Ints | None, optimizing: bool) -> Batch:
    limit = state.settings.budget or (PULL_CAP if optimizing else MAX_TICKETS)
    arms = state.director.next_arms(n, limit - state.log.spent, among, optimizing)
    return Batch(state.names.at(arms), state.log.issue(arms) if len(arms) else np.empty(0, np.int64))


def ask(state: State, n: Any, among: Any) -> Batch:
    n = n if type(n) is int and n > 0 else whole_number("n", n, 1)
    if among is not None:
        among = merged(state.names.positions(list(among) if isinstance(among, set) else among, "among"))
    return next_batch(state, n, among, optimizing=False)


def tell(state: State, arms: Any, values: Any, tickets: Any) -> None:
    if (arms is None) == (tickets is None) or values is None:
        raise InputError("tell takes values, and either a batch, a list of arms or tickets=.")
    if isinstance(arms, TicketNumbers):
        raise InputError("These are tickets, not arms. Use tell(tickets=..., values=...), or tell the batch.")
    if isinstance(arms, Batch):
        _tell_tickets(state, arms, values)
    elif tickets is not None:
        _tell_tickets(state, tickets, values)
    else:
        is_single = np.isscalar(values) and not isinstance(arms, list | np.ndarray)
        _tell_arms(state, [arms] if is_single else arms, values)


def _tell_tickets(state: State, tickets: Any, values: Any) -> None:
    numbers = life.checked_tickets(state.log, state.names, tickets)
    checked = checked_values(values, len(numbers), state.settings)
    if isinstance(tickets, Batch):
        check_order(values, tickets.arms)
    life.tell_tickets(state.log, numbers, checked)


def _tell_arms(state: State, arms: Any, values: Any) -> None:
    positions, n_before = state.names.positions(arms), len(state.log)
    checked = checked_values(values, len(positions), state.settings)
    # A run will bring its own values for its tickets.
    life.tell_arms(state.log, positions, checked, reserved=claims.held_by_live_runs(state))
    if len(state.log) > n_before:
        state.agenda.drop_queue()


def add_history(
    state: State, arms: Any, values: Any, counts: Any, source: str | None, complete: bool
) -> None:
    positions, n_before = state.names.positions(arms), len(state.log)
    checked = checked_values(values, len(positions), state.settings)
    life.add_history(state.log, positions, checked, counts, source, complete)
    if len(state.log) > n_before:
        state.agenda.drop_queue()


def mark(state: State, tickets: Any, status: Status) -> None:
    version = state.log.version
    life.mark(state.log, life.checked_tickets(state.log, state.names, tickets), status)
    if state.log.version != version:
        state.agenda.drop_queue()


def fail(state: State, tickets: Any, retry: bool) -> None:
    numbers = life.checked_tickets(state.log, state.names, tickets)
    mark(state, numbers, Status.FAILED)
    if not retry:
        exclude(state, state.log.arm[numbers])


def cancel(state: State, tickets: Any, started: bool) -> None:
    numbers = life.checked_tickets(state.log, state.names, tickets)
    begun = numbers[np.isin(numbers, claims.held_by_live_runs(state, only_begun=True))]
    if len(begun) and not started:
        raise InputError(
            f"A run that is still going has begun ticket {begun[0]}, so its budget cannot be given back. "
            "Leave it out, or stop the run: that cancels the pulls it has not begun."
        )
    mark(state, numbers, Status.ABANDONED if started else Status.CANCELLED)


def retract(state: State, tickets: Any) -> None:
    numbers = life.checked_tickets(state.log, state.names, tickets)
    if (state.log.status[numbers] == Status.TOLD).any():
        # The evidence against an assumption may have rested on them.
        state.agenda.refuted = {}
    mark(state, numbers, Status.RETRACTED)


def exclude(state: State, positions: Ints) -> None:
    if state.rule is not None:
        raise InputError("Grub cannot exclude arms, as they may have eliminated others. Leave out rule=.")
    _set_excluded(state, merged(state.log.excluded, positions))


def include(state: State, positions: Ints) -> None:
    _set_excluded(state, state.log.excluded[~np.isin(state.log.excluded, positions)])


def _set_excluded(state: State, positions: Ints) -> None:
    if len(positions) != len(state.log.excluded):
        state.log.set_excluded(positions.astype(np.int64))
        state.agenda.drop_queue()


def update(state: State, changes: Mapping[str, Any]) -> None:
    for name in changes:
        if name not in _UPDATABLE:
            raise InputError(
                f"{name} cannot be changed; only {', '.join(_UPDATABLE)} can. "
                "Start a new study, and give it the results with add_history."
            )
    old, log, agenda = state.settings, state.log, state.agenda
    if (new := replace(old, **changes)) == old:
        return
    if new.budget != old.budget and (new.budget or MAX_TICKETS) < log.spent:
        raise InputError(f"budget is the study's total, and {log.spent:,} pulls are already spent.")
    if (new.noise is None) != (old.noise is None) and old.value_range and len(log):
        raise InputError("Beside value_range, noise cannot be added or removed once there are results.")
    setup.check_method(state.rule, state.sampler, new)
    refuted = agenda.refuted if new.noise == old.noise else {}
    state.set_settings(new)
    state.set_agenda(Agenda(refuted=refuted, goal=agenda.goal if new.goal == old.goal else None))
    state.check_director()


def add_notes(state: State, notes: Mapping[str, Any]) -> None:
    try:
        if not all(isinstance(key, str) and key.encode() for key in notes):
            raise TypeError("its key is not a name")
        state.notes = {**state.notes, **{key: json.dumps(value) for key, value in notes.items()}}
    except (TypeError, ValueError) as error:
        raise InputError(f"A note has text for its key, and a value that JSON can hold: {error}.") from None
