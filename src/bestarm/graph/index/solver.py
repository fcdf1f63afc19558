"""Potentials for `WIDTH` sets of currents at once, with a true bound on their error."""

import threading
from typing import NamedTuple

import numpy as np

from bestarm.graph.index import flow_kernels
from bestarm.graph.index.flow_kernels import WIDTH
from bestarm.graph.index.rows import Rows
from bestarm.runtime.arrays import Floats

# For each thread, at most: seven matrices and a few columns.
BYTES_PER_ARM = 8 * 8 * WIDTH
# Past this ratio of weights, rounding could hide a residual that matters.
_WEIGHT_SPAN = 1e9
# On wider graphs, or with less even weights, single precision seldom reaches the tolerance.
_SINGLE_HOPS, _SINGLE_SPAN = 12, 100
_CACHE_LINE = 64


class Solution(NamedTuple):
    """`potentials` (n, WIDTH) last until the thread's next solve.

    squares (n,): over the columns, the squared sums of each arm's neighbours' potentials times their weights.
    error: a bound on Σ rᵀGr, where r is a column's residual.
    """

    potentials: Floats
    squares: Floats
    error: float
    steps: int


class _Scratch(threading.local):
    """A thread's matrices. Getting new ones from the system would take a quarter of each solve."""

    def __init__(self, n_arms: int, dtype: type) -> None:
        self.state = _aligned_zeros((5, n_arms, WIDTH), dtype)
        self.currents, self.left = _aligned_zeros((2, n_arms, WIDTH), float)


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> Floats:
    """No row lies on more cache lines than it must."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class Solver:
    """Conjugate gradients with an incomplete Cholesky factor, which makes chains and whiskers free.

    The graph is connected, and its arms run outwards from arm 0, the ground. Solve only if it `is_sound`.
    """

    def __init__(self, graph: Rows, tolerance: float) -> None:
        graph = Rows.of(graph.matrix().sorted_indices())
        self._graph, self._tolerance, self.degree = graph, tolerance, graph.degrees()
        self._split = np.zeros(graph.n, np.int64)
        self._link, self._pivot = np.zeros((2, graph.n))
        self._parent, hops = np.zeros((2, graph.n), np.int32)
        flow_kernels.plant_tree(*graph, self._split, self._parent, self._link, hops)
        self.hops, weakest = float(np.median(hops)), self._link[1:].min()
        self.is_sound = bool(weakest * _WEIGHT_SPAN >= graph.weights.max())
        if self.is_sound:
            # Fill on the diagonal speeds up wide graphs, such as grids, and slows down compact ones.
            flow_kernels.factor(*graph, self._split, min(1.0, (7 / self.hops) ** 2), self._pivot)
        # Single precision halves the traffic to memory. The error is measured in double either way.
        self.is_single = bool(self.hops <= _SINGLE_HOPS and weakest * _SINGLE_SPAN >= graph.weights.max())
        self.renew_scratch()

    def renew_scratch(self) -> None:
        """Let go of every thread's matrices. The new ones take no memory until they are used."""
        self._scratch = _Scratch(self._graph.n, np.float32 if self.is_single else float)

    def use_double_precision(self) -> None:
        self.is_single = False
        self.renew_scratch()

    def random_currents(self, rng: np.random.Generator) -> Floats:
        """Columns with the covariance L. They last until the thread's next call."""
        currents: Floats = self._scratch.currents
        currents[:] = 0
        flow_kernels.draw_currents(*self._graph, self._split, rng, currents)
        return currents

    def currents_of(self, potentials: Floats) -> Floats:
        """Lx, which lasts until the thread's next solve."""
        left: Floats = self._scratch.left
        left[0] = 0
        flow_kernels.apply_laplacian(*self._graph, potentials, left, np.empty(len(left)))
        return left

    def solve(self, currents: Floats, most_steps: int) -> Solution:
        graph, state, left = self._graph, self._scratch.state, self._scratch.left
        sizes = np.empty((2, WIDTH))
        flow_kernels.begin(*graph, self._split, self._pivot, currents, state, sizes)
        taken, enough, squares = 0, self._tolerance / 30, np.zeros(graph.n)
        while True:
            more = flow_kernels.iterate(
                *graph, self._split, self._pivot, self.degree, state, sizes, enough, most_steps - taken
            )
            taken += more
            flow_kernels.apply_laplacian(*graph, state[0], left, squares)
            # Any flow costs at least what the electrical one does.
            error = flow_kernels.tree_energy(self._parent, self._link, np.subtract(currents, left, out=left))
            if not (error > self._tolerance and more and taken < most_steps):
                return Solution(state[0], squares, error, taken)
            enough = sizes[0].sum() * self._tolerance / error / 2
