import json
import os
from pathlib import Path

import numpy as np
import pytest
from index import awkward_graphs as graphs

from bestarm import Graph, Study
from bestarm.errors import InputError, StorageError
from bestarm.graph import archive, communities, store
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.index import build_cover

FIXTURES = Path(__file__).parent / "fixtures"
PAIRS = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]


def indexed():
    graph = Graph.from_scipy(graphs.ring_of(graphs.hubs, 3, 30, 0.002)[0])
    for metric in ("path", "resistance"):
        graph.structure.covers[metric] = build_cover(graph.adjacency, metric)
    return graph


BUILDERS = {
    "edges": lambda: Graph.from_edges(PAIRS, [1, 0.1, 3, 2]),
    "exact": lambda: Graph.from_edges(PAIRS).index("smoothness").index("max_step"),
    "indexed": indexed,
    "mixed ids": lambda: Graph.from_edges([(1, "1"), ("1", (2, ("é", 3))), (2.5, 10**30)]),
    "labels": lambda: Graph.from_groups([list("xxyyz"), [1, "u", 2, 2, None]], ids=list("abcde")),
    "no labels": lambda: Graph.from_groups([None, None]),
    "edgeless": lambda: Graph.edgeless(5),
    "no edges": lambda: Graph.from_scipy(np.zeros((3, 3))).index("max_step"),
    "features": lambda: Graph.from_features(np.random.default_rng(0).random((30, 3))),
    "indexed features": lambda: BUILDERS["features"]().index("max_step"),
}


def first_asks(graph, **assumption):
    study, asked = Study(graph, direction="maximize", noise=1.0, goal="certify", **assumption), []
    for _ in range(3):
        batch = study.ask(4)
        study.tell(batch, np.arange(len(batch.arms)) / 4)
        asked += batch.arms.tolist()
    return asked, study.result().gap


@pytest.mark.parametrize("name", BUILDERS)
def test_a_saved_graph_behaves_as_the_original(name, tmp_path):
    graph, path = BUILDERS[name](), tmp_path / "library.csv"
    graph.save(path)
    # Saving over the file that it maps must not disturb a graph.
    loaded = Graph.read(path)
    loaded.save(path)
    assert loaded.ids.tolist() == graph.ids.tolist() and loaded.n_edges == graph.n_edges
    assert (loaded.adjacency != graph.adjacency).nnz == 0
    assert store.fingerprint(path) == store.content_id(graph.structure, graph.names, graph.features)
    assert (loaded.features is None) == (graph.features is None)
    for assumption in ({"smoothness": 0.5}, {"max_step": 0.1}):
        assert first_asks(Graph.read(path), **assumption) == first_asks(graph, **assumption)
    assert list(tmp_path.iterdir()) == [path]


def test_the_index_is_mapped_and_not_built_again(tmp_path, monkeypatch):
    graph, path = indexed(), tmp_path / "g"
    Graph.from_scipy(graph.adjacency).save(tmp_path / "bare")
    graph.save(path)
    assert store.fingerprint(path) == store.fingerprint(tmp_path / "bare")
    monkeypatch.setattr(EdgeStructure, "_build_cover", None)
    cover = Graph.read(path).structure.cover("resistance")
    assert type(cover) is type(graph.structure.covers["resistance"]) and cover.failure == 1e-9
    assert isinstance(cover.cells.order.base, np.memmap)


def test_a_graph_of_features_saves_its_edges_only_beside_an_index(tmp_path):
    for name, has_edges in (("features", False), ("indexed features", True)):
        BUILDERS[name]().save(tmp_path / name)
        assert any("edges/" in array for array in archive.Archive(tmp_path / name)) == has_edges
        assert (Graph.read(tmp_path / name).adjacency != BUILDERS[name]().adjacency).nnz == 0
    assert store.fingerprint(tmp_path / "features") == store.fingerprint(tmp_path / "indexed features")


def test_an_index_of_another_version_is_built_again(tmp_path, monkeypatch):
    indexed().save(tmp_path / "g")
    monkeypatch.setattr(store, "INDEX_VERSION", 2)
    assert Graph.read(tmp_path / "g").structure.cover("path").has_exact_distances


def test_any_damage_to_content_is_refused(tmp_path):
    path = tmp_path / "g"
    BUILDERS["edges"]().save(path)
    whole, contents = path.read_bytes(), archive.Archive(path).contents
    places = [entry["offset"] for entry in contents.values()] + list(range(len(whole) - 500, len(whole), 7))
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    cut = [whole[:length] for length in range(14, len(whole), 41)]
    for damaged in [*changed, *cut, whole + b"\n", whole.replace(b"\r\n", b"\n")]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            Graph.read(path)


def test_the_edges_of_a_large_file_are_checked_when_first_used(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHECKED_WHOLE", 0)
    path = tmp_path / "g"
    indexed().save(path)
    with path.open("r+b") as file:
        file.seek(archive.Archive(path).contents["edges/indices"]["offset"])
        file.write(b"\xff\xff")
    graph = Graph.read(path).index("max_step")
    with pytest.raises(InputError, match="is damaged"):
        graph.structure.adjacency()


def test_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "library.graph"
    path.write_bytes(np.random.default_rng(0).bytes(500))
    for read in (Graph.read, store.load):
        with pytest.raises(InputError):
            read(path)
    archive.write_archive(path, {"graph": np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8)})
    with pytest.raises(InputError, match="Upgrade"):
        Graph.read(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "g"
    Graph.edgeless(5).save(path)
    with pytest.raises(InputError, match="Only numbers, text"):
        Graph.from_edges([(frozenset(), 1)]).save(path)
    with pytest.raises(InputError, match="does not exist"):
        Graph.edgeless(6).save(tmp_path / "absent" / "g")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        Graph.edgeless(6).save(path)
    assert Graph.read(path).n_arms == 5 and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["exact", "indexed", "labels"])
def test_files_of_version_1_still_open(name):
    graph, expected = Graph.read(FIXTURES / f"{name}-v1.graph"), BUILDERS[name]()
    assert graph.ids.tolist() == expected.ids.tolist() and (graph.adjacency != expected.adjacency).nnz == 0
    assert np.isfinite(graph.structure.cover("resistance").radius).all()
    assert first_asks(graph, max_step=0.1)[0]


def test_a_saved_graph_takes_its_communities_from_the_index_that_it_has(monkeypatch, tmp_path):
    monkeypatch.setattr(communities, "MAX_LOUVAIN_ARMS", 0)
    graph, arms = Graph.from_scipy(graphs.ring_of(graphs.clique, 6, 20, 1.0)[0]), np.arange(120)
    graph.index("smoothness").save(tmp_path / "a.graph")
    read = Graph.read(tmp_path / "a.graph")
    assert (communities.community_of(read, arms) == communities.community_of(graph, arms)).all()
    assert read.structure.indexed_metrics() == ["resistance"]
