"""One flat split of the arms into groups, for reports and for caps per group. No proof rests on it."""

from weakref import WeakKeyDictionary

import numpy as np

from bestarm.graph.cover import Cover
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.graph import Graph
from bestarm.graph.structure import Structure
from bestarm.runtime.arrays import Ints

# Past this the edges may not fit in memory, and the index's smallest groups serve.
MAX_LOUVAIN_ARMS = 2_000_000
_found: WeakKeyDictionary[Structure, Ints] = WeakKeyDictionary()


def splits_by_edges(graph: Graph) -> bool:
    """Whether the groups come from all the edges. If not, they are labels or the index's smallest groups."""
    return isinstance(graph.structure, EdgeStructure) and graph.n_arms <= MAX_LOUVAIN_ARMS


def community_of(graph: Graph, arms: Ints) -> Ints:
    """A number for each arm's group: its coarsest label, or else a densely joined part of the graph."""
    structure = graph.structure
    if not splits_by_edges(graph):
        cover, of_cell = _cell_groups(structure)
        groups = of_cell[cover.cells.holding(arms)]
        return np.where(groups >= 0, groups, cover.n_groups + arms)
    if structure not in _found:
        from bestarm.graph.voting import louvain

        _found[structure] = louvain(graph.adjacency)
    return _found[structure][arms].astype(np.int64)


def community_around(graph: Graph, arm: int) -> Ints:
    """The positions of the arm's group."""
    if splits_by_edges(graph):
        communities = community_of(graph, np.arange(graph.n_arms))
        return np.flatnonzero(communities == communities[arm])
    (cover, of_cell), alone = _cell_groups(graph.structure), np.array([arm])
    group = of_cell[cover.cells.holding(alone)[0]]
    return cover.cells.members(np.flatnonzero(of_cell == group)) if group >= 0 else alone


def _cell_groups(structure: Structure) -> tuple[Cover, Ints]:
    """A cover, and each of its cells' smallest group or -1."""
    at_hand = structure.indexed_metrics() if isinstance(structure, EdgeStructure) else []
    cover = structure.cover(at_hand[0] if at_hand else "path")
    finest = np.full(len(cover.cells), -1)
    for groups in cover.groups:
        finest = np.where(groups >= 0, groups, finest)
    return cover, finest
