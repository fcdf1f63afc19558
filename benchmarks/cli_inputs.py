"""Files of every kind that `bestarm new` takes, at any size, for benchmarks/cli.py.

Each function writes into the current folder and returns the arguments that name its arms.
Every table has a column `truth` of made-up means, for `replay`.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import scipy.io
import scipy.sparse
from shapes import SHAPES

from bestarm.tables.writer import table_bytes

SEARCH = ["--maximize", "--budget", 960]
PROOF = ["--maximize", "--noise", 1, "--max-step", 0.05, "--tolerance", 0.2]
CHAIN = [
    "C",
    "N",
    "O",
    "S",
    "C(C)",
    "C(=O)",
    "C(F)",
    "C(Cl)",
    "c1ccc(cc1)",
    "c1ccc(nc1)",
    "C1CCN(CC1)",
    "C=C",
]


def write(name, **columns):
    table, name = pa.table(columns), str(name)
    if name.endswith(".parquet"):
        pa.parquet.write_table(table, name)
    elif name.endswith(".xlsx"):
        with open(name, "wb") as file:
            file.write(table_bytes(table.to_pydict(), ".xlsx"))
    else:
        with pa.output_stream(name) as file:
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(quoting_style="none"))


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def spelled(parts, length, n, rng):
    """n different strings of `length` parts, and a mean that adds up over the parts."""
    codes = rng.choice(len(parts) ** length, n, replace=False)
    digits = np.column_stack(np.unravel_index(codes, [len(parts)] * length))
    effects = rng.normal(size=(length, len(parts)))
    return list(map("".join, np.array(parts)[digits])), effects[np.arange(length), digits].sum(axis=1)


def groups(name, n, rng):
    kind = rng.integers(100, size=n)
    write(name, id=named("item-", np.arange(n)), kind=named("kind-", kind), truth=kind / 20)
    return [name, "--groups", "kind"]


def no_graph(n, rng):
    write("table.csv", id=named("item-", np.arange(n)), truth=rng.random(n))
    return ["table.csv", "--no-graph"]


def smiles(n, rng):
    texts, truth = spelled(CHAIN, 8, n, rng)
    write("table.csv", smiles=texts, truth=truth)
    return ["table.csv", "--smiles", "smiles"]


def sequences(n, rng):
    texts, truth = spelled(list("ACDEFGHIKLMNPQRSTVWY"), int(np.log(2 * n) / np.log(20)) + 1, n, rng)
    write("table.csv", variant=texts, truth=truth)
    return ["table.csv", "--sequence", "variant"]


def features(n, rng):
    (x, y, z), kind = rng.random((3, n)).round(4), rng.integers(5, size=n)
    write("table.csv", x=x, y=y, z=z, kind=named("kind-", kind), truth=np.sin(5 * x) * y + kind / 5)
    return ["table.csv", "--features", "x,y,z,kind"]


def edges(shape, name, n, rng):
    one, other = rng.permutation(n)[SHAPES[shape](n, rng)].T
    label = partial(named, "item-") if shape == "text ids" else np.asarray
    matrix = scipy.sparse.csr_array((np.ones(len(one)), (one, other)), shape=(n, n))
    if name.endswith(".mtx"):
        scipy.io.mmwrite(name, matrix)
    elif name.endswith(".npz"):
        scipy.sparse.save_npz(name, matrix)
    elif name.endswith(".graphml"):
        import networkx

        networkx.write_graphml(networkx.from_scipy_sparse_array(matrix), name)
    else:
        write(name, source=label(one), target=label(other))
    write("means.csv", id=label(np.arange(n) + name.endswith(".mtx")), truth=rng.random(n))
    return [name]


# Each kind of study: its files and its settings.
STUDIES = {
    "groups, proof": (partial(groups, "table.csv"), PROOF),
    "groups, search": (partial(groups, "table.csv"), SEARCH),
    "no graph, proof": (no_graph, ["--maximize", "--noise", 1, "--top-fraction", 0.01, "--tolerance", 0.2]),
    "smiles, search": (smiles, SEARCH),
    "sequences, search": (sequences, SEARCH),
    "features, search": (features, SEARCH),
    "power-law, search": (partial(edges, "power-law", "edges.csv"), SEARCH),
    **{f"{shape}, proof": (partial(edges, shape, "edges.csv"), PROOF) for shape in SHAPES},
    "geometric, smoothness": (
        partial(edges, "geometric", "edges.csv"),
        ["--maximize", "--noise", 1, "--smoothness", 1, "--tolerance", 0.2],
    ),
}
FORMATS = {
    **{name: partial(groups, name) for name in ("table.csv", "table.csv.gz", "table.parquet", "table.xlsx")},
    **{
        name: partial(edges, "power-law", name)
        for name in ("edges.csv", "edges.parquet", "edges.xlsx", "edges.mtx", "edges.npz", "edges.graphml")
    },
}
