"""The stopping rule: how an answer stands against its rivals."""

from dataclasses import dataclass

import numpy as np

from bestarm.rules.bounds import Bounds
from bestarm.runtime.arrays import Bools, Floats, Ints, highest


@dataclass(frozen=True)
class Contest:
    """How an answer stands against its rivals.

    `gap` is by how much an arm outside the answer may still beat one inside it. `live` (units) marks the
    rivals that may do so by more than the tolerance, and `unsafe` (k,) the members that they may beat.
    """

    answer: Ints
    gap: float
    live: Bools
    unsafe: Bools


def contest(bounds: Bounds, answer: Ints, rivals: Bools, tolerance: float) -> Contest:
    """Apply the stopping rule to the slots `answer`: min(Uᵢ − Lₐ, d(i, a)) ≤ ζ for every rival i."""
    live, unsafe = np.zeros(len(rivals), bool), np.zeros(len(answer), bool)
    lower = bounds.lower[answer]
    reach = rivals & (bounds.upper > lower.min())
    reach[answer] = False
    units, gap = np.flatnonzero(reach), 0.0
    if not len(units):
        return Contest(answer, gap, live, unsafe)
    upper, rival_cells, cells = bounds.upper[units], bounds.cell[units], bounds.cell[answer]
    for cell in set(cells.tolist()):
        members = cells == cell
        apart = bounds.distance(cell, rival_cells)
        margin = np.minimum(upper - lower[members].min(), apart)
        gap = max(gap, float(margin.max()))
        beats = margin > tolerance
        live[units[beats]] = True
        if np.count_nonzero(beats):
            unsafe[members] = upper[beats].max() - lower[members] > tolerance
    return Contest(answer, gap, live, unsafe)


def best_of(scores: Floats, arms: Ints, candidates: Ints, number: int, seed: int) -> Ints:
    """The `number` best candidates, best first. Ties go by a seeded hash of the arm, never by row order."""

    def hashed(places: Ints) -> Ints:
        mixed = arms[candidates[places]].astype(np.uint64) + np.uint64(
            (seed + 1) * 0x2545F4914F6CDD1D % 2**64
        )
        for _ in range(2):
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        return mixed

    return candidates[highest(scores[candidates], number, hashed)]
