"""`replay`: a backtest on values that are already known."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bestarm.cli.options import (
    WAYS_TO_JOIN,
    ArmOptions,
    EdgeOptions,
    FileOptions,
    StudyOptions,
    column,
    number,
)
from bestarm.cli.output import Grid, Reply, counted, listed
from bestarm.cli.wording import in_command_words
from bestarm.errors import InputError

if TYPE_CHECKING:
    from bestarm.cli.candidates import Candidates

_VALUE_NAMES = ("value", "mean")


def _known_values(found: "Candidates", names: list[str] | None) -> Any:
    import numpy as np

    from bestarm.cli.joins import named_columns

    rows = found.rows
    assert rows is not None
    table = rows.table
    if names:
        columns = named_columns(table, ",".join(names))
    else:
        others = [place for place, name in enumerate(table.names) if name and place != found.id_column]
        others = [place for place in others if place not in found.joined_by]
        columns = [place for place in map(table.find, _VALUE_NAMES) if place is not None] or others
        if len(columns) != 1:
            raise InputError(
                f"Name the known values with --value. {table.path} has {listed(map(repr, table.names))}."
            )
    if leaked := set(columns) & {found.id_column, *found.joined_by}:
        raise InputError(
            f"{table.names[leaked.pop()]!r} holds the values, so the study must not be given it."
        )
    if len(columns) == 1:
        rows.require(columns[0], "A replay needs a value for every arm")
    return np.column_stack([rows.numbers(place) for place in columns])


def _settings(stated: StudyOptions, graphs: list[str]) -> dict[str, Any]:
    if stated.smoothness != ["exact"]:
        return stated.settings(graphs)
    if len(graphs) > 1:
        raise InputError("--smoothness exact is for a single graph.")
    return replace(stated, smoothness=None).settings(graphs) | {"smoothness": "exact"}


def _scores(ratings: str | None) -> list[float] | None:
    try:
        return None if ratings is None else [float(score) for score in ratings.split(",")]
    except ValueError:
        raise InputError(f"--ratings must be numbers, such as 1,2,3, not {ratings!r}.") from None


def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of candidates and values, or a graph.")],
    stated: StudyOptions,
    arms: ArmOptions,
    edges: EdgeOptions,
    files: FileOptions,
    means: Annotated[
        Path | None, Argument(metavar="[MEANS]", help="For a graph: a table of ids and means.")
    ] = None,
    value: Annotated[list[str] | None, column("The known values. Several columns are repeats.")] = None,
    ratings: Annotated[
        str | None, Option(metavar="1,2,3", help="The --value columns count ratings with these scores.")
    ] = None,
    batch_size: Annotated[int | None, number("Pulls in each round.")] = None,
    seeds: Annotated[int, Option(min=1, metavar="NUMBER", help="Runs of each method.")] = 5,
    methods: Annotated[
        str, Option(metavar="LIST", help="Beside bestarm: any of graph-free, random and grub, or none.")
    ] = "graph-free,random",
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the runs, as PNG, SVG or PDF.")] = None,
) -> Reply:
    """Backtest on known values, beside simpler methods.

    With --noise, each pull adds that much normal noise. With no --budget, each run goes on to a proof.
    Only here, --smoothness exact takes the bound from the known means.

    \b
    Examples:
      bestarm replay edges.csv means.csv --maximize --noise 1 --smoothness exact
      bestarm replay docked.csv --smiles smiles --value score --minimize --budget 624 --batch-size 104
    """
    from bestarm.cli.candidates import load
    from bestarm.replay import compare
    from bestarm.runtime.optional import require

    if means is not None:
        file, arms = means, replace(arms, graph=[str(file), *(arms.graph or ())])
    if arms == ArmOptions():
        raise InputError(f"Give a graph and then a table of its means, or a table with {WAYS_TO_JOIN}.")
    settings, scores = _settings(stated, arms.graph_names(file)), _scores(ratings)
    if plot is not None:
        require("matplotlib")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir():
            raise InputError(f"--plot must be a .png, .svg or .pdf file in a folder that exists, not {plot}.")
    found = load(file, arms, edges, files.dialect(), value or _VALUE_NAMES)
    comparison = compare(
        found.graphs,
        _known_values(found, value),
        ratings=scores,
        batch_size=batch_size,
        seeds=seeds,
        methods=[method.strip() for method in methods.split(",") if method != "none"],
        **settings,
    )
    if plot is not None:
        comparison.plot(plot)
    heads, *rows = comparison.table()
    runs = [run for made in comparison.runs.values() for run in made]
    answers = dict.fromkeys(run.answer[0] for run in comparison.runs["bestarm"] if run.answer)
    return Reply(
        {
            "n_arms": found.n_arms,
            "best_mean": comparison.best_mean,
            "methods": {method: row._asdict() for method, row in comparison.summary().items()},
            "runs": [{name: item for name, item in vars(run).items() if name != "curve"} for run in runs],
            "refused": comparison.refused,
        },
        [
            f"{found.summary}; {counted(seeds, 'run')} of each method.",
            Grid(heads, rows),
            f"bestarm answered {listed(answers, 5)}. The best mean is {comparison.best_mean:g}.",
            *(f"{method} did not run: {in_command_words(why)}" for method, why in comparison.refused.items()),
        ],
    )
