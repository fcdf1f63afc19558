"""From a matrix to a cover: cut it into blocks, index each, then join their islands into larger groups."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from bestarm.graph.cover import Cells, Cover, Metric, no_groups
from bestarm.graph.edges import undirected
from bestarm.graph.index.cover import GroundedCover
from bestarm.graph.index.islands import LIGHTEST, Islands, strong_weight
from bestarm.graph.index.paths import path_levels
from bestarm.graph.index.rows import Rows
from bestarm.graph.index.sorting import recode, sort_by_code
from bestarm.graph.index.table import FINEST_BAND, Table, bands_of, stacked
from bestarm.graph.room import check_disk, check_memory
from bestarm.graph.structure import Adjacency
from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.limits import Folder
from bestarm.runtime.mapped import on_disk
from bestarm.runtime.parallel import map_blocks, n_cores
from bestarm.runtime.progress import progress_bar

BLOCK_ENTRIES = 1 << 22
_CACHED_ARMS = 200_000
SPILL_FROM = 1 << 27
# The chance that any sketched bound of an index is too small.
FAILURE = 1e-9
# Visits to an edge that sketching may spend on a whole graph, beyond its minimum: a second or two.
SKETCH_WORK = 4e9
# Balls that merely cut up a wide group. Clusters that the graph itself sets apart are not counted.
MOST_BALLS = 2048
_PATH_DEPTH, _DEPTH_ABOVE_ISLANDS = 4, 2
# Sums of up to 2³¹ lengths round by less than this share.
_ROUNDING = 1e-6
_REMEDY = "Use a machine with more, or give the clusters as labels to Graph.from_groups."


@dataclass(frozen=True)
class _Job:
    """What every block needs to know of the whole."""

    metric: Metric
    n_arms: int
    n_entries: int
    is_alone: bool


def _index_block(job: _Job, block: tuple[int, tuple[Rows, Ints]]) -> tuple[Table, Ints]:
    """The block's cells, with islands as level 0, and each arm's cell."""
    number, (graph, island) = block
    label, arms = island - island.min(), np.arange(graph.n, dtype=np.int32)
    if graph.n > _CACHED_ARMS and not label.any():
        # With neighbours side by side in memory, each of the many searches to come is several times quicker.
        arms = breadth_first_order(graph.matrix(), 0, return_predecessors=False).astype(np.int32)
        graph = graph.reordered(arms, label)
    most_groups = MOST_BALLS * graph.n / job.n_arms
    if job.metric == "path" or not len(graph.indices):
        levels = path_levels(graph, label, _PATH_DEPTH, most_groups)
    else:
        from bestarm.graph.index.resistance import MAX_DEPTH, Sketching, resistance_levels

        failure, mapper = FAILURE / (job.n_arms * MAX_DEPTH), map_blocks if job.is_alone else map
        sketching = Sketching(SKETCH_WORK / job.n_entries, failure, number, mapper)
        levels = resistance_levels(graph, label, most_groups, sketching)
    groups = np.stack([island, *(level.label for level in levels[1:])])
    radius = _as_radius(np.stack([level.length for level in levels]), job.metric)
    del levels
    table, cell = Table(groups, radius, np.broadcast_to(1, graph.n)).merged(bands_of(radius, FINEST_BAND))
    by_arm = np.empty(graph.n, np.int32)
    by_arm[arms] = cell
    return table, by_arm


def _as_radius(length: Floats, metric: Metric) -> Floats:
    return length if metric == "path" else np.sqrt(length)


def _check_room(islands: Islands, metric: Metric, spills: bool, folder: Folder) -> int:
    """Refuse what cannot fit, and say how many blocks to work on at once."""
    n_arms, n_entries, largest = len(islands.of_arm), islands.entries.sum(), islands.entries.argmax()
    arms, entries = len(islands.arms(int(largest))), islands.entries[largest]
    block = 170 * arms + 40 * entries
    if metric == "resistance":
        from bestarm.graph.index.resistance import MOST_SKETCHED
        from bestarm.graph.index.solver import BYTES_PER_ARM

        threads = n_cores() if len(islands.entries) == 1 else 1
        block += 24 * entries + threads * BYTES_PER_ARM * min(islands.largest, MOST_SKETCHED)
    at_once = min(n_cores() + 1, len(islands.entries)) if entries < 4 * BLOCK_ENTRIES else 1
    work = f"Indexing {n_arms:,} arms, of which {islands.largest:,} hang together,"
    check_memory(
        8 * n_arms + 200 * islands.count + (0 if spills else 8 * n_entries) + at_once * block, work, _REMEDY
    )
    check_disk(
        8 * n_entries * spills + (0 if folder is None else 8 * n_arms) + 4 * n_arms * spills, folder, work
    )
    return at_once


def _with_bridges(table: Table, islands: Islands, cell: Ints, metric: Metric) -> Table:
    """Add levels on top for islands that weak edges join. Resistances add along a route as lengths do."""
    source, target, weight = islands.bridges
    if not len(source):
        return table
    to_centre = table.radius[0] ** (1 if metric == "path" else 2)
    crossing = to_centre[cell[source]] + 1 / weight.astype(float) + to_centre[cell[target]]
    coarse = undirected(islands.count, islands.of_arm[source], islands.of_arm[target], 1 / crossing)
    coarse.data[coarse.data < LIGHTEST] = 0
    coarse.eliminate_zeros()
    graph, island = Rows.of(coarse), table.groups[0]
    levels = path_levels(graph, graph.components(), _DEPTH_ABOVE_ISLANDS, min(MOST_BALLS, graph.n / 8))
    groups = [np.where(island >= 0, level.label[island], -1) for level in levels]
    radius = [_as_radius(level.length[island] + to_centre, metric) for level in levels]
    return Table(np.vstack([*groups, table.groups]), np.vstack([*radius, table.radius]), table.size)


def build(adjacency: Adjacency, metric: Metric, executor: Executor | None, folder: Folder) -> Cover:
    n_arms, n_entries = adjacency.shape[0], int(adjacency.nnz)
    if not n_entries:
        return no_groups(n_arms)
    spills = n_entries >= SPILL_FROM
    check_memory(20 * n_arms, f"Indexing {n_arms:,} arms", _REMEDY)
    check_disk(8 * n_entries * spills, folder, f"Indexing {n_arms:,} arms")
    # Many weak edges in parallel make a low resistance, so they are cut only where the graph must be.
    strong = LIGHTEST if metric == "resistance" and n_entries <= BLOCK_ENTRIES else strong_weight(adjacency)

    with progress_bar("Finding groups", 3 * n_entries) as bar:
        islands = Islands(adjacency, strong, BLOCK_ENTRIES, bar)
        at_once = _check_room(islands, metric, spills, folder)
        if executor is not None and at_once > 1:
            # The executor may have more workers than this machine has cores.
            at_once = max(at_once, 16)
        job = _Job(metric, n_arms, n_entries, len(islands.entries) == 1)
        blocks = enumerate(islands.blocks(spills, folder, bar))
        cell, tables, n_cells = np.empty(n_arms, np.int32), [], 0
        for number, (table, own) in enumerate(
            map_blocks(partial(_index_block, job), blocks, executor, at_once=at_once)
        ):
            cell[islands.arms(number)] = own + np.int32(n_cells)
            tables.append(table)
            n_cells += len(table.size)
            bar.advance(int(islands.entries[number]))
        if len(alone := islands.arms(len(tables))):
            cell[alone] = n_cells
            tables.append(Table(np.full((1, 1), -1), np.zeros((1, 1)), np.array([len(alone)])))
        table = _with_bridges(stacked(tables), islands, cell, metric).pruned()
        del islands, alone
        return _finish(table, cell, metric, folder) if len(table.groups) else no_groups(n_arms)


def _finish(fine: Table, cell: Ints, metric: Metric, folder: Folder) -> Cover:
    # Under `max_step` a core saves at most half the bias, and gives the assumption's tests little to see.
    in_core = fine.cores() if metric == "resistance" else np.ones(fine.groups.shape, bool)
    table, row = fine.banded(in_core)
    pooled = np.zeros(table.groups.shape, bool)
    for level, chosen in enumerate(in_core):
        pooled[level, row[chosen]] = True
    recode(cell, row)
    order, start = sort_by_code(cell, len(table.size))
    cells = (
        Cells(start, order, cell)
        if folder is None
        else Cells(start, on_disk(order, folder), on_disk(cell, folder))
    )
    radius = table.radius * (1 + _ROUNDING)
    if metric == "path":
        return Cover(cells=cells, groups=table.groups, radius=radius)
    return GroundedCover(
        cells=cells,
        groups=table.groups,
        radius=radius,
        pooled=None if pooled.all() else pooled,
        failure=FAILURE,
    )
