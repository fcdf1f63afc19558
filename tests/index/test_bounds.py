"""The index's bounds are never below the exact values, by whichever route they were found."""

from dataclasses import replace

import numpy as np
import pytest
from index import awkward_graphs as graphs

from bestarm.graph.edges import undirected
from bestarm.graph.exact import elimination
from bestarm.graph.index import build, build_cover, islands, resistance, sketch, solver
from bestarm.graph.index.paths import centre_distances
from bestarm.graph.index.rows import Groups, Rows, rounded_down

ROUTES = {
    "usual": {},
    "small blocks on disk": {
        (build, "BLOCK_ENTRIES"): 100,
        (build, "SPILL_FROM"): 0,
        (build, "_CACHED_ARMS"): 0,
        (islands, "PASS_ENTRIES"): 150,
    },
    "sketches": {(resistance, "_DENSE_RATIO"): 0, (sketch, "MOST_DRAWS"): 64},
    "cores": {(elimination, "SMALLEST"): 4, (elimination, "_ARMS_PER_EDGE"): 2},
    "flows": {(resistance, "_DENSE_RATIO"): 0, (resistance, "MOST_SKETCHED"): 0},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    for (module, name), value in ROUTES[request.param].items():
        monkeypatch.setattr(module, name, value)


def check_shape(cover, n_arms):
    cells, groups = cover.cells, cover.groups
    cell = cells.holding(np.arange(n_arms))
    assert (cells.size > 0).all() and (np.bincount(cell) == cells.size).all()
    assert (cell[cells.member(np.arange(len(cells)), cells.size - 1)] == np.arange(len(cells))).all()
    assert np.isfinite(cover.radius).all()
    for group in range(cover.n_groups):
        levels, members = np.nonzero(groups == group)
        assert len(set(levels)) == 1 and cells.size[members].sum() > 1
        assert cover.pooled is None or cover.pooled[levels, members].any()
        if levels[0]:
            (parent,) = set(groups[levels[0] - 1, members])
            assert parent >= 0


def least_ratio(cover, exact, metric, rng):
    """The least of bound over truth, among radii, distances between arms, and biases under random pulls."""
    cell = cover.cells.holding(np.arange(len(exact)))
    apart = exact if metric == "path" else np.sqrt(exact)
    pairs = np.stack([cover.distance(own, cell) for own in cell])
    assert np.isinf(pairs[np.isinf(apart)]).all()
    joined = np.isfinite(apart) & ~np.eye(len(exact), dtype=bool)
    ratios = [(pairs[joined] / apart[joined]).min(initial=np.inf)]
    for level, groups in enumerate(cover.groups[:, cell]):
        pulls = rng.integers(1, 9, len(cell)) ** 3 * (rng.random(len(cell)) < rng.choice([0.05, 1]))
        bias = cover.new_bias()(level, cell[pulls > 0], pulls[pulls > 0].astype(float))[cell]
        for group in np.unique(groups[groups >= 0]):
            arms = np.flatnonzero(groups == group)
            block, radius = np.ix_(arms, arms), cover.radius[level, cell[arms]]
            ratios.append(
                ((radius + 1e-150) / np.maximum(apart[block] * ~np.eye(len(arms), dtype=bool), 1e-150))
                .min(axis=1)
                .max()
            )
            if pulls[arms].any():
                shares = pulls[arms] / pulls[arms].sum()
                truth = exact[block] @ shares
                truth = truth if metric == "path" else np.sqrt(np.maximum(truth - shares @ truth / 2, 0))
                ratios.append((bias[arms][truth > 0] / truth[truth > 0]).min(initial=np.inf))
    return min(ratios)


@pytest.mark.parametrize("metric", ["path", "resistance"])
def test_bounds_hold_on_awkward_graphs(route, metric):
    caught = 0
    for seed in range(40):
        adjacency, rng = graphs.awkward(seed), np.random.default_rng(seed)
        exact = graphs.path_lengths(adjacency) if metric == "path" else graphs.resistances(adjacency)
        cover = build_cover(adjacency, metric)
        check_shape(cover, len(exact))
        assert least_ratio(cover, exact, metric, rng) >= 1, seed
        caught += least_ratio(replace(cover, radius=0.9 * cover.radius), exact, metric, rng) < 1
    assert caught >= 15


@pytest.mark.parametrize("spread", [4, 9, 30, 100])
def test_bounds_hold_under_wild_weights(route, spread):
    for seed in (0, 1, 3, 35):
        adjacency, rng = graphs.awkward(seed, largest=6, spread=spread), np.random.default_rng(seed)
        exact = {"path": graphs.path_lengths, "resistance": graphs.resistances_by_elimination}
        for metric, pairs in exact.items():
            cover = build_cover(adjacency, metric)
            check_shape(cover, adjacency.shape[0])
            assert least_ratio(cover, pairs(adjacency), metric, rng) >= 1, seed


@pytest.mark.parametrize("spread", [0, 1.3])
def test_bounds_hold_on_random_graphs_with_uneven_weights(route, spread):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        adjacency, _ = graphs.joined(
            [rng.integers(40, size=(rng.integers(40, 160), 2))], 40, rng, spread=spread
        )
        cover = build_cover(adjacency, "resistance")
        assert least_ratio(cover, graphs.resistances(adjacency), "resistance", rng) >= 1, seed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weight", [5e-324, 1e-306, 1e-44, 2e-38, 3e38, 1e308])
@pytest.mark.parametrize("share", [0.1, 0.7, 1])
def test_weights_at_the_ends_of_floating_point_give_finite_radii(weight, share):
    rng = np.random.default_rng(0)
    edges = graphs.hubs(200, rng)
    adjacency = undirected(200, *edges.T, np.where(rng.random(len(edges)) < share, weight, 1))
    for metric in ("path", "resistance"):
        check_shape(build_cover(adjacency, metric), 200)


def outwards(adjacency):
    groups = Groups.of(Rows.of(adjacency), np.zeros(adjacency.shape[0], np.int32))
    order = np.argsort(centre_distances(groups, groups.rows.degrees())).astype(np.int32)
    return groups.rows.reordered(order, groups.label), graphs.resistances(adjacency)[order[0], order]


@pytest.mark.parametrize("shape", [graphs.grid, graphs.hubs, graphs.cycle])
def test_a_sketch_fails_at_about_its_stated_rate(shape, monkeypatch):
    rng = np.random.default_rng(0)
    rows, exact = outwards(graphs.joined([shape(100, rng)], 100, rng, spread=0.5)[0])

    def rate():
        bounds = np.stack([sketch.sketch(rows, 0, 0.1, [seed]) for seed in range(100)])
        return (bounds < exact * (1 - 1e-9))[:, 1:].mean()

    assert 0.02 < rate() < 0.115
    monkeypatch.setattr(sketch, "least_mean_square", lambda draws, failure: 1.0)
    assert rate() > 0.25


def test_a_sketch_counts_the_error_of_a_solver_that_stops_early(monkeypatch):
    rng = np.random.default_rng(0)
    rows, exact = outwards(graphs.joined([graphs.grid(400, rng)], 400, rng)[0])
    close = sketch.sketch(rows, 1e6, 1e-9, [0])
    monkeypatch.setattr(sketch, "_TOLERANCE", 0.3)
    rough = sketch.sketch(rows, 1e6, 1e-9, [0])
    assert (exact <= close).all() and (close[1:] < rough[1:]).all()


@pytest.mark.parametrize("is_single", [False, True])
@pytest.mark.parametrize("most_steps", [2, 500])
def test_the_solver_matches_a_dense_one_and_never_understates_its_error(is_single, most_steps):
    rng = np.random.default_rng(0)
    rows, _ = outwards(graphs.joined([graphs.hubs(300, rng)], 300, rng, spread=0.5)[0])
    solving, edges = solver.Solver(rows, 1e-6), rows.matrix(float).toarray()
    if not is_single:
        solving.use_double_precision()
    currents = solving.random_currents(rng)
    solution = solving.solve(currents, most_steps)
    grounded = (np.diag(edges.sum(axis=1)) - edges)[1:, 1:]
    missed = solution.potentials[1:] - np.linalg.solve(grounded, currents[1:])
    assert solving.is_single == is_single and (solution.error <= 1e-6) == (most_steps == 500)
    assert np.sum(missed * (grounded @ missed)) <= solution.error
    assert np.allclose(solution.squares[1:], ((edges @ solution.potentials) ** 2).sum(axis=1)[1:])


def test_a_sketch_turns_to_double_precision_where_single_stalls(monkeypatch):
    rng = np.random.default_rng(0)
    rows, exact = outwards(graphs.joined([graphs.grid(400, rng)], 400, rng)[0])
    monkeypatch.setattr(sketch, "_TOLERANCE", 1e-16)
    assert solver.Solver(rows, 0).is_single and (exact <= sketch.sketch(rows, 1e4, 1e-9, [0])).all()


def test_resistances_are_tight_on_a_graph_of_hubs():
    rng = np.random.default_rng(0)
    adjacency, _ = graphs.joined([graphs.hubs(1200, rng)], 1200, rng)
    cover, exact = build_cover(adjacency, "resistance"), graphs.resistances(adjacency)
    cell = cover.cells.holding(np.arange(1200))
    ratios = np.concatenate(
        [cover.distance(cell[arm], cell[50:]) ** 2 / exact[arm, 50:] for arm in range(50)]
    )
    assert ratios.min() >= 1 and np.median(ratios) < 1.3
    assert 8 <= cover.cells.size[cover.pooled[0]].sum() < 200


def test_weights_are_never_rounded_up():
    weights = np.append(10 ** np.random.default_rng(0).uniform(-60, 60, 1000), 1.0)
    narrow = rounded_down(weights)
    assert (narrow <= weights).all() and (narrow >= 0).all() and narrow[-1] == 1
