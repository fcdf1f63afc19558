"""Studies on wrong graphs, unknown smoothness and several graphs."""

import numpy as np
import pytest

from bestarm import Graph, Study, gallery
from bestarm.gallery import Problem
from bestarm.rules import checks


def solve(problem, batch_size=None, **settings):
    study = Study(problem.graph, **{**problem.settings, **settings}, seed=problem.seed)
    return study.optimize(problem.evaluate, batch_size=batch_size, vectorized=True)


def refuted(result):
    return [check.name for check in result.checks if check.status == "refuted"]


@pytest.mark.parametrize("assumption", ["smoothness", "max_step"])
def test_false_alarms_are_rare_at_the_very_limit(assumption, monkeypatch):
    labels = np.arange(40) // 10
    means = 0.3 * labels + 0.2 * (np.arange(40) % 2)
    bound = {"smoothness": "exact"} if assumption == "smoothness" else {"max_step": 0.2}
    problem = Problem(Graph.from_groups(labels), means, noise=1.0, confidence=0.9, goal="certify", **bound)

    def alarms(seeds):
        return np.mean(
            [bool(refuted(solve(problem.replace(seed=s), 150, budget=1500))) for s in range(seeds)]
        )

    assert alarms(100) <= 0.1
    monkeypatch.setattr(checks, "check_level", lambda settings: -3.5)
    assert alarms(20) > 0.2


def test_a_shuffled_graph_is_caught_and_the_answer_is_still_right():
    base = gallery.get("cliques-10", goal="certify", budget=30_000)
    problems = [base.replace(seed=seed).shuffled() for seed in range(40)]
    results = [solve(problem, 50) for problem in problems]
    assert sum(r.certified and p.is_correct(r.best) for r, p in zip(results, problems, strict=True)) >= 37
    caught = next(result for result in results if refuted(result))
    assert "refute smoothness=0.1" in caught.guarantee and "smooth on the graph" not in caught.guarantee
    assert caught.checks[1].least >= 0.1
    blind = [solve(problem, 50, check_assumptions=False) for problem in problems]
    assert sum(r.certified and p.is_correct(r.best) for r, p in zip(blind, problems, strict=True)) < 37


def test_a_refuted_graph_too_large_to_pull_ends_as_refuted():
    result = solve(gallery.get("cliques-1000", labels=True).shuffled(), budget=8000, goal="certify")
    assert (result.stop_reason, result.certified) == ("refuted", False)
    assert result.pulls < 8000 and result.in_play > 9000


def test_exact_values_refute_a_step_at_once():
    study = Study(Graph.from_edges([(0, 1), (1, 2), (2, 3)]), "maximize", noise=0, max_step=1.0)
    study.tell([0, 2], [0.0, 2.0])
    assert not refuted(study.result())
    study.tell([1], [3.0])
    assert study.result().checks[1].least == pytest.approx(3.0, rel=1e-3)


def test_understated_noise_withholds_the_certificate_until_it_is_corrected():
    problem = gallery.get("cliques-10")
    study = Study(problem.graph, **{**problem.settings, "noise": 0.45})
    result = study.optimize(problem.evaluate)
    assert (result.stop_reason, result.certified, result.gap) == ("refuted", False, np.inf)
    assert result.in_play == problem.graph.n_arms
    assert 0.45 <= result.checks[0].least < 1 and "standard deviation" in result.guarantee
    study.update(noise=1.0)
    assert study.optimize(problem.evaluate).certified


def test_retracting_a_typing_error_lifts_the_refutation():
    study = Study(Graph.edgeless(2), "maximize", noise=0)
    study.tell([0, 0, 1], [1.0, 10.0, 0.0])
    assert refuted(study.result()) == ["noise=0"] and not study.result().certified
    study.retract([1])
    assert study.result().certified


def test_auto_smoothness_is_estimated_and_never_certified():
    problem = gallery.get("cliques-1000", labels=True, smoothness="auto")
    result = solve(problem)
    assert (result.stop_reason, result.certified, result.gap) == ("estimated", False, np.inf)
    assert problem.is_correct(result.best) and result.pulls < 10_000 and "not proved" in result.guarantee


