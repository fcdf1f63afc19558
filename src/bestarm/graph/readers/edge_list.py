"""Edge lists: a table with a row per edge."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestarm.errors import InputError
from bestarm.graph.edges import EdgeStructure, undirected
from bestarm.graph.ids import Ids
from bestarm.graph.readers import numbering
from bestarm.graph.readers.layout import COMMENT_MARKS, Layout
from bestarm.graph.structure import Structure
from bestarm.runtime.arrays import Floats, Ints
from bestarm.tables import Rows
from bestarm.tables import cells as arrays
from bestarm.tables.text import TextFile

# A longer list is read in two passes and sorted on disk.
MOST_EDGES_IN_MEMORY = 20_000_000
_BLOCK_EDGES = 1_000_000

Block = tuple[Ints, Ints, Floats | None]


class _Part(NamedTuple):
    sources: Any
    targets: Any
    weights: Floats | None


def read_edge_list(layout: Layout, id_type: type, comments: bool | None) -> tuple[Structure, Ids]:
    parts, n_edges = [], 0
    for part in _parts(layout, id_type):
        parts.append(part)
        if (n_edges := n_edges + len(part.sources)) > MOST_EDGES_IN_MEMORY:
            parts.clear()
            return _read_through_disk(layout, id_type, comments)
    if not parts:
        raise InputError(f"{layout.table.path} has a header but no edges.")
    distinct, positions = numbering.numbered(_all_ends(parts))
    block = _block(parts, positions)
    parts.clear()
    (block,) = _checking_guesses(iter([block]), layout, distinct, comments)
    names = numbering.as_ids(distinct, id_type)
    return EdgeStructure(names.n_arms, undirected(names.n_arms, *block, names)), names


def _read_through_disk(layout: Layout, id_type: type, comments: bool | None) -> tuple[Structure, Ids]:
    from bestarm.graph.index.stream import adjacency_from_blocks

    n_edges = 0

    def ends() -> Iterator[Any]:
        nonlocal n_edges
        for part in _parts(layout, id_type):
            n_edges += len(part.sources)
            yield from (part.sources, part.targets)

    distinct = numbering.distinct_ids(ends())
    names, positions = numbering.as_ids(distinct, id_type), numbering.Positions(distinct)

    def blocks() -> Iterator[Block]:
        parts: list[_Part] = []
        for part in _parts(layout, id_type):
            if sum(len(each.sources) for each in parts) >= max(_BLOCK_EDGES, positions.worthwhile):
                yield _block(parts, positions.of(_all_ends(parts)))
                parts = []
            parts.append(part)
        yield _block(parts, positions.of(_all_ends(parts)))

    checked = _checking_guesses(blocks(), layout, distinct, comments)
    return EdgeStructure(names.n_arms, adjacency_from_blocks(checked, names.n_arms, n_edges)), names


def _parts(layout: Layout, id_type: type) -> Iterator[_Part]:
    columns = [layout.source, layout.target] + ([] if layout.weight is None else [layout.weight])
    for rows in layout.table.batches(columns):
        yield _Part(
            _ends(rows, layout.source, id_type),
            _ends(rows, layout.target, id_type),
            None if layout.weight is None else _weights(rows, layout.weight, layout.weight_key),
        )


def _all_ends(parts: list[_Part]) -> list[Any]:
    return [part.sources for part in parts] + [part.targets for part in parts]


def _block(parts: list[_Part], positions: Ints) -> Block:
    weights = [part.weights for part in parts if part.weights is not None]
    sources, targets = np.split(positions, 2)
    return sources, targets, np.concatenate(weights) if weights else None


def _ends(rows: Rows, column: int, id_type: type) -> Any:
    """As integers, which are quicker and smaller, wherever they would turn back into the same text."""
    rows.require(column, "An edge needs two ids")
    cells = rows.cells(column)
    if id_type is int:
        try:
            return cells.cast(pa.int64())
        except pa.ArrowInvalid:
            first = int(arrays.matching(cells, r"^-?[0-9]{1,18}$").argmin())
            raise rows.fault(first, column, "is not a whole number. Read the ids as text") from None
    lengths = arrays.to_numpy(pc.binary_length(cells))
    if lengths.max() > 18 or not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return cells
    return cells if (lengths[arrays.starting(cells, "0")] > 1).any() else cells.cast(pa.int64())


def _weights(rows: Rows, column: int, key: str | None) -> Floats:
    if key is not None:
        pattern = rf"^.*'{re.escape(key)}': (?:np\.\w+\()?([^,)}}]*).*$|^\{{.*\}}$"
        found = pc.replace_substring_regex(rows.cells(column), pattern, r"\1")
        rows = replace(rows, columns={column: pc.replace_substring_regex(found, "^$", "1")})
    rows.require(column, "Give every edge a weight, or pass weight=False")
    weights = rows.numbers(column)
    problem = "is a negative weight. Weights are similarities, at least 0. To ignore them, pass weight=False"
    rows.refuse(weights < 0, column, problem)
    return weights


def _checking_guesses(
    blocks: Iterator[Block], layout: Layout, distinct: Any, comments: bool | None
) -> Iterator[Block]:
    """With ids of text, only the whole file shows whether a header or a comment was taken for what it is."""
    if distinct.type != pa.string():
        yield from blocks
        return
    table = layout.table
    first_row = table.source.head[0][1][:2]
    names = [table.names[layout.source], table.names[layout.target]] if layout.has_header else first_row
    if comments is None and isinstance(table.source, TextFile):
        _check_comments(layout, distinct)
    one, other = pc.index_in(arrays.from_text(names), value_set=distinct).to_pylist()
    n_edges = n_touching = 0
    for sources, targets, weights in blocks:
        if layout.has_header and None not in (one, other) and ((sources == one) & (targets == other)).any():
            raise InputError(f"{table.path} repeats its header among the edges. Keep only the first.")
        if layout.unsure:
            n_edges += len(sources)
            n_touching += int((np.isin(sources, (one, other)) | np.isin(targets, (one, other))).sum())
        yield sources, targets, weights
    if n_touching == 1 and n_edges > 1:
        raise InputError(
            f"{table.path}: the first row, {first_row}, could be a header or an edge. "
            'Call its columns "source" and "target", or pass header=True or header=False.'
        )


def _check_comments(layout: Layout, distinct: Any) -> None:
    table = layout.table
    marked = arrays.kept(distinct, arrays.starting(distinct, COMMENT_MARKS))
    doubtful = marked[0].as_py() if len(marked) else table.source.doubtful_comment
    if doubtful and not (layout.has_header and doubtful.lstrip(COMMENT_MARKS).startswith(table.names[0])):
        raise InputError(
            f"{table.path}: {doubtful[:60]!r} could be a comment or an id. Pass comments=False if ids "
            "start with # or %, and comments=True if they do not."
        )
