from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bestarm import Graph
from bestarm.graph.features import joining
from bestarm.model import Model, diffusion, field, nested
from bestarm.model import feature_terms as feature_terms_module
from bestarm.model import model as model_module
from bestarm.model.candidates import group_mates, random_arms
from bestarm.model.feature_terms import feature_terms
from bestarm.model.kernel import LEVEL, Evidence, Kernel
from bestarm.model.scale import Scale
from bestarm.model.terms import SameGroup


def fit(graphs, arms, values, noise=0.0):
    model = Model(graphs if isinstance(graphs, list) else [graphs], noise=noise, seed=0)
    return model.fit(arms, np.ones(len(arms), int), values, np.zeros(len(arms)))


def grid(side):
    places = np.arange(side**2).reshape(side, side)
    sides = ((places[1:], places[:-1]), (places[:, 1:], places[:, :-1]))
    return Graph.from_edges(np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in sides]))


def proteins(length, size):
    rng = np.random.default_rng(0)
    letters = np.tile(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), length), (size, 1))
    for _ in range(3):
        letters[np.arange(size), rng.integers(length, size=size)] = rng.choice(list("ACDEFGHIKLMNPQ"), size)
    return Graph.from_sequences(sorted({"".join(row) for row in letters}))


@pytest.fixture(scope="module", params=["vectors", "full grid", "long proteins", "fingerprints", "edges"])
def terms(request):
    """Terms over at least 200 arms."""
    rng = np.random.default_rng(0)
    if request.param == "edges":
        groups = SameGroup("groups", 1.0, lambda arms: arms % 7 - 1)
        return [*diffusion.heat_terms("edges", 1.0, grid(15).adjacency), groups]
    graph = {
        "vectors": lambda: Graph.from_features(rng.normal(size=(200, 3))),
        "full grid": lambda: Graph.from_sequences(["".join(word) for word in product("ACDEFL", repeat=3)]),
        "long proteins": lambda: proteins(30, 220),
        "fingerprints": lambda: Graph.from_features(rng.random((200, 128)) < 0.2),
    }[request.param]()
    return feature_terms("features", graph.features)


def some_kernel(terms):
    rng = np.random.default_rng(1)
    return Kernel([(term, 0.5, rng.normal(size=len(term.spread)) / 3) for term in terms], own=0.2)


def dense_posterior(prior, arms, values, noise):
    solved = np.linalg.solve(prior[np.ix_(arms, arms)] + np.diag(noise), prior[arms])
    return values @ solved, prior - prior[:, arms] @ solved


def test_the_gradient_of_the_evidence_agrees_with_differences(terms):
    rng = np.random.default_rng(0)
    evidence = Evidence(terms, np.arange(40), rng.normal(size=40), np.full(40, 0.1))
    point = rng.normal(size=len(evidence.spread)) / 3
    for way in rng.normal(size=(4, len(point))) / len(point) ** 0.5:
        difference = (evidence(point + 0.02 * way)[0] - evidence(point - 0.02 * way)[0]) / 0.04
        assert evidence(point)[1] @ way == pytest.approx(difference, rel=0.02, abs=0.02)


def test_the_field_agrees_with_a_dense_solve(terms):
    rng, everything, kernel = np.random.default_rng(0), np.arange(200), some_kernel(terms)
    arms, values, noise = rng.choice(200, 60, replace=False), rng.normal(size=60), rng.random(60)
    prior = kernel.against(everything)(everything).astype(float)
    mean, covariance = dense_posterior(prior, arms, values, noise + kernel.own)
    found = field.Field(kernel, arms, values, noise)
    n_arms = next((term._matrix.shape[0] for term in terms if hasattr(term, "_matrix")), 200)
    assert np.allclose(found.mean(everything), mean, atol=1e-3)
    assert np.allclose(found.sweep(n_arms, 10**9)[:200], mean, atol=1e-3)
    assert np.allclose(found.variance(everything), covariance.diagonal(), atol=1e-3)
    assert np.allclose(found.joint(everything)[1](everything[:9]), covariance[:9], atol=1e-3)


def test_left_out_predictions_agree_with_refits(terms):
    rng, kernel = np.random.default_rng(0), some_kernel(terms)
    data = np.arange(30), rng.normal(size=30), rng.random(30)
    found, others = field.Field(kernel, *data).left_out(), field.Field(kernel, *(part[1:] for part in data))
    mean, variance = (
        others.mean(np.array([0]))[0],
        others.variance(np.array([0]))[0] + kernel.own + data[2][0],
    )
    assert found.predicted[0] == pytest.approx(mean, abs=1e-3)
    assert found.error[0] == pytest.approx((data[1][0] - mean) / variance**0.5, abs=1e-3)


