"""CPU seconds for each feature on graphs that nothing was tuned to, at sizes ten times apart."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from bestarm import Graph, Study, replay, report


def power_law(n, rng):
    ends = (n * rng.random((3 * n, 2)) ** 3).astype(int)
    return np.c_[
        np.r_[ends[:, 0], np.arange(1, n)],
        np.r_[ends[:, 1], (np.arange(1, n) * rng.random(n - 1) ** 3).astype(int)],
    ]


def geometric(n, rng):
    return KDTree(rng.random((n, 2))).query_pairs(np.sqrt(2.5 / n), output_type="ndarray")


SHAPES = {
    "power-law": power_law,
    "geometric": geometric,
    "star": lambda n, rng: np.c_[np.zeros(n - 1, int), np.arange(1, n)],
    "path": lambda n, rng: np.c_[np.arange(n - 1), np.arange(1, n)],
    "pairs": lambda n, rng: np.arange(n).reshape(-1, 2),
    "text ids": power_law,
}
STEPS = ["build", "index max_step", "index smoothness", "2,000 pulls", "plan", "search 3 × 96", "top(10)"]
STEPS += ["save, read", "store, load, result", "report", "replay"]


def steps(shape, n, folder):
    """Yields after each of STEPS."""
    rng = np.random.default_rng(n)
    edges, ids, means = rng.permutation(n)[SHAPES[shape](n, rng)], np.arange(n), rng.random(n)
    ids = np.char.add("item-", ids.astype(str)) if shape == "text ids" else ids
    edges = ids[edges]
    yield
    graph = Graph.from_edges(edges, ids=ids)

    def evaluate(arms):
        return means[graph.names.positions(arms)] + rng.standard_normal(len(arms))

    yield
    yield graph.index("max_step")
    yield graph.index("smoothness")
    proof = Study(graph, "maximize", noise=1, max_step=1, tolerance=0.1, goal="certify")
    yield proof.optimize(evaluate, budget=2000, vectorized=True, progress=False)
    yield proof.plan(gap=0.5)
    result = Study(graph, "maximize").optimize(evaluate, 288, 96, vectorized=True, progress=False)
    yield
    yield result.top(10)
    graph.save(folder / "saved.graph")
    yield Graph.read(folder / "saved.graph")
    proof.save(folder / "study.db")
    with proof, Study.load(folder / "study.db") as loaded:
        yield loaded.result()
        yield report.html(loaded)
    yield replay.compare(
        graph, means, direction="maximize", budget=96, batch_size=48, seeds=1, progress=False
    )


def timed(shape, n):
    with tempfile.TemporaryDirectory() as folder:
        return np.diff([time.process_time() for _ in steps(shape, n, Path(folder))])


def builders(n):
    """Yields a name, a builder and its input: the power-law graph, or labels, in each usual form."""
    import networkx as nx
    import pandas as pd

    rng = np.random.default_rng(n)
    edges, ids = rng.permutation(n)[power_law(n, rng)], np.char.add("item-", np.arange(n).astype(str))
    weights = rng.random(len(edges))
    yield "from_edges, numbers", Graph.from_edges, edges
    yield "from_edges, weighted", lambda pairs: Graph.from_edges(pairs, weights), edges
    yield "from_edges, scattered numbers", Graph.from_edges, edges * 1_000_003
    yield "from_edges, list of pairs", Graph.from_edges, edges.tolist()
    yield "from_edges, text", Graph.from_edges, ids[edges]
    yield "from_edges, data frame of text", Graph.from_edges, pd.DataFrame(ids[edges])
    matrix = Graph.from_edges(edges, weights).adjacency
    for form in ("csr", "csc", "coo", "lil", "dok"):
        yield f"from_scipy, {form}", Graph.from_scipy, matrix.asformat(form)
    yield "from_scipy, one triangle", Graph.from_scipy, sparse.triu(matrix)
    yield "from_scipy, dense, as many entries", Graph.from_scipy, rng.random((int(matrix.nnz**0.5),) * 2)
    yield "from_networkx", Graph.from_networkx, nx.Graph(edges.tolist())
    coarse, fine = ids[rng.integers(100, size=n)], ids[rng.integers(n // 20, size=n)]
    yield "from_groups, text", Graph.from_groups, fine
    yield "from_groups, list of text", Graph.from_groups, fine.tolist()
    yield "from_groups, nested text", Graph.from_groups, [coarse, fine]


def time_builders(sizes):
    def seconds(build, given):
        start = time.process_time()
        build(given)
        return time.process_time() - start

    columns = [{name: seconds(build, given) for name, build, given in builders(n)} for n in (1000, *sizes)][
        1:
    ]
    print(f"| builder | {' | '.join(f'{n:,} arms' for n in sizes)} |\n|{'---|' * (len(sizes) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:.2f}' for column in columns)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=float, nargs="+", default=[2e4, 2e5, 2e6])
    parser.add_argument("--only", nargs="+", choices=SHAPES)
    parser.add_argument("--builders", action="store_true", help="time each builder in place of each shape")
    arguments = parser.parse_args()
    if arguments.builders:
        time_builders([int(n) for n in arguments.arms])
        return
    timed("power-law", 1000)
    print(f"| graph | arms | {' | '.join(STEPS)} |\n|{'---|' * (len(STEPS) + 2)}")
    for shape in arguments.only or SHAPES:
        for n in map(int, arguments.arms):
            print(
                f"| {shape} | {n:,} | {' | '.join(f'{each:.2f}' for each in timed(shape, n))} |", flush=True
            )


if __name__ == "__main__":
    main()
