"""The first lines of a text file, which show its separator and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bestarm.errors import LimitError
from bestarm.tables.source import HEAD_ROWS, MAX_ROW_BYTES, Row, open_bytes, plain

# As a separator, this stands for any run of white space.
SPACES = " "
# In order of preference: a comma may also be a decimal mark.
_SEPARATORS = "\t;|," + SPACES
_HEAD_LINES = 5 * HEAD_ROWS


@dataclass(frozen=True)
class Syntax:
    """comments: the characters that start a comment.
    short_rows: whether a row may leave off its last cells.
    most_words: between white space, the last of this many cells takes the rest of the line.
    """

    comments: str = ""
    short_rows: bool = False
    most_words: int | None = None

    def is_comment(self, line: str) -> bool:
        return line.lstrip().startswith(tuple(self.comments))

    @property
    def trailing_comment(self) -> str:
        """A pattern. Only rows of words may end in a comment."""
        return rf"\s[{self.comments}](\s.*)?$"

    def words(self, line: str) -> list[str]:
        if self.comments:
            line = re.sub(self.trailing_comment, "", line)
        return line.strip().split(None, (self.most_words or 0) - 1)


def too_long(path: Path) -> LimitError:
    return LimitError(
        f"{path} has a row or a cell past the limit ({MAX_ROW_BYTES:,} bytes and "
        f"{csv.field_size_limit():,} characters). Is a quotation mark left open, or is it not a table?"
    )


def first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    size = 0
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding) as text:
        for line in islice(iter(lambda: text.readline(MAX_ROW_BYTES + 1), ""), _HEAD_LINES):
            if len(line) > MAX_ROW_BYTES:
                raise too_long(path)
            if "\0" in line:
                raise UnicodeError
            lines.append(line)
            if (size := size + len(line)) >= 2 * MAX_ROW_BYTES:
                break
    return lines


def first_rows(lines: Sequence[str], separator: str, syntax: Syntax) -> list[Row]:
    lines = ["" if syntax.is_comment(line) else line for line in lines]
    rows: Iterator[Row]
    if separator == SPACES:
        rows = enumerate(map(syntax.words, lines), 1)
    else:
        reader = csv.reader(lines, delimiter=separator)
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return list(islice((row for row in rows if any(row[1])), HEAD_ROWS))


def likeliest_separator(lines: Sequence[str], expect: Sequence[str], syntax: Syntax) -> str:
    """The one that shows the most expected names, and then gives the most rows of one width.

    `csv.Sniffer` is misled by a title above the header, and by decimal commas.
    """
    wanted = set(map(plain, expect))

    def merit(separator: str) -> tuple[int, bool, int]:
        try:
            rows = [cells for _, cells in first_rows(lines, separator, syntax)]
        except csv.Error:
            return -1, False, 0
        named = [(len(wanted.intersection(map(plain, cells))), len(cells) > 1) for cells in rows]
        n_names, is_header_split = max(named, default=(0, False))
        if n_names and not is_header_split:  # A table of one column, which a spreadsheet saves as for commas.
            return n_names, separator == ",", 0
        n_alike = max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)
        # Spaces also come inside cells, so they lose to any separator that fits half of the rows.
        return n_names, separator != SPACES and 2 * n_alike >= len(rows), n_alike

    return max(_SEPARATORS, key=merit)
