import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from bestarm import Graph, Study, gallery
from bestarm.graph.communities import community_of

CLEAN = np.array([[0, 3, 0, 0], [3, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
ROWS, COLS, WEIGHTS = [0, 1, 0, 2, 2, 0], [1, 0, 1, 1, 2, 3], [2.0, 3.0, 1.0, 1.0, 9.0, 0.0]


def test_every_builder_cleans_edges_alike():
    network = nx.MultiDiGraph()
    network.add_nodes_from(range(4))
    network.add_weighted_edges_from(zip(ROWS, COLS, WEIGHTS, strict=True))
    for graph in (
        Graph.from_scipy(sparse.coo_matrix((WEIGHTS, (ROWS, COLS)), shape=(4, 4))),
        Graph.from_scipy(np.triu(CLEAN) + np.eye(4)),
        Graph.from_edges(np.c_[ROWS, COLS], WEIGHTS),
        Graph.from_edges(zip(ROWS, COLS, strict=True), WEIGHTS),
        Graph.from_networkx(network),
    ):
        assert (graph.n_arms, graph.n_edges, graph.ids.tolist()) == (4, 2, [0, 1, 2, 3])
        np.testing.assert_array_equal(graph.adjacency.toarray(), CLEAN)


def test_repeated_unweighted_pairs_count_once():
    assert Graph.from_edges([("a", "b"), ("b", "a"), ("a", "b")]).adjacency.toarray().tolist() == [
        [0, 1],
        [1, 0],
    ]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "1E5"],
        [30, -1, 2**40],
        [1, "1", (1, 2)],
        [(0, 0), (0, 1), (1, 0)],
        [2**70, 5, 0.5],
        ["a", "b\0", "c" * 500],
    ],
)
def test_any_ids_come_back_as_they_went_in(ids):
    graph = Graph.from_edges([(ids[0], ids[1])], ids=ids)
    assert graph.ids.tolist() == ids
    study = Study(graph, "maximize", noise=0)
    assert study.optimize(ids.index).best == ids[2]
    assert graph.names.positions(ids[::-1]).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("ids", "unknown"),
    [
        (None, 3),
        (None, -1),
        (None, 0.5),
        (None, "0"),
        (["ab", "cd", "ef"], "abc"),
        ([5, 9, 7], 7.5),
        ([5, 9, 7], None),
    ],
)
def test_unknown_ids_are_named(ids, unknown):
    with pytest.raises(ValueError, match="unknown id"):
        Graph.edgeless(3, ids=ids).names.positions([unknown])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Graph.from_edges([("a", "b")], [np.nan]), r"\('a', 'b'\) has a NaN"),
        (lambda: Graph.from_edges([(0, 1)], [np.inf]), "infinite"),
        (lambda: Graph.from_scipy(np.array([[0, -1], [1, 0]])), "negative"),
        (lambda: Graph.from_scipy(np.ones((2, 3))), "square"),
        (lambda: Graph.from_scipy(np.ones((2, 2)) * 1j), "real"),
        (lambda: Graph.from_edges([(0, 1)], [1, 2]), "one entry per edge"),
        (lambda: Graph.from_edges([(0, 1)], ["heavy"]), "real numbers"),
        (lambda: Graph.from_edges([(0, 1, 2.0)]), "pairs"),
        (lambda: Graph.from_edges(np.ones((4, 3))), r"\(m, 2\)"),
        (lambda: Graph.from_edges([(0, None)]), "missing id"),
        (lambda: Graph.from_edges([(0, 5)], ids=[0, 1]), "unknown id, 5"),
        (lambda: Graph.from_edges(None), "pairs of ids, not NoneType"),
        (lambda: Graph.from_edges([(0, 1)]).index("max_step", executor=4), "submit"),
        (lambda: Graph.from_edges([]), "at least one arm"),
        (lambda: Graph.from_scipy(np.eye(2), ids=["a", "a"]), "'a' is repeated"),
        (lambda: Graph.from_scipy(np.eye(2), ids=["a"]), "1 entries"),
        (lambda: Graph.from_networkx([1]), "NetworkX"),
        (lambda: Graph.edgeless(2**31), "may have"),
        (lambda: Graph(np.eye(2)), "from_scipy"),
    ],
)
def test_bad_graphs_are_refused_with_the_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_groups_are_found_in_a_chain_of_cliques():
    network = nx.connected_caveman_graph(6, 15)
    graph = Graph.from_networkx(network)
    cover, truth = graph.structure.cover("resistance"), graph.ids // 15
    finest = cover.groups.max(axis=0)[cover.cells.holding(np.arange(90))]
    for found in (finest, community_of(graph, np.arange(90))):
        assert len(set(zip(found, truth, strict=True))) == len(set(found)) == 6


@pytest.mark.parametrize("listed", [False, True])
def test_many_text_ids_give_the_same_graph_as_numbers(listed):
    edges = np.random.default_rng(0).integers(3000, size=(120_000, 2))
    names = np.array([f"é{number:04}" + "x" * (number % 3) for number in range(3000)])
    graph = Graph.from_edges(names[edges], ids=names if listed else None)
    assert graph.ids.tolist() == names.tolist()
    assert (graph.adjacency != Graph.from_edges(edges).adjacency).nnz == 0


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_hashed_numbers_give_the_same_graph_as_sorted_ones(dtype, monkeypatch):
    edges = np.iinfo(dtype).max - np.random.default_rng(0).integers(500, size=(300, 2)).astype(dtype)
    plain = Graph.from_edges(edges)
    monkeypatch.setattr("bestarm.graph.ids._MANY_NUMBERS", 0)
    hashed = Graph.from_edges(edges)
    assert (hashed.ids == plain.ids).all() and (hashed.adjacency != plain.adjacency).nnz == 0


def test_texts_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr("bestarm.graph.ids._MANY_IDS", 0)
    monkeypatch.setattr("bestarm.graph.ids._keys", np.strings.str_len)
    graph = Graph.from_edges([("a", "b"), ("b", "cc")])
    assert graph.ids.tolist() == ["a", "b", "cc"] and graph.n_edges == 2


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_every_kind_of_networkx_graph_gives_its_heaviest_edges(kind):
    network = kind([("b", "a", {"weight": 2}), ("b", "a", {"weight": 3}), ("a", 1), (1, 1)])
    network.add_node("alone")
    graph = Graph.from_networkx(network)
    assert graph.ids.tolist() == ["b", "a", 1, "alone"]
    assert graph.adjacency.toarray().tolist() == [[0, 3, 0, 0], [3, 0, 1, 0], [0, 1, 0, 0], [0] * 4]
    assert Graph.from_networkx(network, weight=None).adjacency.max() == 1


def test_a_huge_graph_takes_its_groups_from_the_index(monkeypatch):
    monkeypatch.setattr("bestarm.graph.communities.MAX_LOUVAIN_ARMS", 0)
    monkeypatch.setattr("bestarm.graph.voting.louvain", pytest.fail)
    problem = gallery.get("network", n_arms=30_000)
    study = Study(problem.graph, "maximize", noise=0, budget=12)
    result = study.optimize(problem.means_of, batch_size=6, vectorized=True)
    assert len(result.best_group) == 10_000 and problem.means_of(result.best_group).min() > 0.9
    assert len(result.groups()) <= 3
