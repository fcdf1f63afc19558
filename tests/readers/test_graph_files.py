import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from bestarm import Graph
from bestarm.errors import InputError, LimitError
from bestarm.graph.readers import edge_list

WEIGHTED = {("007", "1E5"): 1.5, ("1E5", "NA"): 2.0, ("1.1", "1.10"): 0.25}
ROWS = "007,1E5,1.5\nNA,1E5,2\n1.10,1.1,0.25\n1E5,007,1\nNA,NA,9\n"


def edges_of(graph):
    upper, ids = scipy.sparse.triu(graph.adjacency).tocoo(), graph.ids.tolist()
    entries = zip(upper.row, upper.col, upper.data, strict=True)
    return {tuple(sorted((ids[row], ids[col]))): weight for row, col, weight in entries}


@pytest.fixture
def read(tmp_path):
    def read(text, name="edges.csv", **options):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return Graph.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS,
        "source,target,weight\n" + ROWS,
        "left,right,Weight\n" + ROWS,
        "My network\nRows,5\n\nFROM,TO,WEIGHT\n" + ROWS,
        "#source,target,weight\n" + ROWS,
        ROWS.replace(",", ";").replace("1.5", "1,5").replace("0.25", "0,25"),
        "# Nodes: 5\r\n# FromNodeId\tToNodeId\tWeight\r\n" + ROWS.replace(",", "\t") + "# the end\n",
        "\ufeff% asym posweighted\n% 5 5 5\n" + ROWS.replace(",", "  ").replace("\n", " 1199145600 \n"),
        ROWS.replace(",", " ").replace("\n", " # checked\n", 1),
        "Source,Target,Weight,Type,Id\n" + ROWS.replace("\n", ",Undirected,4\n"),
        ",gene_a,gene_b,weight\n" + "".join(f"{row},{line}\n" for row, line in enumerate(ROWS.split())),
    ],
)
def test_edge_lists_in_every_dress(read, text):
    assert edges_of(read(text)) == WEIGHTED
    assert edges_of(read(text, "edges.txt.gz")) == WEIGHTED


@pytest.mark.parametrize(
    ("text", "options", "edges"),
    [
        ("u,v\n1,2\n", {}, {("1", "2")}),
        ("1 2\n", {"ids": int}, {(1, 2)}),
        ("7,007\n", {}, {("007", "7")}),
        ("a b\nb c\n", {}, {("a", "b"), ("b", "c")}),
        (
            "new york\tlos angeles\nlos angeles\trome\n",
            {},
            {("los angeles", "new york"), ("los angeles", "rome")},
        ),
        ("P1,P2\nP3,P4\n", {}, {("P1", "P2"), ("P3", "P4")}),
        ("node1,node2\nnode2,node3\n", {}, {("node1", "node2"), ("node2", "node3")}),
        ("source,target\ntarget,walmart\n", {}, {("target", "walmart")}),
        ("cat,dog\nant,bee\n", {"header": True}, {("ant", "bee")}),
        ("cat,dog\nant,bee\n", {"header": False}, {("cat", "dog"), ("ant", "bee")}),
        ("#a,#b\nc,#a\n", {"comments": False}, {("#a", "#b"), ("#a", "c")}),
        ("km,x,y\n5,a,b\n", {"source": "x", "target": "y", "weight": False}, {("a", "b")}),
        ("# SRC DST UNIXTS\n1 2 1082040961\n", {}, {("1", "2")}),
    ],
)
def test_unweighted_edge_lists(read, text, options, edges):
    assert edges_of(read(text, **options)) == dict.fromkeys(edges, 1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("cat,dog\nant,bee\n", {}, "header or an edge"),
        ("node1,node2\nnode3,node4\n", {}, "header or an edge"),
        ("source,target\n1,2\nsource,target\n3,4\n", {}, "repeats its header"),
        ("1,2\nsource,target\n3,4\n", {}, "header follows"),
        ("source,target,km\n1,2,30\n", {}, "weight='km'"),
        ("source,target\n#rust,ana\nbo,ana\n", {}, "comment or an id"),
        ("% bip unweighted\n1 1\n", {}, "bipartite"),
        ("1,2,1\n2,3,-1\n", {}, "row 2, column 3: '-1' is a negative weight"),
        ("1,2,1\n2,3,\n3,4,1\n", {}, "row 2, column 3: the cell is empty"),
        ("1,2,NaN\n", {}, "not a finite number"),
        ("1 2\n2 3\n4\n", {}, "row 3"),
        ("1 2\n2 3\n3 4 0.5\n", {}, "row 3"),
        ("1,2\n2,x\n", {"ids": int}, "'x' is not a whole number"),
        ("source,target\n", {}, "no edges"),
        ("from,to\n1,2\n#N/A,3\n", {}, "row 3: '#N/A' is a spreadsheet's error"),
        ("1,2.0\n2,3.0\n", {}, "write both alike"),
        ("target,weight\nbo,0.5\ndi,2\n", {}, "weights where each edge's second end"),
        ("1\n2\n", {}, "one column"),
        ("1,2\n", {"ids": ["1", "2"]}, "str or int"),
    ],
)
def test_doubtful_edge_lists_are_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize("name", ["{}", "{}000000000", "0{}"])
@pytest.mark.parametrize("most_in_memory", [10**6, 10])
def test_a_long_edge_list_agrees_with_arrays(read, name, most_in_memory, monkeypatch):
    monkeypatch.setattr(edge_list, "MOST_EDGES_IN_MEMORY", most_in_memory)
    monkeypatch.setattr(edge_list, "_BLOCK_EDGES", 1000)
    pairs = np.random.default_rng(0).integers(1, 3000, (250_000, 2)).tolist()
    named = [(name.format(one), name.format(other)) for one, other in pairs] + [("1", "late text")] * (
        name == "{}"
    )
    graph = read("".join(f"{one},{other}\n" for one, other in named))
    expected = Graph.from_edges(named, ids=graph.ids)
    assert graph.n_arms == len({end for pair in named for end in pair})
    assert (graph.adjacency != expected.adjacency).nnz == 0


