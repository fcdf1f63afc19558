"""Kernel terms from edges: heat kernels of several reaches, whose learned mix filters the Laplacian."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bestarm.graph.features import Features
from bestarm.graph.structure import Adjacency
from bestarm.model.terms import Linear, Term, squared_norms
from bestarm.runtime.arrays import Floats, Ints

_STEPS: tuple[int, ...] = (4, 16, 64)
_WIDE_SHARE = 0.3
_FEWEST_PROBES, _MOST_PROBES = 64, 256
# Stored edges times probes, for one step of the walk.
_STEP_WORK = 40_000_000
_MERGED = 16
_STRONGEST_KEPT = 12
# Arms are this alike on average once heat has spread over most of the graph.
_MIXED = 0.05


def _unit_rows(matrix: Any) -> Any:
    norms = np.sqrt(squared_norms(matrix))
    scaled = matrix * np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)[:, None]
    return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()


def _with_loops(adjacency: Adjacency) -> tuple[Any, Floats]:
    """D^-½ (A + loops) D^-½, where an arm's loop weighs as much as its average edge, and the root of D."""
    strength, degree = adjacency.sum(axis=1), np.diff(adjacency.indptr)
    loops = np.where(strength > 0, strength / np.maximum(degree, 1), 1)
    root = np.sqrt(strength + loops)
    walk = (adjacency + sparse.diags_array(loops)).tocsr()
    walk.data /= root[walk.indices] * np.repeat(root, np.diff(walk.indptr))
    return walk.astype(np.float32), root


def _likeness(points: Floats) -> float:
    sample = points[:: 1 + len(points) // 300]
    return float(np.mean((sample @ sample.T) ** 2))


def _spread_probes(walk: Any, root: Floats, n_probes: int, steps: tuple[int, ...]) -> list[Floats]:
    """Coordinates whose inner products are the heat kernel, scaled to 1 on its diagonal, after some steps."""
    n_arms = len(root)
    if n_arms <= n_probes:
        heat = np.eye(n_arms, dtype=np.float32)
    else:
        heat = np.random.default_rng(0).standard_normal((n_arms, n_probes), np.float32)
    # Heat ends up level. That part says nothing, and would drown the rest.
    level = (root / np.linalg.norm(root)).astype(np.float32)
    lazy = (0.75 * walk + 0.25 * sparse.eye_array(n_arms, dtype=np.float32)).tocsr()
    heat[np.diff(walk.indptr) == 1] = 0
    found = []
    for step in range(1, steps[-1] + 1):
        heat = lazy @ heat
        if step % 4 == 0 or step in steps:
            heat -= np.outer(level, level @ heat)
            heat /= np.abs(heat).max() or 1
        if step in steps:
            found.append(_unit_rows(heat))
            if _likeness(found[-1]) > 4 * _MIXED:
                break
    return found


def _coarsened(adjacency: Adjacency) -> tuple[Adjacency, Ints]:
    """The graph of the regions round random centres, or whole components, and each arm's region."""
    n_arms = adjacency.shape[0]
    centres = np.random.default_rng(0).choice(n_arms, n_arms // _MERGED, replace=False)
    lengths = sparse.csr_array((1 / adjacency.data, adjacency.indices, adjacency.indptr), adjacency.shape)
    nearest = csgraph.dijkstra(lengths, indices=centres, min_only=True, return_predecessors=True)[2]
    if (nearest < 0).any():
        component = csgraph.connected_components(adjacency, connection="strong")[1]
        nearest = np.where(nearest < 0, n_arms + component, nearest)
    region = np.unique(nearest, return_inverse=True)[1].astype(np.int32)
    rows, cols = np.repeat(region, np.diff(adjacency.indptr)), region[adjacency.indices]
    between, size = rows != cols, int(region.max()) + 1
    coarse = sparse.csr_array((adjacency.data[between], (rows[between], cols[between])), (size, size))
    # Regions of a well-mixed graph touch very many others, so each keeps about its strongest few.
    strength = np.repeat(coarse.sum(axis=1), np.diff(coarse.indptr))
    chance = np.random.default_rng(0).random(coarse.nnz)
    coarse.data[chance * strength > _STRONGEST_KEPT * coarse.data] = 0
    coarse.eliminate_zeros()
    return coarse.maximum(coarse.T).tocsr(), region


def _rescaled(adjacency: Adjacency) -> Adjacency:
    weights = np.maximum(adjacency.data / adjacency.data.max(initial=0), 1e-12)
    return sparse.csr_array((weights, adjacency.indices, adjacency.indptr), adjacency.shape)


def heat_terms(source: str, share: float, adjacency: Adjacency) -> list[Term]:
    """The nearest reach is exact and sparse. Wider ones use random probes, on merged arms if need be."""
    terms: list[Term] = []
    region: Ints | None = None
    steps = _STEPS
    adjacency = _rescaled(adjacency)
    while adjacency.nnz:
        walk, root = _with_loops(adjacency)
        if steps == _STEPS:
            terms.append(
                Linear(source, share * (1 if region is None else _WIDE_SHARE), _unit_rows(walk), region)
            )
        n_probes = min(_MOST_PROBES, _STEP_WORK // walk.nnz)
        if n_probes >= min(_FEWEST_PROBES, len(root)):
            spread = _spread_probes(walk, root, n_probes, steps)
            terms += [Linear(source, share * _WIDE_SHARE, points, region) for points in spread]
            if _likeness(spread[-1]) > _MIXED:
                break
            steps = _STEPS[1:]
        if len(root) < 4 * _MERGED:
            break
        adjacency, merged = _coarsened(adjacency)
        region = merged if region is None else merged[region]
        if adjacency.shape[0] > len(root) / 2:
            break
    return terms


def degree_features(adjacency: Adjacency) -> Features:
    """How well joined an arm is, and its neighbours, and theirs."""
    adjacency = _rescaled(adjacency)
    degree, strength = np.diff(adjacency.indptr), adjacency.sum(axis=1)

    def around(values: Floats) -> Floats:
        return np.asarray(adjacency @ values / np.where(degree, strength, 1))

    def extreme(which: np.ufunc, values: Floats) -> Floats:
        found, joined = np.zeros(len(values)), np.flatnonzero(degree)
        found[joined] = which.reduceat(values[adjacency.indices], adjacency.indptr[joined])
        return found

    own = np.log1p(degree)
    columns = [own, around(own), around(around(own)), np.log1p(adjacency @ (1 / np.maximum(strength, 1e-12)))]
    # An average hides a single hub, or a single leaf, among the neighbours.
    columns += [extreme(np.maximum, own), extreme(np.minimum, own)]
    if np.ptp(adjacency.data) > 0:
        columns.append(np.log1p(strength / adjacency.data.mean()))
    varied = [column for column in columns if np.ptp(column) > 1e-6]
    numbers = np.column_stack(varied).astype(np.float32) if varied else None
    return Features(numbers=numbers)
