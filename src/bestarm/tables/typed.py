"""Files whose cells have types, workbooks and Parquet, read as the text that a CSV of them would hold."""

import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestarm.errors import InputError, LimitError
from bestarm.tables.cells import Cells, from_text
from bestarm.tables.source import BATCH_ROWS, HEAD_ROWS, Batch, Row, Source, row_naming

MAX_WORKBOOK_BYTES = 2**30


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    # An error such as #DIV/0! must not pass for an empty cell.
    return str(getattr(cell, "value", cell)).strip()


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.height:
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
            if any(cells := list(map(_as_text, row))):
                yield number, cells


class Workbook(Source):
    """The named sheet, or else the only visible one that holds the table."""

    def __init__(self, path: Path, sheet: str | None, expect: Sequence[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                        raise LimitError(f"{path} unpacks to more than 1 GiB. Save the table as CSV.")
            with CalamineWorkbook.from_path(path) as book:
                if sheet is not None and sheet not in book.sheet_names:
                    raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {book.sheet_names}.")
                shown = [
                    info.name for info in book.sheets_metadata if info.visible == SheetVisibleEnum.Visible
                ]
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False)
                    for name in ([sheet] if sheet else shown)
                }
        except (CalamineError, zipfile.BadZipFile, OSError) as error:
            raise InputError(f"{path} cannot be read as a workbook: {str(error)!r}.") from error
        heads = {name: list(islice(_rows(cells), HEAD_ROWS)) for name, cells in sheets.items()}
        used = [name for name, head in heads.items() if head]
        fitting = [name for name in used if row_naming(heads[name], expect)] or used
        if len(fitting) > 1:
            raise InputError(
                f"{path} has a table on each of the sheets {fitting}. Pass sheet={fitting[0]!r}, for example."
            )
        self.head = heads[fitting[0]] if fitting else []
        self._sheet = sheets[fitting[0]] if fitting else None

    def batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        rows = (row for row in _rows(self._sheet) if row[0] > after)
        while batch := list(islice(rows, BATCH_ROWS)):
            numbers = np.array([number for number, _ in batch])
            yield numbers, [from_text([cells[column] for _, cells in batch]) for column in columns]


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = []
        batches = self._read(None, HEAD_ROWS)
        if (first := next(batches, None)) is not None:
            self.names = first.schema.names
            rows = zip(*(column.to_pylist() for column in first.columns), strict=True)
            self.head = [
                (number, ["" if cell is None else _as_text(cell) for cell in row])
                for number, row in enumerate(rows, 1)
            ]

    def _read(self, names: list[str] | None, size: int) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(self.path) as file:
                yield from file.iter_batches(size, columns=names)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path} cannot be read as Parquet: {str(error)!r}.") from error

    def _text(self, column: Any) -> Cells:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            return column.cast(pa.string()).fill_null("")
        except pa.ArrowException:  # Lists, structs and bytes.
            return from_text(["" if cell is None else str(cell) for cell in column.to_pylist()])

    def batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        assert self.names is not None
        names = [self.names[column] for column in columns]
        for batch in self._read(list(dict.fromkeys(names)), BATCH_ROWS):
            numbers = np.arange(after + 1, after + 1 + len(batch))
            after += len(batch)
            yield numbers, [self._text(batch[name]) for name in names]
