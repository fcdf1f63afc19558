"""One call of `optimize`: how it asks, records, and shares the study with other runs."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from bestarm.errors import StorageError
from bestarm.runtime.progress import Bar
from bestarm.storage import presence
from bestarm.study import claims
from bestarm.study.changes import next_batch
from bestarm.study.returns import Returns
from bestarm.study.state import State
from bestarm.study.tickets import Batch

Catch = type[Exception] | tuple[type[Exception], ...]
_SECONDS_BETWEEN_LOOKS = 0.1


class Pull(NamedTuple):
    """What `callback` is given. A failed pull has the exception that was caught, and no value."""

    ticket: int
    arm: Any
    value: float | None
    error: BaseException | None


class Run:
    """Tickets are begun in the order asked, so one number, `begun_before`, tells the begun from the rest.

    The number in the run's claim goes a little ahead: after a kill, a pull that may have begun must not
    pass for one that never did.
    """

    def __init__(self, state: State, catch: Catch, callback: Callable[[Pull], Any] | None, bar: Bar) -> None:
        self.state, self.catch, self.callback, self._bar = state, catch, callback, bar
        self.returns = Returns(state)
        self.begun_before = 0
        self._id = secrets.token_hex(6)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """However the block ends, every result is kept and none of the run's tickets stays pending."""
        state = self.state
        with nullcontext() if state.file is None else presence.present(state.file.path, self._id):
            try:
                state.live_runs.add(self._id)
                state.atomically(partial(claims.release_dead_runs, state))
                yield
            finally:
                self._finish()

    def _finish(self) -> None:
        def settle() -> None:
            self.returns.tell()
            claims.release(self.state, self._id, self.begun_before)

        try:
            try:
                self.state.atomically(settle)
            except KeyboardInterrupt:
                # Launchers pass Ctrl-C on, so it often comes twice. This attempt waits for no other writer.
                self.state.atomically(settle, "try")
                raise
        except StorageError as error:
            self.returns.hand_over(error)
            raise
        finally:
            self.state.live_runs.discard(self._id)

    def ask(self, n: int | None, n_begun: int) -> Batch:
        """The first `n_begun` pulls of the batch may begin at once."""

        def work() -> Batch:
            if len(batch := next_batch(self.state, n, None, optimizing=True)):
                claims.extend(self.state, self._id, batch.tickets, n_begun)
            return batch

        return self.state.atomically(work)

    def is_closed(self, ticket: int) -> bool:
        """Whether someone has told or cancelled a ticket of this run, which must then not be evaluated."""
        log = self.state.log
        # The first look takes no lock, so it may see what another thread is about to undo.
        return bool(log.status[ticket] and self.state.atomically(lambda: log.status[ticket], "read"))

    def wait_for_others(self) -> bool:
        """After an empty ask, wait for other runs' pulls. Returns whether it is worth asking again."""
        state, asked_at = self.state, (self.state.log.version, self.state.commit.stamp)

        def others_are_busy() -> bool:
            claims.release_dead_runs(state)
            return any(len(claims.pending_of(state, run)) for run in state.claims if run != self._id)

        while state.claims.keys() - {self._id}:
            busy = state.atomically(others_are_busy)
            if (state.log.version, state.commit.stamp) != asked_at:
                return True
            if not busy:
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return False

    def record(self, begin_before: int = 0) -> None:
        """Store the outcomes so far, and that the tickets before `begin_before` may now begin."""
        state, returns = self.state, self.returns
        values, failures, claim = returns.values, returns.failures, state.claims.get(self._id)
        begins = claim is not None and begin_before > claim.begun_before

        def work() -> None:
            returns.tell()
            if begins:
                claims.begin(state, self._id, begin_before)

        if not (values or failures or begins):
            return
        state.atomically(work)
        returns.values, returns.failures = {}, {}
        self._bar.advance(len(values) + len(failures))
        if self.callback is not None:
            for ticket in sorted([*values, *failures]):
                arm = state.names.one(int(state.log.arm[ticket]))
                self.callback(Pull(ticket, arm, values.get(ticket), failures.get(ticket)))
