"""Where an edge list keeps its header, its two ends and its weights."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from bestarm.errors import InputError
from bestarm.graph.readers.header import (
    USUAL_PAIRS,
    Pairs,
    could_be_header,
    ends_among,
    find_header,
    holds_numbers,
)
from bestarm.tables.reader import Table, first_full_row, open_source
from bestarm.tables.source import Dialect, Source, plain
from bestarm.tables.text import TextFile
from bestarm.tables.text_head import SPACES, Syntax

COMMENT_MARKS = "#%"
_WITH_ATTRIBUTES = re.compile(r"\S+ \S+ \{('.*)?\}")
_WEIGHT_NAME = re.compile(r"(edge )?weights?|w|similarity|strength")
_NEVER_WEIGHTS = re.compile(
    r"|(edge )?id|index( level 0)?|key|label|type|year|date|time(stamp|set)?|unixts|unnamed: 0"
)


@dataclass(frozen=True)
class Layout:
    """`unsure` says that the first row was taken for an edge, but could be a header."""

    table: Table
    source: int
    target: int
    weight: int | None
    has_header: bool
    unsure: bool = False
    # NetworkX writes an edge's attributes as a Python dict. This is the key of the weight.
    weight_key: str | None = None


def find_layout(
    path: Path,
    dialect: Dialect,
    ends: tuple[str, str] | None,
    weight: str | bool | None,
    header: bool | None,
    comments: bool,
) -> Layout:
    pairs = USUAL_PAIRS if ends is None else [(plain(ends[0]), plain(ends[1]))]
    syntax = Syntax(COMMENT_MARKS if comments else "")
    source = _opened(path, dialect, syntax, pairs)
    _check_has_edges(path, source)
    if isinstance(source, TextFile) and _WITH_ATTRIBUTES.fullmatch(" ".join(source.head[0][1])):
        source = TextFile(path, replace(dialect, separator=SPACES), replace(syntax, most_words=3))
        table = Table(path, source, [""] * 3, 0, dialect)
        key = weight if isinstance(weight, str) else "weight"
        return Layout(table, 0, 1, None if weight is False else 2, False, weight_key=key)

    named = None if header is False else find_header(path, source, pairs, bool(header))
    after, names = named or (0, [""] * len(first_full_row(source.head)[1]))
    table = Table(path, source, names, after, dialect)
    columns = _usual_ends(table) if ends is None else (table.column(ends[0]), table.column(ends[1]))
    _check_alike(table, columns)
    unsure = named is None and header is None and could_be_header(source.head)
    return Layout(table, *columns, _weight_column(table, columns, weight), named is not None, unsure)


def names_no_ends(path: Path, dialect: Dialect) -> bool:
    """Whether a table has a header that says nothing of edges, as a list of candidates would."""
    source = _opened(path, dialect, Syntax(COMMENT_MARKS), USUAL_PAIRS)
    header = find_header(path, source, USUAL_PAIRS, False) if source.head else None
    return header is not None and ends_among(header[1], USUAL_PAIRS) is None


def _opened(path: Path, dialect: Dialect, syntax: Syntax, pairs: Pairs) -> Source:
    return open_source(path, dialect, syntax, [name for pair in pairs for name in pair])


def _check_has_edges(path: Path, source: Source) -> None:
    opening = source.remarks[0] if source.remarks else ""
    if opening.split()[:2] == ["%", "bip"]:
        raise InputError(
            f"{path} is bipartite: its two columns number different things. Give them distinct ids."
        )
    if opening.startswith("%%MatrixMarket"):
        raise InputError(f"{path} is in Matrix Market format. Give it the extension .mtx.")
    if not source.head:
        hint = " If its ids start with # or %, pass comments=False." if opening else ""
        raise InputError(f"{path} has no edges.{hint}")


def _usual_ends(table: Table) -> tuple[int, int]:
    names = table.names
    if len(names) < 2:
        raise InputError(f"{table.path} has one column, but an edge list needs two. Pass its separator=.")
    if found := ends_among(names, USUAL_PAIRS):
        return found
    # An unnamed first column under a header holds row numbers.
    first = int(any(names) and len(names) > 2 and not names[0])
    if _WEIGHT_NAME.fullmatch(plain(names[first + 1])) and len(names[first + 1]) > 1:
        raise InputError(
            f"{table.path} has weights where each edge's second end should be, in {names[first + 1]!r}. "
            "Name the columns of the ends with source= and target=."
        )
    return first, first + 1


def _check_alike(table: Table, ends: tuple[int, int]) -> None:
    """A data frame may write one column's ids as 7 and the other's as 7.0, which as text are two arms."""
    rows = [cells for cells in table.first_rows if len(cells) > max(ends)]
    for whole, pointed in (ends, ends[::-1]):
        if rows and all(row[whole].isdigit() and re.fullmatch(r"\d+\.0", row[pointed]) for row in rows):
            raise InputError(
                f"{table.path} writes ids as {rows[0][whole]} in one column and as {rows[0][pointed]} in the "
                "other. Ids are text, so write both alike."
            )


def _weight_column(table: Table, ends: tuple[int, int], weight: str | bool | None) -> int | None:
    if weight is False:
        return None
    if isinstance(weight, str):
        return table.column(weight)
    if not any(table.names):
        third = [row[2] for row in table.first_rows if len(row) > 2 and row[2]]
        is_numeric = any(re.match(r"(?i)[+\-.]*(\d|nan$|inf)", cell) for cell in third)
        return 2 if is_numeric and len(table.names) > 2 else None
    others = {column: plain(name) for column, name in enumerate(table.names) if column not in ends}
    for column, name in others.items():
        if _WEIGHT_NAME.fullmatch(name):
            return column
    for column, name in others.items():
        if not _NEVER_WEIGHTS.fullmatch(name) and holds_numbers(table.first_rows, column):
            raise InputError(
                f"{table.path} has numbers in the column {table.names[column]!r}. If they are similarities, "
                f"pass weight={table.names[column]!r}. To ignore them, pass weight=False."
            )
    return None