def test_a_basis_and_a_cheap_sweep_come_close_to_the_exact_field(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 2))
    kernel = some_kernel(feature_terms("features", Graph.from_features(points).features))
    data = np.arange(900), np.sin(2 * points[:900, 0]) + rng.normal(0, 0.4, 900), np.zeros(900)
    rest, exact = np.arange(900, 1500), field.Field(kernel, *data)
    assert np.abs(exact.sweep(1500, 1)[rest] - exact.mean(rest)).mean() < 0.02
    monkeypatch.setattr(field, "MAX_EXACT", 300)
    monkeypatch.setattr(field, "BASIS", 300)
    rough = field.Field(kernel, *data)
    assert np.abs(rough.mean(rest) - exact.mean(rest)).mean() < 0.05
    assert 1 <= np.median(rough.variance(rest) / exact.variance(rest)) < 4


def test_nested_groups_agree_with_a_dense_solve():
    rng, everything = np.random.default_rng(0), np.arange(80)
    cover = Graph.from_groups([rng.integers(9, size=80), rng.integers(4, size=80)]).structure.nested_cover(
        [1, 1]
    )
    steps, path = np.array([0.7, 0.3, 0.1]), nested.paths(cover, everything)
    prior = LEVEL + sum(
        step * (level[:, None] == level) for step, level in zip(steps, path[1:], strict=False)
    )
    arms, values, noise = rng.choice(80, 25, replace=False), rng.normal(size=25), rng.random(25)
    mean, covariance = dense_posterior(prior, arms, values, noise + steps[-1])
    found = nested.Nested(cover, steps, arms, values, noise)
    assert np.allclose(found.mean(everything), mean)
    assert np.allclose(found.joint(everything)[1](everything), covariance, atol=1e-6)
    gram = prior[np.ix_(arms, arms)] + np.diag(noise + steps[-1])
    loss = (values @ np.linalg.solve(gram, values) + np.linalg.slogdet(gram)[1]) / 2
    assert nested._Tree.of(path[:, arms]).upward(steps, values, noise)[1] == pytest.approx(loss)


def test_probes_approximate_the_exact_heat_kernel():
    walk, root = diffusion._with_loops(grid(20).adjacency)
    rough, exact = (diffusion._spread_probes(walk, root, probes, (8,))[0] for probes in (256, 400))
    assert np.abs(rough @ rough.T - exact @ exact.T).mean() < 0.06
    assert exact[210] @ exact[211] > 0.8 > 0.1 > exact[210] @ exact[219]


@pytest.mark.parametrize("way", ["probes", "merged arms", "groups"])
def test_a_smooth_reward_is_predicted_at_every_size_of_graph(monkeypatch, way):
    if way == "merged arms":
        monkeypatch.setattr(diffusion, "_STEP_WORK", 50_000)
    if way == "groups":
        monkeypatch.setattr(model_module, "MAX_SCORED_ARMS", 100)
    means, arms = np.sin(np.arange(900) // 30 / 8) + np.arange(900) % 30 / 30, np.arange(0, 900, 7)
    posterior = fit(grid(30), arms, means[arms])
    assert np.corrcoef(posterior.predict(np.arange(900))[0], means)[0, 1] > (0.6 if way == "groups" else 0.95)
    assert (posterior.covers is not None) == (way == "groups")
    assert means[posterior.best(20)].mean() > np.quantile(means, 0.8)


def test_intervals_cover_nine_in_ten_and_halved_ones_do_not():
    inside, halved = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(500, 3))
        means = np.sin(2 * points[:, 0]) + points[:, 1] + rng.normal(0, 0.3, 500)
        estimate, low, high = fit(Graph.from_features(points), np.arange(100), means[:100]).predict(
            np.arange(100, 500)
        )
        inside.append((low <= means[100:]) & (means[100:] <= high))
        halved.append(((low + estimate) / 2 <= means[100:]) & (means[100:] <= (high + estimate) / 2))
    assert np.mean(halved) < 0.85 < np.mean(inside) < 0.95


def test_intervals_of_noisy_arms_cover_their_means():
    rng = np.random.default_rng(0)
    labels = rng.integers(100, size=2000)
    means, counts = rng.normal(size=100)[labels] + rng.normal(0, 0.5, 2000), rng.integers(1, 9, 1500)
    seen, squares = means[:1500] + rng.normal(size=1500) / counts**0.5, rng.gamma((counts - 1) / 2, 2)
    posterior = Model([Graph.from_groups(labels)], noise=None, seed=0).fit(
        np.arange(1500), counts, seen, squares
    )
    _, low, high = posterior.predict(np.arange(2000))
    assert posterior.pull_noise == pytest.approx(1, rel=0.1)
    assert 0.86 < np.mean((low <= means) & (means <= high)) < 0.94


def test_a_useless_graph_is_ignored_beside_a_useful_one():
    rng = np.random.default_rng(0)
    labels, arms = rng.integers(20, size=400), np.arange(0, 400, 3)
    means = rng.normal(size=20)[labels] + rng.normal(0, 0.2, 400)
    graphs = [grid(20), Graph.from_groups(labels), Graph.from_features(rng.normal(size=(400, 4)))]
    assert fit(graphs, arms, means[arms]).weights()["groups of graph 1"] > 0.85
    assert fit(graphs, arms, rng.normal(size=len(arms))).weights()["groups of graph 1"] < 0.1


