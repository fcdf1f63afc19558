import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestarm import Graph, Study
from bestarm.errors import InputError, LimitError
from bestarm.graph import label_codes, labels
from bestarm.graph.labels import from_labels
from bestarm.runtime.mapped import blocks_of

WORDS = ["b", "a", None, "b", "", "c", "a", "b", ""]
NUMBERS = [7, -3, None, 7, None, 10**15, -3, 7, None]


def groups_by_arm(cover, n_arms):
    return cover.groups[:, cover.cells.holding(np.arange(n_arms))]


@pytest.mark.parametrize(
    "column",
    [
        WORDS,
        tuple(WORDS),
        np.array([word or " " for word in WORDS]),
        np.array(WORDS, object),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pd.Categorical(WORDS, categories=["unused", "c", "b", "a", ""]),
        pa.array(WORDS),
        pa.array(WORDS, pa.string_view()),
        pa.chunked_array([pa.array(WORDS[:4]).dictionary_encode(), pa.array(WORDS[4:]).dictionary_encode()]),
        NUMBERS,
        np.array(NUMBERS, float),
        np.ma.masked_equal([number or 0 for number in NUMBERS], 0),
        pd.Series(NUMBERS, dtype="Int64"),
        pa.array(NUMBERS),
        [1, "1", pd.NA, 1, pd.NaT, 2.5, "1", 1, float("nan")],
    ],
)
def test_every_kind_of_column_gives_the_same_groups(column):
    structure = from_labels(column)
    (groups,) = groups_by_arm(structure.cover("path"), 9)
    assert sorted(np.flatnonzero(groups == group).tolist() for group in range(2)) == [[0, 3, 7], [1, 6]]
    assert (groups[[2, 4, 5, 8]] == -1).all() and structure.n_edges == 4
    assert structure.label_of(4) is None and structure.label_of(5) is not None


@pytest.mark.parametrize("kind", [np.int8, np.uint64, ">i4", float, "U3", "S3"])
def test_long_memory_mapped_columns(kind, tmp_path):
    values = np.random.default_rng(0).integers(0, 120, 70_000).astype(kind)
    np.save(tmp_path / "labels.npy", values)
    structure = from_labels(np.load(tmp_path / "labels.npy", mmap_mode="r"))
    assert (
        groups_by_arm(structure.cover("path"), 70_000)[0] == np.unique(values, return_inverse=True)[1]
    ).all()
    assert structure.label_of(5) == values[5]


@pytest.mark.parametrize("seed", range(10))
def test_nested_labels_match_a_plain_comparison(seed, monkeypatch):
    for module in (labels, label_codes):
        monkeypatch.setattr(module, "blocks_of", lambda array, size=0: blocks_of(array, 23))
    rng = np.random.default_rng(seed)
    levels = [rng.integers(count, size=80) for count in rng.integers(1, 25, size=3)]
    structure = from_labels(levels)
    cover = structure.nested_cover([0.6, 0.2, 0.1])
    same = np.cumprod([level == level[:, None] for level in levels], axis=0) & ~np.eye(80, dtype=bool)
    groups, cell = groups_by_arm(cover, 80), cover.cells.holding(np.arange(80))
    assert (
        (groups[:, :, None] == groups[:, None]) & (groups[:, None] >= 0) & ~np.eye(80, dtype=bool) == same
    ).all()
    assert (structure.adjacency().toarray() == same[0]).all() and structure.n_edges == same[0].sum() / 2
    expected = np.array([np.inf, 0.6, 0.2, 0.1])[same[:, 0, 1:].sum(axis=0)]
    assert np.allclose(cover.distance(cell[0], cell[1:]), expected)
    assert structure.label_of(9) == tuple(level[9] for level in levels)
    for cells in (cover.cells, structure.cover("path").cells):
        every = np.repeat(np.arange(len(cells)), cells.size)
        assert (cells.holding(cells.member(every, np.arange(80) - cells.start[every])) == every).all()


def test_the_bias_in_a_clique_is_exact_for_its_unpulled_arms():
    structure = from_labels([0] * 7 + [1] * 3)
    cover, adjacency = structure.cover("resistance"), structure.adjacency().toarray()
    inverse = np.linalg.pinv(np.diag(adjacency.sum(axis=1)) - adjacency)
    pulls = np.array([5.0, 1, 2])
    away = np.eye(10)[:7] - np.append(pulls / pulls.sum(), np.zeros(7))
    exact = np.sqrt(np.einsum("ij,jk,ik->i", away, inverse, away))
    bias = cover.new_bias()(0, np.zeros(3, int), pulls)[0]
    assert np.allclose(bias, exact[3:]) and (bias > exact[:3]).all()
    assert cover.distance(0, np.arange(2)).tolist() == pytest.approx([np.sqrt(2 / 7), np.inf])


def test_a_parquet_file_is_streamed_and_a_step_per_level_certifies(tmp_path):
    rng = np.random.default_rng(0)
    shelf, row = rng.integers(6, size=(2, 5000))
    table = pa.table({"price": rng.random(5000), "shelf": np.array(list("uvwxyz"))[shelf], "row": row})
    pq.write_table(table, tmp_path / "items.parquet", row_group_size=700)
    means = shelf + 0.1 * row
    for source in (tmp_path / "items.parquet", table, table.to_pandas()):
        graph = Graph.from_groups(source, columns=["shelf", "row"])
        study = Study(graph, direction="maximize", noise=0.1, max_step=[0.5, 0.01], tolerance=0.05)
        result = study.optimize(lambda arms: means[arms] + rng.normal(0, 0.1, len(arms)), vectorized=True)
        assert result.certified and result.best_group == ("z", 5) and result.pulls < 500
        with pytest.raises(InputError, match="no column 'aisle'"):
            Graph.from_groups(source, columns="aisle")
    with pytest.raises(InputError, match="columns="):
        Graph.from_groups(tmp_path / "items.parquet")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "at least one arm"),
        (5, "list or array"),
        ("abc", "Parquet"),
        ({1, 2}, "labels must be"),
        ({"a": 1}, "labels must be"),
        ([[1, 2], [1]], "label per arm"),
        ([[1, 2], 3], "mixes"),
        ([1, [2]], "number or text"),
        (pa.array([[1], [2]]), "number or text"),
        (np.zeros((50, 2)), "not a row per arm"),
    ],
)
def test_bad_labels_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_groups(given)


def test_huge_cliques_are_counted_but_not_built():
    graph = Graph.from_groups(np.zeros(100_000, int))
    assert graph.n_edges == 4_999_950_000
    with pytest.raises(LimitError, match="4,999,950,000 edges"):
        graph.structure.adjacency()
