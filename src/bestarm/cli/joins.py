"""One graph over the rows of a table, from some of its columns or from a graph's file."""

import re
import signal
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from bestarm.cli.options import EdgeOptions, Join
from bestarm.cli.output import counted, listed
from bestarm.cli.wording import QUOTED
from bestarm.errors import BestarmWarning, InputError
from bestarm.graph import Graph
from bestarm.graph.ids import Ids
from bestarm.runtime.parallel import n_cores
from bestarm.tables import Dialect, Rows, Table
from bestarm.tables import cells as arrays
from bestarm.tables.numbers import NUMBER

# With fewer molecules, starting processes takes longer than it saves.
_MOST_MOLECULES_ON_THREADS = 20_000
_MEANT_AS_NUMBER = rf"^−?{NUMBER}$|^-?[0-9]{{1,3}}([.,\pZ][0-9]{{3}})+([.,][0-9]+)?$"
_WORD = r"^\pL[\pL _-]*$"
_MISSING = r"(?i)^(na|nan|nd|null|inf|infinity|missing|unknown)$"


def read_graph(path: Path, edges: EdgeOptions, dialect: Dialect) -> Graph:
    options = asdict(edges) | asdict(dialect)
    if options.pop("unweighted"):
        options["weight"] = False
    return Graph.read(path, **options)


def named_columns(table: Table, names: str) -> list[int]:
    """Names between commas. Those that together make one column's name, as "mass, kg" does, are that one."""
    parts, columns = names.split(","), []
    longest = 1 + max(name.count(",") for name in table.names)
    while parts:
        runs = range(min(len(parts), longest), 1, -1)
        length = next((run for run in runs if table.find(",".join(parts[:run])) is not None), 1)
        columns.append(table.column(",".join(parts[:length]).strip()))
        del parts[:length]
    return list(dict.fromkeys(columns))


def columns_of(join: Join, table: Table) -> list[int]:
    if join.option in ("smiles", "sequence"):
        return [table.column(join.name)]
    return [] if join.option == "graph" else named_columns(table, join.name)


def joined(
    join: Join, rows: Rows, ids: Ids, neighbours: int | None, edges: EdgeOptions, dialect: Dialect
) -> tuple[Graph, str]:
    """The graph, and in a few words what joins its arms."""
    if join.option == "graph":
        # A separator or a sheet, if one was given, is the table's.
        path, dialect = Path(join.name), replace(dialect, separator=None, sheet=None)
        return _in_table_order(read_graph(path, edges, dialect), path, rows, ids)
    columns = columns_of(join, rows.table)
    for column in columns:
        rows.require(column)
    with _counting_rows_as_the_file_does(rows):
        graph = _built(join, rows, columns, ids, neighbours)
    return graph, listed(rows.table.names[column] for column in columns)


def _built(join: Join, rows: Rows, columns: Sequence[int], ids: Ids, neighbours: int | None) -> Graph:
    if join.option == "features":
        features = {rows.table.names[column]: _feature(rows, column) for column in columns}
        return Graph.from_table(features, features=list(features), ids=ids)
    texts = list(map(rows.text, columns))
    if join.option == "groups":
        return Graph.from_groups(texts if len(texts) > 1 else texts[0], ids=ids)
    if join.option == "smiles":
        return _of_molecules(texts[0], ids, neighbours)
    return Graph.from_sequences(texts[0], ids=ids)


def _of_molecules(smiles: list[str], ids: Ids, neighbours: int | None) -> Graph:
    if len(smiles) <= _MOST_MOLECULES_ON_THREADS or n_cores() == 1:
        return Graph.from_smiles(smiles, ids=ids, neighbours=neighbours)
    # RDKit holds the GIL, so only processes scale. They leave Ctrl-C to this one.
    quiet = (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(n_cores(), get_context("spawn"), signal.signal, quiet) as pool:
        return Graph.from_smiles(smiles, ids=ids, neighbours=neighbours, executor=pool)


def _feature(rows: Rows, column: int) -> Any:
    """Numbers, read by the same rules as values, or else categories."""
    cells = rows.cells(column)
    is_number = arrays.matching(cells, _MEANT_AS_NUMBER)
    if is_number.all():
        return rows.numbers(column)
    if 2 * is_number.sum() > len(rows):
        # Settings such as 4, 8 and None are categories. A slip such as n/a or 5 mg must not make them so.
        is_setting = arrays.matching(cells, _WORD) & ~arrays.matching(cells, _MISSING)
        problem = (
            "is not a number, as most of the column is. Correct it or, for labels, start each with a letter"
        )
        rows.refuse(~is_number & ~is_setting, column, problem)
        note = rows.fault(int(is_setting.argmax()), column, "is a word, so the column is read as categories")
        warnings.warn(str(note), BestarmWarning, stacklevel=1)
    return rows.text(column)


@contextmanager
def _counting_rows_as_the_file_does(rows: Rows) -> Iterator[None]:
    """The builders see no file, and count candidates from 0."""

    def renumbered(found: re.Match[str]) -> str:
        return found[0] if found["row"] is None else f"row {rows.row_numbers[int(found['row'])]}"

    def reworded(message: object) -> str:
        before, counting, after = str(message).partition(" rows, counted from 0")
        after = re.sub(rf"{QUOTED}|\brow (?P<row>\d+)", renumbered, after)
        after = after.replace(", and graph.features.repeats lists them all", "")
        return f"{before} rows of {rows.table.path}{after}" if counting else before

    with warnings.catch_warnings(record=True) as caught:
        try:
            yield
        except InputError as error:
            raise type(error)(reworded(error)) from error
    for warning in caught:
        warnings.warn(reworded(warning.message), warning.category, stacklevel=1)


def _in_table_order(graph: Graph, path: Path, rows: Rows, ids: Ids) -> tuple[Graph, str]:
    """A candidate that the graph lacks has no edge."""
    from scipy.sparse import coo_array

    theirs = arrays.from_text(list(map(str, graph.ids.tolist())))
    found = pc.index_in(theirs, value_set=arrays.from_text(ids.all().tolist()))
    if found.null_count:
        raise InputError(
            f"{rows.table.path} has no row for {counted(found.null_count, 'arm')} of {path}: "
            f"{listed(map(repr, theirs.filter(found.is_null()).to_pylist()), 3)}. Its own ids look like "
            f"{ids.one(0)!r}. Name the column that holds the graph's ids with --id."
        )
    place, entries = arrays.to_numpy(found), graph.adjacency.tocoo()
    moved = coo_array((entries.data, (place[entries.row], place[entries.col])), shape=(len(rows), len(rows)))
    absent = f", which leave out {len(rows) - graph.n_arms:,} of them" if len(rows) > graph.n_arms else ""
    return Graph.from_scipy(moved, ids=ids), f"{counted(graph.n_edges, 'edge')} of {path.name}{absent}"
