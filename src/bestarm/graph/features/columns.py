"""Arms given as rows of a table of parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bestarm.errors import InputError
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.features.joining import FeatureStructure
from bestarm.graph.features.record import Features, find_repeats, refuse_rows, row_keys, row_names
from bestarm.graph.features.sequences import AMINO_ACIDS
from bestarm.graph.ids import Ids
from bestarm.runtime.arrays import Floats, Ints

# Numbers with this few values may well be names for categories, so the model gets both readings.
_MOST_NUMBERED_CATEGORIES = 12


class _Column(NamedTuple):
    """codes (n,) number the distinct values in order, and `places` puts each of those on [0, 1]."""

    codes: Ints
    places: Floats | None = None
    is_residue: bool = False


def _named_columns(frame: Any, features: Sequence[str]) -> dict[str, Any]:
    if isinstance(features, str) or not hasattr(features, "__len__") or not len(features):
        raise InputError(f'features must be a list of column names, such as ["solvent"], not {features!r}.')
    present = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", None)
    present = getattr(frame, "columns", None) if present is None else present
    if present is None:
        raise InputError(
            f"frame must be a DataFrame, an Arrow table or a dict of columns, not {type(frame).__name__}."
        )
    present = list(present)
    for name in features:
        if present.count(name) != 1:
            raise InputError(
                f"features names {name!r}, but the table has {present.count(name) or 'no'} such columns. "
                f"Its columns are {', '.join(map(repr, present[:30]))}."
            )
    columns = {name: _cells(name, frame[name]) for name in features}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The columns must have equally many rows, but {lengths}.")
    return columns


def _cells(name: str, column: Any) -> Floats | list[Any]:
    """An array if the column is stored as finite numbers, and else a list."""
    if isinstance(column, str) or not hasattr(column, "__iter__") or getattr(column, "ndim", 1) != 1:
        raise InputError(f"The column {name!r} must be a list with one cell per arm.")
    if hasattr(column, "__array__") and not isinstance(column, np.ma.MaskedArray):
        values = np.asarray(column)
        # Shorter floats are read by their printed digits, as they would be from a file.
        if (values.dtype.kind in "iu" or values.dtype == float) and np.isfinite(values).all():
            return values.astype(float)
    if hasattr(column, "isna"):
        column = column.astype(object).where(~column.isna(), None)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".")) if "_" not in text else np.nan
    except ValueError:
        return np.nan


def _places(values: Floats) -> Floats:
    """Sorted values on [0, 1], by their logarithms where that spaces them much more evenly."""

    def stretched(scale: Floats) -> Floats:
        return np.asarray((scale / 2 - scale[0] / 2) / (scale[-1] / 2 - scale[0] / 2 or 1))

    plain, positive = stretched(values), values[values > 0]
    if values[0] < 0 or len(positive) < 3 or positive[-1] < 10 * positive[0]:
        return plain
    logged, even = stretched(np.log(np.maximum(values, positive[0] / 3))), np.linspace(0, 1, len(values))
    return logged if np.abs(logged - even).mean() < np.abs(plain - even).mean() / 2 else plain


def _numbers_in(levels: list[str]) -> Floats:
    """NaN for a text that is no number."""
    # A comma is a decimal mark, unless another cell has a point or it may part thousands.
    marks = [level for level in levels if "," in level]
    if marks and (any("." in level for level in levels) or all(level[-4:-3] == "," for level in marks)):
        levels = [level if level[:2] == "0," else level.replace(",", "") for level in levels]
    return np.array([_number(level) for level in levels])


def _column(name: str, cells: Floats | list[Any], names: Ids) -> _Column:
    if isinstance(cells, np.ndarray):
        distinct, rank = np.unique(cells, return_inverse=True)
        return _Column(rank, _places(distinct))
    texts = ["" if cell is None or cell != cell else str(cell).strip() for cell in cells]
    levels = sorted(set(texts))
    is_residue = len(set(levels) & set(AMINO_ACIDS)) >= 15 and set(levels) <= set(AMINO_ACIDS + "X*-")
    levels = [*AMINO_ACIDS, *"X*-"] if is_residue else levels
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[text] for text in texts])
    refuse_rows(
        np.flatnonzero(codes == code_of.get("", -1)),
        names,
        f"The column {name!r} is empty",
        texts,
        'Fill in or remove those rows. Where nothing is a choice, write a word such as "none".',
    )
    values = _numbers_in(levels)
    numeric = np.isfinite(values)
    if numeric.all():
        return _column(name, values[codes], names)
    # A word among a few numbers, such as "auto", is one more category. Among many it is a slip.
    is_slip = numeric.sum() > _MOST_NUMBERED_CATEGORIES and numeric[codes].mean() > 0.9
    if is_slip or all(levels[code].lower() in ("inf", "-inf", "nan") for code in np.flatnonzero(~numeric)):
        problem = f"The column {name!r} holds numbers, but no finite number"
        refuse_rows(np.flatnonzero(~numeric[codes]), names, problem, texts, "Correct or remove those rows.")
    return _Column(codes, is_residue=is_residue)


def from_table(
    frame: Any, *, features: Sequence[str], ids: Ids | None = None
) -> tuple[EdgeStructure, Features]:
    cells = _named_columns(frame, features)
    names = row_names(ids, len(next(iter(cells.values()))))
    columns = [_column(name, column, names) for name, column in cells.items()]
    codes = np.column_stack([column.codes for column in columns]).astype(np.int32)
    ordered = np.array([column.places is not None for column in columns])
    repeats = find_repeats(row_keys(codes), names)

    numbers = [column.places[column.codes] for column in columns if column.places is not None]
    n_levels = codes.max(axis=0) + 1
    coded = ~ordered | ((n_levels > 2) & (n_levels <= _MOST_NUMBERED_CATEGORIES))
    found = Features(
        numbers=np.column_stack(numbers).astype(np.float32) if numbers else None,
        codes=np.ascontiguousarray(codes[:, coded]) if coded.any() else None,
        residues=np.array([column.is_residue for column in columns])[coded] if coded.any() else None,
        numbered=ordered[coded] if coded.any() else None,
        repeats=repeats,
    )
    return FeatureStructure(len(codes), found), found
