"""Places arms on a plane: each group is a disc, and discs lie near those that they are joined to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bestarm.graph import Graph
from bestarm.graph.communities import community_of, splits_by_edges
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.features import Features
from bestarm.graph.labels import LabelStructure
from bestarm.runtime.arrays import Bools, Floats, Ints, occurrence

LEADERS_MARKED = 10
# Up to here every arm is placed by its own edges.
_MOST_NODES = 300
_MOST_DISCS = 150
_MOST_LINES = 3000
# Past this size, finding neighbours only for a picture would take too long.
_MOST_NEIGHBOURS = 20_000
_LANDMARKS = 60
_STRESS_STEPS, _PARTING_STEPS = 60, 100
THE_REST = "all other groups"
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Layout:
    """points (m, 2), centres (g, 2), radii (g,) and lines (l, 2, 2), in units of the space between arms.

    names: the label of each disc that has one. `note` says what a disc is.
    """

    points: Floats
    centres: Floats
    radii: Floats
    lines: Floats
    names: dict[int, Any]
    note: str


class _Discs(NamedTuple):
    """of_arm (m,): each arm's disc. joined (g, g): which discs a line joins. The rest is as in `Layout`."""

    of_arm: Ints
    joined: Bools
    names: dict[int, Any]
    note: str


def _feature_distances(features: Features, arms: Ints, landmarks: Ints) -> Floats:
    """(arms, landmarks), where `landmarks` are places in `arms`."""
    parts = []
    if features.numbers is not None:
        numbers = np.nan_to_num(features.numbers[arms].astype(float))
        numbers /= np.maximum(numbers.std(axis=0), 1e-300)
        parts.append([np.linalg.norm(numbers - numbers[place], axis=1) for place in landmarks])
    if features.codes is not None:
        codes = features.codes[arms]
        parts.append([(codes != codes[place]).sum(axis=1) for place in landmarks])
    if features.bits is not None:
        bits = features.bits[0][arms]
        differing, either = (
            np.array([np.bitwise_count(join(bits, bits[place])).sum(axis=1) for place in landmarks])
            for join in (np.bitwise_xor, np.bitwise_or)
        )
        parts.append(list(differing / np.maximum(either, 1)))
    return np.sum([np.transpose(part) / (np.mean(part) or 1) for part in parts], axis=0)  # type: ignore[no-any-return]


def _numbered(groups: Ints) -> tuple[Ints, bool]:
    """Each arm's disc, the largest first, and whether the last disc holds several groups."""
    _, first, which, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    # The first arms are the leaders, whose groups are always drawn.
    order = np.lexsort((-sizes, np.minimum(first, LEADERS_MARKED)))
    return np.minimum(np.argsort(order)[which], _MOST_DISCS - 1), len(sizes) > _MOST_DISCS


def _two_strongest(links: Floats) -> Bools:
    strongest: Bools = (links > 0) & (links >= np.sort(links)[:, -min(2, len(links)), None])
    return strongest


def _by_own_edges(graph: Graph, arms: Ints) -> _Discs:
    return _Discs(np.arange(len(arms)), graph.adjacency[arms][:, arms].toarray() > 0, {}, "Lines are edges.")


