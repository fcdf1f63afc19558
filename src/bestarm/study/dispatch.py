"""The loop of `optimize` on an executor."""

from collections import deque
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from typing import Any

from bestarm.errors import StorageError
from bestarm.execution import Crew, Finished
from bestarm.study.returns import Returns
from bestarm.study.run import Run
from bestarm.study.tickets import Batch

# Jobs queued ahead of the workers: as a share of the pulls so far, and at most. A kill interrupts them all.
_AHEAD_SHARE, _MOST_AHEAD = 0.04, 64


class Dispatch:
    """Asks for more whenever a worker comes free. A job is one pull or, if `vectorized`, a batch."""

    def __init__(self, run: Run, crew: Crew, batch_size: int | None, vectorized: bool) -> None:
        self._run, self._crew, self._batch_size, self._vectorized = run, crew, batch_size, vectorized
        self._waiting: deque[Batch] = deque()
        # By the first ticket, which is also the job's key on the crew.
        self._submitted: dict[int, Batch] = {}

    def go(self) -> None:
        try:
            while self._fill() or self._run.wait_for_others():
                if len(self._crew) and (error := self._collect(self._crew.wait())):
                    raise error
                self._run.record()
        except Exception:
            self._wind_down()
            raise
        finally:
            try:
                self._leave()
            except KeyboardInterrupt:  # Launchers pass Ctrl-C on, so it often comes twice.
                self._leave()
                raise

    def _fill(self) -> bool:
        """Give every free worker a job. Returns whether any job is under way."""
        run, crew, waiting = self._run, self._crew, self._waiting
        room = crew.room(0 if self._vectorized else min(int(_AHEAD_SHARE * run.state.log.spent), _MOST_AHEAD))
        while room > 0 and (waiting or self._ask(room)):
            jobs = [waiting.popleft() for _ in range(min(room, len(waiting)))]
            run.record(begin_before=int(jobs[-1].tickets[-1]) + 1)
            for job in jobs:
                if any(closed := [run.is_closed(ticket) for ticket in job.tickets.tolist()]):
                    job = job[[not each for each in closed]]
                if len(job):
                    self._submit(job)
                    room -= 1
        return len(crew) > 0

    def _ask(self, room: int) -> bool:
        if self._vectorized:
            batch = self._run.ask(self._batch_size, n_begun=1)
            size = self._batch_size or max(1, -(-len(batch) // self._crew.workers))
        else:
            batch, size = self._run.ask(self._batch_size or room, n_begun=room), 1
        self._waiting.extend(batch[start : start + size] for start in range(0, len(batch), size))
        return len(batch) > 0

    def _submit(self, job: Batch) -> None:
        key = int(job.tickets[0])
        self._submitted[key], self._run.begun_before = job, int(job.tickets[-1]) + 1
        try:
            self._crew.submit(key, job.arms if self._vectorized else job.arms.tolist()[0])
        except Exception:  # The executor refused it: it is shut down, say, or cannot send the function.
            self._run.begun_before = key
            raise

    def _keep(self, returns: Returns, key: int, value: Any) -> None:
        if self._vectorized:
            returns.keep_batch(self._submitted[key], value)
        else:
            returns.keep(key, self._submitted[key].arms.tolist()[0], value)

    def _collect(self, jobs: list[Finished]) -> BaseException | None:
        """Keep every outcome, and return the first error that ends the run."""
        run = self._run
        errors: list[BaseException] = []
        for key, value, error in jobs:
            if error is None:
                try:
                    self._keep(run.returns, key, value)
                except Exception as refusal:
                    errors.append(refusal)
            # The executor's own trouble says nothing about the arm.
            elif isinstance(error, run.catch) and not isinstance(error, BrokenExecutor | CancelledError):
                run.returns.fail(self._submitted[key].tickets.tolist(), error)
            else:
                errors.append(error)
            self._crew.drop(key)
            del self._submitted[key]
        return errors[0] if errors else None

    def _withdraw(self) -> None:
        for key in self._crew.withdraw():
            self._run.returns.withdrawn += self._submitted.pop(key).tickets.tolist()

    def _wind_down(self) -> None:
        """Jobs that are running have been paid for, so wait for them and store each as it comes."""
        self._run.callback = None
        self._withdraw()
        while len(self._crew):
            # If the file is the trouble, the run's last attempt reports it, with the results in hand.
            with suppress(StorageError):
                self._run.record()
            self._collect(self._crew.wait())

    def _leave(self) -> None:
        """Wait for no job. It may be cut short and called again."""
        self._withdraw()
        self._collect(self._crew.finished())
        self._crew.close(self._tell_late)

    def _tell_late(self, job: Finished) -> None:
        """A job that outlives Ctrl-C has been paid for too. The executor calls this, and logs any error."""
        if job.error is not None:
            return
        state = self._run.state
        late = Returns(state)
        try:
            self._keep(late, job.key, job.value)
        finally:
            try:
                state.atomically(late.tell)
            except StorageError as error:
                late.hand_over(error)
                raise
