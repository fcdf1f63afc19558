"""Numbers as people write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestarm.errors import InputError
from bestarm.runtime.arrays import Floats
from bestarm.tables.cells import Cells, filled, kept, matching, to_numpy

NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_MAY_BE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_MARKS = {".": "point", ",": "comma"}


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def as_number(text: str) -> float | None:
    """One text on its own, where a comma can only be taken for a decimal mark."""
    return float(text.replace(",", ".")) if is_number(text) else None


def _no_number(text: str) -> str:
    if re.search("[0-9]", text) and not text.startswith("#"):
        return "is not a number as it stands. Write it like -1234.5, with no unit or thousands separator"
    return "is not a number"


class NumberColumn:
    """Reads one column, batch by batch, and holds it to one decimal mark.

    `usual` is the mark that goes with the file's separator. The other one must show that it is decimal,
    as in 0,5 or 12,25: 1,234 alone could be a thousand times more.
    """

    def __init__(self, stated: str | None, usual: str) -> None:
        self._mark, self._usual = stated, usual

    def parse(self, cells: Cells, fault: Callable[[int, str], InputError]) -> Floats:
        """Finite numbers, and NaN for empty cells. `fault(index, problem)` makes the error for a cell."""
        present = filled(cells)
        places, cells = np.flatnonzero(present), kept(cells, present)
        # Nordic spreadsheets write a true minus sign.
        cells = pc.replace_substring(cells, "−", "-")
        for mark in _MARKS:
            if mark != self._mark and (has_mark := to_numpy(pc.match_substring(cells, mark))).any():
                if problem := self._objection(mark, kept(cells, has_mark)):
                    raise fault(places[has_mark.argmax()], problem)
                self._mark = mark
        if self._mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        try:
            parsed = to_numpy(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            first = int(matching(cells, f"^{NUMBER}$").argmin())
            raise fault(places[first], _no_number(cells[first].as_py())) from None
        if not np.isfinite(parsed).all():
            raise fault(places[np.isfinite(parsed).argmin()], "is not a finite number")
        values = np.full(len(present), np.nan)
        values[places] = parsed
        return values

    def _objection(self, mark: str, marked: Cells) -> str | None:
        """Why the first of the cells that have `mark` cannot make it the column's decimal mark."""
        name, first = _MARKS[mark], marked[0].as_py()
        if not is_number(first):
            return _no_number(first)
        if self._mark is not None:
            return (
                f"has a {name}, but the column's decimal mark is a {_MARKS[self._mark]}. "
                "Use one mark, and no thousands separators"
            )
        if mark != self._usual and matching(marked, _MAY_BE_THOUSANDS).all():
            return (
                f"may have a decimal {name} or a thousands {name}. "
                f"Remove thousands separators, or pass decimal={mark!r}"
            )
        return None
