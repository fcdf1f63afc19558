"""Array types and the index arithmetic that NumPy lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def offsets(sizes: Ints) -> Ints:
    """Where each of a row of runs starts, and then the total: [2, 3] gives [0, 2, 5]."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranks_in_runs(sizes: Ints) -> Ints:
    """Count from 0 within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    starts = offsets(sizes)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], sizes)


def occurrence(keys: Ints) -> Ints:
    """How often each key has come before: [7, 3, 7] gives [0, 0, 1]."""
    order = np.argsort(keys, kind="stable")
    ordered, steps = keys[order], np.arange(len(keys))
    is_first = np.ones(len(keys), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    seen = np.empty(len(keys), np.int64)
    seen[order] = steps - np.maximum.accumulate(steps * is_first)
    return seen


def merged(*parts: Ints) -> Ints:
    """The sorted union of numbers from 0 up. Sorting many is far faster than the hashing in `np.unique`."""
    numbers: Ints = np.sort(np.concatenate(parts))
    return np.asarray(numbers[np.diff(numbers, prepend=-1) > 0])


def sums_by(keys: Ints, weights: Array, size: int) -> Floats:
    """The total weight of each key below `size`."""
    return np.bincount(keys, weights, size).astype(float, copy=False)


def highest(values: Floats, count: int, tie_keys: Callable[[Ints], Array]) -> Ints:
    """The places of the `count` highest values, best first. Ties go to the lowest `tie_keys(places)`."""
    places = np.arange(len(values))
    if 0 < count < len(values):
        places = np.flatnonzero(
            values >= (values.max() if count == 1 else np.partition(values, -count)[-count])
        )
    if len(places) > 1:
        places = places[np.lexsort((tie_keys(places), -values[places]))]
    return places[:count]


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
