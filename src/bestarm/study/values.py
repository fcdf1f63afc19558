"""Checks of the values that users give, by `tell` or from `evaluate`."""

from collections import Counter
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.runtime.arrays import Array, Floats
from bestarm.settings import Settings


def _as_floats(values: Any) -> Floats:
    given = np.asarray(values)
    if given.dtype.kind not in "fiubO" or (
        given.dtype.kind == "O" and any(isinstance(cell, str) for cell in given.flat)
    ):
        raise TypeError(f"got {given.ravel()[:1].tolist()[0]!r}")
    floats = np.array(given, float, ndmin=1)
    if hasattr(values, "filled"):
        # Under the mask of a masked array lies some number that was never measured.
        floats[np.atleast_1d(np.ma.getmaskarray(values))] = np.nan
    return floats[:, 0] if floats.shape[1:] == (1,) else floats


def checked_values(values: Any, number: int, settings: Settings, remedy: str = "use study.fail") -> Floats:
    """`remedy` says what to do about a pull that gave no result."""
    try:
        checked = _as_floats(values)
    except Exception as error:  # Tensors and the like convert by their own code, which may raise anything.
        raise InputError(f"values must be real numbers: {error}.") from error
    if checked.shape != (number,):
        found = f"{len(checked):,}" if checked.ndim == 1 else f"an array of shape {checked.shape}"
        raise InputError(
            f"values must have one number for each of the {number:,} pulls, but its length is {found}."
        )
    low, high = settings.limits
    inside = (checked >= low) & (checked <= high)
    if np.count_nonzero(inside) < number:
        place = int(inside.argmin())
        if not np.isfinite(checked[place]):
            raise InputError(
                f"values must be finite, but value {place} is {checked[place]}. "
                f"For a pull that gave no result, {remedy}."
            )
        limits = "value_range" if settings.value_range else "the range that can be handled,"
        raise InputError(f"Value {place} is {checked[place]:g}, outside {limits} ({low:g}, {high:g}).")
    return checked


def is_reordering(labels: Any, arms: Array) -> bool:
    """Whether `labels` are these arms in another order."""
    ours, theirs = arms.tolist(), labels.tolist()
    return bool(ours != theirs) and Counter(ours) == Counter(theirs)


def check_order(values: Any, arms: Array) -> None:
    """Values go to arms by position. A pandas Series that is labelled otherwise would be told wrongly."""
    labels = getattr(values, "index", None)
    # A RangeIndex, which has a step, only numbers the rows.
    if hasattr(labels, "tolist") and not hasattr(labels, "step") and is_reordering(labels, arms):
        raise InputError(
            "values are matched to arms by position, but their index lists the arms in another order. "
            "Use values.loc[arms] or, to ignore the index, values.to_numpy()."
        )