def test_auto_smoothness_sees_a_spread_that_assuming_none_misses():
    base, right, naive, covered = gallery.get("cliques-50", labels=True), 0, 0, 0
    grouped = np.bincount(base.clusters)[base.clusters] > 1
    for seed in range(25):
        means = base.means + 0.3 * grouped * np.random.default_rng(seed).standard_normal(501)
        problem = Problem(base.graph, means, seed=seed, noise=1.0, tolerance=0.1, smoothness="auto")
        result = solve(problem, 200)
        right += problem.is_correct(result.best)
        covered += result.checks[1].spread_interval[0] <= 0.3 <= result.checks[1].spread_interval[1]
        assert result.checks[1].least < 0.3 * 50 * np.sqrt(10)
        naive += problem.is_correct(solve(problem, 50, smoothness=0.0, check_assumptions=False).best)
    assert right >= 23 and naive < 18 and covered >= 20


def test_nested_labels_take_a_step_for_each_level():
    arms = np.arange(4000)
    means = 1.0 * (arms // 1000) + 0.5 * (arms // 500 % 2)
    graph = Graph.from_groups([arms // 1000, arms // 500 % 2])
    result = solve(Problem(graph, means, noise=1.0, max_step=[0.5, 0.01], tolerance=0.05))
    assert result.certified and result.best_group == (3, 1) and result.pulls < 2000


def test_a_useless_graph_beside_a_good_one_costs_little():
    problem = gallery.get("cliques-50")
    ids = problem.graph.ids[np.random.default_rng(0).permutation(501)]
    useless = Graph.from_edges(np.c_[ids[1:], ids[:-1]], ids=ids)
    alone, together = [], []
    for seed in range(9):
        run = problem.replace(seed=seed)
        alone.append(solve(run).pulls)
        study = Study(
            [run.graph, useless], "maximize", noise=1, smoothness=[0.1, None], max_step=[None, 2], seed=seed
        )
        result = study.optimize(run.evaluate, vectorized=True)
        assert (
            result.certified and run.is_correct(result.best) and "max_step=2 on graph 2" in result.guarantee
        )
        together.append(result.pulls)
    assert np.median(together) < 1.5 * np.median(alone)


def test_graphs_over_other_arms_are_refused():
    with pytest.raises(ValueError, match="unknown id"):
        Study([Graph.from_edges([("a", "b")]), Graph.from_edges([("a", "c")])], "maximize")
    with pytest.raises(ValueError, match="entry for each"):
        Study([Graph.edgeless(2)] * 2, "maximize", smoothness=1.0)


@pytest.mark.parametrize("goal", ["certify", "search"])
def test_a_cap_spreads_batches_and_the_top_list_over_groups(goal):
    labels = np.arange(600) // 50
    problem = Problem(Graph.from_groups(labels), labels / 4, noise=1.0, max_step=0.1, tolerance=0.1)
    study = Study(problem.graph, **problem.settings, goal=goal, group_cap=3)
    for _ in range(6):
        batch = study.ask(12)
        assert len(batch) >= 3 and np.bincount(labels[batch.arms]).max() <= 3
        study.tell(batch, problem.evaluate(batch.arms))
    result = study.result()
    assert np.bincount([labels[row.id] for row in result.top(12)]).max() == 3
    assert len({labels[row.id] for row in result.top(12, group_cap=1)}) == 12
    assert (
        sum(row.pulls for row in result.groups()) == result.pulls
        and sum(row.finds for row in result.groups()) == 10
    )


def test_top_fraction_lets_the_search_find_a_better_answer():
    x = np.random.default_rng(0).random((3000, 2))
    means = -((x - 0.4) ** 2).sum(axis=1)
    result = solve(Problem(Graph.from_features(x), means, noise=0.0, top_fraction=0.05))
    assert result.certified and "best 5%" in result.guarantee
    assert (means > means[result.best]).sum() < 5 and result.pulls < 130


def test_the_model_weighs_graphs_and_stays_within_the_range():
    arms = np.arange(600)
    graphs = [Graph.from_groups(arms // 100), Graph.from_groups(arms % 7)]
    problem = Problem(graphs[0], arms // 100 / 5, rewards=gallery.coin_flips, value_range=(0, 1))
    study = Study(graphs, **problem.settings, goal="search")
    study.tell(arms[::2], problem.evaluate(arms[::2]))
    result = study.result()
    informative, useless, _ = result.weights.values()
    assert informative > 5 * useless
    assert all(0 <= row.interval[0] <= row.estimate <= row.interval[1] <= 1 for row in result.top(600))
