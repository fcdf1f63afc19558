import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest

from bestarm import Graph, Study, replay
from bestarm.graph.cover import Cells
from bestarm.graph.labels import LabelStructure

POINTS = np.random.default_rng(0).random((600, 2))
HILL = -np.linalg.norm(POINTS - [0.3, 0.6], axis=1)
LABELS = np.random.default_rng(0).integers(12, size=600)


@pytest.fixture(scope="module")
def plane():
    return Graph.from_features(POINTS)


@pytest.fixture(scope="module", params=["features", "edges", "labels", "none", "several"])
def graph(request, plane):
    return {
        "features": plane,
        "edges": Graph.from_scipy(plane.adjacency),
        "labels": Graph.from_groups(LABELS),
        "none": Graph.edgeless(600),
        "several": [Graph.from_groups(LABELS), plane],
    }[request.param]


def rounds(study, evaluate, sizes):
    asked = []
    for size in sizes:
        batch = study.ask(size)
        if len(batch):
            study.tell(batch, evaluate(batch.arms))
        asked.append(batch.arms)
    return asked


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_plain_asks_with_no_budget_climb_a_hill(plane, direction, sign):
    asked = rounds(Study(plane, direction), (sign * HILL).take, [8] * 4)
    assert HILL.argmax() in np.concatenate(asked)


def test_top_k_gathers_hits(plane):
    asked = rounds(Study(plane, "maximize", top_k=30, budget=75), HILL.take, [15] * 5)
    assert np.isin(np.argsort(HILL)[-30:], np.concatenate(asked)).mean() >= 0.9


def test_variants_of_a_protein_are_searched():
    rng, letters = np.random.default_rng(0), "ACDEFGHIKLMN"
    effects = [dict(zip(letters, rng.normal(size=12), strict=True)) for _ in range(3)]
    words = ["".join(word) for word in product(letters, repeat=3)]
    values = np.exp([sum(map(dict.get, effects, word)) for word in words])
    found = replay.compare(
        Graph.from_sequences(words), values, direction="maximize", budget=72, batch_size=18, seeds=4
    )
    assert found.summary()["bestarm"].correct == 4


def test_a_shuffled_graph_does_no_worse_than_random_picks(plane):
    found = []
    for seed in range(30):
        values = np.random.default_rng(seed).permutation(HILL)
        arms = np.concatenate(rounds(Study(plane, "maximize", top_k=60, seed=seed), values.take, [20] * 3))
        found.append(np.isin(np.argsort(values)[-60:], arms).sum())
    assert np.mean(found) > 6 - 3 * np.std(found) / len(found) ** 0.5


def test_the_first_batch_covers_the_groups():
    labels = np.repeat(np.arange(12), [500] + [10] * 11)
    assert len(set(labels[Study(Graph.from_groups(labels), "maximize").ask(12).arms])) == 12


@pytest.mark.parametrize("noise", [0, None])
@pytest.mark.parametrize("values", [HILL, np.full(600, 7.0)], ids=["hill", "constant"])
def test_without_noise_each_arm_is_asked_once_and_then_none(graph, noise, values):
    study = Study(graph, "maximize", noise=noise, budget=5000, goal="search")
    asked = rounds(study, values.take, [1, 2, 47, 1200, 5])
    assert [len(arms) for arms in asked] == [1, 2, 47, 550, 0]
    assert sorted(np.concatenate(asked)) == list(range(600))
    low, high = study.result().top(1)[0].interval
    assert low <= values.max() <= high and (low == high) == (noise == 0)


def test_pending_excluded_and_other_arms_are_not_asked(graph):
    study = Study(graph, "maximize", noise=0, goal="search")
    study.exclude(np.arange(100))
    asked = [*rounds(study, HILL.take, [20]), study.ask(30).arms, study.ask(30).arms]
    asked.append(study.ask(500, among=np.arange(200)).arms)
    arms = np.concatenate(asked)
    assert len(set(arms)) == len(arms) and arms.min() >= 100 and asked[-1].max() < 200
    assert set(range(100, 200)) <= set(arms)


@pytest.mark.parametrize("told", [0, 24])
def test_pending_tickets_push_new_picks_elsewhere(told):
    study = Study(Graph.from_groups(LABELS), "maximize")
    known = np.flatnonzero(LABELS < 2)[:told]
    study.add_history(known, LABELS[known] * 1.0) if told else None
    groups = [LABELS[study.ask(1).arms[0]] for _ in range(10)]
    assert len(set(groups)) >= 9


