"""The search on a budget: real libraries beside other methods, ablation, intervals, shuffles and speed."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import search_peers as peers
from search_data import LOADERS, enumerated, load

from bestarm import Graph, Study
from bestarm.graph.edges import Edgeless
from bestarm.graph.features import Features
from bestarm.model.diffusion import degree_features
from bestarm.replay.known import known_values, new_hits

# What is scored, the seeds, the digits shown and the target.
ROWS = {
    "enamine": ("% of the top 100 found", 20, 1, "≥ 84"),
    "gb1": ("best found over the best there is", 50, 3, "≥ 0.94, aiming at 0.965"),
    "arylation": ("best yield minus the answer's", 50, 2, "half of TPE's"),
    "nas": ("best mean minus the answer's", 50, 3, "below TPE's, aiming at half"),
    "twitch": ("% of the top 1% found", 20, 1, "≥ 90"),
    "chameleon": ("% of the top 1% found", 100, 1, "≥ 35"),
}


def puller(screen, seed):
    known, rng = known_values(screen.values, screen.graph.names, None, None), np.random.default_rng([seed, 1])
    return lambda arms: known.draw(arms, rng)


def score(screen, arms, answer):
    scores = screen.sign * screen.means
    if screen.top_k > 1:
        return 100 * new_hits(scores, arms, screen.top_k).sum() / screen.top_k
    return scores[arms].max() / scores.max() if screen.name == "GB1" else scores.max() - scores[answer]


def searched(screen, seed, plain=False):
    """A plain study is told neither the budget nor that values are exact."""
    stated = {} if plain else {"budget": screen.budget, "noise": 0 if screen.values.ndim == 1 else None}
    study = Study(screen.graph, screen.direction, top_k=screen.top_k, seed=seed, **stated)
    pull = puller(screen, seed)
    for _ in range(screen.rounds):
        batch = study.ask(screen.batch)
        study.tell(batch, pull(screen.graph.names.positions(batch.arms)))
    return study


def ours(screen, seed, plain=False):
    study = searched(screen, seed, plain)
    return score(screen, study.tickets().position, screen.graph.names.positions([study.result().best])[0])


def at_random(screen, seed):
    arms = np.random.default_rng(seed).choice(screen.graph.n_arms, screen.budget, replace=False)
    return score(screen, arms, arms[(screen.sign * puller(screen, seed)(arms)).argmax()])


def others(key, screen):
    """Each peer that suits the data, as a function from a seed to its score."""

    def protocol(seed):
        pull = puller(screen, seed)
        return lambda arms: screen.sign * pull(arms), screen.rounds, screen.batch, seed

    if key == "enamine":
        pairs, morgan = (peers.fingerprints(screen.table["smiles"], kind) for kind in ("pairs", "morgan"))
        return {
            "forest": lambda seed: score(screen, peers.forest(pairs, *protocol(seed)), None),
            "Tanimoto GP": lambda seed: score(screen, peers.tanimoto_gp(morgan, *protocol(seed)), None),
        }
    if screen.table is not None:
        return {"TPE": lambda seed: score(screen, *peers.tpe(screen.table, *protocol(seed)))}
    if screen.top_k > 1:
        by_degree = np.argsort(-np.diff(screen.graph.adjacency.indptr))[: screen.budget]
        return {"by degree": lambda seed: score(screen, by_degree, None)}
    return {}


def over_seeds(key, seeds, run):
    """The mean and its standard error."""
    values, digits = [run(seed) for seed in range(seeds or ROWS[key][1])], ROWS[key][2]
    return f"{np.mean(values):.{digits}f} ± {np.std(values) / max(len(values) - 1, 1) ** 0.5:.{digits}f}"


def quality(key, screen, seeds):
    found = [over_seeds(key, seeds, lambda seed, p=plain: ours(screen, seed, p)) for plain in (False, True)]
    rivals = ", ".join(f"{name} {over_seeds(key, seeds, run)}" for name, run in others(key, screen).items())
    random = over_seeds(key, 1000, lambda seed: at_random(screen, seed))
    return [ROWS[key][0], seeds or ROWS[key][1], *found, rivals, random, ROWS[key][3]]


def ablation(key, screen, seeds):
    def scored(graph):
        return over_seeds(key, seeds or 20, lambda seed: ours(replace(screen, graph=graph), seed))

    graph = screen.graph
    edges = Graph(graph.structure, graph.names)
    if graph.features is not None:
        return [scored(graph), scored(edges), "the default"]
    with patch("bestarm.model.model.degree_features", return_value=Features()):
        without_degrees = scored(edges)
    degrees = Graph(Edgeless(graph.n_arms), graph.names, degree_features(graph.adjacency))
    return [scored(graph), without_degrees, scored(degrees)]


def coverage(key, screen, seeds):
    def share(study):
        frame = study.result().to_frame()
        frame = frame[frame["pulls"] == 0]
        truth = screen.means[screen.graph.names.positions(frame["id"])]
        return 100 * np.mean((frame["low"] <= truth) & (truth <= frame["high"]))

    def after_random_picks(seed):
        study = Study(screen.graph, screen.direction, noise=0 if screen.values.ndim == 1 else None)
        arms = np.random.default_rng(seed).choice(screen.graph.n_arms, screen.budget, replace=False)
        study.tell(screen.graph.names.at(arms), puller(screen, seed)(arms))
        return study

    makers = after_random_picks, lambda seed: searched(screen, seed)
    return [f"{np.mean([share(make(seed)) for seed in range(seeds or 10)]):.1f}%" for make in makers]


def shuffled(key, screen, seeds):
    @cache
    def mixed(seed):
        return replace(screen, values=np.random.default_rng([seed, 2]).permutation(screen.values))

    return [
        over_seeds(key, seeds or 30, lambda seed: ours(mixed(seed), seed)),
        over_seeds(key, 1000, lambda seed: at_random(mixed(seed % 30), seed)),
    ]


def timed(work):
    """The outcome, and the seconds of processor time, which count every core."""
    start = time.process_time()
    return work(), time.process_time() - start


def screen_of_molecules(data):
    smiles, values = enumerated(data, 50_000)
    graph, scores = Graph.from_smiles(smiles), -values

    def search(rounds, batch):
        study = Study(graph, "maximize", noise=0, top_k=500, budget=rounds * batch)
        study.optimize(scores.take, batch_size=batch, vectorized=True, progress=False)
        return study.tickets().position

    search(2, 5)
    runs = {"bestarm": timed(lambda: search(6, 500))}
    for name, peer, kind in (
        ("forest", peers.forest, "short pairs"),
        ("Tanimoto GP", peers.tanimoto_gp, "morgan"),
    ):
        prints = peers.fingerprints(smiles, kind)
        runs[name] = timed(lambda peer=peer, prints=prints: peer(prints, scores.take, 6, 500, 0))
    cells = [
        f"{name} {seconds:.1f} s, {new_hits(scores, arms, 500).sum() / 5:.0f}% of the top 500"
        for name, (arms, seconds) in runs.items()
    ]
    ratio = runs["forest"][1] / runs["bestarm"][1]
    return f"{'; '.join(cells)}: {ratio:.1f}× the forest's speed"


def large_ask(kind, data, n_arms=1_000_000):
    rng = np.random.default_rng(0)
    if kind == "molecules":
        smiles, values = enumerated(data, n_arms)
        started = time.perf_counter()
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            graph = Graph.from_smiles(smiles, executor=pool)
        built = time.perf_counter() - started
    else:
        # Clusters of 1,000 arms, with one edge in 20 leading elsewhere.
        sources = np.repeat(np.arange(n_arms), 5)
        inside = sources // 1000 * 1000 + rng.integers(1000, size=len(sources))
        targets = np.where(rng.random(len(sources)) < 0.95, inside, rng.integers(n_arms, size=len(sources)))
        values = np.repeat(rng.normal(size=n_arms // 1000), 1000) + rng.normal(0, 0.3, n_arms)
        graph, built = timed(lambda: Graph.from_edges(np.column_stack([sources, targets])))
    study, known = Study(graph, "minimize", top_k=1000), rng.choice(n_arms, 10_000, replace=False)
    study.tell(known, values[known])
    batch, seconds = timed(lambda: study.ask(1000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    good = np.mean(values[batch.arms] <= np.quantile(values, 0.01))
    return (
        f"{seconds:.1f} s and {peak:.1f} GiB, after {built:.0f} s to build; {good:.0%} of picks in the top 1%"
    )


def single_asks(data):
    cells = []
    for key in ("arylation", "twitch", "enamine", "gb1"):
        screen = replace(load(key, data), rounds=300, batch=1)
        searched(replace(screen, rounds=3), 0, plain=True)
        cells.append(f"{screen.name} {timed(lambda s=screen: searched(s, 0, plain=True))[1] / 0.3:.0f} ms")
    return ", ".join(cells)


SPEED = {
    "screen": ("50,000 molecules, 6 batches of 500", screen_of_molecules, (), "≥ 4× the forest"),
    "molecules": ("10⁶ molecules, 10,000 results, `ask(1000)`", large_ask, ("molecules",), "≤ 30 s, ≤ 4 GiB"),
    "bare": ("a bare graph of 10⁶ arms, the same", large_ask, ("bare",), "≤ 30 s, ≤ 4 GiB"),
    "single": ("`ask(1)` and `tell`, mean of the first 300", single_asks, (), ""),
}
TABLES = {
    quality: ["score", "seeds", "bestarm", "no budget or noise stated", "others", "random", "target"],
    ablation: ["default", "edges alone", "features alone"],
    coverage: ["inside the 90% interval after random picks", "after a search"],
    shuffled: ["bestarm, values shuffled", "random"],
}


def print_row(*cells, heading=False):
    print(
        "\n" * heading
        + "| "
        + " | ".join(map(str, cells))
        + " |"
        + ("\n" + "|---" * len(cells) + "|") * heading,
        flush=True,
    )


def main():
    parts = [*(table.__name__ for table in TABLES), "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, help="by default each row has its own number")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", nargs="+", choices=[*LOADERS, *SPEED], default=[*LOADERS, *SPEED])
    options = parser.parse_args()
    for table, heads in TABLES.items():
        if table.__name__ in options.part and (keys := [key for key in LOADERS if key in options.only]):
            print_row("data", *heads, heading=True)
            for key in keys:
                screen = load(key, options.data)
                print_row(screen.name, *table(key, screen, options.seeds))
    if "speed" in options.part and (keys := [key for key in SPEED if key in options.only]):
        print_row("work", "measured", "target", heading=True)
        for work, measure, arguments, target in map(SPEED.get, keys):
            # A fresh process, so that its peak memory is its own.
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                print_row(work, pool.submit(measure, *arguments, options.data).result(), target)


if __name__ == "__main__":
    main()
