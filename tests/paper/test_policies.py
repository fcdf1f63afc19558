"""The four policies against their definitions, under both stopping rules."""

import numpy as np
import pytest
from scipy.sparse import csgraph

from bestarm import Graph, Grub, Study, gallery
from bestarm.gallery import Problem
from bestarm.linalg.laplacian import laplacian
from bestarm.samplers.paper import PaperPolicy
from bestarm.samplers.paper_run import run_grub
from bestarm.settings import POLICIES, Settings

pytestmark = pytest.mark.parametrize("policy", POLICIES)
RHO = 0.05


def rough(size):
    """Two trees and a lone arm, with gaps so wide that arms go within a few hundred pulls."""
    graph = gallery.get("barabasi-albert", n_clusters=2, size=size, m=1).graph
    means = np.random.default_rng(0).uniform(0, 60, graph.n_arms)
    return graph, means, {"direction": "maximize", "noise": 1.0, "smoothness": 1.0}


def is_a_best_pick(policy, graph, counts, survivors, arm):
    component = csgraph.connected_components(graph.adjacency)[1]
    totals = np.bincount(component, counts)[component]
    if policy == "cyclic":
        mates = survivors[component[survivors] == component[arm]]
        return totals[arm] == totals[survivors].min() and counts[arm] == counts[mates].min()
    if not totals.all():
        return totals[arm] == 0
    inverse = np.linalg.inv(np.diag(counts) + RHO * laplacian(graph.adjacency))
    scores = inverse.diagonal()
    if policy != "mvm":
        scores = (inverse[:, survivors if policy == "jvm-n" else slice(None)] ** 2).sum(axis=1) / (1 + scores)
    return scores[arm] >= scores[survivors].max() * (1 - 1e-7)


@pytest.mark.parametrize(("size", "batch"), [(6, 1), (6, 7), (100, 70)])
def test_every_pick_follows_the_definition_with_batches_and_pending_tickets(policy, size, batch):
    graph, means, settings = rough(size)
    study = Study(graph, **settings, rule=Grub(RHO), sampler=policy)
    shadow, counts, waiting = Grub(RHO).start(graph, Settings(**settings)), np.zeros(graph.n_arms), []
    for step in range(300 if size < 100 else 30):
        survivors, asked = shadow.survivors, study.ask(batch)
        if not len(asked):
            break
        for number, arm in enumerate(asked.arms):
            assert arm in survivors
            if size < 100 or number == batch - 1:
                assert is_a_best_pick(policy, graph, counts, survivors, arm)
            counts[arm] += 1
        # Of every three batches, the first comes back last.
        waiting.append(asked)
        if step % 3:
            study.tell(asked, means[asked.arms])
        if step % 3 == 2:
            study.tell(waiting[0], means[waiting[0].arms])
            arms, waiting = np.concatenate([each.arms for each in waiting]), []
            shadow.update(arms, means[arms])
    assert study.result().in_play < graph.n_arms


@pytest.mark.parametrize("size", [6, 100])
def test_planning_ahead_makes_the_pulls_of_a_run_one_at_a_time(policy, size):
    graph, means, stated = rough(size)
    settings = Settings(**stated, budget=1500)
    state, rng, pulls = Grub(RHO).start(graph, settings), np.random.default_rng(0), 0
    sampler = PaperPolicy(policy, graph, settings, state)
    while not state.stopped and pulls < 1500:
        arm, pulls = sampler.plan(rng.random(1)), pulls + 1
        state.update(arm, means[arm])
    run = run_grub(graph, settings, means.take, rho=RHO, policy=policy)
    assert run.history[-1].tolist() == [pulls, len(state.survivors)]
    assert len(run.history) > 4
    assert np.array_equal(run.state.counts, state.counts)


def test_a_state_rebuilt_by_replay_goes_on_alike(policy):
    graph, means, stated = rough(100)
    settings, rng, arms = Settings(**stated), np.random.default_rng(0), np.empty(0, int)
    state = Grub(RHO).start(graph, settings)
    sampler = PaperPolicy(policy, graph, settings, state)
    for _ in range(25):
        replayed, draws = Grub(RHO).start(graph, settings), rng.random(30)
        replayed.update(arms, means[arms])
        picks = sampler.plan(draws)
        assert np.array_equal(picks, PaperPolicy(policy, graph, settings, replayed).plan(draws))
        state.update(picks, means[picks])
        arms = np.append(arms, picks)


def test_under_the_pooled_certificate_picks_follow_from_the_view_alone(policy):
    problem = gallery.get("wheel", n_clusters=2, size=100, random_losses=True)

    class Forgetful:
        def propose(self, view, n, rng):
            return PaperPolicy(policy, problem.graph, view.settings).propose(view, n, rng)

    asks = []
    for sampler in (policy, Forgetful()):
        study, fresh = Study(problem.graph, **problem.settings, sampler=sampler), problem.replace()
        for step in range(30):
            batch = study.ask(3)
            study.tell(batch, fresh.evaluate(batch.arms))
            asks.append(batch.arms.tolist())
            if step % 12 == 1:
                study.retract(batch.tickets - 3)
    assert asks[:30] == asks[30:]
    assert len(asks[-1]) == 3


def test_it_drives_the_pooled_certificate(policy):
    problem = gallery.get("cliques-10")
    result = Study(problem.graph, **problem.settings, sampler=policy).optimize(problem.evaluate)
    assert result.certified
    assert problem.is_correct(result.best)
    assert result.pulls < 5000


@pytest.mark.parametrize("rule", [Grub(), None])
def test_it_keeps_to_the_arms_allowed(policy, rule):
    problem = gallery.get("cliques-3")
    study = Study(problem.graph, **problem.settings, rule=rule, sampler=policy)
    assert set(study.ask(20, among=[3, 4, 5]).arms) == {3, 4, 5}
    if rule is None:
        study.exclude(np.arange(20))
        arms = study.ask(40).arms
        assert (len(arms), arms.min()) == (40, 20)


def test_exact_values_are_asked_for_once(policy):
    problem = Problem(Graph.from_groups([0] * 6 + [1] * 3), np.arange(9.0), noise=0, smoothness="exact")
    study = Study(problem.graph, **problem.settings, sampler=policy)
    assert sorted([*study.ask(5).arms, *study.ask(50).arms]) == list(range(9))


def test_ties_break_at_random(policy):
    graph = Graph.from_groups([0] * 8)
    seconds = {
        Study(graph, "maximize", noise=1, smoothness=1, rule=Grub(), sampler=policy, seed=seed).ask(2).arms[1]
        for seed in range(60)
    }
    assert len(seconds) == 8


@pytest.mark.parametrize("noise", [0, 0.3])
def test_history_that_the_proof_cannot_use_does_not_count_as_pulls(policy, noise):
    study = Study(Graph.edgeless(3), "maximize", noise=noise, sampler=policy, budget=500)
    study.add_history([0], [1.0], counts=[100_000])
    assert study.optimize(lambda arm: 1.0 - arm).certified
