"""Repeats that settle no rival, but test a statement about the graph or measure a spread."""

import numpy as np

from bestarm.rules.bounds import Bounds
from bestarm.rules.spread import SATURATION
from bestarm.runtime.arrays import Floats, Ints, highest, occurrence

# With fewer arms, a real spread could pass for none by the luck of the draw.
_PANEL = 48


def repeat_panel(groups: Ints, pulls: Floats, number: int) -> Ints:
    """Up to `number` slots, which level the `pulls` of the first arms to share a group. -1 is no group.

    Repeats of a few arms tell a small spread from none far sooner than single pulls of many.
    """
    grouped = np.flatnonzero(groups >= 0)
    later = grouped[occurrence(groups[grouped]) > 0][:_PANEL]
    before = grouped[grouped <= later.max(initial=-1)]
    panel = before[np.isin(groups[before], groups[later])]
    counts_before = (pulls[panel] + np.arange(SATURATION)[:, None]).ravel()
    turns = np.argsort(counts_before, kind="stable")[:number]
    repeats: Ints = panel[turns[counts_before[turns] < SATURATION] % max(len(panel), 1)]
    return repeats


def repeat_suspects(bounds: Bounds, slots: Ints, number: int, rng: np.random.Generator) -> Ints:
    """`number` pulls of the `slots` whose results lie furthest above or below what their groups allow."""
    slots = slots[bounds.own.counts[slots] > 0]
    if not (number and len(slots)):
        return slots[:0]
    cells = bounds.cell[slots]
    beyond = np.abs(bounds.own.means[slots] - bounds.group.means[:, cells]) - bounds.bias[:, cells]
    beyond = beyond.max(axis=0, where=bounds.group.counts[:, cells] > 0, initial=-np.inf)
    suspects = highest(beyond, int(np.sqrt(number)) + 1, lambda places: rng.random(len(places)))
    return np.resize(slots[suspects], number)
