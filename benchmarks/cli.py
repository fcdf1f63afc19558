"""The command line and the file readers, each timed in a process of its own.

python benchmarks/cli.py [--data DIR] [--seeds N] [--only PART ...] [--arms N ...] [--kinds WORD ...]

`--only sweep formats` times every command on every kind of study and file.
`--arms 1e6` makes those ten times larger.
`--only cold` times the first commands after an install, with an empty Numba cache.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cli_inputs import FORMATS, PROOF, STUDIES, named, write

OURS = "import bestarm, sys; print(bestarm.Graph.read(sys.argv[1]).n_edges)"
# The same job by hand: ids as text, undirected, no loops, and a repeated pair once at its greatest weight.
PANDAS = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp
text = {"source": str, "target": str}
frame = pd.read_csv(sys.argv[1], dtype=text, keep_default_na=False, engine="pyarrow")
codes, ids = pd.factorize(pd.concat([frame.source, frame.target]))
one, other = np.split(codes, 2)
low, high = np.minimum(one, other), np.maximum(one, other)
pairs = pd.DataFrame({"low": low, "high": high, "w": frame.get("weight", 1.0)})
pairs = pairs[one != other].groupby(["low", "high"], sort=False, as_index=False).max()
upper = sp.csr_array((pairs.w, (pairs.low, pairs.high)), shape=(len(ids), len(ids)))
print((upper + upper.T).nnz // 2)
"""
# Some inputs cost ten times as much per arm. At the larger default size, the pairs number a million.
SCALES = {"smiles, search": 0.1, "edges.xlsx": 0.1, "edges.graphml": 0.1, "pairs, proof": 20}
# These shapes run the same kernels as the power-law graph.
ALIKE_WHEN_COLD = ("star", "path", "pairs", "text ids")
# A child inherits its parent's peak memory, so a small process stands between it and this one.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
assert subprocess.run(sys.argv[1:]).returncode in (0, 3)  # 3: the proof is done, and nothing is left to ask.
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Run(NamedTuple):
    output: str
    seconds: float
    cpu: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.cpu:.2f} s CPU), {self.mebibytes:,.0f} MiB"


def timed(*command, **environment):
    timer = [sys.executable, "-c", TIMER, *map(str, command)]
    printed = subprocess.check_output(timer, text=True, env=os.environ | environment)
    output, _, last = printed.rstrip().rpartition("\n")
    seconds, cpu, peak = map(float, last.split())
    return Run(output, seconds, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))


def bestarm(*arguments, **environment):
    return timed(sys.executable, "-m", "bestarm.cli", *arguments, **environment)


def typical(*arguments):
    bestarm(*arguments)  # Warms Numba's cache.
    return sorted((bestarm(*arguments) for _ in range(3)), key=lambda run: run.seconds)[1]


def fill(plate):
    rows = list(csv.DictReader(Path(plate).read_text().splitlines()))
    noise = np.random.default_rng(0).normal(size=len(rows))
    write(plate, id=[row["id"] for row in rows], ticket=[row["ticket"] for row in rows], value=noise)
    return len(rows)


def start(options):
    yield "`bestarm --help`", typical("--help"), "≤ 0.3 s"
    yield "`bestarm demo`", typical("demo"), "≤ 5 s"


