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
    lower, cells = bounds.lower[answer], bounds.cell[answer]
    live = rivals & (bounds.upper > lower.min())
    live[answer] = False
    units = np.flatnonzero(live)
    margins = _margins(bounds, units, cells, lower)
    live[units] = margins > tolerance
    unsafe = _unsafe(bounds, units[margins > tolerance], cells, lower, tolerance)
    return Contest(answer, float(margins.max(initial=0)), live, unsafe)


def _margins(bounds: Bounds, units: Ints, cells: Ints, lower: Floats) -> Floats:
    """By how much each unit may beat some member of an answer, of which these are the cells and bounds."""
    upper, margins, places = bounds.upper[units], np.zeros(len(units)), np.arange(len(units))
    seen = set()
    # From the weakest member up. A later one matters only to the rivals that lie close to all before it.
    for member in np.argsort(lower):
        if (cell := int(cells[member])) in seen:
            continue
        seen.add(cell)
        places = places[upper[places] - lower[member] > margins[places]]
        if not len(places):
            break
        apart = bounds.distance(cell, bounds.cell[units[places]])
        margins[places] = np.maximum(margins[places], np.minimum(upper[places] - lower[member], apart))
    return margins


def _unsafe(bounds: Bounds, live: Ints, cells: Ints, lower: Floats, tolerance: float) -> Bools:
    """Which members of an answer a `live` unit may beat by more than the tolerance."""
    if len(cells) == 1 or not len(live):
        return np.full(len(cells), len(live) > 0)
    upper, live_cells = bounds.upper[live], bounds.cell[live]
    unsafe: Bools = upper.max() - lower > tolerance
    # Members close to the highest rival are safe from that one, so they must be held against the others.
    is_close = bounds.distance(int(live_cells[upper.argmax()]), cells) <= tolerance
    for cell in np.unique(cells[unsafe & is_close]).tolist():
        far = upper[bounds.distance(cell, live_cells) > tolerance]
        unsafe[cells == cell] = (far.max() - lower[cells == cell] > tolerance) if len(far) else False
    return unsafe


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
