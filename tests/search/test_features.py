from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from bestarm import Graph
from bestarm.errors import BestarmWarning, InputError, LimitError
from bestarm.graph.features import Features, edges_of, molecules, neighbours
from bestarm.graph.features.bits import tanimoto
from bestarm.graph.features.vectors import packed_counts

SMILES = ["CCO", "CCCO", "CCCCO", "c1ccccc1", "Cc1ccccc1", "CCc1ccccc1"]


def pairs(graph):
    return {(a, b) for a, b in zip(*graph.adjacency.nonzero(), strict=True) if a < b}


def nearest_pairs(distances, count):
    np.fill_diagonal(distances, np.inf)
    return {(min(a, b), max(a, b)) for a, row in enumerate(distances) for b in np.argsort(row)[:count]}


@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e9, 1), (0, 1e200), (0, 1e-200)])
def test_vectors_join_their_exact_nearest_neighbours(width, shift, unit):
    points = np.random.default_rng(0).normal(size=(150, width))
    expected = nearest_pairs(np.linalg.norm(points[:, None] - points, axis=2), 4)
    assert pairs(Graph.from_features(points * unit + shift, neighbours=4)) == expected


@pytest.mark.parametrize("packed", [False, True])
def test_approximate_neighbours_are_nearly_exact_and_repeatable(monkeypatch, packed):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(800, 5)) @ rng.normal(size=(5, 256 if packed else 20))
    points = points > 1.5 if packed else points
    points = np.unique(points, axis=0)
    exact = pairs(Graph.from_features(points))
    monkeypatch.setattr(neighbours, "MAX_EXACT", 10)
    found = pairs(Graph.from_features(points))
    assert len(found & exact) > 0.93 * len(exact)
    assert found == pairs(Graph.from_features(points))


def test_tanimoto_agrees_with_plain_arithmetic():
    flags = np.random.default_rng(0).random((300, 512)) < 0.1
    words, shared = np.packbits(flags, axis=1).view(np.uint64), flags.astype(float) @ flags.T
    sizes = flags.sum(axis=1)
    assert np.allclose(
        tanimoto(words[:40], words), (shared / (sizes[:, None] + sizes - shared))[:40], atol=1e-6
    )


def test_packed_counts_keep_the_similarity_of_counts():
    counts = np.random.default_rng(0).poisson(0.3, (20, 200))
    rows, keys = np.nonzero(counts)
    words = packed_counts(20, rows, keys, counts[rows, keys])
    exact = np.minimum(counts[:, None], counts).sum(axis=2) / np.maximum(counts[:, None], counts).sum(axis=2)
    assert np.abs(tanimoto(words, words) - exact).mean() < 0.03


def test_molecules_join_their_kind():
    graph = Graph.from_smiles(SMILES, neighbours=2)
    assert pairs(graph) == {(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5)}


def test_fingerprints_agree_with_the_counts_that_rdkit_lists():
    from rdkit import Chem
    from rdkit.Chem import rdFingerprintGenerator as makers

    texts = [*SMILES, "C", "[Na+].[Cl-]", "C" * 80]
    generators = makers.GetMorganGenerator(radius=2), makers.GetAtomPairGenerator(countSimulation=False)
    for generator, found in zip(generators, Graph.from_smiles(texts).features.bits, strict=True):
        for text, words in zip(texts, found, strict=True):
            listed = generator.GetSparseCountFingerprint(Chem.MolFromSmiles(text)).GetNonzeroElements()
            keys, counts = np.array(list(listed), np.uint64), np.array(list(listed.values()), int)
            assert np.array_equal(words, packed_counts(1, np.zeros(len(keys), int), keys, counts)[0])


def test_molecules_read_in_blocks_on_processes_keep_their_rows(monkeypatch):
    whole = Graph.from_smiles(SMILES).features
    monkeypatch.setattr(molecules, "_AT_ONCE", 2)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = Graph.from_smiles(SMILES, executor=pool).features
        with pytest.raises(InputError) as caught:
            Graph.from_smiles(["C", "N", "x", "y", "O", "z"], executor=pool)
    assert np.array_equal(found.bits, whole.bits) and np.array_equal(found.numbers, whole.numbers)
    assert caught.value.rows.tolist() == [2, 3, 5]