def workers(options):
    Path("job").write_text('#!/bin/sh\nsleep 1\necho "$1"\n')
    Path("job").chmod(0o755)
    places = np.arange(2000)
    write("grid.csv", x=places % 50, y=places // 50)
    for name in ("warm.db", "run.db"):
        bestarm("new", name, "grid.csv", "--features", "x,y", "--maximize", "--budget", 320)
    bestarm("run", "warm.db", "--workers", 8, "--budget", 64, "--", "echo", "{x}")
    run = bestarm("run", "run.db", "--workers", 8, "--json", "--", "./job", "{x}")
    busy = json.loads(run.output)["pulls"] / (8 * run.seconds)
    yield "`run`, 8 workers, 320 jobs of 1 s, start and end included", f"{busy:.1%} busy", "≥ 90%"


def edges(options):
    rng = np.random.default_rng(0)
    for n_edges in (10**6, 10**7, 4 * 10**7):
        one, other = rng.integers(n_edges // 8, size=(2, n_edges))
        for kind in ("numeric ids", "text ids and weights")[: 1 + (n_edges <= 10**7)]:
            if kind == "numeric ids":
                write("edges.csv", source=one, target=other)
            else:
                weights = rng.integers(1, 1000, n_edges) / 1000
                write("edges.csv", source=named("P", one), target=named("P", other), weight=weights)
            cost = ours = timed(sys.executable, "-c", OURS, "edges.csv")
            if n_edges <= 10**7:
                theirs = timed(sys.executable, "-c", PANDAS, "edges.csv")
                assert ours.output == theirs.output
                cost = f"{ours}; pandas and SciPy {theirs}: {theirs.seconds / ours.seconds:.1f}× our time"
            yield f"`Graph.read`, {n_edges:,} edges, {kind}", cost, ""


def plates(options):
    for n_arms, n_pulls in ((10**5, 1536), (10**6, 15_360)):
        study, plate, places = f"{n_arms}.db", Path(f"{n_arms}.csv"), np.arange(n_arms)
        write("items.csv", id=named("item-", places), kind=named("kind-", places % 1000), price=places % 97)
        settings = ("--groups", "kind", *PROOF)
        yield f"`new`, {n_arms:,} candidates", bestarm("new", study, "items.csv", *settings), ""
        yield f"`ask` {n_pulls:,} of them", bestarm("ask", study, n_pulls, "-o", plate), ""
        yield f"`tell` {fill(plate):,} results", bestarm("tell", study, plate), ""
        yield "`status`", bestarm("status", study), "≤ 1 s"


def lastfm(options):
    from scipy.sparse import triu

    from bestarm import gallery

    if options.data is None:
        yield "`replay`, LastFM", "not run: needs --data", ""
        return
    runs = []
    for seed in range(options.seeds):
        problem = gallery.get("lastfm", seed, data=options.data)
        upper = triu(problem.graph.adjacency).tocoo()
        write("edges.csv", source=upper.row, target=upper.col)
        write("means.csv", id=problem.graph.ids, mean=problem.means)
        settings = ("--maximize", "--noise", 1, "--smoothness", "exact", "--confidence", 0.999)
        once = ("--seed", seed, "--seeds", 1, "--methods", "none", "--json")
        cost = bestarm("replay", "edges.csv", "means.csv", *settings, *once)
        runs.append((cost.seconds, cost, json.loads(cost.output)["runs"][0]))
    pulls = [run["pulls"] for *_, run in runs]
    good = sum(run["certified"] and run["correct"] for *_, run in runs)
    yield (
        f"`replay`, the whole LastFM graph, {len(runs)} seeds",
        f"{good} certified and correct; median {statistics.median(pulls):g} pulls, most {max(pulls)}; "
        f"slowest {max(runs, key=lambda run: run[0])[1]}",
        "≤ 76 pulls, ≤ 60 s",
    )


def first_steps(arms, settings, **environment):
    """new, ask, tell, the ask that learns from those results, and status."""
    for name in ("study.db", "plate.csv"):
        Path(name).unlink(missing_ok=True)
    yield bestarm("new", "study.db", *arms, *settings, **environment)
    yield bestarm("ask", "study.db", 96, "-o", "plate.csv", **environment)
    fill("plate.csv")
    yield bestarm("tell", "study.db", "plate.csv", **environment)
    yield bestarm("ask", "study.db", 96, **environment)
    yield bestarm("status", "study.db", **environment)


def inputs(kinds, options):
    """Each chosen kind at each size."""
    for kind, entry in kinds.items():
        if any(word in kind for word in options.kinds):
            for size in options.arms:
                yield kind, int(size * SCALES.get(kind, 1)), entry


def sweep(options):
    for kind, n_arms, (make, settings) in inputs(STUDIES, options):
        arms = make(n_arms, np.random.default_rng(n_arms))
        runs = [*first_steps(arms, settings), bestarm("report", "study.db")]
        runs.append(bestarm("plan", "study.db", "--gap", 0.5) if "--noise" in settings else None)
        with_means = arms if len(arms) > 1 else [*arms, "means.csv"]
        once = ("--budget", 192, "--batch-size", 96, "--seeds", 1, "--methods", "none")
        runs.append(bestarm("replay", *with_means, "--value", "truth", *settings, *once))
        peak = max(run.mebibytes for run in runs if run)
        yield kind, f"{n_arms:,}", *(f"{run.cpu:.1f}" if run else "" for run in runs), f"{peak:,.0f}"


def formats(options):
    for name, n_arms, make in inputs(FORMATS, options):
        arms = make(n_arms, np.random.default_rng(n_arms))
        yield name, f"{n_arms:,}", bestarm("new", f"{name}{n_arms}.db", *arms, "--maximize")


def cold(options):
    studies = {name: study for name, study in STUDIES.items() if name.split(",")[0] not in ALIKE_WHEN_COLD}
    for kind, n_arms, (make, settings) in inputs(studies, options):
        arms = make(n_arms, np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as cache:
            first, again = (
                sum(run.cpu for run in first_steps(arms, settings, NUMBA_CACHE_DIR=cache)) for _ in range(2)
            )
            kernels = len(list(Path(cache).rglob("*.nbc")))
        yield kind, f"{n_arms:,}", kernels, f"{first:.1f}", f"{again:.1f}", f"{first - again:.1f}", "≤ 15"


HEADS = {
    **dict.fromkeys((start, workers, plates, edges, lastfm), ("work", "measured", "target")),
    sweep: (
        *("study, in CPU seconds", "arms", "new", "ask 96", "tell", "next ask", "status"),
        *("report", "plan", "replay", "peak MiB"),
    ),
    formats: ("`new` from", "arms", "measured"),
    cold: (
        "first steps, in CPU seconds",
        "arms",
        "kernels",
        "empty cache",
        "warm cache",
        "compiling",
        "target",
    ),
}


def main():
    parts = {part.__name__: part for part in HEADS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda folder: Path(folder).resolve())
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--arms", type=float, nargs="+", default=[2e3, 1e5], help="for the last three parts")
    parser.add_argument("--kinds", nargs="+", default=[""], help="only rows with one of these in their name")
    options = parser.parse_args()
    heads = None
    for part in map(parts.get, options.only):
        if heads != (heads := HEADS[part]):
            print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for cells in part(options):
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
