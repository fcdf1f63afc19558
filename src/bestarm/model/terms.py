"""The parts of the kernel. Each says in its own way how alike two arms are, with a variance near 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bestarm.graph.features.record import row_keys
from bestarm.runtime.arrays import Array, Floats, Ints

# Gives a block at some parameters, and the map from a loss's gradient by that block to its gradient by them.
Trainer = Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]

_NO_PARAMS: Floats = np.empty(0)
_PAIRS_AT_ONCE = 1_000_000
# Up to this width, or past this share of stored entries, dense products beat sparse ones.
MOST_DENSE_COLUMNS, _FULL = 256, 0.06


def slices(n_rows: int, n_cols: int, pairs: int = _PAIRS_AT_ONCE) -> list[slice]:
    step = max(pairs // max(n_cols, 1), 64)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def take(matrix: Any, rows: Ints) -> Any:
    is_full = matrix.shape[1] <= MOST_DENSE_COLUMNS or matrix.size > _FULL * matrix.shape[0] * matrix.shape[1]
    return dense(matrix[rows]) if is_full else matrix[rows]


def squared_norms(matrix: Any) -> Floats:
    is_dense = isinstance(matrix, np.ndarray)
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix) if is_dense else matrix.power(2).sum(axis=1))


class Term(ABC):
    """`source` names what it reads. `share` is its weight before any result, relative to the other terms.

    Its own parameters have normal priors, centred on 0, with the standard deviations in `spread`.
    """

    spread = _NO_PARAMS

    def __init__(self, source: str, share: float) -> None:
        self.source, self.share = source, share

    @property
    def sweeps_quickly(self) -> bool:
        """Whether `sweep` takes a time that does not grow with the number of results."""
        return False

    @abstractmethod
    def against(self, cols: Ints, params: Floats) -> Callable[[Ints], Floats]:
        """A function from r arms to a new (r, c) block in single precision."""

    def diagonal(self, arms: Ints) -> Floats:
        return np.ones(len(arms), np.float32)

    def trainer(self, arms: Ints) -> Trainer:
        block = self.against(arms, _NO_PARAMS)(arms)
        return lambda params: (block, lambda slopes: _NO_PARAMS)

    def times(self, rows: Ints, cols: Ints, vector: Floats, params: Floats) -> Floats:
        """The (r, c) block times a vector, without holding the block."""
        block, vector = self.against(cols, params), vector.astype(np.float32)
        product = np.empty(len(rows))
        for part in slices(len(rows), len(cols)):
            product[part] = block(rows[part]) @ vector
        return product

    def sweep(self, n_arms: int, cols: Ints, vector: Floats, params: Floats) -> Floats:
        """`times` for all arms."""
        return self.times(np.arange(n_arms), cols, vector, params)


class Linear(Term):
    """Inner products of the rows of a sparse or dense matrix. Arm i has row `row_of[i]`, by default row i."""

    sweeps_quickly = True

    def __init__(self, source: str, share: float, matrix: Any, row_of: Ints | None = None) -> None:
        super().__init__(source, share)
        self._matrix, self._row_of = matrix, row_of

    def _rows(self, arms: Ints) -> tuple[Any, Ints]:
        """Their rows, and each arm's place among those. Round a hub, very many arms share one long row."""
        if self._row_of is None:
            return take(self._matrix, arms), np.arange(len(arms))
        once, place = np.unique(self._row_of[arms], return_inverse=True)
        return take(self._matrix, once), place

    def against(self, cols: Ints, params: Floats) -> Callable[[Ints], Floats]:
        right, across = self._rows(cols)
        right = right.T if isinstance(right, np.ndarray) else right.T.tocsr()

        def block(rows: Ints) -> Floats:
            left, down = self._rows(rows)
            product = dense(left @ right)
            return product if self._row_of is None else product.take(across, axis=1)[down]

        return block

    def diagonal(self, arms: Ints) -> Floats:
        matrix, place = self._rows(arms)
        return squared_norms(matrix)[place]

    def _direction(self, cols: Ints, vector: Floats) -> Floats:
        matrix, place = self._rows(cols)
        return np.asarray(matrix.T @ np.bincount(place, vector), np.float32)

    def times(self, rows: Ints, cols: Ints, vector: Floats, params: Floats) -> Floats:
        if len(rows) > self._matrix.shape[0] // 8:
            return self.sweep(0, cols, vector, params)[rows]
        matrix, place = self._rows(rows)
        return np.asarray(matrix @ self._direction(cols, vector))[place]

    def sweep(self, n_arms: int, cols: Ints, vector: Floats, params: Floats) -> Floats:
        values: Floats = self._matrix @ self._direction(cols, vector)
        return values if self._row_of is None else values[self._row_of]