@pytest.mark.parametrize("kind", ["graphml", "gml", "gexf", "edgelist", "weighted_edgelist", "graphml.gz"])
def test_what_networkx_writes(tmp_path, kind):
    network = nx.DiGraph()
    for (one, other), weight in WEIGHTED.items():
        network.add_edge(one, other, weight=weight, colour="red")
    path = tmp_path / f"graph.{kind}"
    getattr(nx, "write_" + kind.removesuffix(".gz"))(network, path)
    assert edges_of(Graph.read(path)) == WEIGHTED
    assert edges_of(Graph.read(path, weight=False)) == dict.fromkeys(WEIGHTED, 1)


def test_edge_lists_in_parquet_and_xlsx(tmp_path):
    frame = pd.DataFrame(
        [(*pair, weight) for pair, weight in WEIGHTED.items()], columns=["from", "to", "weight"]
    )
    frame.to_parquet(tmp_path / "edges.parquet", index=True)
    frame.to_excel(tmp_path / "edges.xlsx")
    assert edges_of(Graph.read(tmp_path / "edges.parquet")) == WEIGHTED
    assert edges_of(Graph.read(tmp_path / "edges.xlsx")) == WEIGHTED


def test_matrices_keep_their_isolated_arms_and_their_own_numbering(tmp_path):
    matrix = scipy.sparse.csr_array(([2.5], ([0], [1])), shape=(3, 3))
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix)
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    np.savez(tmp_path / "e.npz", edges=[[4, 9]], weights=[2.5])
    assert Graph.read(tmp_path / "m.mtx").ids.tolist() == ["1", "2", "3"]
    assert edges_of(Graph.read(tmp_path / "m.mtx", ids=int)) == {(1, 2): 2.5}
    assert edges_of(Graph.read(tmp_path / "m.npz", ids=int)) == {(0, 1): 2.5}
    assert edges_of(Graph.read(tmp_path / "e.npz")) == {("4", "9"): 2.5}


def test_pickles_and_damaged_matrices_are_refused(tmp_path, read):
    np.savez(tmp_path / "pickle.npz", edges=np.array([[{}, {}]]))
    np.savez(tmp_path / "wild.npz", format="csr", shape=[2, 2], data=[1.0], indices=[99], indptr=[0, 1, 1])
    for name in ("pickle.npz", "wild.npz"):
        with pytest.raises(InputError, match="cannot be read"):
            Graph.read(tmp_path / name)
    with pytest.raises(InputError, match="Line 3"):
        read("%%MatrixMarket matrix coordinate pattern general\n2 2 1\nx 2\n", "m.mtx.gz")
    with pytest.raises(LimitError):
        read("%%MatrixMarket matrix coordinate pattern general\n2000000000 2000000000 1\n1 2\n", "m.mtx")


@pytest.mark.parametrize("kind", ["mtx", "npz", "graphml", "gml", "gexf"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, kind):
    with pytest.raises(InputError, match="cannot be read as"):
        read("1,2\n", f"graph.{kind}")


@pytest.mark.parametrize(
    ("name", "arms", "edges"),
    [
        ("formats/wiki-Vote.txt", 7115, 100_762),
        ("formats/foodweb-baydry.konect", 128, 2106),
        ("formats/chesapeake.mtx", 39, 170),
        ("formats/karate.mtx", 34, 78),
        ("formats/GD01_b.mtx", 18, 26),
        ("lastfm_asia_edges.csv", 7624, 27_806),
        ("git_edges.csv", 37_700, 289_003),
        ("chameleon_edges.csv", 2277, 31_371),
        ("ENGB_edges.csv", 7126, 35_324),
    ],
)
def test_published_files(data, name, arms, edges):
    graph = Graph.read(data / name)
    assert (graph.n_arms, graph.n_edges) == (arms, edges)


def test_a_published_matrix_with_negative_entries_is_refused(data):
    with pytest.raises(InputError, match="negative weight"):
        Graph.read(data / "formats/LFAT5.mtx")
