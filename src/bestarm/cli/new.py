"""`new`, `plan` and `update`: setting a study up."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Argument

from bestarm.cli import options
from bestarm.cli.options import (
    ArmOptions,
    EdgeOptions,
    FileOptions,
    MethodOptions,
    StudyFile,
    StudyOptions,
    column,
    number,
)
from bestarm.cli.output import Reply
from bestarm.cli.wording import in_command_words
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.cli.candidates import Candidates

_SQLITE = b"SQLite format 3\0"


def new(
    study: Annotated[Path, Argument(metavar="STUDY", help="The study's file, which must not exist yet.")],
    file: Annotated[Path, Argument(metavar="FILE", help="A table with a row per candidate, or a graph.")],
    stated: StudyOptions,
    arms: ArmOptions,
    method: MethodOptions,
    edges: EdgeOptions,
    files: FileOptions,
) -> Reply:
    """Start a study of the candidates in a table or a graph.

    Only the columns that you name make candidates alike. The others travel with them to the plates.

    \b
    Examples:
      bestarm new screen.db library.csv --smiles smiles --minimize --budget 576 --top-k 100
      bestarm new sweep.db grid.csv --features rate,depth --maximize --budget 60
      bestarm new shop.db items.csv --groups category --maximize --noise 1 --max-step 0.1 --tolerance 0.3
      bestarm new both.db items.csv --groups brand --smiles smiles --maximize --budget 96
      bestarm new net.db edges.csv --maximize --noise 1 --smoothness 0.5
    """
    from bestarm.cli.candidates import load
    from bestarm.study import Study

    settings, chosen = stated.settings(arms.graph_names(file)), method.method()
    if study.exists():
        raise InputError(f"{study} exists. Choose another name for the new study.")
    if not study.parent.is_dir():
        raise InputError(f"There is no folder {study.parent}.")
    found = load(file, arms, edges, files.dialect())
    columns, notes = _what_to_keep(found)
    with Study(found.graphs, **settings, **chosen) as made:
        made.save(study, candidates=columns, notes=notes)
    return Reply(
        {"study": study, "n_arms": found.n_arms, "columns": list(columns), "settings": settings},
        [
            f"Made {study}: {found.summary}.",
            "The candidates' ids are their row numbers, from 1." if notes.get("numbered") else "",
            f"Next: `bestarm ask {study} N -o plate.csv`, or `bestarm run {study} -- PROGRAM`.",
        ],
    )


def _what_to_keep(found: "Candidates") -> tuple[dict[str, Any], dict[str, Any]]:
    if found.rows is None:
        return {}, {}
    names = found.rows.table.names
    columns = {name: found.rows.cells(name) for name in names if name}
    if found.id_column is not None and not names[found.id_column]:
        return columns, {}
    id_column = None if found.id_column is None else names[found.id_column]
    described_by = [names[column] for column in found.joined_by] if found.is_described else []
    return columns, {"id_column": id_column, "numbered": id_column is None, "described_by": described_by}


def plan(
    file: Annotated[Path, Argument(metavar="FILE", help="A study, a table of candidates, or a graph.")],
    stated: StudyOptions,
    arms: ArmOptions,
    edges: EdgeOptions,
    files: FileOptions,
    gap: Annotated[float | None, number("A guess at how far the best arm leads.")] = None,
    means: Annotated[str | None, column("A guess at each candidate's mean.")] = None,
) -> Reply:
    """Predict what a proof will cost, and whether the graph helps.

    A study's results so far serve as a pilot when there is no guess.

    \b
    Examples:
      bestarm plan items.csv --groups category --noise 1 --max-step 0.1 --tolerance 0.3 --gap 0.5
      bestarm plan edges.csv --noise 1 --smoothness 0.5 --gap 1
      bestarm plan shop.db
    """
    from bestarm.cli.campaign import opened
    from bestarm.cli.candidates import load
    from bestarm.study import Study
    from bestarm.tables.source import existing_file

    with existing_file(file).open("rb") as start:
        is_study = start.read(len(_SQLITE)) == _SQLITE
    if is_study:
        if (stated, arms, means) != (StudyOptions(), ArmOptions(), None):
            raise InputError(f"{file} has its own settings and candidates, so only --gap applies.")
        with opened(file) as campaign:
            forecast = campaign.study.plan(gap)
    else:
        settings = stated.settings(arms.graph_names(file), None if means else "maximize")
        found, guess = load(file, arms, edges, files.dialect(), [means] if means else []), None
        if means is not None:
            if found.rows is None:
                raise InputError(
                    "--means names a column of a table. Give the table, and the graph with --graph."
                )
            found.rows.require(means)
            guess = found.rows.numbers(means)
        forecast = Study(found.graphs, **settings).plan(gap, means=guess)
    return Reply(asdict(forecast), [in_command_words(str(forecast))])


@dataclass(frozen=True)
class _Changes:
    heading: ClassVar = "Settings"

    budget: options.Budget = None
    tolerance: options.Tolerance = None
    noise: options.Noise = None
    goal: options.Goal = None
    group_cap: options.GroupCap = None
    random_losses: options.RandomLosses = None
    check_assumptions: options.CheckAssumptions = None


def update(study: StudyFile, wanted: _Changes) -> Reply:
    """Raise the budget, or change another setting.

    The settings not listed here are fixed, because the proof rests on them.

    \b
    Examples:
      bestarm update screen.db --budget 960
      bestarm update shop.db --random-losses
    """
    from bestarm.cli.campaign import opened

    changes = options.without_none(asdict(wanted))
    if not changes:
        raise InputError("Name a setting to change, such as --budget.")
    with opened(study) as campaign:
        campaign.study.update(**changes)
    return Reply(changes, [f"{name.replace('_', '-')} is now {value}." for name, value in changes.items()])
