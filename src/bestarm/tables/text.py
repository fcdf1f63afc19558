"""Text files: cells between separators, or words between runs of white space."""

import codecs
import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bestarm.errors import InputError
from bestarm.runtime.arrays import Ints
from bestarm.tables import cells as arrays
from bestarm.tables.source import MAX_ROW_BYTES, SPREADSHEET_ERROR, Batch, Dialect, Source, open_bytes
from bestarm.tables.text_head import SPACES, Syntax, first_lines, first_rows, likeliest_separator, too_long


class TextFile(Source):
    """`expect` holds column names that may be in the header, and helps to find the separator."""

    separator: str

    def __init__(self, path: Path, dialect: Dialect, syntax: Syntax, expect: Sequence[str] = ()) -> None:
        self.path, self._encoding, self._syntax = path, codecs.lookup(dialect.encoding).name, syntax
        with self._explaining():
            lines = first_lines(path, self._encoding)
            self.separator = dialect.separator or likeliest_separator(lines, expect, syntax)
            self.head = first_rows(lines, self.separator, syntax)
        self.remarks = [line.strip() for line in lines if syntax.is_comment(line)]
        self.doubtful_comment = next(filter(self._may_be_data, self.remarks), None)

    def _may_be_data(self, comment: str) -> bool:
        """Whether it is as wide as a row and has no space after its mark, as in "#tag,b"."""
        if self.separator == SPACES or not self.head or not comment[1:2].isalnum():
            return False
        return len(comment.split(self.separator)) == len(self.head[-1][1])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Say what a library's complaint means for this file."""
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid, csv.Error, OSError) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f'{self.path} is not {self._encoding} text. Save it as "CSV UTF-8", or pass '
                    'encoding="cp1252" for Excel\'s plain "CSV" and encoding="utf-16" for its "Unicode Text".'
                ) from error
            if "straddl" in str(error) or "field limit" in str(error):
                raise too_long(self.path) from error
            raise InputError(f"{self.path} cannot be read: {str(error)!r}.") from error

    def batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        read = self._word_batches if self.separator == SPACES else self._cell_batches
        with self._explaining():
            yield from read(after, width, columns)

    def _blocks(self, after: int, width: int, **parsing: Any) -> Iterator[list[arrays.Cells]]:
        names = [str(column) for column in range(width)]
        reading = pa.csv.ReadOptions(
            column_names=names,
            skip_rows=after,
            block_size=2 * MAX_ROW_BYTES,
            use_threads=False,  # Rows have numbers only on one thread.
            encoding=self._encoding,
        )
        as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        options = pa.csv.ParseOptions(ignore_empty_lines=False, **parsing)
        with open_bytes(self.path) as stream, pa.csv.open_csv(stream, reading, options, as_text) as reader:
            for block in reader:
                yield block.columns

    def _wrong_width(self, number: int, found: int, width: int, text: str) -> InputError:
        hint = " Is a separator or a decimal comma inside a cell without quotes?" if found > width else ""
        return InputError(
            f"{self.path}, row {number}: {text[:60]!r} has {found} cell{'s' * (found != 1)}, "
            f"but the table has {width} columns.{hint}"
        )

    def _word_batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        # With a separator that no text has, each line is one cell.
        for (lines,) in self._blocks(after, 1, delimiter="\x1f", quote_char=False):
            numbers = np.arange(after + 1, after + 1 + len(lines))
            after += len(lines)
            lines = pc.utf8_trim_whitespace(lines)
            keep = arrays.filled(lines) & ~arrays.starting(lines, self._syntax.comments)
            lines, numbers = arrays.kept(lines, keep), numbers[keep]
            words = self._words(lines, width)
            starts = arrays.to_numpy(words.offsets)
            counts = np.diff(starts)
            wrong = counts > width if self._syntax.short_rows else counts != width
            if wrong.any():
                first = int(wrong.argmax())
                raise self._wrong_width(numbers[first], int(counts[first]), width, lines[first].as_py())
            # A short row takes its missing cells from the empty one at the end.
            pool = pa.concat_arrays([words.values, arrays.from_text([""])])
            places = (np.where(column < counts, starts[:-1] + column, len(pool) - 1) for column in columns)
            yield numbers, [pool.take(arrays.from_integers(place)) for place in places]

    def _words(self, lines: arrays.Cells, width: int) -> Any:
        splits = self._syntax.most_words and self._syntax.most_words - 1
        words = pc.utf8_split_whitespace(lines, max_splits=splits)
        # The pattern is slow, so it waits until some line has too many words.
        if self._syntax.comments and (np.diff(arrays.to_numpy(words.offsets)) > width).any():
            lines = pc.replace_substring_regex(lines, self._syntax.trailing_comment, "")
            words = pc.utf8_split_whitespace(pc.utf8_rtrim_whitespace(lines), max_splits=splits)
        return words

    def _cell_batches(self, after: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        # Arrow hands over the rows of another width, possibly before the block that they belong to.
        odd: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            odd[row.number] = row.text
            return "skip"

        quotes = {"newlines_in_values": True, "invalid_row_handler": set_aside}
        done = after
        last: list[str] = []
        for block in self._blocks(after, width, delimiter=self.separator, **quotes):
            numbers = np.arange(done + 1, done + 1 + len(block[0]) + len(odd))
            numbers = numbers[~np.isin(numbers, list(odd))][: len(block[0])] if odd else numbers
            if len(numbers):
                done, last = int(numbers[-1]), [block[-1][-1].as_py()]
                due = {number: odd.pop(number) for number in list(odd) if number < done}
                yield self._merged((numbers, block), due, columns)
        for text in last + list(odd.values())[-1:]:
            self._check_closed(text, width, max(odd, default=done))
        yield self._merged((np.arange(0), [arrays.from_text([])] * width), odd, columns)

    def _check_closed(self, text: str, width: int, number: int) -> None:
        """A quotation mark that is never closed makes one cell of all the rows below it."""
        if any(line.count(self.separator) >= width - 1 for line in text.splitlines()[1:]):
            raise InputError(f"{self.path}, row {number}: a quotation mark is left open. Close or remove it.")

    def _without_comments(self, numbers: Ints, block: list[arrays.Cells]) -> Batch:
        is_comment = arrays.starting(block[0], self._syntax.comments)
        if not is_comment.any():
            return numbers, block
        marked = arrays.kept(block[0], is_comment)
        if (broken := arrays.matching(marked, SPREADSHEET_ERROR)).any():
            where, text = numbers[is_comment][broken][0], marked[int(broken.argmax())].as_py()
            raise InputError(f"{self.path}, row {where}: {text!r} is a spreadsheet's error, not an id.")
        if (tight := arrays.matching(marked, r"^.[\pL\pN]")).any():
            self.doubtful_comment = marked[int(tight.argmax())].as_py()
        return numbers[~is_comment], [arrays.kept(cells, ~is_comment) for cells in block]

    def _merged(self, regular: Batch, odd: dict[int, str], columns: Sequence[int]) -> Batch:
        """Some columns of the regular rows, with the rows of another width in their places."""
        numbers, block = self._without_comments(*regular)
        width, chosen = len(block), [block[column] for column in columns]
        mended = {number: row for number, text in odd.items() if (row := self._mended(number, text, width))}
        if not mended:
            return numbers, chosen
        numbers = np.concatenate([numbers, list(mended)])
        order = np.argsort(numbers)
        extras = (arrays.from_text([row[column] for row in mended.values()]) for column in columns)
        joined = (pa.concat_arrays(parts) for parts in zip(chosen, extras, strict=True))
        return numbers[order], [cells.take(arrays.from_integers(order)) for cells in joined]

    def _mended(self, number: int, text: str, width: int) -> list[str] | None:
        """A row of another width, brought to the table's. None if it holds no data."""
        cells = next(csv.reader([text], delimiter=self.separator), [])
        if self._syntax.is_comment(text) or not "".join(cells).strip():
            return None
        if "".join(cells[width:]).strip() or (len(cells) < width and not self._syntax.short_rows):
            self._check_closed(text, width, number)
            raise self._wrong_width(number, len(cells), width, text)
        return (cells + [""] * width)[:width]
