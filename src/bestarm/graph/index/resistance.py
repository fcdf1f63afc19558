"""Nested groups, with a bound on each arm's resistance to the centre of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bestarm.graph.exact.pairs import fill_resistances
from bestarm.graph.index import flow_kernels
from bestarm.graph.index.clusters import contracted, find_clusters, leaving
from bestarm.graph.index.paths import Level, centre_distances, path_levels
from bestarm.graph.index.rows import Groups, Rows
from bestarm.graph.index.sketch import Mapper, sketch
from bestarm.graph.index.table import SHRINK
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Bools, Floats, Ints, ranks_in_runs

MAX_DEPTH = 4
MOST_SKETCHED = 3_000_000
_MOST_DENSE = 4000
# A dense inverse is the quicker while the cube of the arms is under this many times the entries.
_DENSE_RATIO = 30_000
_DENSE_BATCH = 1 << 22
_CONDITION = 1e11


@dataclass(frozen=True)
class Sketching:
    """The arguments of `sketch` that all groups of a block share."""

    effort: float
    failure: float
    seed: int
    mapper: Mapper


def resistance_levels(graph: Rows, label: Ints, most_groups: float, sketching: Sketching) -> list[Level]:
    """The components, which `label` numbers, then balls of clusters, then the clusters themselves."""
    levels = [_measure(graph, label, sketching, 0)]
    # No group can bring an arm nearer than its own edges and the centre's allow.
    degree = np.maximum(graph.degrees(), 1e-300)
    above = _outer_radius(levels[0])
    if not _may_shrink(label, degree, above, each=True).any():
        return levels
    for finer in _candidates(graph, most_groups):
        finer = np.where(_may_shrink(finer, degree, above), finer, -1).astype(np.int32)
        if finer.max() >= 0:
            levels.append(_measure(graph, finer, sketching, len(levels)))
            above = np.where(finer >= 0, _outer_radius(levels[-1]), above)
    return levels


def _outer_radius(level: Level) -> Floats:
    """What a group within this level must beat, as in `Table.pruned`."""
    radius, label = np.sqrt(level.length), level.label + 1
    outer: Floats = np.maximum(radius, np.bincount(label, radius)[label] / np.bincount(label)[label])
    return outer


def _may_shrink(label: Ints, degree: Floats, above: Floats, each: bool = False) -> Bools:
    """By arm: whether its group, or with `each` the arm alone, could be clearly nearer than `above`."""
    heaviest = np.zeros(label.max() + 2)
    np.maximum.at(heaviest, label + 1, degree)
    gain = SHRINK * above - np.sqrt(1 / degree + 1 / heaviest[label + 1])
    worth: Bools = (gain if each else np.bincount(label + 1, gain)[label + 1]) > 0
    return worth


def _candidates(graph: Rows, most_groups: float) -> list[Ints]:
    """Ever finer labels."""
    # Scaled so that sums of weights stay within single precision.
    scaled = graph._replace(weights=np.maximum(graph.weights / graph.weights.max(), np.float32(1e-30)))
    cluster = find_clusters(scaled)
    coarse = contracted(scaled, cluster)
    component = coarse.components()
    balls = path_levels(coarse, component, MAX_DEPTH - 1, most_groups)[1:]
    is_part = np.bincount(component)[component] > 1
    if np.count_nonzero(is_part) > most_groups:
        # Too many to keep for their own sake: keep those whose whole boundary is less than an arm's edges.
        is_part &= leaving(coarse) < 0.75 * coarse.degrees() / np.bincount(cluster)
    return [level.label[cluster] for level in balls] + [np.where(is_part[cluster], cluster, -1)]


def _measure(graph: Rows, label: Ints, sketching: Sketching, depth: int) -> Level:
    """Resistances within a group's own edges, which are never below those in the whole graph."""
    groups = Groups.of(graph, label)
    degree = groups.rows.degrees()
    length = centre_distances(groups, degree)
    outwards = np.lexsort((-degree, length, groups.label)).astype(np.int32)
    groups = Groups(groups.rows.reordered(outwards, groups.label), groups.arms[outwards], groups.start)
    rows, start, size, length = groups.rows, groups.start, groups.size, length[outwards]
    energy = np.where(length > 0, np.inf, 0)
    flow_kernels.inward_energies(*rows, energy)
    np.minimum(length, energy, out=length)

    entries = np.diff(rows.indptr[start])
    # On a tree the paths are the resistances.
    has_cycles = entries > 2 * (size - 1)
    dense = has_cycles & (size <= _MOST_DENSE) & (size.astype(float) ** 3 <= _DENSE_RATIO * entries)
    # An inverse past this condition may be so wrong that its own estimate of its error is too.
    longest, heaviest = (np.maximum.reduceat(each, start[:-1]) for each in (length, degree[outwards]))
    dense &= size * longest * heaviest < _CONDITION
    _lower_by_inverses(groups, np.flatnonzero(dense), length)
    for group in np.flatnonzero(has_cycles & ~dense & (size <= MOST_SKETCHED)).tolist():
        first, end = start[group : group + 2]
        seed = [sketching.seed, depth, group]
        bound = sketch(rows.run(first, end), sketching.effort, sketching.failure, seed, sketching.mapper)
        if bound is not None:
            length[first:end] = np.fmin(length[first:end], bound)
    flow_kernels.relax(*rows, length)
    return Level.of(graph.n, groups, length)


def _among(edges: Adjacency, arms: Ints) -> Adjacency:
    """edges[arms][:, arms] for whole runs of arms that no edge leaves, without a pass over all columns."""
    rows = edges[arms]
    shift = np.repeat(np.arange(len(arms)) - arms, np.diff(rows.indptr))
    return csr_array((rows.data.astype(float), rows.indices + shift, rows.indptr), (len(arms), len(arms)))


def _lower_by_inverses(groups: Groups, chosen: Ints, length: Floats) -> None:
    """Lower `length` to the exact resistances in the `chosen` groups, those of one size together."""
    if not len(chosen):
        return
    edges, sizes = groups.rows.matrix(), groups.size[chosen]
    for size in np.unique(sizes).tolist():
        firsts, batch = groups.start[chosen[sizes == size]], max(1, _DENSE_BATCH // size**2)
        for some in np.split(firsts, range(batch, len(firsts), batch)):
            arms = np.repeat(some, size) + ranks_in_runs(np.full(len(some), size))
            blocks = np.zeros((len(some), size, size))
            error = fill_resistances(_among(edges, arms), blocks)
            sound = np.isfinite(error)
            arms = arms.reshape(-1, size)[sound]
            length[arms] = np.fmin(length[arms], blocks[sound, 0] * (1 + error[sound, None]))
