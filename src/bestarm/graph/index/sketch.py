"""Upper bounds on every arm's resistance to arm 0, from random currents.

With G the inverse of the Laplacian grounded at arm 0, and pᵢ the weights of arm i's edges over their sum dᵢ,
r(i, 0) = 1/dᵢ + pᵢᵀGpᵢ. For any h, G = hhᵀ/hᵀLh + G′ with G′ positive semidefinite. Only pᵢᵀG′pᵢ is sampled,
and as it is usually the smallest of the three terms, the margin that makes it a bound costs little.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from bestarm.graph.index import flow_kernels
from bestarm.graph.index.flow_kernels import WIDTH
from bestarm.graph.index.rows import Rows
from bestarm.graph.index.solver import Solver
from bestarm.runtime.arrays import Floats

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

LEAST_DRAWS, MOST_DRAWS = 64, 1024
# The solver's error, as an energy per column. A column's signal has an energy of 1 in each direction.
_TOLERANCE = 3e-4
_LEAST_STEPS, _MOST_STEPS = 40, 1000


def least_mean_square(draws: int, failure: float) -> float:
    """The mean of that many squared standard normals is below this with probability `failure`."""
    return float(2 * gammaincinv(draws / 2, failure) / draws)


def sketch(
    graph: Rows, effort: float, failure: float, seed: list[int], mapper: Mapper = map
) -> Floats | None:
    """Bounds (n,) that each fail with probability at most `failure`, or None if solving would take too long.

    `effort` is how often each edge may be visited, over all columns.
    """
    tolerance = _TOLERANCE * WIDTH
    solver = Solver(graph, tolerance)
    most_steps = int(np.clip(effort / LEAST_DRAWS, _LEAST_STEPS, _MOST_STEPS))
    if not solver.is_sound or solver.hops > 2 * most_steps:
        return None
    degree = solver.degree

    def draw(number: int) -> Floats:
        return solver.random_currents(np.random.default_rng([*seed, number]))

    # A trial solve gives h, the time to reach the ground, and shows what each further solve will cost.
    currents = draw(0)
    currents[1:, 0] = degree[1:] / np.sqrt(degree.sum())
    trial = solver.solve(currents, most_steps)
    if solver.is_single and not trial.error <= tolerance:
        solver.use_double_precision()
        trial = solver.solve(currents, most_steps)
    if not trial.error <= 10 * tolerance:
        return None
    slow = trial.potentials[:, 0].astype(float)
    slow_currents = solver.currents_of(trial.potentials)[:, 0]
    # Not `@`, here or below: the threads of BLAS would spin on the cores that the samples need.
    norm = np.sqrt(np.einsum("i,i", slow, slow_currents))
    slow, slow_currents = slow / norm, slow_currents / norm
    draws = int(np.clip(effort / (trial.steps + 10), LEAST_DRAWS, MOST_DRAWS)) // WIDTH * WIDTH
    # The samples may be drawn on other threads.
    del trial, currents
    solver.renew_scratch()

    def sample(number: int) -> tuple[Floats, float]:
        currents = draw(number)
        # The potentials then have no part along h.
        flow_kernels.subtract_outer(currents, slow_currents, np.einsum("i,ij->j", slow, currents))
        solution = solver.solve(currents, 2 * most_steps)
        return solution.squares, solution.error

    squares, error = np.zeros(graph.n), 0.0
    for more, more_error in mapper(sample, range(1, 1 + draws // WIDTH)):
        squares += more
        error += more_error
    # The solver's error moves an arm's samples by at most √(error · pᵀGp), and pᵀGp = known + s², where s²
    # is the sampled term. So s·√(draws · least) ≤ √squares + √error · (√known + s).
    known, slack = (slow - slow_currents / degree) ** 2, np.sqrt(error) + 1e-3
    scale = np.sqrt(draws * least_mean_square(draws, failure)) - slack
    if not scale > 0:
        return None
    bound: Floats = 1 / degree + known + ((np.sqrt(squares) / degree + slack * np.sqrt(known)) / scale) ** 2
    bound[0] = 0.0
    return bound
