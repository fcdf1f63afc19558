"""What every kind of table file provides, and the limits on them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from bestarm.errors import InputError
from bestarm.runtime.arrays import Ints
from bestarm.tables.cells import Cells

MAX_ROW_BYTES = 2**20
MAX_COLUMNS = 2**14
HEAD_ROWS = 200
BATCH_ROWS = 2**16
SPREADSHEET_ERROR = r"^#(N/A|NAME\?|[A-Z/0]+!)$"
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

# A row's number as an editor or a spreadsheet shows it, and its cells.
Row = tuple[int, list[str]]
Batch = tuple[Ints, list[Cells]]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a file was saved. What is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise InputError(f"separator must be one ASCII character, not {self.separator!r}.")
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise InputError(f"encoding must be a name such as cp1252, not {self.encoding!r}.") from error


class Source(ABC):
    """`head` holds the first rows that are neither blank nor comments, with their cells trimmed."""

    head: list[Row]
    # Column names that the format keeps apart from the rows.
    names: list[str] | None = None
    separator: str | None = None
    # The comments among the first lines, and any comment seen so far that might be a row of data.
    remarks: Sequence[str] = ()
    doubtful_comment: str | None = None

    @abstractmethod
    def batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        """Some columns of the rows below row number `after`, in a table `width` cells wide."""


def plain(name: str) -> str:
    """A column's name without the differences of case and spacing that retyping brings."""
    return " ".join(name.casefold().replace("_", " ").split())


def row_naming(head: Sequence[Row], names: Sequence[str]) -> Row | None:
    """The first row that holds the most of `names`, if any holds one."""
    wanted = set(map(plain, names))
    found = [len(wanted.intersection(map(plain, cells))) for _, cells in head]
    return head[found.index(max(found))] if any(found) else None


def existing_file(path: str | PathLike[str]) -> Path:
    file = Path(path).expanduser()
    if not file.exists():
        raise InputError(f"There is no file {file}.")
    if not file.is_file():
        raise InputError(f"{file} is a folder or a pipe. Name a regular file.")
    return file


def extension(path: Path) -> str:
    """The format's extension in lower case: ".csv" for "A.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path) -> Any:
    return pa.input_stream(path, compression=_COMPRESSIONS.get(path.suffix.lower()))
