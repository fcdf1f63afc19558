"""`optimize`: its arguments, and its loops in the calling thread. `dispatch` has the one for executors."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.execution import Crew, checked_executor
from bestarm.result import Result
from bestarm.runtime.progress import progress_bar
from bestarm.runtime.sizes import MAX_TICKETS
from bestarm.settings import PULL_CAP, whole_number
from bestarm.study import changes
from bestarm.study.dispatch import Dispatch
from bestarm.study.returns import evaluate_batch
from bestarm.study.run import Catch, Pull, Run
from bestarm.study.state import State

Evaluate = Callable[[Any], Any]
# Quick evaluations are told together, but no result waits longer than this for the next to begin.
_LONGEST_WAIT = 0.01
# A kill leaves at most this many quick evaluations interrupted.
_MOST_TOGETHER = 64


@dataclass
class Optimization:
    """The arguments of `Study.optimize`, checked."""

    evaluate: Evaluate
    batch_size: int | None
    vectorized: bool
    executor: Any
    workers: int | None
    catch: Catch
    callback: Callable[[Pull], Any] | None

    def __post_init__(self) -> None:
        if not callable(self.evaluate):
            raise InputError("evaluate must be a function from an arm's id to a number.")
        if self.callback is not None and not callable(self.callback):
            raise InputError("callback must be a function that takes a finished pull.")
        kinds = tuple(self.catch) if isinstance(self.catch, tuple | list) else (self.catch,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise InputError(f"catch must be a class of Exception or a tuple of them, not {self.catch!r}.")
        self.catch, self.executor = kinds, checked_executor(self.executor, self.evaluate)
        for name in ("batch_size", "workers"):
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), 1))

    def run(self, state: State, budget: int | None, progress: bool | None) -> Result:
        def set_budget() -> None:
            if budget is not None:
                changes.update(state, {"budget": budget})
            if state.settings.budget is None:
                state.director.check_within_reach()

        state.check_outside_transaction("optimize")
        state.atomically(set_budget)
        with progress_bar("Pulling", state.settings.budget, progress) as bar:
            bar.done, bar.note = state.log.pulls, lambda: state.atomically(lambda: _note(state), "read")
            run = Run(state, self.catch, self.callback, bar)
            try:
                with run.holding():
                    self._loop(run)
            except KeyboardInterrupt:
                return state.result("interrupted")
        return state.result("budget" if state.log.spent >= PULL_CAP else None)

    def _loop(self, run: Run) -> None:
        evaluate = partial(evaluate_batch, self.evaluate) if self.vectorized else self.evaluate
        if self.executor is not None or self.workers is not None:
            crew = Crew(evaluate, self.executor, self.workers)
            Dispatch(run, crew, self.batch_size, self.vectorized).go()
        elif self.vectorized:
            _batch_by_batch(run, evaluate, self.batch_size)
        else:
            _one_by_one(run, evaluate, self.batch_size)


def _note(state: State) -> str:
    verdict = state.director.verdict()
    is_proved = np.isfinite(verdict.gap) and not verdict.estimated
    gap = f"gap ≤ {verdict.gap:.3g}" if is_proved else "no gap proved"
    return f"{state.log.pulls:,} pulls, {verdict.n_in_play:,} arms in play, {gap}"


def _one_by_one(run: Run, evaluate: Evaluate, batch_size: int | None) -> None:
    """It records after every `stride` pulls. The stride doubles while evaluations are quick."""
    longest = 1 if run.callback is not None else MAX_TICKETS if run.state.file is None else _MOST_TOGETHER
    stride = 1
    while len(batch := run.ask(batch_size, n_begun=stride)) or run.wait_for_others():
        arms, tickets, done = batch.arms.tolist(), batch.tickets.tolist(), 0
        while done < len(arms):
            part = slice(done, done + stride)
            n_pulled, is_overdue = _pull_until_due(run, evaluate, arms[part], tickets[part])
            done += n_pulled
            stride = n_pulled if is_overdue else min(max(stride, 2 * n_pulled), longest)
        run.record()


def _pull_until_due(run: Run, evaluate: Evaluate, arms: list[Any], tickets: list[int]) -> tuple[int, bool]:
    """How many pulls were made, and whether the time for holding their results ran out."""
    run.record(begin_before=tickets[-1] + 1)
    due = time.monotonic() + _LONGEST_WAIT
    for arm, ticket in zip(arms, tickets, strict=True):
        if run.is_closed(ticket):
            continue
        run.begun_before = ticket + 1
        try:
            value = evaluate(arm)
        except run.catch as error:
            run.returns.fail([ticket], error)
        else:
            run.returns.keep(ticket, arm, value)
        if time.monotonic() > due:
            return ticket + 1 - tickets[0], True
    return len(tickets), False


def _batch_by_batch(run: Run, evaluate: Evaluate, batch_size: int | None) -> None:
    while len(batch := run.ask(batch_size, n_begun=MAX_TICKETS)) or run.wait_for_others():
        if len(batch):
            run.begun_before = int(batch.tickets[-1]) + 1
            try:
                values = evaluate(batch.arms)
            except run.catch as error:
                run.returns.fail(batch.tickets.tolist(), error)
            else:
                run.returns.keep_batch(batch, values)
            run.record()
