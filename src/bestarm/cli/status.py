"""`status` and `report`: where a study stands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bestarm.cli.options import StudyFile, flag
from bestarm.cli.output import Exit, Grid, Reply, counted, listed
from bestarm.cli.wording import in_command_words
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.cli.campaign import Campaign
    from bestarm.result import Result
    from bestarm.study.overview import Overview

_MOST_COLUMNS_SHOWN = 4


def summary(campaign: "Campaign", result: "Result", top: int) -> dict[str, Any]:
    rows = result.top(top) if top and result.answer else []
    records = campaign.records(campaign.positions([row.id for row in rows])) if rows else []
    fields = ("best", "answer", "certified", "gap", "stop_reason", "goal", "in_play", "guarantee")
    return {name: getattr(result, name) for name in fields} | {
        "unresolved": list(map(campaign.label, result.unresolved.tolist())),
        "top": [row._asdict() | {"candidate": record} for row, record in zip(rows, records, strict=True)],
    }


def standing(campaign: "Campaign", answer: dict[str, Any]) -> Reply:
    """`answer` comes from `summary`, or is empty to give only counts and the best raw mean."""
    study = campaign.study
    counts = study.status()
    data = {
        "study": campaign.path,
        "n_arms": study.graph.n_arms,
        **{
            name: getattr(counts, name)
            for name in ("pulls", "pending", "spent", "budget", "history", "excluded")
        },
        "tickets": counts.tickets,
        "best_measured": {"id": counts.best_measured, "mean": counts.best_mean, "pulls": counts.best_pulls},
        "settings": asdict(study.settings),
    } | answer
    parts: list[str | Grid] = [
        *_tally(campaign, counts),
        *(_verdict(answer) if answer else _best_raw(counts)),
    ]
    if answer.get("top"):
        parts += [_leaders(campaign, answer["top"]), "Estimates and intervals are the model's guesses."]
    return Reply(data, parts)


def _tally(campaign: "Campaign", counts: "Overview") -> list[str]:
    study = campaign.study
    others = {state: number for state, number in counts.tickets.items() if state not in ("told", "hint")}
    others |= {"from history": counts.history}
    tally = [counted(counts.pulls, "result"), *(f"{n:,} {state}" for state, n in others.items() if n)]
    budget = f"; {counts.spent:,} of a budget of {counts.budget:,} spent" if counts.budget else ""
    excluded = f", {counts.excluded:,} excluded" if counts.excluded else ""
    return [
        f"{campaign.path}: {counted(study.graph.n_arms, 'arm')}{excluded}, to {study.settings.direction}.",
        f"{', '.join(tally)}{budget}.",
    ]


def _best_raw(counts: "Overview") -> list[str]:
    if counts.best_measured is None:
        return []
    over = counted(counts.best_pulls, "pull")
    return [f"Best raw mean: {counts.best_measured}, with {counts.best_mean:g} over {over}."]


def _verdict(answer: dict[str, Any]) -> list[str]:
    reason, guarantee = answer["stop_reason"], in_command_words(answer["guarantee"])
    if not answer["answer"]:
        return [f"Stopped: {reason}.", guarantee] if reason else []
    state = "certified" if answer["certified"] else "not certified"
    ending = "" if reason in (None, "certified") else f"; stopped: {reason}"
    return [f"Best: {listed(answer['answer'], 5)} ({state}{ending}).", guarantee]


def _leaders(campaign: "Campaign", top: list[dict[str, Any]]) -> Grid:
    shown = [campaign.id_column, *(campaign.described_by or campaign.columns[1:2])]
    shown = list(dict.fromkeys(shown))[: _MOST_COLUMNS_SHOWN + 1]
    return Grid(
        [*shown, "estimate", "90% from", "to", "mean", "pulls"],
        [
            [
                *(row["candidate"][name] for name in shown),
                row["estimate"],
                *row["interval"],
                row["mean"],
                row["pulls"],
            ]
            for row in top
        ],
    )


def status(
    study: StudyFile,
    top: Annotated[int, Option(min=0, metavar="NUMBER", help="List this many leaders.")] = 0,
    quick: Annotated[bool, flag("--quick", "Only counts and the best raw mean: no model, no proof.")] = False,
    check: Annotated[bool, flag("--check", "Exit with 3 unless the answer is certified.")] = False,
) -> Reply:
    """Show the answer so far, and what is proved of it.

    \b
    Examples:
      bestarm status screen.db --top 10
      bestarm status shop.db --check --json
    """
    from bestarm.cli.campaign import opened

    if quick and (top or check):
        raise InputError("--quick cannot go with --top or --check.")
    with opened(study) as campaign:
        reply = standing(campaign, {} if quick else summary(campaign, campaign.study.result(), top))
    return Reply(
        reply.data, reply.parts, Exit.NOT_THERE if check and not reply.data["certified"] else Exit.DONE
    )


def report(
    study: StudyFile,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, the study's name with .html.")
    ] = None,
) -> Reply:
    """Write one self-contained HTML page about a study.

    \b
    Example:
      bestarm report screen.db -o screen.html
    """
    from bestarm.cli.campaign import opened
    from bestarm.report import write

    output = output or study.with_suffix(".html")
    if output.suffix.lower() not in (".html", ".htm") or output.resolve() == study.resolve():
        raise InputError(f"The report's name must end in .html, and differ from the study's: {output}.")
    with opened(study) as campaign:
        write(campaign.study, output)
    return Reply({"file": output}, [f"Wrote {output}."])
