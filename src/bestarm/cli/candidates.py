"""From the file that the user names to a study's arms: the rows of a table, or the nodes of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from bestarm.cli.joins import columns_of, joined, read_graph
from bestarm.cli.options import WAYS_TO_JOIN, ArmOptions, EdgeOptions
from bestarm.cli.output import counted
from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.graph.ids import Ids, id_array
from bestarm.graph.readers import is_table_without_edges, may_be_table
from bestarm.tables import Dialect, Rows, open_table
from bestarm.tables import cells as arrays

_TOTALS = ("total", "totals", "grand total", "sum", "average")


@dataclass(frozen=True)
class Candidates:
    """rows: one for each arm, in order, unless the arms came from a graph's file alone.
    joined_by: the columns that the graphs were built from.
    is_described: whether those columns say what a candidate is, which labels and edges do not.
    """

    graphs: list[Graph]
    summary: str
    rows: Rows | None = None
    id_column: int | None = None
    joined_by: Sequence[int] = ()
    is_described: bool = False

    @property
    def n_arms(self) -> int:
        return self.graphs[0].n_arms


def load(
    path: Path, arms: ArmOptions, edges: EdgeOptions, dialect: Dialect, expect: Sequence[str] = ()
) -> Candidates:
    """`expect` names more columns that the caller will read."""
    if arms.neighbours is not None and not arms.smiles:
        raise InputError("--neighbours goes with --smiles.")
    if arms == ArmOptions():
        return _from_graph(path, edges, dialect)
    if arms.no_graph and arms.joins:
        raise InputError(f"--no-graph cannot go with --{arms.joins[0].option}.")
    if not (arms.no_graph or arms.joins):
        raise InputError(f"Say what makes the candidates of {path} alike, with {WAYS_TO_JOIN}.")
    if edges != EdgeOptions() and not arms.graph:
        raise InputError(f"Options such as --source and --weight are for edge lists, and {path} is a table.")
    return _from_table(path, arms, edges, dialect, expect)


def _from_graph(path: Path, edges: EdgeOptions, dialect: Dialect) -> Candidates:
    if edges.source is None and edges.header is None and is_table_without_edges(path, dialect):
        raise InputError(
            f"Say what makes the candidates of {path} alike, with {WAYS_TO_JOIN}. "
            "If it is an edge list, name its ends with --source and --target."
        )
    try:
        graph = read_graph(path, edges, dialect)
    except InputError as error:
        if may_be_table(path):
            error.add_note(f"It was read as a graph. If it lists candidates, give {WAYS_TO_JOIN}.")
        raise
    return Candidates([graph], f"{counted(graph.n_arms, 'arm')} and {counted(graph.n_edges, 'edge')}")


def _from_table(
    path: Path, arms: ArmOptions, edges: EdgeOptions, dialect: Dialect, expect: Sequence[str]
) -> Candidates:
    named = [*(join.name for join in arms.joins if join.option != "graph"), *expect]
    parts = [part.strip() for name in named for part in name.split(",")]
    table = open_table(path, [arms.id or "id", *named, *parts], dialect)
    used = list(dict.fromkeys(column for join in arms.joins for column in columns_of(join, table)))
    id_column = table.column(arms.id) if arms.id else table.find("id")
    if id_column is None and arms.graph:
        id_column = 0
    rows = table.read()
    _check_rows(rows)
    ids = Ids(len(rows), np.arange(1, len(rows) + 1)) if id_column is None else _distinct_ids(rows, id_column)
    made = [joined(join, rows, ids, arms.neighbours, edges, dialect) for join in arms.joins]
    ways = [f"by {how}{f' (graph {place})' * (len(made) > 1)}" for place, (_, how) in enumerate(made, 1)]
    return Candidates(
        [graph for graph, _ in made] or [Graph.edgeless(len(rows), ids=ids)],
        f"{counted(len(rows), 'candidate')}, {'joined ' + ' and '.join(ways) if made else 'not joined'}",
        rows,
        id_column,
        joined_by=used,
        is_described=bool(arms.smiles or arms.sequence or arms.features) and not arms.graph,
    )


def _check_rows(rows: Rows) -> None:
    if not len(rows):
        raise InputError(f"{rows.table.path} has a header but no candidates.")
    if (first := rows.cells(0)[-1].as_py()).casefold().rstrip(":") in _TOTALS and len(rows) > 1:
        raise rows.fault(len(rows) - 1, 0, f"looks like a row of totals. Remove it, or move {first!r} up")


def _distinct_ids(rows: Rows, column: int) -> Ids:
    rows.require(column)
    # Codes rise by one with each new id, until the first repeat.
    codes = arrays.to_numpy(pc.dictionary_encode(rows.cells(column)).indices)
    if codes[-1] != len(rows) - 1:
        repeat = int((codes != np.arange(len(rows))).argmax())
        earlier = rows.row_numbers[codes[repeat]]
        raise rows.fault(
            repeat,
            column,
            f"is also the id in row {earlier}. Choose another column with --id, or rename this one",
        )
    return Ids(len(rows), id_array(rows.text(column)))
