"""The `Study` that users drive: a thin front over the modules beside it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from bestarm.graph import Graph
from bestarm.observations import Status
from bestarm.rules.layers import check_graphs_fit
from bestarm.settings import Settings
from bestarm.study import changes, saving, setup
from bestarm.study.forecast import forecast
from bestarm.study.loop import Optimization
from bestarm.study.overview import Overview, Tickets, overview, pending_batch, ticket_table
from bestarm.study.run import Catch, Pull
from bestarm.study.state import Access, State
from bestarm.study.tickets import Batch

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from bestarm.planning import Plan
    from bestarm.result import Result
    from bestarm.rules.grub import Grub
    from bestarm.samplers.view import Sampler
    from bestarm.storage.file import StudyFile

P = ParamSpec("P")
T = TypeVar("T")


def _atomic(access: Access, method: Callable[Concatenate[Study, P], T]) -> Callable[Concatenate[Study, P], T]:
    @wraps(method)
    def wrapper(study: Study, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return study._state.atomically(partial(method, study, *args, **kwargs), access)

    return wrapper


def reads(method: Callable[Concatenate[Study, P], T]) -> Callable[Concatenate[Study, P], T]:
    """The method sees every change committed so far."""
    return _atomic("read", method)


def writes(method: Callable[Concatenate[Study, P], T]) -> Callable[Concatenate[Study, P], T]:
    """The method is one transaction."""
    return _atomic("write", method)


class Study:
    """Finds the best arm of a graph, or of several graphs over the same arms.

    direction: "maximize" or "minimize".
    noise: the noise's sub-Gaussian scale, such as its standard deviation if normal. 0 means exact values.
    value_range: (lo, hi), if every value lies within them. A proof needs this or `noise`.
    smoothness: a bound on √(μᵀLμ), or "auto" to estimate the spread within groups and prove nothing.
    max_step: a bound on |μᵢ − μⱼ|·weight over the edges. Nested labels take one for each level.
        With several graphs, both take a list, with None where nothing is stated.
    confidence: the least chance that a certificate is right.
    tolerance: an arm within this of the best is good enough.
    top_k: how many arms the answer has.
    top_fraction: the answer need only be among this best fraction of the arms.
    budget: the most pulls in all.
    goal: "certify", "search", or "auto" to certify if a proof looks within reach.
    group_cap: the most pulls of one group in a batch, and the most arms of one group in `result.top`.
    random_losses: whether a pull fails or is retracted has nothing to do with its value.
    check_assumptions: test `noise`, `smoothness` and `max_step` against the results as they come.
    storage: the path of a new file that keeps the study. `Study.load` resumes it.
    rule: `Grub(...)` for the paper's stopping rule, in place of the pooled certificate.
    sampler: "cyclic", "mvm", "jvm-n", "jvm-o", or an object with `propose(view, n, rng)`.
    """

    def __init__(
        self,
        graph: Graph | Sequence[Graph],
        direction: str,
        *,
        noise: float | None = None,
        value_range: tuple[float, float] | None = None,
        smoothness: Any = None,
        max_step: Any = None,
        confidence: float = 0.95,
        tolerance: float = 0.0,
        top_k: int = 1,
        top_fraction: float | None = None,
        budget: int | None = None,
        goal: str = "auto",
        group_cap: int | None = None,
        random_losses: bool = False,
        check_assumptions: bool = True,
        seed: int = 0,
        storage: str | PathLike[str] | None = None,
        rule: Grub | None = None,
        sampler: str | Sampler | None = None,
    ) -> None:
        graphs = setup.checked_graphs(graph)
        settings = Settings(
            direction=direction,
            noise=noise,
            value_range=value_range,
            smoothness=smoothness,
            max_step=max_step,
            confidence=confidence,
            tolerance=tolerance,
            top_k=top_k,
            top_fraction=top_fraction,
            budget=budget,
            goal=goal,
            group_cap=group_cap,
            random_losses=random_losses,
            check_assumptions=check_assumptions,
            seed=seed,
            n_graphs=len(graphs),
        )
        check_graphs_fit(graphs, settings)
        setup.check_method(rule, sampler, settings)
        self._state = State(graphs, settings, setup.draw_arms(settings, graphs[0].n_arms), rule, sampler)
        self._state.check_director()
        if storage is not None:
            self.save(storage)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        graph: Graph | Sequence[Graph] | None = None,
        sampler: str | Sampler | None = None,
    ) -> Self:
        """Resume a stored study. Pass `graph` if its own file has moved, and `sampler` if it is your own."""
        study = cls.__new__(cls)
        study._state = saving.load(path, graph, sampler)
        return study

    def save(
        self,
        path: str | PathLike[str],
        *,
        candidates: Mapping[str, Any] | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        """Move the study to a new file, which keeps every later change. `candidates` are columns of text."""
        saving.save(self._state, path, {} if candidates is None else candidates, notes or {})

    def close(self) -> None:
        """Let go of the file. Nothing is waiting to be written, and a later call opens it again."""
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Study of {self.graph.n_arms:,} arms, {self._state.log.pulls:,} pulls>"

    def _repr_html_(self) -> str:
        return f"<p><b>Study</b> to {self.settings.direction}</p>{self.status()._repr_html_()}"

    def transaction(self) -> AbstractContextManager[None]:
        """Make the calls in a `with` block one change, whole or not at all. Other writers wait for it."""
        return contextmanager(self._state.transaction)()

    @property
    def id(self) -> str:
        """Random, and fixed when the study was made."""
        return self._state.id

    @property
    def file(self) -> StudyFile | None:
        return self._state.file

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return self._state.graphs

    @property
    def graph(self) -> Graph:
        return self._state.graphs[0]

    @property
    def rule(self) -> Grub | None:
        return self._state.rule

    @property
    @reads
    def settings(self) -> Settings:
        return self._state.settings

    @property
    @reads
    def stamp(self) -> int:
        """Rises with every stored change, notes aside."""
        return self._state.commit.stamp

    @property
    @reads
    def n_tickets(self) -> int:
        return len(self._state.log)

    @property
    @reads
    def pending(self) -> Batch:
        """The tickets that wait for a result, oldest first."""
        return pending_batch(self._state)

    @reads
    def tickets(self, numbers: Any = None) -> Tickets:
        """A table of every ticket, or of some: its arm, state, value and batch."""
        return ticket_table(self._state, numbers)

    @reads
    def status(self) -> Overview:
        """Counts and the best raw mean. It is quick at any size, as it consults no rule or model."""
        return overview(self._state)

    @reads
    def note(self, key: str, default: Any = None) -> Any:
        return json.loads(self._state.notes[key]) if key in self._state.notes else default

    @writes
    def set_note(self, key: str, value: Any) -> None:
        """Keep anything that JSON can hold with the study."""
        changes.add_notes(self._state, {key: value})

    @writes
    def ask(self, n: int = 1, among: Any = None) -> Batch:
        """Up to `n` pulls to make, of the ids in `among` if given. Empty once nothing is left to ask."""
        return changes.ask(self._state, n, among)

    @writes
    def tell(self, arms: Any = None, values: Any = None, *, tickets: Any = None) -> None:
        """Give the values of a batch, of some `tickets`, or of arms by id.

        Values by id close those arms' oldest pending tickets, and the rest count as your own picks. They must
        not be picked by their values: give such results to `add_history`.
        """
        changes.tell(self._state, arms, values, tickets)

    @writes
    def add_history(
        self, arms: Any, values: Any, counts: Any = None, source: str | None = None, complete: bool = False
    ) -> None:
        """Add past results, each a single value or the mean of `counts` pulls. They cost no budget.

        Only the model sees them, unless `complete=True` says that none was left out because of its value.
        A `source` that was added before is ignored.
        """
        changes.add_history(self._state, arms, values, counts, source, complete)

    @writes
    def fail(self, tickets: Any, *, retry: bool = True) -> None:
        """These pulls gave no result. With `retry=False` their arms are excluded."""
        changes.fail(self._state, tickets, retry)

    @writes
    def cancel(self, tickets: Any, *, started: bool = True) -> None:
        """Give up on pending pulls. With `started=False` they never began, and use no budget."""
        changes.cancel(self._state, tickets, started)

    @writes
    def interrupt(self, tickets: Any) -> None:
        """Ctrl-C or a crash cut these pulls short. The proof goes on, with wider bounds where they fell."""
        changes.mark(self._state, tickets, Status.INTERRUPTED)

    @writes
    def retract(self, tickets: Any) -> None:
        """Withdraw wrong results. Tell the same tickets again to correct them."""
        changes.retract(self._state, tickets)

    @writes
    def exclude(self, arms: Any) -> None:
        """Never ask for these arms, and leave them out of the answer and of the claim."""
        changes.exclude(self._state, self.graph.names.positions(arms))

    @writes
    def include(self, arms: Any) -> None:
        """Let excluded arms back."""
        changes.include(self._state, self.graph.names.positions(arms))

    @property
    @reads
    def excluded(self) -> Any:
        return self.graph.names.at(self._state.log.excluded)

    @writes
    def update(self, /, **settings: Any) -> None:
        """Change budget, tolerance, noise, goal, group_cap, random_losses or check_assumptions."""
        changes.update(self._state, settings)

    def optimize(
        self,
        evaluate: Callable[[Any], Any],
        budget: int | None = None,
        batch_size: int | None = None,
        vectorized: bool = False,
        executor: Executor | None = None,
        *,
        workers: int | None = None,
        catch: Catch = (),
        callback: Callable[[Pull], Any] | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Ask, evaluate and tell until the study ends. Ctrl-C returns what is known.

        evaluate: takes one id and returns a number; with `vectorized`, arrays of both.
        budget: sets the study's total. With none, the study looks for a proof, in at most 10⁷ pulls.
        batch_size: by default batches grow with the pulls so far, and waste about 2% of them.
        executor: any from `concurrent.futures`, or a Dask client. Each free worker gets a new pull at once.
        workers: how many jobs run at a time; by default, the executor's size. Alone, it starts threads.
        catch: exceptions that count as a failed pull. Any other is raised, after all results are kept.
        callback: is given each pull's ticket, arm, value and error once it is stored. It may raise to stop.
        progress: show a bar. By default, on a terminal and in a notebook.
        """
        optimization = Optimization(evaluate, batch_size, vectorized, executor, workers, catch, callback)
        return optimization.run(self._state, budget, progress)

    def result(self) -> Result:
        """The answer so far, and what is proved of it."""
        return self._state.result()

    @reads
    def plan(self, gap: Any = None, *, means: Any = None) -> Plan:
        """What a proof will cost, with and without the graph.

        gap: a guess at how far the best arm leads: one number, or one for each arm, in the order of the ids.
        means: a guess at each arm's mean. With neither, the results so far serve as a pilot.
        """
        return forecast(self._state.director, gap, means)


def frozen_state(study: Study) -> State:
    """For reports: a copy of all that the study knows now, which later changes do not reach."""
    return study._state.replica()
