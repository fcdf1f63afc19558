"""The jobs under way on one executor, and how many more it needs."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, cast
from uuid import uuid4

from bestarm.errors import InputError

# Workers may idle for this share of their time before jobs are queued ahead of them.
_IDLE_SHARE = 0.03
_SECONDS_BETWEEN_COUNTS = 1.0


class Finished(NamedTuple):
    key: int
    value: Any
    error: BaseException | None


def timed_call(function: Callable[[Any], Any], argument: Any, unique: str) -> tuple[Any, float]:
    """`unique` keeps Dask from merging equal calls, which would pass one pull off as several."""
    began = time.perf_counter()
    return function(argument), time.perf_counter() - began


def checked_executor(executor: Any, function: Callable[[Any], Any]) -> Executor | None:
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and (
        isinstance(executor, type) or not callable(getattr(executor, "submit", None))
    ):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}. "
            "For threads, pass workers=."
        )
    if getattr(type(executor), "submit", None) is ProcessPoolExecutor.submit:
        # The pool would report this as a failure of each job, and each would use budget.
        try:
            ForkingPickler.dumps(function)
        except Exception as error:
            raise InputError(
                f"evaluate must pickle to reach a process pool, and does not: {error}. "
                "Define it at the top level of a module, or pass workers= for threads."
            ) from error
    return cast(Executor | None, executor)


class Crew:
    """With no `executor` it starts `workers` threads."""

    def __init__(
        self, function: Callable[[Any], Any], executor: Executor | None, workers: int | None
    ) -> None:
        self._is_own = executor is None
        self._executor: Executor = ThreadPoolExecutor(workers) if executor is None else executor
        self._function, self._stated = function, workers
        self._jobs: dict[int, Future[Any]] = {}
        self._done: SimpleQueue[int] = SimpleQueue()
        self._counted, self._counted_at = 0, -math.inf
        self._job_seconds, self._turn_seconds, self._turn_began = math.inf, 0.0, time.perf_counter()

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def workers(self) -> int:
        """A cluster grows and shrinks, so it is counted again and again."""
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._counted, self._counted_at = self._stated or self._count_workers(), time.monotonic()
        return self._counted

    def _count_workers(self) -> int:
        client = getattr(self._executor, "_client", None)
        if hasattr(client, "nthreads"):
            return max(1, sum(client.nthreads().values()))  # type: ignore[union-attr]
        return int(getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1)

    def room(self, most_ahead: int) -> int:
        """How many more jobs to submit. Jobs queued ahead are chosen on older results, so they are few."""
        workers, share = self.workers, self._turn_seconds / max(self._job_seconds, 1e-9)
        ahead = min(workers * math.ceil(share), max(workers, most_ahead)) if share > _IDLE_SHARE else 0
        return workers + ahead - len(self._jobs)

    def submit(self, key: int, argument: Any) -> None:
        future = self._jobs[key] = self._executor.submit(timed_call, self._function, argument, uuid4().hex)
        future.add_done_callback(lambda _: self._done.put(key))

    def wait(self) -> list[Finished]:
        """The jobs that have finished, perhaps none. They stay on the crew until `drop`."""
        self._turn_seconds += (time.perf_counter() - self._turn_began - self._turn_seconds) / 4
        keys = []
        try:
            keys.append(self._done.get(timeout=_SECONDS_BETWEEN_COUNTS))
            while True:
                keys.append(self._done.get_nowait())
        except Empty:
            self._turn_began = time.perf_counter()
        return [self._outcome(key) for key in keys if key in self._jobs]

    def finished(self) -> list[Finished]:
        """As `wait`, but at once, and with any job that an interrupted caller did not `drop`."""
        return [self._outcome(key) for key, future in self._jobs.items() if future.done()]

    def _outcome(self, key: int) -> Finished:
        future = self._jobs[key]
        error = CancelledError("The executor cancelled a job.") if future.cancelled() else future.exception()
        if error is not None:
            return Finished(key, None, error)
        value, seconds = future.result()
        self._job_seconds = (
            seconds if self._job_seconds == math.inf else (3 * self._job_seconds + seconds) / 4
        )
        return Finished(key, value, None)

    def drop(self, key: int) -> None:
        del self._jobs[key]

    def withdraw(self) -> list[int]:
        """Take back the jobs that surely have not begun. Other executors also cancel jobs that have."""
        if not isinstance(self._executor, ThreadPoolExecutor | ProcessPoolExecutor):
            return []
        keys = [key for key, future in self._jobs.items() if future.cancel()]
        for key in keys:
            self.drop(key)
        return keys

    def close(self, late: Callable[[Finished], None]) -> None:
        """Cancel the jobs that wait for a worker. The others go to `late` when they finish."""
        # Cancelling a running job on Dask only throws its result away. The oldest jobs are the running ones.
        n_running = len(self._jobs)
        with suppress(Exception):  # The cluster may be gone.
            n_running = self._count_workers() if self._jobs else 0
        for place, (key, future) in enumerate(self._jobs.items()):
            if place < n_running or not future.cancel():
                future.add_done_callback(lambda _, key=key: late(self._outcome(key)))  # type: ignore[misc]
        if self._is_own:
            self._executor.shutdown(wait=False)
