import copy
import tracemalloc

import networkx as nx
import numpy as np
import pytest

from bestarm import Graph, gallery
from bestarm.errors import InputError
from bestarm.gallery import Problem, families
from bestarm.linalg.laplacian import components, energy, laplacian, solve

SOCIAL = ["lastfm-229", "github-242", "lastfm", "github"]
SMALL = [name for name in gallery.names() if name not in SOCIAL and not name.startswith("cliques-1000")]


@pytest.mark.parametrize("name", SMALL)
def test_the_stated_assumptions_are_true(name):
    problem = gallery.get(name, seed=3)
    means, settings = problem.means, problem.settings
    if "smoothness" in settings:
        assert energy(problem.graph.adjacency, means) <= settings["smoothness"] ** 2 * (1 + 1e-12)
    if "max_step" in settings:
        edges = problem.graph.adjacency.tocoo()
        assert (np.abs(means[edges.row] - means[edges.col]) * edges.data).max() <= settings["max_step"]
    assert problem.best_mean == means.max()
    assert problem.is_correct(int(means.argmax()))
    assert not problem.is_correct(int(means.argmin()))


@pytest.mark.parametrize(
    ("name", "arms", "edges"),
    [
        ("two-cliques", 100, 2450),
        ("cliques-7", 71, 210),
        ("chain-20", 20, 172),
        ("ba-400", 401, 760),
        ("useless-graph", 400, 760),
        ("star", 101, 90),
        ("wheel", 101, 180),
        ("path", 101, 90),
        ("tree", 101, 90),
    ],
)
def test_sizes(name, arms, edges):
    graph = gallery.get(name).graph
    assert (graph.n_arms, graph.n_edges) == (arms, edges)


def test_shapes_agree_with_networkx():
    for edges, known in [
        (families.wheel(9), nx.wheel_graph(9)),
        (families.star(9), nx.star_graph(8)),
        (families.tree(15), nx.balanced_tree(2, 3)),
        (families.grid(4), nx.grid_2d_graph(4, 4)),
        (families.erdos_renyi(9, 1.0, np.random.default_rng(0)), nx.complete_graph(9)),
    ]:
        assert nx.is_isomorphic(nx.Graph(edges.tolist()), known)


def test_the_seed_fixes_order_and_noise():
    first, again, other = (gallery.get("cliques-10", seed) for seed in (1, 1, 2))
    arms = np.arange(101)
    assert np.array_equal(first.evaluate(arms), [again.evaluate(arm) for arm in range(101)])
    assert not np.array_equal(first.means, other.means)
    assert np.array_equal(np.sort(first.means), np.sort(other.means))


def test_noise_is_as_stated():
    arms = np.zeros(40_000, int)
    loud = gallery.get("chain-20", noise=2.0)
    assert np.std(loud.evaluate(arms)) == pytest.approx(2, rel=0.02)
    assert np.std(loud.replace(noise=5.0).evaluate(arms)) == pytest.approx(2, rel=0.02)
    clicks = gallery.get("clicks", value_range=None, noise=0.5)
    rewards = clicks.evaluate(arms)
    assert set(rewards) == {0, 1}
    assert rewards.mean() == pytest.approx(clicks.means_of(0), abs=0.004)
    assert clicks.evaluate(0) in (0, 1)


def test_the_network_is_a_ring_of_regular_clusters():
    problem = gallery.get("network", n_arms=30_000)
    adjacency = problem.graph.adjacency
    assert set((adjacency == 1).sum(axis=1)) == {8}
    assert (adjacency.data == 0.002).sum() == 6
    assert components(adjacency).max() == 0
    strong = components(adjacency == 1)
    assert len(set(zip(strong, problem.clusters, strict=True))) == 3
    assert np.array_equal(gallery.get("network", n_arms=30_000, graph=problem.graph).means, problem.means)
    assert problem.told_the_clusters().graph.n_arms == 3


def test_the_haystack_holds_nothing_per_arm():
    gallery.get("haystack")
    tracemalloc.start()
    problem = gallery.get("haystack", n_arms=10**8)
    means = problem.means_of(np.arange(10_000))
    verdicts = [problem.is_correct(arm) for arm in range(300)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert abs(means.mean()) < 0.04
    assert abs(means.std() - 1) < 0.03
    assert abs(np.corrcoef(means[1:], means[:-1])[0, 1]) < 0.04
    assert verdicts == (means[:300] >= 2.32635 - 0.2).tolist()
    assert len(set(gallery.get("haystack", n_arms=777).means)) == 777


def test_a_problem_of_ones_own():
    graph = Graph.from_edges([("a", "b"), ("b", "c")], [4.0, 1.0])
    problem = Problem(graph, [0.0, 1.0, 1.5], direction="minimize", noise=0.0, smoothness="exact")
    assert problem.settings["smoothness"] == pytest.approx(4.25**0.5)
    assert (problem.best_mean, problem.evaluate("c")) == (0.0, 1.5)
    assert [problem.is_correct(arm) for arm in "abc"] == [True, False, False]
    assert problem.replace(tolerance=1.0).is_correct("b")
    assert problem.is_correct(["a", "b"])
    assert not problem.is_correct(["a", "c"])
    assert "smoothness" not in problem.graph_free().settings


def test_shuffling_breaks_the_assumption_and_keeps_the_claim():
    problem = gallery.get("cliques-10")
    shuffled = problem.shuffled()
    assert shuffled.settings == problem.settings
    assert energy(shuffled.graph.adjacency, shuffled.means) > 100
    assert shuffled.is_correct(int(shuffled.means.argmax()))


@pytest.mark.parametrize(("name", "arms"), [("lastfm-229", 230), ("github-242", 243), ("lastfm", 7625)])
def test_social_graphs(data, name, arms):
    problem = gallery.get(name, data=data)
    second, first = np.sort(problem.means)[-2:]
    assert (problem.graph.n_arms, components(problem.graph.adjacency).max()) == (arms, 1)
    assert (first - second, problem.settings["smoothness"] ** 2) == pytest.approx((10, 20))


def test_the_solver_agrees_with_a_pseudo_inverse():
    adjacency = gallery.get("erdos-renyi").graph.adjacency
    right = np.random.default_rng(0).normal(size=101)
    assert solve(adjacency, right) == pytest.approx(np.linalg.pinv(laplacian(adjacency).toarray()) @ right)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("cliques", {}, "no problem named"),
        ("star", {"n_arms": 5}, "no option 'n_arms'"),
        ("star", {"means": [1]}, "one entry per cluster"),
        ("lastfm", {}, "data="),
        ("network", {"n_arms": 12_345}, "multiple"),
        ("clicks", {"confidence": 95}, "confidence"),
    ],
)
def test_bad_requests(name, options, cause):
    with pytest.raises(InputError, match=cause):
        gallery.get(name, **options)


def test_copies_sent_to_workers_do_not_repeat_the_noise():
    problem = gallery.get("two-cliques")
    assert len({copy.deepcopy(problem).evaluate(0) for _ in range(5)}) == 5
    assert problem.evaluate(0) == gallery.get("two-cliques").evaluate(0)
