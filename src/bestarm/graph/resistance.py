"""Every effective resistance of a graph with small components, for the paper's algorithm and its theory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.graph.exact.pairs import all_pairs, fill_resistances
from bestarm.graph.structure import Adjacency
from bestarm.linalg.laplacian import components
from bestarm.runtime.arrays import Floats, Ints, offsets

MAX_COMPONENT = 8000
_MOST_ERROR = 1e-3


@dataclass(frozen=True)
class Resistances:
    """Component c holds the arms `order[start[c]:start[c + 1]]`. `pairs` is their square blocks in a row.

    `error` bounds the relative rounding error of any resistance.
    """

    order: Ints
    start: Ints
    pairs: Floats
    error: float

    def blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """The arms (k,) and resistances (k, k) of each component of two or more arms."""
        sizes = np.diff(self.start)
        ends = np.cumsum(sizes**2)
        for number in np.flatnonzero(sizes > 1):
            size, end = sizes[number], ends[number]
            arms = self.order[self.start[number] : self.start[number + 1]]
            yield arms, self.pairs[end - size**2 : end].reshape(size, size)


def all_resistances(adjacency: Adjacency) -> Resistances:
    component = components(adjacency)
    sizes = np.bincount(component)
    if (sizes**2).sum() > MAX_COMPONENT**2:
        raise LimitError(
            f"This needs a dense matrix for each component of the graph, and takes one of {MAX_COMPONENT:,} "
            f"arms or as many pairs in all. This graph's components have {(sizes**2).sum():,} pairs, and "
            f"the largest has {sizes.max():,} arms. A Study's default rule and sampler have no such limit."
        )
    order, sizes = np.lexsort((component, sizes[component])), np.sort(sizes)
    try:
        pairs, errors = all_pairs(adjacency.astype(float), order, sizes, fill_resistances)
        error = float(errors[sizes > 1].max(initial=0))
    except np.linalg.LinAlgError:
        error = np.inf
    if error > _MOST_ERROR:
        raise InputError(
            f"The weights, from {adjacency.data.min():.3g} to {adjacency.data.max():.3g}, differ too widely "
            "for accurate resistances. Drop the weakest edges."
        )
    return Resistances(order, offsets(sizes), pairs, error)
