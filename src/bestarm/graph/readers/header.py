"""Whether an edge list has a header, and which of its names are the two ends of an edge."""

import re
from collections.abc import Sequence
from pathlib import Path

from bestarm.errors import InputError
from bestarm.tables.numbers import is_number
from bestarm.tables.reader import first_full_row
from bestarm.tables.source import Row, Source, plain

# Pairs of column names, as `plain` writes them.
Pairs = Sequence[tuple[str, str]]

USUAL_PAIRS = (
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("source id", "target id"),
    ("source node", "target node"),
    ("from id", "to id"),
    ("from node", "to node"),
    ("fromnodeid", "tonodeid"),
)
_NUMBERED_PAIR = re.compile(r"(\D{2,}?) ?(?:1\n\1 ?2|a\n\1 ?b)")
_MOST_ROWS_TRIED = 30
_MOST_NAMES_PAIRED = 20


def find_header(path: Path, source: Source, pairs: Pairs, is_stated: bool) -> Row | None:
    """`is_stated` says that there is one, whatever it looks like."""
    if source.names is not None:
        return 0, source.names
    if row := _row_naming_ends(path, source.head, pairs):
        return row
    first = first_full_row(source.head)
    rest = source.head[source.head.index(first) :]
    below = [cells for _, cells in rest[1:]]
    has_word_over_numbers = any(
        name and not is_number(name) and holds_numbers(below, column) for column, name in enumerate(first[1])
    )
    if is_stated or (has_word_over_numbers and not _is_like_an_edge(rest)):
        return first
    for remark in source.remarks:  # SNAP names its columns in a comment.
        separator = (source.separator or "").strip(" ") or None
        names = [name.strip() for name in remark.lstrip("#% ").split(separator)]
        if len(names) == len(first[1]) and _named_ends(names, pairs):
            return 0, names
    return None


def _row_naming_ends(path: Path, head: Sequence[Row], pairs: Pairs) -> Row | None:
    for place, (number, names) in enumerate(head[:_MOST_ROWS_TRIED]):
        if _named_ends(names, pairs) or (_numbered_ends(names) and not _is_like_an_edge(head[place:])):
            shapes_below = _shapes(head[place + 1 :])
            if any(len(row[1]) > 1 and _shapes([row]) <= shapes_below for row in head[:place]):
                raise InputError(f"{path}, row {number}: a header follows rows that look like edges.")
            return number, names
    return None


def could_be_header(head: Sequence[Row]) -> bool:
    """Whether a first row that was not found to be a header might still be one."""
    return _numbered_ends(head[0][1]) is not None or not _is_like_an_edge(head)


def ends_among(names: Sequence[str], pairs: Pairs) -> tuple[int, int] | None:
    return _named_ends(names, pairs) or _numbered_ends(names)


def _named_ends(names: Sequence[str], pairs: Pairs) -> tuple[int, int] | None:
    plains = [plain(name) for name in names]
    for first, second in pairs:
        if first in plains and second in plains:
            return plains.index(first), plains.index(second)
    return None


def _numbered_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """Columns such as node_1 and node_2, or gene A and gene B."""
    plains = [plain(name) for name in names]
    numbered = [column for column, name in enumerate(plains) if name.endswith(("1", "2", "a", "b"))]
    del numbered[_MOST_NAMES_PAIRED:]
    for one in numbered:
        for other in numbered:
            if _NUMBERED_PAIR.fullmatch(f"{plains[one]}\n{plains[other]}"):
                return one, other
    return None


def holds_numbers(rows: Sequence[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return bool(cells) and all(map(is_number, cells))


def _is_like_an_edge(head: Sequence[Row]) -> bool:
    """Whether the first row holds a number, or an id that, but for its digits, the next rows hold too."""
    first = head[0][1]
    if len(first) < 2 or not all(first[:2]):
        return False
    if any(map(is_number, first[:2])) or (len(first) > 2 and is_number(first[2])):
        return True
    return bool(_shapes(head[:1]) & _shapes(head[1:]))


def _shapes(rows: Sequence[Row]) -> set[str]:
    return {re.sub(r"\d+", "0", cell) for _, cells in rows for cell in cells[:2]}
