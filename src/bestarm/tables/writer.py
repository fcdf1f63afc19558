"""Tables for people to open in a spreadsheet, where no cell may run as a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

from bestarm.errors import LimitError
from bestarm.tables.numbers import is_number

# None is an empty cell.
Cell = str | float | None
Columns = Mapping[str, Sequence[Cell]]

WRITTEN_FORMATS = (".csv", ".tsv", ".txt", ".xlsx")
_WIDEST_COLUMN = 60

# A spreadsheet set to another separator also starts a cell after each semicolon, tab or line break.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=['\" ]*[=+\-@＝＋－＠])")
_ESCAPED = re.compile(r"(^|[;\t\r\n])'(?=['\" ]*[=+\-@＝＋－＠])")


def escape(text: str) -> str:
    """Put an apostrophe before whatever would start a formula. Numbers stay as they are."""
    return text if is_number(text) else _FORMULA.sub(r"\1'", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(r"\1", text) if "'" in text else text


def _escaped(cells: Sequence[Cell]) -> Sequence[Cell]:
    # One search clears most columns, many times faster than cell by cell.
    if not _FORMULA.search("\n".join([cell for cell in cells if isinstance(cell, str)])):
        return cells
    return [escape(cell) if isinstance(cell, str) else cell for cell in cells]


def csv_text(columns: Columns, separator: str = ",") -> str:
    lines: list[str] = []
    # The writer quotes only the line breaks that are in its own line end, so it is given both.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator, lineterminator="\r\n")
    writer.writerow(_escaped(list(columns)))
    writer.writerows(zip(*map(_escaped, columns.values()), strict=True))
    return "".join(f"{line[:-2]}\n" for line in lines)


def table_bytes(columns: Columns, suffix: str) -> bytes:
    """The content of a file whose name ends in `suffix`, which is one of `WRITTEN_FORMATS` in any case."""
    if suffix.lower() == ".xlsx":
        return _workbook(columns)
    text = csv_text(columns, "\t" if suffix.lower() == ".tsv" else ",")
    # Excel takes a file for UTF-8 only if it has a byte-order mark, which scripts can do without.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _workbook(columns: Columns) -> bytes:
    """Text is stored as text, so it needs no apostrophe, and 007 or SEPT2 stays as it is."""
    from xlsxwriter import Workbook

    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for column, (name, cells) in enumerate(columns.items()):
            widest = max(len(str(cell)) for cell in (name, *cells))
            sheet.set_column(column, column, min(widest + 2, _WIDEST_COLUMN))
            for row, cell in enumerate((name, *cells)):
                # Not `sheet.write`, which takes some texts for formulas and links.
                if isinstance(cell, str):
                    is_cut = sheet.write_string(row, column, cell, as_text)
                else:
                    is_cut = cell is not None and sheet.write_number(row, column, cell)
                if is_cut:
                    raise LimitError(
                        f"Row {row + 1:,} of the column {name!r} does not fit a workbook, which holds "
                        "1,048,576 rows and 32,767 characters in a cell. Write a .csv file."
                    )
    return content.getvalue()