def _by_features(features: Features, arms: Ints, rng: np.random.Generator) -> _Discs:
    landmarks = rng.choice(len(arms), min(_LANDMARKS, len(arms) // 4 + 1), replace=False)
    distances = _feature_distances(features, arms, landmarks)
    used, discs = np.unique(distances.argmin(axis=1), return_inverse=True)
    likeness = (1 - np.eye(len(used))) / (1 + distances[landmarks[used]][:, used])
    note = "A disc holds arms with similar features, and lines join the most similar discs."
    return _Discs(discs, _two_strongest(likeness), {}, note)


def _by_communities(graph: Graph, arms: Ints) -> _Discs:
    """If there are too many, the small ones join the nearest that has a disc."""
    from scipy.sparse.csgraph import dijkstra

    from bestarm.linalg.laplacian import contracted

    community = community_of(graph, np.arange(graph.n_arms))
    between = contracted(graph.adjacency, community)
    discs, is_lumped = _numbered(community[arms])
    # The communities that have no disc of their own.
    rest = int(discs.max()) + (not is_lumped)
    disc_of = np.full(between.shape[0], rest)
    disc_of[community[arms]] = discs
    if is_lumped:
        placed = np.flatnonzero(disc_of < rest)
        *_, nearest = dijkstra(
            between, indices=placed, unweighted=True, min_only=True, return_predecessors=True
        )
        disc_of[nearest >= 0] = disc_of[nearest[nearest >= 0]]
    pairs, links = between.tocoo(), np.zeros((rest + 1, rest + 1))
    np.add.at(links, (disc_of[pairs.row], disc_of[pairs.col]), pairs.data)
    np.fill_diagonal(links, 0)
    discs = disc_of[community[arms]]
    drawn = slice(discs.max() + 1)
    note = "A disc is a densely joined part of the graph, and lines are its strongest links."
    return _Discs(discs, _two_strongest(links[drawn, drawn]), {rest: THE_REST} if rest in discs else {}, note)


def _by_groups(graph: Graph, arms: Ints) -> _Discs:
    """For labels, for a graph too large to split anew, and for one with no edges."""
    structure, names = graph.structure, {}
    if not isinstance(structure, LabelStructure | EdgeStructure):
        return _Discs(np.zeros(len(arms), np.int64), np.zeros((1, 1), bool), {}, "")
    discs, is_lumped = _numbered(community_of(graph, arms))
    note = "A disc is a closely joined group of arms."
    if isinstance(structure, LabelStructure):
        note = "A disc holds the arms that share a label."
        for disc, first in enumerate(np.unique(discs, return_index=True)[1]):
            label = structure.label_of(int(arms[first]))
            names[disc] = label[0] if structure.depth > 1 else label
    if is_lumped:
        names[_MOST_DISCS - 1] = THE_REST
    return _Discs(discs, np.zeros((discs.max() + 1,) * 2, bool), names, note)


def _discs(graph: Graph, arms: Ints, rng: np.random.Generator) -> _Discs:
    if isinstance(graph.structure, EdgeStructure) and graph.n_arms <= _MOST_NODES:
        return _by_own_edges(graph, arms)
    if graph.features is not None and graph.n_arms > _MOST_NEIGHBOURS:
        return _by_features(graph.features, arms, rng)
    return _by_communities(graph, arms) if splits_by_edges(graph) else _by_groups(graph, arms)


def _wanted_distances(joined: Bools, radii: Floats, touching: Floats) -> Floats:
    """The lengths of paths between discs, and a wide berth where there is no path."""
    from scipy.sparse.csgraph import shortest_path

    wanted: Floats = shortest_path(np.where(joined, touching + 1, 0), directed=False)
    apart = np.isinf(wanted)
    # Lone arms have no disc around them, so only space can show where a component ends.
    berth = wanted[~apart].max() * (1.2 if radii.max() < 1 else 0.5)
    wanted[apart] = (touching + max(berth, np.linalg.norm(radii)))[apart]
    return wanted


def _classical_scaling(distances: Floats) -> Floats:
    squares = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0) / 2))[:, ::-1][:, :2]


def _arrange(joined: Bools, radii: Floats, rng: np.random.Generator) -> Floats:
    """Stress majorization on path lengths, and then overlapping discs push each other apart."""
    if len(radii) == 1:
        return np.zeros((1, 2))
    touching = radii[:, None] + radii + 0.6
    wanted = _wanted_distances(joined, radii, touching)
    centres = _classical_scaling(wanted) + rng.normal(0, 0.3, (len(radii), 2))
    weights = (1 - np.eye(len(radii))) / np.maximum(wanted, 1) ** 2
    for step in range(_STRESS_STEPS + _PARTING_STEPS):
        lengths = np.maximum(np.hypot(*(axis[:, None] - axis for axis in centres.T)), 1e-9)
        if step < _STRESS_STEPS:
            pushes = weights * (wanted / lengths - 1) / weights.sum(axis=1, keepdims=True)
        else:
            # The smaller disc gives way.
            pushes = np.maximum(touching / lengths - 1, 0) * radii**2 / (radii[:, None] ** 2 + radii**2)
        np.fill_diagonal(pushes, 0)
        centres += 0.9 * (pushes.sum(axis=1, keepdims=True) * centres - pushes @ centres)
    # The widest way goes across the page.
    centres -= centres.mean(axis=0)
    return np.asarray(centres @ np.linalg.eigh(centres.T @ centres)[1][:, ::-1])


def lay_out(graph: Graph, arms: Ints, rng: np.random.Generator) -> Layout:
    """`arms` are distinct. The earlier an arm comes, the nearer it lies to the middle of its disc."""
    discs, joined, names, note = _discs(graph, arms, rng)
    joined, sizes, rank = joined | joined.T, np.bincount(discs), occurrence(discs)
    radii = 0.6 * np.sqrt(sizes) + 0.5 * (sizes > 1)
    centres = _arrange(joined, radii, rng)
    spiral = 0.6 * np.sqrt(rank + 0.5 * (rank > 0)) * np.exp(1j * _GOLDEN_ANGLE * rank)
    points = centres[discs] + np.column_stack([spiral.real, spiral.imag])
    lines = centres[rng.permutation(np.argwhere(np.triu(joined)))[:_MOST_LINES]]
    return Layout(points, centres, np.where(sizes > 1, radii, 0), lines, names, note)
