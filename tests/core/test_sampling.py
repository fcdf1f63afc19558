"""The default sampler's shortcuts, and the repeats that it spends on evidence."""

import numpy as np
import pytest

from bestarm import Graph, Study, gallery
from bestarm.runtime.arrays import highest
from bestarm.samplers import evidence, nodes, pooled


def pulls_of(problem, **settings):
    study = Study(problem.graph, **{**problem.settings, **settings}, seed=problem.seed)
    return study.optimize(problem.evaluate, vectorized=True).pulls


@pytest.mark.parametrize("seed", range(5))
def test_the_quick_orders_match_a_plain_sort(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([-np.inf, -1e30, -2.5, -1e-30, 0.0, 1e-30, 0.5, 7.0, np.inf], 300).astype(np.float32)
    plain = np.argsort(-values, kind="stable")
    assert np.array_equal(nodes._highest_first(values), plain)
    for count in (0, 1, 17, 300, 400):
        assert np.array_equal(highest(values, count, lambda places: places), plain[:count])


def test_a_panel_levels_the_first_arms_that_share_a_group():
    groups, pulls = np.array([-1, 0, 1, 0, 2, 2, -1]), np.array([0.0, 3, 1, 1, 1, 49, 0])
    assert sorted(evidence.repeat_panel(groups, pulls, 7)) == [1, 3, 3, 3, 4, 4, 4]
    assert np.bincount(evidence.repeat_panel(groups, pulls, 1000)).tolist() == [0, 47, 0, 49, 49, 1]
    assert not len(evidence.repeat_panel(np.array([0, 1, -1]), np.ones(3), 5))


def test_the_panel_tells_no_spread_from_some_in_fewer_pulls(monkeypatch):
    base = gallery.get("cliques-1000", labels=True, smoothness="auto")
    problems = [base.replace(seed=seed) for seed in range(5)]
    with_panel = np.median([pulls_of(each) for each in problems])
    monkeypatch.setattr(pooled, "repeat_panel", lambda groups, pulls, number: groups[:0])
    assert with_panel < 0.7 * np.median([pulls_of(each) for each in problems])


def test_the_arm_furthest_from_its_group_is_repeated_though_it_is_ruled_out():
    study = Study(Graph.from_groups([0] * 50 + [1, 2]), "maximize", noise=1.0, max_step=0.1)
    study.tell([50, 51] * 2000, [1.0] * 4000)
    study.tell([*range(10)] * 8, [-1.2, *[0.0] * 9] * 8)
    result = study.result()
    assert result.in_play == 2 and all(check.status == "not refuted" for check in result.checks)
    assert 0 in study.ask(400).arms


def test_the_shortcuts_for_many_arms_cost_no_pulls(monkeypatch):
    problems = [gallery.get("catalog", n_arms=5000, seed=seed).graph_free() for seed in range(5)]
    quick = np.mean([pulls_of(each) for each in problems])
    monkeypatch.setattr(pooled, "_MANY", 10**9)
    plain = np.mean([pulls_of(each) for each in problems])
    assert quick != plain and quick < 1.08 * plain
