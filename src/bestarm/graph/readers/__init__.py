"""Graph files, told apart by their extension."""

from os import PathLike
from pathlib import Path
from typing import Any

from bestarm.errors import InputError
from bestarm.graph.ids import Ids
from bestarm.graph.readers import documents
from bestarm.graph.readers.edge_list import read_edge_list
from bestarm.graph.readers.layout import find_layout, names_no_ends
from bestarm.graph.structure import Structure
from bestarm.tables.reader import PARQUET_FILES, SMILES_FILES, WORKBOOKS
from bestarm.tables.source import Dialect, existing_file, extension


def read(
    path: str | PathLike[str],
    *,
    ids: Any = str,
    weight: str | bool | None = None,
    source: str | None = None,
    target: str | None = None,
    header: bool | None = None,
    comments: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> tuple[Structure, Ids]:
    """`weight` names a column or an attribute, and False ignores weights. The rest are for edge lists."""
    if ids is not str and ids is not int:
        raise InputError("ids must be str or int: the file itself names the arms.")
    file = existing_file(path)
    kind = extension(file)
    if kind in (".mtx", ".mm"):
        return documents.read_matrix_market(file, ids, weight)
    if kind == ".npz":
        return documents.read_npz(file, ids, weight)
    if kind in (".graphml", ".gml", ".gexf"):
        return documents.read_network(file, ids, weight)
    if kind in (".pkl", ".pickle", ".gpickle"):
        raise InputError(f"{file} is a pickle, which can run code when loaded. Save the graph as GraphML.")
    dialect = Dialect(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    if (source is None) != (target is None):
        raise InputError("Give both source= and target=, or neither.")
    ends = None if source is None or target is None else (source, target)
    layout = find_layout(file, dialect, ends, weight, header, comments is not False)
    return read_edge_list(layout, ids, comments)


def may_be_table(path: Path) -> bool:
    return extension(path) in (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET_FILES)


def is_table_without_edges(path: Path, dialect: Dialect) -> bool:
    """Whether a file seems to list candidates, though `read` might make edges of its first two columns."""
    file = existing_file(path)
    return extension(file) in SMILES_FILES or (may_be_table(file) and names_no_ends(file, dialect))