@pytest.mark.parametrize("bad", ["C1CC", "", None, float("nan"), "CC O", "CCé"])
def test_a_bad_molecule_is_named_by_row_and_id(bad):
    with pytest.raises(InputError, match=r"row 2 \(id 'c'\)") as caught:
        Graph.from_smiles(["CCO", "CCN", bad, "CCC"], ids=list("abcd"))
    assert caught.value.rows.tolist() == [2]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Graph.from_features([[1, 2], [3, np.nan]], ids=["a", "b"]), r"NaN.*row 1 \(id 'b'\)"),
        (lambda: Graph.from_features([[1, 2], [3]]), "one length"),
        (lambda: Graph.from_features(np.eye(3), ids=[1, 2]), "ids has 2"),
        (lambda: Graph.from_features(np.eye(3), neighbours=0), "neighbours"),
        (lambda: Graph.from_features(np.empty((0, 3))), "at least one arm"),
        (lambda: Graph.from_smiles("CCO"), "one text per arm"),
        (lambda: Graph.from_sequences(["ACD", "AC", "ACE"]), "length.*row 1"),
        (lambda: Graph.from_sequences(["ACD", "AC?", "A1E", "ACE", "ACF"]), "row 1.*row 2"),
        (lambda: Graph.from_table({"a": "xyz"}, features=["a"]), "'a' must be a list"),
        (lambda: Graph.from_table({"a": 3}, features=["a"]), "'a' must be a list"),
        (lambda: Graph.from_table({"a": np.array([1, np.nan])}, features=["a"]), "'a' is empty.*row 1"),
        (lambda: Graph.from_table({"a": [1, None]}, features=["a"]), "'a' is empty.*row 1"),
        (lambda: Graph.from_table(pd.DataFrame({"a": ["x", pd.NA]}), features=["a"]), "empty.*row 1"),
        (lambda: Graph.from_table({"a": [*range(20), "n/a"]}, features=["a"]), "row 20"),
        (lambda: Graph.from_table({"a": [1, 2, np.inf]}, features=["a"]), "row 2"),
        (lambda: Graph.from_table({"a": [1]}, features=["b"]), "'b'.*'a'"),
        (lambda: Graph.from_table({"a": [1]}, features="a"), "list of column names"),
        (lambda: Graph.from_table({"a": [1], "b": [1, 2]}, features=["a", "b"]), "equally many"),
    ],
)
def test_bad_input_names_its_cause(build, words):
    with pytest.raises(InputError, match=words):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Graph.from_smiles(["CCO", "C[C@H](N)O", "OCC", "C[C@@H](N)O"]),
        lambda: Graph.from_sequences(["ACD", "ACE", " acd", "ACF"]),
        lambda: Graph.from_features([[0.0], [1], [-0.0], [2]]),
        lambda: Graph.from_table({"a": ["1", "2", "1.0", "3"]}, features=["a"]),
    ],
)
def test_repeats_are_reported_and_stay_separate_arms(build):
    with pytest.warns(BestarmWarning, match="row 2 repeats row 0") as caught:
        graph = build()
    assert caught[0].filename == __file__
    assert (graph.n_arms, graph.features.repeats.tolist()) == (4, [[0, 2]])
    assert (0, 2) in pairs(graph)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.text("ACG-", min_size=3, max_size=3), min_size=1, max_size=30, unique=True))
def test_sequences_join_exactly_those_one_site_apart(strings):
    expected = {
        (a, b)
        for b, second in enumerate(strings)
        for a, first in enumerate(strings[:b])
        if sum(x != y for x, y in zip(first, second, strict=True)) == 1
    }
    assert pairs(Graph.from_sequences(strings)) == expected


def test_a_grid_is_the_product_of_cliques_and_paths_however_it_is_given():
    columns = {"solvent": np.repeat(["a", "b", "c"], 4).tolist(), "dose": [0.5, 2.25, 10, 100] * 3}
    texts = {**columns, "dose": [str(dose).replace(".", ",") for dose in columns["dose"]]}
    paths = {(row, row + 1) for row in range(12) if row % 4 < 3}
    cliques = {(row, other) for row in range(12) for other in range(row + 4, 12, 4)}
    for frame in (columns, texts, pd.DataFrame(columns).astype({"solvent": "category"}), pa.table(columns)):
        assert pairs(Graph.from_table(frame, features=["solvent", "dose"])) == paths | cliques


def test_rows_off_a_grid_get_neighbours():
    rng = np.random.default_rng(0)
    frame = {"x": rng.random(60), "y": 1000 * rng.random(60), "kind": rng.choice(["p", "q"], 60)}
    assert np.diff(Graph.from_table(frame, features=list(frame)).adjacency.indptr).min() >= 10


def test_powers_of_ten_are_spaced_evenly():
    numbers = Graph.from_table({"rate": [1e-4, 1e-3, 1e-2, 1e-1]}, features=["rate"]).features.numbers
    assert np.allclose(numbers.ravel(), [0, 1 / 3, 2 / 3, 1])


def test_too_many_edges_are_refused_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_EDGES", 100)
    graph = Graph.from_table({"name": [f"n{row}" for row in range(50)]}, features=["name"])
    with pytest.raises(LimitError, match="1,225 edges"):
        _ = graph.n_edges


@pytest.mark.parametrize(
    "build",
    [
        lambda: Graph.from_smiles(SMILES, neighbours=1),
        lambda: Graph.from_sequences(["LE", "LF", "PF"]),
        lambda: Graph.from_table({"a": [1, 2, 3], "b": list("xxy")}, features=["a", "b"]),
    ],
)
def test_plain_arrays_give_back_the_graph(build):
    graph = build()
    arrays = graph.features.to_arrays()
    assert all(array.dtype != object for array in arrays.values())
    assert (edges_of(graph.n_arms, Features.from_arrays(arrays)) != graph.adjacency).nnz == 0


@pytest.mark.parametrize("holder", [np.array, pd.Series, pa.array])
def test_a_column_stored_as_numbers_reads_as_its_text_does(holder):
    rng = np.random.default_rng(0)
    table = {"rate": 10 ** rng.uniform(-5, 0, 50), "depth": rng.integers(-3, 3, 50)}
    stored, text = (
        Graph.from_table({name: form(column) for name, column in table.items()}, features=list(table))
        for form in (holder, lambda column: list(map(str, column)))
    )
    assert np.array_equal(stored.features.numbers, text.features.numbers)
    assert np.array_equal(stored.features.codes, text.features.codes)


def test_a_sparse_matrix_too_large_to_make_dense_is_refused():
    with pytest.raises(LimitError, match="fewer columns"):
        Graph.from_features(scipy.sparse.eye_array(10**6, 10**7))
