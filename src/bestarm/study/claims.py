"""The tickets that calls of `optimize` hold, in this process or any other."""

import numpy as np

from bestarm.observations import Status
from bestarm.runtime.arrays import Ints
from bestarm.storage import presence
from bestarm.study import tickets as life
from bestarm.study.snapshot import Claim
from bestarm.study.state import State


def is_running(state: State, run: str) -> bool:
    return run in state.live_runs or (state.file is not None and presence.is_present(state.file.path, run))


def pending_of(state: State, run: str) -> Ints:
    held: Ints = np.concatenate(
        [np.arange(start, stop) for start, stop in [[0, 0], *state.claims[run].ranges]]
    )
    return held[np.flatnonzero(state.log.status[held] == Status.PENDING)]


def held_by_live_runs(state: State, *, only_begun: bool = False) -> Ints:
    held: list[Ints] = [np.empty(0, np.int64)]
    for run, claim in state.claims.items():
        if is_running(state, run):
            pending = pending_of(state, run)
            held.append(pending[pending < claim.begun_before] if only_begun else pending)
    return np.concatenate(held)


def _has_pending(state: State, start: int, stop: int) -> bool:
    # Several times quicker than NumPy on the few tickets of a usual range.
    return Status.PENDING in state.log.status[start:stop].tobytes()


def extend(state: State, run: str, tickets: Ints, n_begun: int) -> None:
    """Give a run the consecutive `tickets`, of which the first `n_begun` may begin at once."""
    earlier = state.claims[run].ranges if run in state.claims else []
    ranges = [[start, stop] for start, stop in earlier if _has_pending(state, start, stop)]
    first = int(tickets[0])
    claim = Claim([*ranges, [first, first + len(tickets)]], first + min(n_begun, len(tickets)))
    state.claims = {**state.claims, run: claim}


def begin(state: State, run: str, before: int) -> None:
    # Another process may have taken the run for dead, if its lock file was deleted.
    if run in state.claims:
        state.claims = {**state.claims, run: state.claims[run]._replace(begun_before=before)}


def release(state: State, run: str, begun_before: int) -> None:
    """Close what a run left pending."""
    if run not in state.claims:
        return
    if len(held := pending_of(state, run)):
        life.mark(state.log, held[held < begun_before], Status.INTERRUPTED)
        life.mark(state.log, held[held >= begun_before], Status.CANCELLED)
        state.agenda.drop_queue()
    state.claims = {name: claim for name, claim in state.claims.items() if name != run}


def release_dead_runs(state: State) -> None:
    for run, claim in state.claims.items():
        if not is_running(state, run):
            release(state, run, claim.begun_before)
            if state.file is not None:
                presence.clear(state.file.path, run)
