"""`ask` and `tell`: a plate goes out as a table, and comes back filled in."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bestarm.cli.options import FileOptions, Force, Output, StudyFile, ValueColumn
from bestarm.cli.output import Exit, Reply, counted, listed, warn
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.cli.campaign import Campaign


def ask(
    study: StudyFile,
    files: FileOptions,
    n: Annotated[int, Argument(min=1, metavar="[N]", help="How many pulls (1).")] = 1,
    output: Output = None,
    among: Annotated[Path | None, Option(metavar="FILE", help="A table of the arms available now.")] = None,
    force: Force = False,
) -> Reply:
    """Write the next pulls as a plate to fill in.

    A row has the candidate's columns, a ticket and an empty value. Exits with 3 if there is nothing to ask.

    \b
    Examples:
      bestarm ask screen.db 96 -o plate.csv
      bestarm ask screen.db 24 --among in-stock.csv -o plate.xlsx
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.naming import chosen_arms
    from bestarm.cli.sheets import Sheet, check_destination

    with opened(study) as campaign:
        check_destination(output, force, campaign)
        available = (
            None if among is None else campaign.ids(chosen_arms(campaign, None, among, files.dialect()))
        )
        written = None
        try:
            with campaign.study.transaction():
                batch = campaign.study.ask(n, among=available)
                blanks = {"value": [None] * len(batch)}
                plate = Sheet(campaign, campaign.positions(batch.arms), batch.tickets, blanks)
                if output is not None and len(batch):
                    plate.write(output, force)
                    written = output
        except BaseException:
            if written is not None:  # Its tickets were not stored, and will be issued again.
                written.unlink()
            raise
        if not len(batch):
            return _nothing_to_ask(campaign)
    data = {"asked": len(batch), "file": written, "plate": plate}
    if output is None:
        return Reply(data, raw=plate)
    fewer = f" (of {n:,} asked for: no more are needed or allowed now)" if len(batch) < n else ""
    next_step = f"Fill in its `value` column, then run `bestarm tell {study} {output}`."
    return Reply(data, [f"Wrote {counted(len(batch), 'pull')} to {output}{fewer}.", next_step])


def _nothing_to_ask(campaign: "Campaign") -> Reply:
    reason, pending = campaign.study.result().stop_reason, len(campaign.study.pending)
    if reason == "budget":
        why = f"the budget is spent. Raise it with `bestarm update {campaign.path} --budget N`"
    elif reason:
        why = f"the study has ended as {reason!r}"
    elif pending:
        why = f"the study waits for {counted(pending, 'pending ticket')}"
    else:
        why = "no available arm is worth a pull"
    warn(f"Nothing to ask: {why}. See `bestarm status {campaign.path}`.")
    data = {"asked": 0, "file": None, "plate": (), "stop_reason": reason, "pending": pending}
    return Reply(data, code=Exit.NOT_THERE)


def tell(
    study: StudyFile,
    plates: Annotated[
        list[Path], Argument(metavar="FILE...", help="Filled plates: CSV, TSV, xlsx or Parquet.")
    ],
    files: FileOptions,
    value: ValueColumn = "value",
    source: Annotated[
        str | None,
        Option(metavar="NAME", help="Names rows that have no ticket. By default, the file's name."),
    ] = None,
) -> Reply:
    """Read the results on filled plates.

    A blank value is not measured yet, and "failed" gave no result. A file may be read again as it fills up:
    each result counts once. If anything is wrong, nothing is imported.

    \b
    Examples:
      bestarm tell screen.db plate.csv
      bestarm tell screen.db plate.xlsx --value inhibition --sheet Results
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.intake import Intake, import_plate
    from bestarm.cli.naming import open_for

    if source is not None and len(set(plates)) > 1:
        # Under one name, the second file would pass for a later version of the first.
        raise InputError(
            "--source names one file. Tell the files one at a time, each with a name of its own."
        )
    intake = Intake()
    with opened(study) as campaign, campaign.study.transaction():
        for path in plates:
            table = open_for(campaign, path, files.dialect(), "ticket", value)
            import_plate(campaign, table, value, source, intake)
        status = campaign.study.status()
    others = {
        "already known": intake.already_known,
        "blank": intake.blank,
        "failed": intake.failed,
        "stored as your own picks": intake.own_picks,
    }
    details = ", ".join(f"{number:,} {what}" for what, number in others.items() if number)
    recovered = listed((f"{name} (was saved as {text})" for name, text in intake.recovered_ids.items()), 4)
    return Reply(
        asdict(intake) | {"pulls": status.pulls, "pending": status.pending},
        [
            f"Stored {counted(intake.told, 'result')}{f' ({details})' if details else ''}.",
            f"Recovered by their tickets: {recovered}." if recovered else "",
            f"The study has {counted(status.pulls, 'result')} and {status.pending:,} pending.",
        ],
    )