class SameGroup(Term):
    """1 within a group and 0 between groups. `group_of` gives -1 for an arm in none."""

    sweeps_quickly = True

    def __init__(self, source: str, share: float, group_of: Callable[[Ints], Ints]) -> None:
        super().__init__(source, share)
        self._group_of = group_of

    def _keys(self, arms: Ints) -> Ints:
        groups = self._group_of(arms)
        return np.where(groups < 0, -1 - arms, groups)

    def against(self, cols: Ints, params: Floats) -> Callable[[Ints], Floats]:
        keys = self._keys(cols)
        return lambda rows: (self._keys(rows)[:, None] == keys).astype(np.float32)

    def times(self, rows: Ints, cols: Ints, vector: Floats, params: Floats) -> Floats:
        keys, place = np.unique(self._keys(cols), return_inverse=True)
        asked = self._keys(rows)
        found = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where(keys[found] == asked, np.bincount(place, vector)[found], 0.0)


class Tanimoto(Term):
    """The share of their bits that two fingerprints have in common."""

    def __init__(self, source: str, share: float, words: Array) -> None:
        super().__init__(source, share)
        self._words = words

    def against(self, cols: Ints, params: Floats) -> Callable[[Ints], Floats]:
        from bestarm.graph.features.bits import tanimoto

        right = self._words[cols]
        return lambda rows: tanimoto(self._words[rows], right)


class Scales(NamedTuple):
    """The axes' scales are exp(design @ params), and `spread` is as in `Term`."""

    design: Any
    spread: Floats


class Heat(Term):
    """exp(−Σⱼ sⱼ(xⱼ − yⱼ)²), with learned scales s.

    On categories coded one-hot, this is the heat kernel of the product of the columns' complete graphs.
    """

    def __init__(self, source: str, share: float, points: Any, scales: Scales) -> None:
        super().__init__(source, share)
        self._points, self._design, self.spread = points, scales.design, scales.spread

    def _stretch(self, params: Floats) -> Floats:
        return np.asarray(np.exp(self._design @ params / 2), np.float32)

    @staticmethod
    def _between(left: Any, right: Any) -> Floats:
        block = dense((2 * left) @ right.T)
        block -= squared_norms(left)[:, None]
        block -= squared_norms(right)
        # The floor keeps products clear of subnormal numbers, which are very slow.
        return np.asarray(np.exp(np.clip(block, -20, 0, out=block), out=block))

    def against(self, cols: Ints, params: Floats) -> Callable[[Ints], Floats]:
        stretch = self._stretch(params)
        right = take(self._points, cols) * stretch
        return lambda rows: self._between(take(self._points, rows) * stretch, right)

    def trainer(self, arms: Ints) -> Trainer:
        points = take(self._points, arms)

        def at(params: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
            stretched = points * self._stretch(params)
            block = self._between(stretched, stretched)

            def backward(slopes: Floats) -> Floats:
                pull = slopes * block
                np.fill_diagonal(pull, 0)
                np.fill_diagonal(pull, -pull.sum(axis=1))
                by_scale = 2 * (stretched * (pull @ stretched)).sum(axis=0)
                return np.asarray(self._design.T @ by_scale)

            return block, backward

        return at


class GridHeat(Heat):
    """Heat on categories. Where they nearly fill a grid, one small matrix product covers all arms."""

    def __init__(
        self, source: str, share: float, points: Any, scales: Scales, codes: Ints, column_of: Ints
    ) -> None:
        super().__init__(source, share, points, scales)
        self._codes, self._column_of = codes, column_of

    @cached_property
    def _halves(self) -> list[tuple[Ints, Ints, Array]]:
        """For each half of the columns: an arm with each pattern, each arm's pattern, and the half's axes."""
        middle = self._codes.shape[1] // 2
        halves: list[tuple[Ints, Ints, Array]] = []
        if middle == 0:
            return []
        for part, axes in (
            (slice(middle), self._column_of < middle),
            (slice(middle, None), self._column_of >= middle),
        ):
            _, firsts, pattern = np.unique(
                row_keys(self._codes[:, part]), return_index=True, return_inverse=True
            )
            halves.append((firsts, pattern, axes))
        return halves if len(halves[0][0]) * len(halves[1][0]) <= 16 * len(self._codes) else []

    @property
    def sweeps_quickly(self) -> bool:
        return bool(self._halves)

    def sweep(self, n_arms: int, cols: Ints, vector: Floats, params: Floats) -> Floats:
        if not self._halves:
            return super().sweep(n_arms, cols, vector, params)
        stretch, pulled = self._stretch(params), take(self._points, cols)
        left, right = (
            self._between(take(self._points, firsts) * (stretch * axes), pulled * (stretch * axes))
            for firsts, _, axes in self._halves
        )
        grid = (left * vector.astype(np.float32)) @ right.T
        return np.asarray(grid[self._halves[0][1], self._halves[1][1]])
