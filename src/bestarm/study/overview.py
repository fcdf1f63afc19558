"""Plain readings of the log, which need no rule and no model."""

from dataclasses import dataclass, fields
from html import escape
from typing import Any

import numpy as np

from bestarm.observations import Origin, Status
from bestarm.runtime.arrays import Array, Floats, Ints
from bestarm.runtime.optional import require
from bestarm.study.claims import is_running
from bestarm.study.state import State
from bestarm.study.tickets import Batch, checked_tickets


@dataclass(frozen=True, eq=False)
class Tickets:
    """Columns with a row for each ticket. They are copies: later results do not change them.

    arm, position: the arm's id, and its place in `graph.ids`.
    state: "pending", "told", "failed", "retracted", "abandoned" (cancelled after it started), "cancelled",
        "interrupted", or "hint" (history that only the model sees).
    value: NaN if none was told. A retracted ticket keeps the value that was withdrawn.
    origin: "asked", "own_pick" or "history". count: how many pulls the value is the mean of.
    """

    ticket: Ints
    arm: Array
    position: Ints
    state: Array
    value: Floats
    batch: Ints
    origin: Array
    count: Ints

    def __len__(self) -> int:
        return len(self.ticket)

    def to_frame(self) -> Any:
        return require("pandas").DataFrame({each.name: getattr(self, each.name) for each in fields(self)})


def pending_batch(state: State) -> Batch:
    tickets = state.log.pending()
    return Batch(state.names.at(state.log.arm[tickets].astype(np.int64)), tickets)


def ticket_table(state: State, numbers: Any) -> Tickets:
    log, names = state.log, state.names
    tickets = np.arange(len(log)) if numbers is None else checked_tickets(log, names, numbers)
    states, origins = (np.array([each.name.lower() for each in kind], object) for kind in (Status, Origin))
    positions = log.arm[tickets].astype(np.int64)
    return Tickets(
        ticket=tickets,
        arm=names.at(positions),
        position=positions,
        state=states[log.status[tickets]],
        value=log.value[tickets],
        batch=log.batch[tickets],
        origin=origins[log.origin[tickets]],
        count=log.count[tickets],
    )


@dataclass(frozen=True, kw_only=True)
class Overview:
    """How far a study has come. For the answer and what is proved of it, see `Study.result`.

    tickets: how many are in each state, history aside. history: how many past results count.
    running: how many calls of `optimize` are under way, in any process.
    best_measured: the arm with the best raw mean, `best_mean` over `best_pulls`. It may just be lucky.
    """

    n_arms: int
    tickets: dict[str, int]
    pulls: int
    pending: int
    spent: int
    budget: int | None
    history: int
    arms_measured: int
    excluded: int
    running: int
    best_measured: Any
    best_mean: float | None
    best_pulls: int

    def _repr_html_(self) -> str:
        rows = {
            "arms": f"{self.n_arms:,} ({self.arms_measured:,} measured, {self.excluded:,} excluded)",
            "spent": f"{self.spent:,}" + (f" of {self.budget:,}" if self.budget else ""),
            **{state: f"{number:,}" for state, number in self.tickets.items() if number},
        }
        if self.history:
            rows["past results"] = f"{self.history:,}"
        if self.best_mean is not None:
            rows["best raw mean"] = (
                f"{self.best_measured}: {self.best_mean:.4g} over {self.best_pulls:,} pull(s)"
            )
        cells = "".join(f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in rows.items())
        return f"<table>{cells}</table>"


def overview(state: State) -> Overview:
    log, sign, graph = state.log, state.settings.sign, state.graphs[0]
    valued = log.having(Status.TOLD, Status.HINT)
    arms, which = np.unique(log.arm[valued], return_inverse=True)
    counts = np.bincount(which, log.count[valued])
    means = np.bincount(which, log.count[valued] * log.value[valued]) / counts
    allowed = np.flatnonzero(~np.isin(arms, log.excluded))
    best = allowed[np.argmax(sign * means[allowed])] if len(allowed) else None
    return Overview(
        n_arms=graph.n_arms,
        tickets={each.name.lower(): log.totals[each] for each in Status if each != Status.HINT},
        pulls=log.pulls,
        pending=log.n_pending,
        spent=log.spent,
        budget=state.settings.budget,
        history=len(valued) - log.pulls,
        arms_measured=len(arms),
        excluded=len(log.excluded),
        running=sum(is_running(state, run) for run in state.claims),
        best_measured=None if best is None else graph.names.one(int(arms[best])),
        best_mean=None if best is None else float(means[best]),
        best_pulls=0 if best is None else int(counts[best]),
    )
