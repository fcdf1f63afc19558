"""All that a study knows, changed only in transactions, and kept level with its file if it has one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from uuid import uuid4

from bestarm.errors import InputError, StorageError
from bestarm.graph import Graph
from bestarm.observations.log import COLUMNS
from bestarm.result import Result
from bestarm.runtime.arrays import Ints
from bestarm.samplers.view import Sampler
from bestarm.settings import Settings
from bestarm.storage.file import Commit, StudyFile
from bestarm.storage.undo import UndoLog
from bestarm.study.director import Agenda, Director
from bestarm.study.outcome import build_result
from bestarm.study.snapshot import Claim, Snapshot, apply_entries, changed_entries, n_tickets_in

if TYPE_CHECKING:
    from bestarm.rules.grub import Grub

T = TypeVar("T")
# "try" writes, but fails at once if another process is writing.
Access = Literal["read", "write", "try"]


class State:
    """Between transactions, memory equals the file at `commit`.

    A failed transaction goes back there even if its own commit went through, as when Ctrl-C strikes
    just after. The next one then reads the change back like any other process's.
    """

    def __init__(
        self,
        graphs: tuple[Graph, ...],
        settings: Settings,
        draw: Ints,
        rule: Grub | None,
        sampler: str | Sampler | None,
    ) -> None:
        self.id = uuid4().hex
        self.graphs, self.settings, self.rule, self.sampler = graphs, settings, rule, sampler
        self.names = graphs[0].names
        self.log, self.agenda = UndoLog(draw), Agenda()
        self.notes: Mapping[str, str] = {}
        self.claims: Mapping[str, Claim] = {}
        self.live_runs: set[str] = set()
        self.file: StudyFile | None = None
        self.commit = Commit()
        self._in_transaction = False
        self._director: Director | None = None
        self._unfinished: Snapshot | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        if self.file is not None:
            raise InputError("A stored study cannot be copied or pickled. Pass its path, and use Study.load.")
        return {**vars(self), "_lock": None, "_director": None, "live_runs": set()}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _lock=threading.RLock())

    @property
    def director(self) -> Director:
        if self._director is None:
            self._director = Director(
                self.graphs, self.settings, self.log, self.agenda, self.rule, self.sampler
            )
        return self._director

    def check_director(self) -> None:
        """Build it now, as the rule and the sampler may refuse the settings."""
        _ = self.director

    def check_outside_transaction(self, action: str) -> None:
        with self._lock:
            if self._in_transaction:
                raise InputError(f"{action} cannot be called inside study.transaction().")

    def set_settings(self, settings: Settings) -> None:
        self._director, self.settings = None, settings
        self.set_exhausted(False)

    def set_agenda(self, agenda: Agenda) -> None:
        """In place, as the director holds the same object."""
        vars(self.agenda).update(vars(agenda))

    def set_exhausted(self, exhausted: bool) -> None:
        """Say whether the sampler has nothing to propose for the log as it is now."""
        self.log.exhausted_at = self.log.version if exhausted else -1

    def result(self, stopped_by: str | None = None) -> Result:
        def has_needless_queue() -> bool:
            return self.agenda.taken < len(self.agenda.queue) and self.director.verdict().settled

        result, needless = self.atomically(
            lambda: (build_result(self.director, stopped_by), has_needless_queue()), "read"
        )
        if needless:
            # Having seen that no more pulls are needed, no process should hand out those already planned.
            with suppress(StorageError):
                self.atomically(lambda: self.agenda.drop_queue() if has_needless_queue() else None, "try")
        return result

    def empty_replica(self) -> State:
        """A study in memory with the same settings and exclusions, and no tickets."""
        other = State(self.graphs, self.settings, self.log.draw, self.rule, self.sampler)
        other.log.excluded = self.log.excluded
        other.log.excluded_after_results = self.log.excluded_after_results
        return other

    def replica(self) -> State:
        """A copy in memory, which later changes do not reach."""

        def copy() -> State:
            other = self.empty_replica()
            other.follow(self, len(self.log))
            other.set_agenda(self.agenda)
            other.set_exhausted(self.snapshot().exhausted)
            return other

        return self.atomically(copy, "read")

    def follow(self, original: State, n_tickets: int) -> None:
        """Copy the original's next tickets, up to `n_tickets` in all."""
        self.log.extend({name: getattr(original.log, name)[len(self.log) : n_tickets] for name in COLUMNS})

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.log.mark(),
            self.settings,
            vars(self.agenda).copy(),
            self.log.exhausted_at == self.log.version,
            self.notes,
            self.claims,
            self.commit,
        )

    def _restore(self, moment: Snapshot, keep_director: bool = False) -> None:
        if (
            not keep_director
            or self.log.version != moment.log.version
            or self.settings is not moment.settings
        ):
            # Its running sums may be ahead of the log, or half updated.
            self._director = None
            self.log.undo(moment.log)
        self.log.sources = moment.log.sources.copy()
        vars(self.agenda).update(moment.agenda)
        self.settings, self.notes, self.claims = moment.settings, moment.notes, moment.claims
        self.commit = moment.commit
        self.set_exhausted(moment.exhausted)

    def atomically(self, work: Callable[[], T], access: Access = "write") -> T:
        """Unlike a `with` block, this leaves no instant at which Ctrl-C could keep the transaction open."""
        steps = self.transaction(access)
        try:
            next(steps)
            outcome = work()
            next(steps, None)
            return outcome
        except BaseException as error:
            steps.throw(error)
            raise
        finally:
            steps.close()

    def transaction(self, access: Access = "write") -> Generator[None, None, None]:
        """Yields once, for the work. Reading takes no lock on the file meanwhile."""
        with self._lock:
            if self._in_transaction:
                inner = self.snapshot()
                try:
                    yield
                except BaseException as error:
                    self._restore(inner, isinstance(error, InputError))
                    raise
                return
            try:
                self._in_transaction = True
                self._abort()
                start = self._unfinished = self.snapshot()
                if self.file is not None and self._begin(self.file, access):
                    start = self._unfinished = self.snapshot()
                yield
                if self.file is not None and access != "read":
                    self.write(self.file, start)
                    self.file.database.run("COMMIT")
                self._unfinished = None
                self.log.forget()
            except BaseException as error:
                self._abort(isinstance(error, InputError))
                raise
            finally:
                self._in_transaction = False

    def _abort(self, keep_director: bool = False) -> None:
        """If a second Ctrl-C cuts this short, the next transaction finishes it."""
        if self._unfinished is not None:
            if self.file is not None:
                self.file.database.roll_back()
            self._restore(self._unfinished, keep_director)
            self._unfinished = None

    def _begin(self, file: StudyFile, access: Access) -> bool:
        """Take in what other processes have changed, and say whether they had."""
        if access == "read":
            file.database.begin_reading()
        else:
            file.database.begin_writing(wait=access != "try")
        known = self.commit
        self.commit = file.last_commit(known)
        if self.commit != known:
            entries = file.read_entries(known.revision)
            if "head" in entries:
                file.read_tickets(self.log, known.revision, n_tickets_in(entries))
            apply_entries(self, entries)
        if access == "read":
            file.database.run("COMMIT")
        return self.commit != known

    def write(self, file: StudyFile, start: Snapshot | None) -> None:
        """Give the file what has changed since `start`, or everything."""
        if entries := changed_entries(start, self.snapshot()):
            self.commit = file.write_commit(self.commit, entries)
            file.write_tickets(self.log, start.log if start else None, self.commit.revision)

    def move_to(self, create_file: Callable[[], StudyFile]) -> None:
        # The lock keeps other threads from changing the study after the file is made and before it is used.
        with self._lock:
            if self.file is not None:
                raise InputError(
                    f"This study is already stored at {self.file.path}, and every change goes there."
                )
            self.check_outside_transaction("save")
            if self.live_runs:
                raise InputError("A study cannot be saved while optimize is running.")
            self.file = self.atomically(create_file)

    def close(self) -> None:
        with self._lock:
            self.check_outside_transaction("close")
            if self.file is not None:
                self.file.database.close()