def test_a_graph_with_features_is_modelled_without_its_edges(monkeypatch):
    monkeypatch.setattr(joining, "edges_of", lambda *_: pytest.fail("The edges were built."))
    points = np.random.default_rng(0).normal(size=(100, 3))
    assert set(fit(Graph.from_features(points), np.arange(30), points[:30, 0]).weights()) == {
        "features",
        "unexplained",
    }


def test_degree_features_hold_the_greatest_and_least_degree_among_neighbours():
    graph = Graph.from_edges([(1, 2), (1, 3), (1, 4), (4, 5)], ids=np.arange(7))
    extremes = np.expm1(diffusion.degree_features(graph.adjacency).numbers[:, -2:])
    assert np.allclose(extremes, [[0, 0], [2, 1], [3, 3], [3, 3], [3, 1], [2, 2], [0, 0]])


def test_useless_columns_cost_little():
    points = np.random.default_rng(0).normal(size=(400, 12))
    means = np.sin(2 * points[:, 0])
    estimate = fit(Graph.from_features(points), np.arange(100), means[:100]).predict(np.arange(100, 400))[0]
    assert np.corrcoef(estimate, means[100:])[0, 1] > 0.95


@pytest.mark.parametrize("outlier", [1e12, -1e12])
def test_one_huge_outlier_spoils_no_other_estimate(outlier):
    points = np.random.default_rng(0).normal(size=(300, 2))
    values = np.append(outlier, points[1:100, 0])
    estimate = fit(Graph.from_features(points), np.arange(100), values).predict(np.arange(300))[0]
    assert estimate[0] == outlier
    assert np.median(np.abs(estimate[100:] - points[100:, 0])) < 0.25


def test_a_fit_does_not_depend_on_earlier_fits():
    graph, values = grid(12), np.random.default_rng(0).normal(size=100)
    model = Model([graph], noise=0, seed=0)
    for size in (0, 1, 97, 98, 99):
        used = model.fit(np.arange(size), np.ones(size, int), values[:size], np.zeros(size))
    fresh = fit(grid(12), np.arange(99), values[:99])
    assert np.array_equal(used.predict(np.arange(144)), fresh.predict(np.arange(144)))


def test_best_lists_the_highest_estimates_but_not_the_arms_left_out():
    graph, arms = grid(12), np.arange(0, 144, 5)
    posterior = fit(graph, arms, np.sin(arms / 20), noise=0.1)
    estimate = posterior.predict(np.arange(144))[0]
    order = np.argsort(-estimate)
    assert np.allclose(estimate[posterior.best(10, order[:3])], estimate[order[3:13]], atol=1e-5)
    assert posterior.best_pulled(1)[0] == arms[estimate[arms].argmax()]
    assert sorted(posterior.best(500)) == list(range(144))


def test_awkward_graphs_give_finite_estimates():
    star = sparse.coo_array((np.logspace(-200, 200, 40), (np.zeros(40, int), np.arange(1, 41))), (900, 900))
    pairs = Graph.from_edges(np.arange(900).reshape(-1, 2))
    for graph in (Graph.from_scipy(star), pairs, Graph.from_scipy(np.zeros((900, 900)))):
        assert np.isfinite(fit(graph, np.arange(30), np.arange(30.0)).predict(np.arange(900))).all()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=300), st.sampled_from([0.0, 1.0]))
def test_the_scale_keeps_order_and_stays_finite(rewards, noise):
    rewards = np.sort(rewards)
    scale = Scale(rewards, noise)
    values = scale.forward(rewards)
    assert np.isfinite(values).all() and (np.diff(values) >= -1e-9).all()
    assert np.isfinite(scale.backward(np.linspace(-9, 9, 19))).all()


def test_candidates_come_from_where_they_should():
    rng = np.random.default_rng(0)
    assert sorted(random_arms(10, 99, np.array([0, 3, 4, 9]), rng)) == [1, 2, 5, 6, 7, 8]
    labels = rng.integers(50, size=1000)
    mates = group_mates(Graph.from_groups(labels).structure.cover("path"), np.array([5, 6]), 500, rng)
    assert sorted(mates) == np.flatnonzero(np.isin(labels, labels[[5, 6]])).tolist()


def test_category_axes_agree_with_a_table_for_each_column(monkeypatch):
    monkeypatch.setattr(feature_terms_module, "slices", lambda *_: [slice(0, 30), slice(30, None)])
    rng, residues = np.random.default_rng(0), np.array([True, False, True, False])
    codes = rng.integers([20, 3, 20, 5], size=(100, 4))
    codes[:70, 2:] = 4
    tables = [
        feature_terms_module._category_table(*kind)[0] for kind in zip([20, 3, 20, 5], residues, strict=True)
    ]
    plain = np.hstack([table.toarray()[column] for table, column in zip(tables, codes.T, strict=True)])
    found = feature_terms_module._category_axes(codes, residues).points.toarray()
    assert np.allclose(found - found[0], plain - plain[0], atol=1e-6)
    assert not found[:70, -31:].any()
