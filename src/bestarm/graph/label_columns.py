"""Find the levels of labels in what a user passed: columns, a table or a Parquet file."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.graph.label_codes import Coded, encode, encode_arrow
from bestarm.runtime.mapped import BLOCK

MAX_DEPTH = 8


def find_levels(labels: Any, columns: str | Sequence[str] | None) -> tuple[list[Callable[[], Coded]], int]:
    """A function that reads each level, coarsest first, and the number of arms."""
    names = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    if isinstance(labels, str | PathLike):
        streams, n_arms = _parquet_columns(labels, names)
        return [partial(encode_arrow, pieces, n_arms) for pieces in streams], n_arms
    levels = _columns(labels, names)
    n_arms = len(levels[0])
    if uneven := [len(level) for level in levels if len(level) != n_arms]:
        raise InputError(f"Every level needs a label per arm, but they have {n_arms:,} and {uneven[0]:,}.")
    return [partial(encode, level) for level in levels], n_arms


def _check_names(names: Sequence[str] | None, present: Sequence[str]) -> Sequence[str]:
    listed = ", ".join(map(repr, present[:20]))
    if not names:
        raise InputError(
            f"Name the columns that hold the labels, coarsest first, with columns=. There are {listed}."
        )
    for name in names:
        if name not in present:
            raise InputError(f"There is no column {name!r}. The columns are {listed}.")
    return names


def _columns(labels: Any, names: Sequence[str] | None) -> list[Any]:
    if hasattr(labels, "columns"):
        present = list(getattr(labels, "column_names", labels.columns))
        levels = [labels[name] for name in _check_names(present if names is None else names, present)]
    elif names is not None:
        raise InputError(f"columns is for a data frame or a Parquet file, not a {type(labels).__name__}.")
    elif not _is_column(labels):
        raise InputError(f"labels must be a list or array with a label per arm, not {type(labels).__name__}.")
    elif isinstance(labels, list | tuple | np.ndarray) and len(labels) and _is_column(labels[0]):
        levels = list(labels[: MAX_DEPTH + 1])
        if not all(map(_is_column, levels)):
            raise InputError(
                "labels mixes columns with single labels. Pass one column, or a list of columns."
            )
    else:
        levels = [labels]
    if len(levels) > MAX_DEPTH:
        raise LimitError(
            f"labels may have {MAX_DEPTH} levels, and this has more. Pass a column per level, as in "
            "[categories, subcategories], and not a row per arm."
        )
    return levels


def _is_column(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes) and getattr(item, "ndim", 1) > 0


def _parquet_columns(path: str | PathLike[str], names: Sequence[str] | None) -> tuple[list[Any], int]:
    """For each level, an iterator over its pieces."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def unreadable(error: Exception) -> InputError:
        return InputError(f"labels must be a column or a Parquet file, and {str(path)!r} is neither: {error}")

    def pieces(name: str) -> Any:
        try:
            with pq.ParquetFile(path, read_dictionary=[name], pre_buffer=False) as file:
                for batch in file.iter_batches(BLOCK // 4, columns=[name]):
                    yield batch[0]
        except (OSError, pa.ArrowInvalid) as error:
            raise unreadable(error) from error

    try:
        with open(path, "rb") as source:
            metadata = pq.read_metadata(source)
    except (OSError, pa.ArrowInvalid) as error:
        raise unreadable(error) from error
    present = metadata.schema.to_arrow_schema().names
    chosen = _check_names(present if names is None and len(present) == 1 else names, present)
    return [pieces(name) for name in chosen], metadata.num_rows