def test_repeats_go_to_the_contenders():
    means, rng, shares = np.array([1.0, 0.8] + [-2.0] * 18), np.random.default_rng(0), []
    for seed in range(4):
        study = Study(Graph.edgeless(20), "maximize", noise=1.0, budget=400, goal="search", seed=seed)
        arms = np.concatenate(rounds(study, lambda arms: rng.normal(means[arms]), [50] + [10] * 35))
        assert len(arms) == 400
        shares.append(np.mean(arms < 2))
    # Single runs vary from 0.45 to 0.9, and even turns would give 0.1.
    assert np.mean(shares) > 0.55


def test_slight_noise_buys_few_repeats(plane):
    rng = np.random.default_rng(0)
    values = rng.normal(size=600)
    study = Study(plane, "maximize", noise=0.01, budget=100, goal="search")
    assert (
        len(set(np.concatenate(rounds(study, lambda arms: rng.normal(values[arms], 0.01), [10] * 10)))) >= 95
    )


def test_repeats_begin_once_the_data_show_noise():
    study = Study(Graph.edgeless(4), "maximize")
    study.tell([0, 1, 2, 3], [1.0, 2.0, 3.0, 2.5])
    assert len(study.ask(5)) == 0
    study.tell([2], [1.5])
    assert len(study.ask(5)) == 5


def test_a_noisy_batch_is_filled_however_large(graph):
    rng, study = np.random.default_rng(0), Study(graph, "maximize", noise=0.3, goal="search")
    asked = rounds(study, lambda arms: rng.normal(HILL[arms], 0.3), [700, 1500])
    assert [len(arms) for arms in asked] == [700, 1500] and len(set(asked[0])) == 600
    assert HILL[asked[1]].mean() > np.quantile(HILL, 0.6)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_cap_per_group_still_fills_the_batch(noise):
    study = Study(Graph.from_groups(LABELS), "maximize", noise=noise, group_cap=2, goal="search")
    for arms in rounds(study, lambda arms: LABELS[arms] + HILL[arms], [24, 24, 99]):
        assert np.bincount(LABELS[arms]).tolist() == [2] * 12


def test_ties_do_not_follow_the_order_of_rows(graph):
    firsts = [Study(graph, "maximize", seed=seed).ask(1).arms[0] for seed in range(3)]
    again = [rounds(Study(graph, "maximize", seed=1), HILL.take, [5, 5])[1].tolist() for _ in range(2)]
    assert again[0] == again[1] and firsts != [0, 0, 0]


def test_the_best_arms_are_listed_whether_pulled_or_not(plane):
    study = Study(plane, "minimize", noise=0)
    rounds(study, (-HILL).take, [15, 5])
    frame = study.result().to_frame(30)
    unpulled = frame[frame["pulls"] == 0]
    assert len(unpulled) > 10 and unpulled["mean"].isna().all() and (unpulled["low"] < unpulled["high"]).all()
    assert np.isin(frame["id"], np.argsort(HILL)[-60:]).mean() > 0.8


@pytest.mark.parametrize("grouped", [True, False])
def test_two_hundred_million_arms_take_no_memory_per_arm(grouped):
    size, rng = 2_000_000, np.random.default_rng(0)
    runs = LabelStructure(Cells(np.arange(101) * size), np.arange(1, 101)[None], [np.arange(100)])
    graph, means = Graph(runs) if grouped else Graph.edgeless(100 * size), np.append(np.zeros(99), 1.5)
    study = Study(graph, "maximize", noise=0.5, budget=500, goal="search")
    tracemalloc.start()
    rounds(study, lambda arms: rng.normal(means[arms // size], 0.5), [100] * 5)
    top = study.result().top(20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 and len({row.id for row in top}) == 20
    if grouped:
        assert study.result().best_group == 99 and all(row.id // size == 99 for row in top)


def test_real_reactions_are_searched_far_better_than_at_random(data):
    table = pd.read_csv(data / "direct_arylation.csv")
    graph = Graph.from_table(table, features=list(table.columns[1:6]))
    found = replay.compare(
        graph, table["yield"], direction="maximize", budget=50, batch_size=5, seeds=15
    ).summary()
    assert found["bestarm"].shortfall < 0.6 * found["random"].shortfall
