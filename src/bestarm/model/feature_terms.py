"""Kernel terms from the features that a graph keeps."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bestarm.graph.features import Features
from bestarm.model.terms import (
    MOST_DENSE_COLUMNS,
    GridHeat,
    Heat,
    Linear,
    Scales,
    Tanimoto,
    Term,
    slices,
    squared_norms,
)
from bestarm.runtime.arrays import Bools, Floats, Ints, offsets

# Wider numbers share one scale: a few hundred results cannot tell their columns apart.
_MOST_SEPARATE_SCALES = 64
_MOST_DENSE_ROWS = 20_000
# Before any result: the total variance of the coordinates, so that two random arms correlate by about 1/e,
_REACH = 0.5
# the weights of the additive term and of descriptors beside fingerprints,
_LINEAR_SHARE, _DESCRIPTORS_SHARE = 0.3, 0.2
# and how much of the distance between two amino acids lies in their traits.
_TRAITS_SHARE = 0.6

# In the order of AMINO_ACIDS: hydropathy, volume (Å³), charge, aromatic, β-branched, helix cost (kcal/mol).
_TRAITS = np.array(
    [
        (1.8, 88.6, 0, 0, 0, 0.00),
        (2.5, 108.5, 0, 0, 0, 0.68),
        (-3.5, 111.1, -1, 0, 0, 0.69),
        (-3.5, 138.4, -1, 0, 0, 0.40),
        (2.8, 189.9, 0, 1, 0, 0.54),
        (-0.4, 60.1, 0, 0, 0, 1.00),
        (-3.2, 153.2, 0.3, 0.6, 0, 0.61),
        (4.5, 166.7, 0, 0, 1, 0.41),
        (-3.9, 168.6, 1, 0, 0, 0.26),
        (3.8, 166.7, 0, 0, 0, 0.21),
        (1.9, 162.9, 0, 0, 0, 0.24),
        (-3.5, 114.1, 0, 0, 0, 0.65),
        (-1.6, 112.7, 0, 0, 0, 3.16),
        (-3.5, 143.8, 0, 0, 0, 0.39),
        (-4.5, 173.4, 1, 0, 0, 0.21),
        (-0.8, 89.0, 0, 0, 0, 0.50),
        (-0.7, 116.1, 0, 0, 1, 0.66),
        (4.2, 140.0, 0, 0, 1, 0.61),
        (-0.9, 227.8, 0, 1, 0, 0.49),
        (-1.3, 193.6, 0, 1, 0, 0.53),
    ]
)
_TRAIT_WEIGHTS = np.array([1.0, 1.0, 0.5, 0.25, 0.25, 0.5])


def _standardised(numbers: Floats) -> Floats:
    """Columns of variance 1, with far outliers drawn in."""
    points = np.asarray(numbers - numbers.mean(axis=0, dtype=float).astype(np.float32), np.float32)
    for _ in range(2):
        spread = np.sqrt(np.einsum("ij,ij->j", points, points, dtype=float) / len(points))
        points /= np.where(spread > 0, spread, 1).astype(np.float32)
        np.clip(points, -8, 8, out=points)
        points -= points.mean(axis=0, dtype=float).astype(np.float32)
    return points


class _Axes(NamedTuple):
    """`points` (n, a) may be sparse. Axes of one `column` (a,), or of one `kind` (a,), share a scale."""

    points: Any
    column: Ints
    kind: Ints


def _category_table(n_levels: int, is_residue: bool) -> tuple[Any, Ints]:
    """Coordinates (levels, a) of a column's categories, and each axis's kind: 0 if one-hot, else a trait."""
    one_hot, kinds = sparse.eye_array(n_levels, format="csr"), np.zeros(n_levels, np.int64)
    if not is_residue:
        return one_hot, kinds
    traits = np.zeros((n_levels, _TRAITS.shape[1]))
    traits[: len(_TRAITS)] = (_TRAITS - _TRAITS.mean(axis=0)) / _TRAITS.std(axis=0)
    traits *= np.sqrt(_TRAIT_WEIGHTS / _TRAIT_WEIGHTS.sum() * _TRAITS_SHARE)
    table = sparse.hstack([one_hot * (1 - _TRAITS_SHARE) ** 0.5, traits], format="csr")
    return table, np.concatenate([kinds, 1 + np.arange(traits.shape[1])])


def _category_axes(codes: Ints, residues: Bools) -> _Axes:
    n_levels = np.maximum(codes.max(axis=0).astype(np.int64) + 1, len(_TRAITS) * residues)
    starts, parts = offsets(n_levels), slices(*codes.shape)
    counts = np.zeros(starts[-1], np.int64)
    for part in parts:
        counts += np.bincount((codes[part] + starts[:-1]).ravel(), minlength=len(counts))
    tables, kinds, usual = [], [], np.full(len(n_levels), -1, np.int32)
    shared_table = cache(_category_table)
    for column, seen in enumerate(np.split(counts, starts[1:-1])):
        table, kind = shared_table(len(seen), residues[column])
        if 2 * seen.max() > len(codes):
            # With the usual category at the origin, a variant stores only its mutations.
            usual[column] = seen.argmax()
            table = table - table[np.full(len(seen), usual[column])]
        tables.append(table)
        kinds.append(kind)
    coordinates = sparse.block_diag(tables, format="csr", dtype=np.float32)

    def points_of(block: Ints) -> Any:
        rows, columns = np.nonzero(block != usual)
        places = rows.astype(np.int32), (starts[columns] + block[rows, columns]).astype(np.int32)
        chosen = sparse.csr_array((np.ones(len(rows), np.float32), places), (len(block), len(counts)))
        return chosen @ coordinates

    points = sparse.vstack([points_of(codes[part]) for part in parts], format="csr")
    return _Axes(points, np.repeat(np.arange(len(kinds)), list(map(len, kinds))), np.concatenate(kinds))


def _number_axes(numbers: Floats, first_column: int) -> _Axes:
    width = numbers.shape[1]
    column = first_column + np.arange(width) * (width <= _MOST_SEPARATE_SCALES)
    return _Axes(_standardised(numbers), column, np.full(width, 1 + _TRAITS.shape[1]))


def _axes(features: Features) -> _Axes | None:
    if features.codes is None or features.residues is None:
        return None if features.numbers is None else _number_axes(features.numbers, 0)
    points, column, kind = _category_axes(features.codes, features.residues)
    if features.numbers is not None:
        more = _number_axes(features.numbers, len(features.residues))
        points = sparse.hstack([points, sparse.csr_array(more.points)], format="csr")
        column, kind = np.concatenate([column, more.column]), np.concatenate([kind, more.kind])
    is_small = points.shape[1] <= MOST_DENSE_COLUMNS and points.shape[0] <= _MOST_DENSE_ROWS
    return _Axes(points.toarray() if is_small else points, column, kind)


def _scales(axes: _Axes) -> Scales:
    """An axis's scale is a product of three factors: one for all, one for its column and one for its kind."""
    blocks, spreads = [], []
    for keys, spread in ((np.zeros_like(axes.column), 1.0), (axes.column, 0.7), (axes.kind, 0.7)):
        factor = np.unique(keys, return_inverse=True)[1]
        blocks.append(sparse.csr_array((np.ones(len(factor)), (np.arange(len(factor)), factor))))
        spreads.append(np.full(factor.max() + 1, spread))
    return Scales(sparse.hstack(blocks, format="csr"), np.concatenate(spreads))


def coordinate_terms(source: str, features: Features, share: float = 1.0) -> list[Term]:
    """An additive term, and a product term that learns a scale for each column and each residue trait."""
    if (axes := _axes(features)) is None:
        return []
    points = axes.points
    centre = np.asarray(points.mean(axis=0, dtype=float))
    variance = float(squared_norms(points).sum(dtype=float)) / points.shape[0] - float(centre @ centre)
    if variance < 1e-6:
        return []
    points *= np.float32((_REACH / variance) ** 0.5)
    product: Term
    if features.codes is not None and features.numbers is None:
        product = GridHeat(source, share, points, _scales(axes), features.codes, axes.column)
    else:
        product = Heat(source, share, points, _scales(axes))
    return [product, Linear(source, share * _LINEAR_SHARE / _REACH, points)]


def feature_terms(source: str, features: Features) -> list[Term]:
    if features.bits is None:
        return coordinate_terms(source, features)
    prints: list[Term] = [Tanimoto(source, 1.0, words) for words in features.bits]
    return prints + coordinate_terms(source, features, _DESCRIPTORS_SHARE)
