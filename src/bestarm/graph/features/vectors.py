"""Arms given as rows of numbers."""

import math
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.features.joining import FeatureStructure
from bestarm.graph.features.neighbours import neighbour_count
from bestarm.graph.features.record import Features, find_repeats, refuse_rows, row_keys, row_names
from bestarm.graph.ids import Ids
from bestarm.graph.room import check_memory
from bestarm.runtime.arrays import Array, Floats, Ints, ranks_in_runs

FINGERPRINT_BITS = 2048
_FEWEST_FINGERPRINT_COLUMNS = 100
_MOST_COUNTED = 32
# The matrix itself, and the least that reading it takes.
_DENSE_COPIES = 2


def packed_counts(n_rows: int, rows: Ints, keys: Ints, counts: Ints) -> Array:
    """(n, w) words with a bit for each occurrence of a key, so that their Tanimoto is that of the counts."""
    counts = np.minimum(counts, _MOST_COUNTED)
    mixed = np.repeat(keys, counts).astype(np.uint64) * np.uint64(_MOST_COUNTED)
    mixed += ranks_in_runs(counts).astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    flags = np.zeros((n_rows, FINGERPRINT_BITS), bool)
    flags[np.repeat(rows, counts), mixed % np.uint64(FINGERPRINT_BITS)] = True
    return np.packbits(flags, axis=1).view(np.uint64)


def _is_fingerprint(values: Array) -> bool:
    """Wide rows of counts, most of them 0."""
    return bool(
        values.shape[1] >= _FEWEST_FINGERPRINT_COLUMNS
        and np.count_nonzero(values) < values.size / 2
        and values.min() == 0
        and values.max() < 2**15
        and (values.dtype.kind != "f" or not (values % 1).any())
    )


def _fingerprints(values: Array) -> Array:
    if values.max() <= 1:
        octets = np.packbits(values != 0, axis=1)
        return np.ascontiguousarray(np.pad(octets, ((0, 0), (0, -octets.shape[1] % 32)))).view(np.uint64)
    parts = []
    for part in np.array_split(values, 1 + len(values) // 4096):
        rows, keys = np.nonzero(part)
        parts.append(packed_counts(len(part), rows, keys, part[rows, keys].astype(np.int64)))
    return np.vstack(parts)


def _centred(values: Array) -> Floats:
    """Moved and scaled as a whole, which keeps the neighbours and lets single precision hold any input."""
    moved = values.astype(np.result_type(values, np.float32))
    moved -= moved.min(axis=0) / 2 + moved.max(axis=0) / 2
    moved /= moved.max() or 1
    return moved.astype(np.float32, order="C", copy=False)


def _real_rows(matrix: Any) -> Array:
    if hasattr(matrix, "toarray"):
        n_bytes = _DENSE_COPIES * matrix.dtype.itemsize * math.prod(matrix.shape)
        remedy = "Keep fewer columns, or reduce them first, as a truncated SVD does."
        check_memory(n_bytes, f"A sparse matrix of the shape {matrix.shape}, once dense,", remedy)
        matrix = matrix.toarray()
    try:
        values = np.asarray(matrix)
        if values.dtype.kind == "c":
            raise TypeError("they are complex")
        values = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"matrix must be rows of real numbers, all of one length: {error}. "
            "For categories, use from_table."
        ) from error
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(f"matrix must have the shape (arms, features), not {values.shape}.")
    return values


def from_features(
    matrix: Any, *, ids: Ids | None = None, neighbours: int | None = None
) -> tuple[EdgeStructure, Features]:
    values = _real_rows(matrix)
    names = row_names(ids, len(values))
    count = neighbour_count(neighbours, len(values))
    bad = np.flatnonzero(~np.isfinite(values).all(axis=1))
    refuse_rows(bad, names, "matrix has a NaN or an infinity", values, "Fill in or remove those rows.")
    bits = _fingerprints(values) if _is_fingerprint(values) else None
    features = Features(
        numbers=_centred(values) if bits is None else None,
        bits=None if bits is None else bits[None],
        neighbours=np.array([count]),
        # Adding 0 turns -0.0 into 0.0.
        repeats=find_repeats(row_keys(values + 0 if bits is None else bits), names),
    )
    return FeatureStructure(len(values), features), features
