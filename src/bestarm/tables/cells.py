"""Columns of text as Arrow arrays.

Arrow's own conversions import pandas wherever it is installed, which takes longer than reading a plate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestarm.runtime.arrays import Array, Bools, Ints, offsets

# A pyarrow.StringArray without nulls. An empty cell is "".
Cells = Any


def from_text(texts: Sequence[str]) -> Cells:
    encoded = [text.encode() for text in texts]
    starts = offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def to_numpy(array: Any) -> Array:
    """A read-only view of an Arrow array of numbers or truth values."""
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def from_integers(values: Ints) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [None, buffer])


def kept(cells: Cells, keep: Bools) -> Cells:
    return cells if keep.all() else cells.take(from_integers(np.flatnonzero(keep)))


def filled(cells: Cells) -> Bools:
    return to_numpy(pc.binary_length(cells)) > 0


def matching(cells: Cells, pattern: str) -> Bools:
    return to_numpy(pc.match_substring_regex(cells, pattern))


def starting(cells: Cells, marks: str) -> Bools:
    found = np.zeros(len(cells), bool)
    for mark in marks:
        found |= to_numpy(pc.starts_with(cells, mark))
    return found
