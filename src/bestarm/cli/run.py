"""`run`: the study drives the user's program."""

import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bestarm.cli.options import Budget, StudyFile, number
from bestarm.cli.output import Exit, Reply, counted, warn
from bestarm.cli.status import standing, summary

if TYPE_CHECKING:
    from bestarm.cli.campaign import Campaign
    from bestarm.cli.program import Program

MAX_WORKERS = 1024
_LEADERS_SHOWN = 5
# Failures use up the budget, so a broken program must be noticed soon.
_MOST_IN_A_ROW = 10
_WINDOW, _MOST_IN_WINDOW = 30, 27


class _KeepsFailingError(Exception):
    pass


class _Failures:
    """Reports failures, gives up on a candidate that only ever fails, and stops if nearly all do."""

    def __init__(self, campaign: "Campaign", retries: int) -> None:
        self._campaign, self._retries = campaign, retries
        tickets = campaign.study.tickets()
        self._failures = Counter(tickets.arm[tickets.state == "failed"].tolist())
        self._measured = set(tickets.arm[tickets.state == "told"].tolist())
        self._recent: deque[bool] = deque(maxlen=_WINDOW)
        self._is_stopping = False
        self.n_told = 0
        self.errors: list[dict[str, Any]] = []
        self.given_up: list[Any] = []

    def __call__(self, pull: Any) -> None:
        self._recent.append(pull.error is not None)
        if pull.error is None:
            self.n_told += 1
            self._measured.add(pull.arm)
            return
        study, label = self._campaign.study, self._campaign.label(pull.ticket)
        warn(f"Candidate {pull.arm} failed (ticket {label}): {pull.error}")
        self.errors.append({"id": pull.arm, "ticket": label, "error": str(pull.error)})
        self._failures[pull.arm] += 1
        if self._is_stopping:
            return
        in_a_row = len(self._recent) >= _MOST_IN_A_ROW and all(list(self._recent)[-_MOST_IN_A_ROW:])
        if in_a_row or sum(self._recent) >= _MOST_IN_WINDOW:
            self._is_stopping = True
            raise _KeepsFailingError
        is_hopeless = self._failures[pull.arm] > self._retries and pull.arm not in self._measured
        if is_hopeless and study.rule is None and pull.arm not in self.given_up:
            study.exclude([pull.arm])
            self.given_up.append(pull.arm)


@contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """Jobs have sessions of their own, and would outlive a run that a scheduler or a closed terminal ends."""
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    taken = [ending for ending in endings if signal.getsignal(ending) == signal.SIG_DFL]
    for ending in taken:
        signal.signal(ending, signal.default_int_handler)
    try:
        yield
    finally:
        for ending in taken:
            signal.signal(ending, signal.SIG_DFL)


def _evaluator(campaign: "Campaign", program: "Program") -> Callable[[Any], float]:
    from bestarm.cli.program import ProgramError

    reading, (low, high) = threading.Lock(), campaign.study.settings.limits

    def evaluate(arm: Any) -> float:
        with reading:
            (candidate,) = campaign.records(campaign.positions([arm]))
        if not low <= (value := program(candidate)) <= high:
            raise ProgramError(f"{value:g} is outside the range of values, {low:g} to {high:g}")
        return value

    return evaluate


def run(
    study: StudyFile,
    command: Annotated[
        list[str], Argument(metavar="-- PROGRAM [ARGUMENT]...", help="{column} is filled in.")
    ],
    workers: Annotated[int, Option(min=1, max=MAX_WORKERS, metavar="NUMBER", help="Jobs at a time.")] = 1,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="End a job that takes longer.")] = None,
    budget: Budget = None,
    retries: Annotated[
        int,
        Option(min=0, metavar="NUMBER", help="More tries before a candidate that only fails is excluded."),
    ] = 1,
    batch_size: Annotated[int | None, number("How many pulls are chosen at a time.")] = None,
) -> Reply:
    """Run a program for each pull, until the study ends.

    The program prints its value as its last line. It runs with no shell, and a candidate's text stays one
    argument. Ctrl-C keeps every result, and the same command goes on from there.

    \b
    Examples:
      bestarm run screen.db --workers 8 --timeout 600 -- ./dock {smiles}
      bestarm run sweep.db -- python train.py --rate={rate} --depth={depth}
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.program import Program, ProgramError

    with opened(study) as campaign, _ending_like_ctrl_c():
        program = Program(command, campaign.columns, timeout)
        evaluate, failures = _evaluator(campaign, program), _Failures(campaign, retries)
        try:
            result = campaign.study.optimize(
                evaluate, budget, batch_size, workers=workers, catch=ProgramError, callback=failures
            )
            code = Exit.INTERRUPTED if result.stop_reason == "interrupted" else Exit.DONE
        except _KeepsFailingError:
            result, code = None, Exit.PROGRAM_FAILS
        finally:
            program.stop()
        if code == Exit.PROGRAM_FAILS or (code == Exit.DONE and failures.errors and not failures.n_told):
            # The fault is more likely the program's than theirs.
            campaign.study.include(failures.given_up)
            result, code, failures.given_up = None, Exit.PROGRAM_FAILS, []
            warn("Error: stopped, because nearly every job fails. Fix the program and run again.")
        n_leaders = _LEADERS_SHOWN if code == Exit.DONE else 0
        reply = standing(campaign, summary(campaign, result or campaign.study.result(), n_leaders))
    this_run = {"told": failures.n_told, "failures": failures.errors, "gave_up_on": failures.given_up}
    said = f"This run: {counted(failures.n_told, 'result')} and {counted(len(failures.errors), 'failure')}."
    if failures.given_up:
        said += f" Excluded for failing every time: {counted(len(failures.given_up), 'arm')}."
    return Reply(reply.data | this_run, [said, *reply.parts], code)
