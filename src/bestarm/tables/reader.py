"""The one reader of tables. Every cell stays text until a caller asks for numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestarm.errors import InputError, LimitError
from bestarm.runtime.arrays import Bools, Floats, Ints
from bestarm.tables import cells as arrays
from bestarm.tables.numbers import NumberColumn
from bestarm.tables.source import (
    MAX_COLUMNS,
    Dialect,
    Row,
    Source,
    existing_file,
    extension,
    plain,
    row_naming,
)
from bestarm.tables.text import TextFile
from bestarm.tables.text_head import SPACES, Syntax
from bestarm.tables.typed import Parquet, Workbook

# The most text that one Arrow array holds.
MAX_COLUMN_BYTES = 2**31
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_FILES = (".parquet", ".pq")
SMILES_FILES = (".smi", ".smiles")


class Table:
    """The rows of `source` below row number `after`, in columns called `names`."""

    def __init__(self, path: Path, source: Source, names: list[str], after: int, dialect: Dialect) -> None:
        if len(names) > MAX_COLUMNS:
            raise LimitError(f"{path} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        self.path, self.source, self.names, self.after = path, source, names, after
        self._decimal = dialect.decimal
        self._number_columns: dict[int, NumberColumn] = {}
        self._alike: dict[str, list[int]] = {}
        for column, name in enumerate(names):
            self._alike.setdefault(plain(name), []).append(column)

    @property
    def first_rows(self) -> list[list[str]]:
        """The cells of the few rows that were read on opening."""
        return [cells for number, cells in self.source.head if number > self.after]

    def find(self, name: str) -> int | None:
        """The column of this name: the exact one, or else the one that differs in case or spacing."""
        alike = self._alike.get(plain(name), [])
        found = [column for column in alike if self.names[column] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns called {name!r}. Rename all but one.")
        return found[0] if found else None

    def column(self, name: str | int) -> int:
        found = name if isinstance(name, int) else self.find(name)
        if found is None:
            raise self.no_column(str(name))
        return found

    def no_column(self, name: str) -> InputError:
        close = get_close_matches(name, self.names, 1)
        listed = ", ".join(repr(own[:40]) for own in self.names[:20])
        return InputError(
            f"{self.path} has no column {name!r}. Its columns are {listed}."
            + (f" Did you mean {close[0]!r}?" if close else "")
        )

    def batches(self, columns: Sequence[str | int] | None = None) -> Iterator["Rows"]:
        """Stream some columns, by default all. Cells are trimmed, and rows with nothing in them left out."""
        chosen = self._chosen(columns)
        if not self.first_rows:
            return
        for numbers, block in self.source.batches(self.after, len(self.names), chosen):
            trimmed = dict(zip(chosen, map(pc.utf8_trim_whitespace, block), strict=True))
            used = np.logical_or.reduce([arrays.filled(cells) for cells in trimmed.values()])
            if used.any():
                yield Rows(self, numbers, trimmed).where(used)

    def read(self, columns: Sequence[str | int] | None = None) -> "Rows":
        parts = list(self.batches(columns))
        joined = {}
        for column in self._chosen(columns):
            pieces = [part.cells(column) for part in parts]
            if sum(piece.nbytes for piece in pieces) >= MAX_COLUMN_BYTES:
                raise LimitError(
                    f"The column {self.names[column]!r} of {self.path} is past the limit of 2 GiB."
                )
            joined[column] = pa.concat_arrays([arrays.from_text([]), *pieces])
        return Rows(self, np.concatenate([np.arange(0), *(part.row_numbers for part in parts)]), joined)

    def _chosen(self, columns: Sequence[str | int] | None) -> list[int]:
        return list(range(len(self.names)) if columns is None else dict.fromkeys(map(self.column, columns)))

    def number_column(self, column: int) -> NumberColumn:
        usual = "," if self.source.separator == ";" else "."
        return self._number_columns.setdefault(column, NumberColumn(self._decimal, usual))


@dataclass(frozen=True)
class Rows:
    """Some rows of a table. Columns go by name or by position."""

    table: Table
    row_numbers: Ints
    columns: dict[int, arrays.Cells]

    def __len__(self) -> int:
        return len(self.row_numbers)

    def where(self, keep: Bools) -> "Rows":
        kept = {column: arrays.kept(cells, keep) for column, cells in self.columns.items()}
        return Rows(self.table, self.row_numbers[keep], kept)

    def cells(self, column: str | int) -> arrays.Cells:
        return self.columns[self.table.column(column)]

    def text(self, column: str | int) -> list[str]:
        texts: list[str] = self.cells(column).to_pylist()
        return texts

    def filled(self, column: str | int) -> Bools:
        return arrays.filled(self.cells(column))

    def numbers(self, column: str | int, advice: str = "") -> Floats:
        """Finite numbers, and NaN where a cell is empty. `advice` ends the error for any other cell."""
        parser = self.table.number_column(self.table.column(column))
        return parser.parse(
            self.cells(column), lambda index, problem: self.fault(index, column, f"{problem}. {advice}")
        )

    def require(self, column: str | int, remedy: str = "Fill it in or remove the row") -> None:
        self.refuse(~self.filled(column), column, f"is empty. {remedy}")

    def refuse(self, is_wrong: Bools, column: str | int, problem: str) -> None:
        """Raise the fault of the first wrong row, if there is one."""
        if is_wrong.any():
            raise self.fault(int(is_wrong.argmax()), column, problem)

    def fault(self, index: int, column: str | int, problem: str) -> InputError:
        """An error that points to one cell."""
        position = self.table.column(column)
        name, text = self.table.names[position], self.cells(position)[int(index)].as_py()
        where = f"row {self.row_numbers[index]}, column {repr(name) if name else position + 1}"
        sentence = f"{repr(text[:80]) if text else 'the cell'} {problem.rstrip('. ')}"
        return InputError(f"{self.table.path}, {where}: {sentence}{'' if sentence.endswith('?') else '.'}")


def open_source(path: Path, dialect: Dialect, syntax: Syntax, expect: Sequence[str]) -> Source:
    kind = extension(path)
    if kind in WORKBOOKS:
        return Workbook(path, dialect.sheet, expect)
    if kind in PARQUET_FILES:
        return Parquet(path)
    return TextFile(path, dialect, syntax, expect)


def first_full_row(head: Sequence[Row]) -> Row:
    """The first row that is as well filled as most: those above it are titles."""
    counts = [sum(map(bool, cells)) for _, cells in head]
    usual = max(Counter(counts).items(), key=lambda item: item[::-1])[0]
    # pandas and R leave the header's first cell empty, above the row names.
    return next(
        row for row, count in zip(head, counts, strict=True) if count + (count > 1 and not row[1][0]) >= usual
    )


def open_table(
    path: str | PathLike[str],
    expect: Sequence[str] = (),
    dialect: Dialect | None = None,
    *,
    short_rows: bool = False,
) -> Table:
    """Open a table with a header, in the format that its extension names.

    The header is the row that holds the most names of `expect`, so any title above it is passed over.
    """
    file, dialect = existing_file(path), dialect or Dialect()
    if extension(file) in SMILES_FILES:
        return _smiles_table(file, dialect)
    source = open_source(file, dialect, Syntax(short_rows=short_rows), expect)
    if not source.head:
        raise InputError(f"{file} is empty.")
    if source.names is not None:
        return Table(file, source, source.names, 0, dialect)
    after, names = row_naming(source.head, expect) or first_full_row(source.head)
    return Table(file, source, names, after, dialect)


def _smiles_table(file: Path, dialect: Dialect) -> Table:
    """Each line is a SMILES string and maybe a name. A header is optional, and may name more columns."""
    spaced = Dialect(separator=SPACES, encoding=dialect.encoding)
    source = TextFile(file, spaced, Syntax("#", short_rows=True, most_words=2))
    if not source.head:
        raise InputError(f"{file} is empty.")
    if header := row_naming(source.head, ["smiles"]):
        if len(" ".join(header[1]).split()) > 2:
            source = TextFile(file, dialect, Syntax("#", short_rows=True), ["smiles"])
            header = row_naming(source.head, ["smiles"]) or header
        return Table(file, source, header[1], header[0], dialect)
    is_named = any(len(cells) > 1 for _, cells in source.head)
    return Table(file, source, ["smiles", "id"][: 1 + is_named], 0, dialect)
