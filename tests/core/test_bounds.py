"""The fast paths against plain, dense ones."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.sparse import csgraph
from scipy.stats import norm

from bestarm import Graph, Study
from bestarm.observations.ledger import unbroken_prefix
from bestarm.rules.contest import contest
from bestarm.rules.levels import tree_shares
from bestarm.rules.widths import gaussian_radius, unit_lower_bound

quick = settings(max_examples=40, deadline=None, derandomize=True)


def awkward_graph(seed):
    rng = np.random.default_rng(seed)
    makers = (
        nx.complete_graph,
        nx.path_graph,
        nx.star_graph,
        nx.empty_graph,
        lambda n: nx.barbell_graph(n + 2, 2),
        lambda n: nx.gnp_random_graph(2 * n, 0.2, seed=seed),
    )
    network = nx.disjoint_union_all(makers[rng.integers(6)](int(rng.integers(2, 30))) for _ in range(3))
    network.add_edge(0, 1)
    for edge in network.edges:
        network.edges[edge]["weight"] = 10 ** rng.uniform(-2, 2) if seed % 2 else 1.0
    order = rng.permutation(len(network))
    return Graph.from_scipy(nx.to_scipy_sparse_array(network)[order][:, order])


def dense_distances(graph):
    adjacency = graph.adjacency.toarray()
    inverse = np.linalg.pinv(np.diag(adjacency.sum(axis=1)) - adjacency, rtol=1e-12, hermitian=True)
    paths = csgraph.shortest_path(graph.adjacency.power(-1.0))
    resistance = np.add.outer(inverse.diagonal(), inverse.diagonal()) - 2 * inverse
    return inverse, np.where(np.isinf(paths), np.inf, np.sqrt(np.abs(resistance))), paths


@quick
@given(st.integers(0, 10**6), st.sampled_from(["resistance", "path"]))
def test_exact_bias_and_distance_match_dense_algebra(seed, metric):
    graph, rng = awkward_graph(seed), np.random.default_rng(seed)
    inverse, root_resistance, paths = dense_distances(graph)
    cover, arms = graph.structure.cover(metric), np.arange(graph.n_arms)
    cells, bias = cover.cells.holding(arms), cover.new_bias()
    expected = root_resistance if metric == "resistance" else paths
    for arm in arms[:5]:
        others = arms != arm
        np.testing.assert_allclose(
            cover.distance(cells[arm], cells)[others], expected[arm][others], rtol=1e-4
        )
    for _ in range(2):
        pulls = rng.integers(0, 4, len(arms)) * rng.integers(0, 2, len(arms)).astype(float)
        for level, groups in enumerate(cover.groups[:, cells]):
            found = bias(level, cells, pulls)[cells]
            for arm in np.flatnonzero(groups >= 0):
                inside = groups == groups[arm]
                assert expected[arm][inside].max() <= 2 * cover.radius[level, cells[arm]] * (1 + 1e-6)
                if pulls[inside].any():
                    weights = pulls * inside / pulls[inside].sum()
                    contrast = (arms == arm) - weights
                    true = np.sqrt(abs(contrast @ inverse @ contrast))
                    true = true if metric == "resistance" else paths[arm][inside] @ weights[inside]
                    assert true * (1 - 1e-7) <= found[arm] <= true * 1.001 + 1e-4


@pytest.mark.parametrize("weak", [1e-5, 1e-9, 1e-14, 1e-200])
def test_extreme_weights_never_shrink_a_resistance(weak):
    weights = np.r_[np.ones(19), weak, np.ones(19), 1 / weak]
    cover = Graph.from_edges([(i, i + 1) for i in range(40)], weights).structure.cover("resistance")
    cells = cover.cells.holding(np.arange(41))
    for arm in (0, 39):
        true = [np.sum(1 / weights[min(arm, other) : max(arm, other)]) for other in range(41)]
        assert (cover.distance(cells[arm], cells) >= np.sqrt(true)).all()


@quick
@given(st.integers(0, 10**6))
def test_shares_of_delta_add_up(seed):
    graph = awkward_graph(seed)
    cover = graph.structure.cover("resistance")
    groups, arms = tree_shares(cover)
    first = np.unique(cover.groups, return_index=True)[1]
    assert groups.ravel()[first].sum() + arms @ cover.cells.size <= 1 + 1e-12

    study = Study([graph, graph], "maximize", noise=1, smoothness=[1, None], max_step=[None, 1], top_k=2)
    layers = study._state.director.pooled.layers
    grouped, first = layers.groups >= 0, np.unique(layers.groups, return_index=True)[1]
    lower = (np.exp(-layers.levels.joint_of_groups) * grouped).ravel()[first].sum()
    lower += np.exp(-layers.levels.joint_of_slots(layers.cells.holding(np.arange(graph.n_arms)))).sum()
    upper = (np.exp(-layers.levels.upper_of_groups) * grouped).sum(axis=0) + np.exp(
        -layers.levels.upper_of_arms
    )
    assert 0.02 < lower <= 0.025
    assert (2 * upper <= 0.025).all()


@pytest.mark.parametrize("level", [0.7, 3.0, 9.3, 40.0])
@pytest.mark.parametrize("count", [1, 2, 7, 300, 12_345, 10**9])
def test_tabled_radius_is_just_above_the_normal_mixture(count, level):
    prior = np.array([0.25, 4, 64, 1024])

    def excess(radius):
        z = radius * count / np.sqrt(count + prior)
        terms = z**2 / 2 + norm.logcdf(z) + np.log(4 * prior / (count + prior)) / 2
        return np.logaddexp.reduce(terms) - np.log(4) - level

    exact = brentq(excess, 0, 100)
    assert (
        exact <= gaussian_radius(np.array([float(count)]), level)[0] <= exact * (1.1 if level < 1 else 1.03)
    )


@pytest.mark.parametrize("kind", ["normal", "rare clicks", "drifting clicks", "middling ratings"])
def test_bounds_hold_at_all_times_at_once(kind):
    rng, alpha, counts = np.random.default_rng(0), 0.2, np.arange(1.0, 601)
    crossed = crossed_when_halved = 0
    for _ in range(200):
        means = {"rare clicks": 0.03, "drifting clicks": rng.random(600)}.get(kind, 0.5) * np.ones(600)
        if kind == "normal":
            values = means + rng.standard_normal(600)
        else:
            values = 1.0 * (rng.random(600) < means) if "clicks" in kind else rng.uniform(0.3, 0.7, 600)
        average, levels = np.cumsum(values) / counts, np.full(600, -np.log(alpha))
        variances = np.cumsum(values**2) / counts - average**2
        if kind == "normal":
            radius = gaussian_radius(counts, levels)
        else:
            radius = average - unit_lower_bound(counts, average, variances, levels)
        error = average - np.cumsum(means) / counts
        crossed += (error > radius).any()
        crossed_when_halved += (error > radius / 8).any()
    assert crossed <= alpha * 200 < crossed_when_halved


def test_range_bound_adapts_to_a_small_variance_in_mid_range():
    counts, means, levels = np.array([5000.0]), np.array([0.5]), np.array([5.0])
    narrow, wide = (0.5 - unit_lower_bound(counts, means, np.array([v]), levels) for v in (0.005, 0.25))
    assert narrow < wide / 2


@settings(quick, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=15))
def test_unbroken_prefix_matches_a_plain_search(rows):
    pool, state, reach = map(np.array, zip(*rows, strict=True))
    tickets, unresolved = np.arange(len(rows)) + 7, state == 0
    spans = np.array([tickets[i:][pool[i:] == pool[i]][: reach[i] + 1][-1] for i in range(len(rows))])
    expected = []
    for members in (np.flatnonzero(pool == number) for number in range(3)):
        whole = [
            end
            for end in range(1, len(members) + 1)
            if not unresolved[members[:end]].any() and spans[members[:end]].max() <= tickets[members[end - 1]]
        ]
        expected += members[: max(whole, default=0)].tolist()
    assert unbroken_prefix(pool, tickets, spans.astype(np.int32), unresolved).tolist() == sorted(expected)


@quick
@given(st.integers(0, 10**6))
def test_proved_gap_matches_the_rule_applied_arm_by_arm(seed):
    graph, rng = awkward_graph(seed), np.random.default_rng(seed)
    inverse, apart, _ = dense_distances(graph)
    n, epsilon = graph.n_arms, 0.2
    arms = np.concatenate([rng.permutation(n)[: n - 2], rng.integers(n, size=300)])
    values = rng.standard_normal(n)[arms] / 3 + rng.standard_normal(len(arms))
    study = Study(graph, "maximize", noise=1, smoothness=epsilon, check_assumptions=False)
    study.tell(arms, values)
    result, layers = study.result(), study._state.director.pooled.layers
    cells = layers.cells.holding(np.arange(n))
    upper, lower = np.full(n, np.inf), np.full(n, -np.inf)
    for arm, cell in enumerate(cells):
        pools = [
            (np.arange(n) == arm, layers.levels.upper_of_arms[cell], layers.levels.joint_of_slots(cells)[arm])
        ]
        for row in np.flatnonzero(layers.groups[:, cell] >= 0):
            inside = layers.groups[row, cells] == layers.groups[row, cell]
            pools.append(
                (inside, layers.levels.upper_of_groups[row, cell], layers.levels.joint_of_groups[row, cell])
            )
        for inside, upper_level, lower_level in pools:
            if (count := np.array([float(inside[arms].sum())]))[0]:
                contrast = (np.arange(n) == arm) - np.bincount(arms, inside[arms], n) / count
                bias, mean = (
                    epsilon * np.sqrt(abs(contrast @ inverse @ contrast)),
                    values[inside[arms]].mean(),
                )
                upper[arm] = min(upper[arm], mean + bias + gaussian_radius(count, upper_level)[0])
                lower[arm] = max(lower[arm], mean - bias - gaussian_radius(count, lower_level)[0])
    margins = np.minimum(upper - lower[result.best], epsilon * apart[result.best])
    assert result.gap == pytest.approx(np.delete(margins, result.best).max(initial=0), rel=1e-3)


@quick
@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0.0, 0.1, 0.5, 2.0]))
def test_the_contest_of_a_set_matches_all_pairs(seed, k, tolerance):
    graph, rng = awkward_graph(seed), np.random.default_rng(seed)
    arms = np.concatenate([np.arange(graph.n_arms), rng.integers(graph.n_arms, size=200)])
    study = Study(graph, "maximize", noise=0.3, max_step=0.1, check_assumptions=False)
    study.tell(arms, rng.standard_normal(len(arms)))
    study.result()
    standing = study._state.director.pooled.standing
    bounds, answer = standing.bounds, rng.permutation(graph.n_arms)[:k]
    apart = np.array([bounds.distance(cell, bounds.cell) for cell in bounds.cell[answer]])
    margins = np.where(standing.rivals, np.minimum(bounds.upper - bounds.lower[answer, None], apart), 0)
    margins[:, answer] = 0
    found = contest(bounds, answer, standing.rivals, tolerance)
    assert found.gap == max(margins.max(), 0)
    assert np.array_equal(found.live, (margins > tolerance).any(axis=0))
    assert np.array_equal(found.unsafe, (margins > tolerance).any(axis=1))
