"""`tickets`, `fail`, `cancel` and `retract`: the life of tickets that do not simply get a value."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bestarm.cli.options import FileOptions, Force, Output, StudyFile, flag
from bestarm.cli.output import Reply, counted
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.study import Study

_STATES = ("pending", "told", "failed", "retracted", "abandoned", "cancelled", "interrupted", "hint")
_Labels = Annotated[list[str] | None, Argument(metavar="[TICKET]...", help="As on the plate, or the number.")]
_Plate = Annotated[
    Path | None, Option("--file", metavar="FILE", help="Those on this plate that it applies to.")
]
_AllPending = Annotated[bool, flag("--pending", "Every pending ticket.")]


def tickets(
    study: StudyFile,
    state: Annotated[
        list[str] | None, Option(metavar="WORD", help=f"Only these: {', '.join(_STATES)}.")
    ] = None,
    output: Output = None,
    force: Force = False,
) -> Reply:
    """List tickets with their candidates, states and values.

    The list is a plate that `tell` reads, and a history that another study can take.

    \b
    Examples:
      bestarm tickets screen.db --state pending -o plate-again.csv
      bestarm tickets screen.db --state told -o results.csv
    """
    import numpy as np

    from bestarm.cli.campaign import opened
    from bestarm.cli.sheets import Sheet, check_destination

    if unknown := set(state or ()) - set(_STATES):
        raise InputError(f"--state must be one of {', '.join(_STATES)}, not {unknown.pop()!r}.")
    with opened(study) as campaign:
        check_destination(output, force, campaign)
        table = campaign.study.tickets()
        chosen = np.isin(table.state, state or _STATES)
        more = {name: getattr(table, name)[chosen].tolist() for name in ("state", "batch", "origin", "count")}
        more["value"] = [None if value != value else value for value in table.value[chosen].tolist()]
        sheet = Sheet(campaign, table.position[chosen], table.ticket[chosen], more)
    if output is None:
        return Reply({"tickets": sheet}, raw=sheet)
    sheet.write(output, force)
    number = int(chosen.sum())
    return Reply({"file": output, "written": number}, [f"Wrote {counted(number, 'ticket')} to {output}."])


def _change(
    path: Path,
    done: str,
    change: Callable[["Study", Any], None],
    labels: list[str] | None,
    plate: Path | None,
    files: FileOptions,
    states: tuple[str, ...],
    all_pending: bool = False,
) -> Reply:
    """Of the tickets on a plate, only those in `states` are changed."""
    import numpy as np

    from bestarm.cli.campaign import opened
    from bestarm.cli.naming import open_for, tickets_of

    if not (labels or plate or all_pending):
        raise InputError("Name the tickets, or give a plate of them with --file.")
    with opened(path) as campaign, campaign.study.transaction():
        study = campaign.study
        numbers = study.pending.tickets.tolist() if all_pending else []
        for label in labels or ():
            try:
                numbers.append(campaign.ticket(label))
            except ValueError as error:
                raise InputError(f"{label!r} {error}") from None
        if plate is not None:
            rows = open_for(campaign, plate, files.dialect(), "ticket").read()
            rows = rows.where(rows.filled("ticket"))
            found, _ = tickets_of(campaign, rows)
            applies = np.isin(study.tickets(found).state, states)
            if "pending" in states and rows.table.find("value") is not None:
                problem = f"has not been imported. First run `bestarm tell {path} {plate}`"
                rows.refuse(applies & rows.filled("value"), "value", problem)
            numbers += found[applies].tolist()
        chosen = np.unique(np.array(numbers, np.int64))
        change(study, chosen)
        return Reply({done: list(map(campaign.label, chosen))}, [f"{counted(len(chosen), 'ticket')} {done}."])


def fail(
    study: StudyFile,
    files: FileOptions,
    labels: _Labels = None,
    plate: _Plate = None,
    pending: _AllPending = False,
    retry: Annotated[bool, Option(help="Whether their arms may be asked for again.")] = True,
) -> Reply:
    """Record that pulls gave no result.

    \b
    Examples:
      bestarm fail screen.db 17 18
      bestarm fail screen.db --file plate.csv --no-retry
    """

    def change(loaded: "Study", numbers: Any) -> None:
        loaded.fail(numbers, retry=retry)

    return _change(study, "failed", change, labels, plate, files, ("pending",), pending)


def cancel(
    study: StudyFile,
    files: FileOptions,
    labels: _Labels = None,
    plate: _Plate = None,
    pending: _AllPending = False,
    started: Annotated[
        bool, Option("--started/--not-started", help="Pulls that were never begun give their budget back.")
    ] = True,
) -> Reply:
    """Give up on pending pulls.

    \b
    Examples:
      bestarm cancel screen.db --file plate.csv --not-started
      bestarm cancel screen.db --pending
    """

    def change(loaded: "Study", numbers: Any) -> None:
        loaded.cancel(numbers, started=started)

    reply = _change(study, "cancelled", change, labels, plate, files, ("pending",), pending)
    note = "They count against the budget, as lost results, since --not-started was not given."
    return Reply(reply.data, [*reply.parts, note * (started and bool(reply.data["cancelled"]))])


def retract(study: StudyFile, files: FileOptions, labels: _Labels = None, plate: _Plate = None) -> Reply:
    """Withdraw wrong results.

    To correct them, tell the same tickets again with the right values.

    \b
    Examples:
      bestarm retract screen.db 17
      bestarm retract screen.db --file plate.csv
    """
    return _change(
        study,
        "retracted",
        lambda loaded, numbers: loaded.retract(numbers),
        labels,
        plate,
        files,
        ("told", "hint"),
    )
