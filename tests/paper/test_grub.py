"""GRUB's rule against a plain dense one, and its guarantee."""

import itertools

import numpy as np
import pytest
from scipy.sparse import block_diag, csgraph, random_array

from bestarm import Graph, Grub, Study, gallery
from bestarm.errors import InputError, LimitError
from bestarm.gallery import Problem
from bestarm.linalg.laplacian import laplacian
from bestarm.rules.grub_design import Design, resistances_for
from bestarm.rules.grub_state import GrubState
from bestarm.samplers.paper_run import run_grub
from bestarm.settings import Settings


def random_graph(rng, sizes):
    """Weighted connected components of the given sizes, with their arms shuffled."""
    blocks = [random_array((k, k), density=min(1, 4 / k), rng=rng) + np.eye(k, k=1) for k in sizes]
    order = rng.permutation(sum(sizes))
    return Graph.from_scipy(block_diag(blocks).toarray()[np.ix_(order, order)])


def start(graph, rho, **settings):
    return Grub(rho).start(graph, Settings(direction="maximize", **{"noise": 1.0, **settings}))


def dense(graph, rho, arms, values, smoothness):
    n = graph.n_arms
    inverse = np.linalg.inv(np.diag(np.bincount(arms, minlength=n)) + rho * laplacian(graph.adjacency))
    plays = 1 / inverse.diagonal()
    noise_term = 2 * np.sqrt(14 * np.log(2 * n * np.maximum(plays, 1) ** 2 / 0.05))
    return inverse @ np.bincount(arms, values, n), plays, (noise_term + rho**0.5 * smoothness) / plays**0.5


@pytest.mark.parametrize("rho", [0.01, 2.0, 1e4])
@pytest.mark.parametrize("only_survivors", [True, False])
def test_it_agrees_with_a_dense_inverse_after_100_000_pulls(rho, only_survivors):
    rng = np.random.default_rng(1)
    graph = random_graph(rng, [150, 110, 20, 2, 1, 1])
    means, state = 4 * rng.normal(size=graph.n_arms), start(graph, rho, smoothness=0.01)
    means[np.argsort(means)[-40:]] = 12
    arms, values = [], []
    for _ in range(200):
        arms.append(rng.choice(state.survivors if only_survivors else graph.n_arms, 500))
        values.append(1000 + rng.normal(means[arms[-1]]))
        state.update(arms[-1], values[-1])
    assert len(state.survivors) < graph.n_arms
    estimates, plays, widths = dense(graph, rho, np.concatenate(arms), np.concatenate(values), 0.01)
    assert state.estimates == pytest.approx(estimates, abs=1e-7)
    assert state.plays == pytest.approx(plays, rel=1e-8)
    assert state.widths == pytest.approx(widths, rel=1e-8)


@pytest.mark.parametrize("tolerance", [0.0, 25.0])
def test_it_eliminates_and_stops_at_the_same_pull_as_the_definition(tolerance):
    rng = np.random.default_rng(2)
    graph = random_graph(rng, [7, 3, 1])
    means, state = (
        rng.permutation(np.arange(11) * 9.0),
        start(graph, 0.3, smoothness=3.0, tolerance=tolerance),
    )
    arms, values, alive = list(range(11)), list(means), np.ones(11, bool)
    state.update(np.array(arms), means)
    while not state.stopped:
        arms.append(rng.choice(state.survivors))
        values.append(rng.normal(means[arms[-1]]))
        state.update(np.array(arms[-1:]), np.array(values[-1:]))
        estimates, _, widths = dense(graph, 0.3, arms, values, 3.0)
        alive &= estimates + widths >= (estimates - widths)[alive].max()
        assert state.survivors.tolist() == np.flatnonzero(alive).tolist()
        assert state.stopped == (alive.sum() == 1 or widths[alive].max() <= tolerance / 2)
    assert state.best == np.where(alive, estimates, -np.inf).argmax()
    assert (alive.sum() > 1) == (state.gap > 0) == (tolerance > 0)
    assert state.gap <= tolerance


@pytest.mark.parametrize("seed", range(20))
def test_the_design_is_invertible_exactly_when_every_component_has_a_pull(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, [5, 3, 1])
    component = csgraph.connected_components(graph.adjacency)[1]
    arms, state = rng.integers(9, size=rng.integers(1, 14)), start(graph, 2.0, smoothness=1.0)
    state.update(arms, np.zeros(len(arms)))
    reached = np.isin(component, component[arms])
    design = np.diag(np.bincount(arms, minlength=9)) + 2 * laplacian(graph.adjacency)
    assert (np.linalg.matrix_rank(design) == 9) == reached.all()
    for known in (state.plays > 0, np.isfinite(state.widths), ~np.isnan(state.estimates)):
        assert np.array_equal(known, reached)


@pytest.mark.parametrize(("rho", "smoothness"), [(0, 0.1), (None, None), (5.0, None)])
def test_with_no_graph_plays_are_counts(rho, smoothness):
    rng, state = np.random.default_rng(0), start(gallery.get("cliques-3").graph, rho, smoothness=smoothness)
    arms, values = rng.integers(30, size=2000), rng.normal(size=2000)
    state.update(arms, values)
    assert state.rho == 0
    assert state.plays == pytest.approx(np.bincount(arms, minlength=31))
    assert state.estimates[:30] == pytest.approx(np.bincount(arms, values) / np.bincount(arms))


def test_the_bias_term_must_be_the_root_of_rho():
    state = start(Graph.from_edges([(0, 1)]), 0.25, noise=1e-9, smoothness=1.0)
    state.update(np.zeros(100, int), np.zeros(100))
    # Arm 1 may be at 1, so its estimate of 0 is off by 1.
    assert state.widths[1] >= 1
    assert 0.25 * 1.0 / state.plays[1] ** 0.5 == pytest.approx(0.5, abs=0.01)


def spike():
    """The best arm is the tallest spike that ε allows, in the poorer of two cliques."""
    means = np.array([0.0] * 5 + [1.5] * 5 + [2.0])
    means[0] = 3.0
    return Problem(Graph.from_groups([0] * 5 + [1] * 5 + [2]), means, noise=0.05, smoothness="exact")


def misses(problem, rho, noise_share, bias_share, runs):
    """How many runs have a width that fails to cover, and how many end on a wrong arm."""
    uncovered = wrong = 0
    noise, smoothness = problem.settings["noise"], problem.settings["smoothness"]
    for seed in range(runs):
        fresh, rng = problem.replace(seed=seed), np.random.default_rng(seed)
        terms = (noise * noise_share, np.log(2 * 11 / 0.05), bias_share * rho**0.5 * smoothness, 0.0)
        state, missed = GrubState(Design(resistances_for(problem.graph, True), rho), rho, terms), False
        while not state.stopped:
            arms = rng.choice(state.survivors, 1 + state.counts.sum() // 2)
            state.update(arms, fresh.evaluate(arms))
            missed |= (np.abs(state.estimates - problem.means) > state.widths).any()
        uncovered, wrong = uncovered + missed, wrong + (state.best != 0)
    return uncovered, wrong


def test_the_widths_cover_and_shrunken_ones_do_not():
    assert misses(spike(), 5.0, 1, 1, 200) == (0, 0)
    assert misses(spike(), 5.0, 1, 0, 20)[1] > 15
    assert misses(spike(), 1e-9, 0.03, 1, 40)[0] > 10


@pytest.mark.parametrize("policy", ["cyclic", "mvm", "jvm-n", "jvm-o"])
def test_wrong_certificates_are_rarer_than_delta(policy):
    problem = spike()
    runs = [
        run_grub(problem.graph, Settings(**fresh.settings, seed=fresh.seed), fresh.evaluate, policy=policy)
        for fresh in (problem.replace(seed=seed) for seed in range(100))
    ]
    assert all(run.state.stopped for run in runs)
    assert sum(run.state.best != 0 for run in runs) <= 5


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_a_study_reports_the_papers_quantities(direction):
    graph = Graph.from_edges([("a", "b"), ("b", "c")], ids=list("dcba"))
    problem = Problem(graph, [9, 0, 0.1, -5], direction=direction, noise=0.2, smoothness="exact")
    result = Study(graph, **problem.settings, rule=Grub()).optimize(problem.evaluate)
    assert result.certified
    assert problem.is_correct(result.best)
    assert (np.abs(result.grub.estimates - problem.means) <= result.grub.widths).all()
    assert "Lemma 3.2" in str(result.guarantee)


def test_a_range_stands_for_half_its_length():
    graph, one = Graph.edgeless(2), (np.zeros(1, int), np.zeros(1))
    ranged, scaled = start(graph, 0, noise=None, value_range=(-1, 5)), start(graph, 0, noise=3.0)
    ranged.update(*one)
    scaled.update(*one)
    assert ranged.widths[0] == scaled.widths[0] < np.inf


@pytest.mark.parametrize("name", ["cliques-10", "star"])
def test_the_default_rho_beats_no_graph_and_the_papers_rho(name):
    problem = gallery.get(name, noise=0.2, smoothness=0.02 if name == "cliques-10" else "exact")
    chosen, none, papers = (
        run_grub(problem.graph, Settings(**problem.settings), problem.evaluate, rho=rho).pulls
        for rho in (None, 0, 2)
    )
    assert chosen < 0.9 * min(none, papers)


def test_a_smoothness_of_zero_pools_whole_components():
    problem = gallery.get("path", spread=0, noise=0.1)
    run = run_grub(problem.graph, Settings(**problem.settings), problem.evaluate)
    home = problem.clusters == 0
    assert problem.is_correct(run.state.best)
    assert run.state.plays[home] == pytest.approx(run.state.counts[home].sum(), rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"noise": 0}, "noisy"),
        ({"noise": None}, "noisy"),
        ({"max_step": 1.0}, "max_step"),
        ({"smoothness": "auto"}, "auto"),
        ({"top_k": 2}, "top_k"),
        ({"top_fraction": 0.1}, "top_fraction"),
        ({"smoothness": [None, 1.0], "n_graphs": 2}, "first graph"),
    ],
)
def test_settings_outside_the_paper_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        start(Graph.edgeless(5), None, **settings)


@pytest.mark.parametrize("rho", [-1, np.nan, np.inf, "2", True, 1e-300])
def test_a_bad_rho_is_refused(rho):
    with pytest.raises(InputError, match="rho"):
        Grub(rho)


def test_large_graphs_are_sent_to_the_default_method():
    path = Graph.from_edges(np.column_stack([np.arange(9000), np.arange(1, 9001)]))
    for graph in (path, Graph.edgeless(10**8)):
        with pytest.raises(LimitError, match="default"):
            start(graph, None, smoothness=1.0)


def test_interrupting_only_high_values_gives_no_wrong_certificate():
    def results(**stated):
        for seed in range(10):
            problem = Problem(Graph.edgeless(2), [0.0, 0.5], seed=seed, noise=1.0)
            study = Study(problem.graph, **problem.settings, rule=Grub(), budget=200_000, **stated)
            while len(batch := study.ask(20_000)):
                values = problem.evaluate(batch.arms)
                cut = (batch.arms == 1) & (values > 0)
                study.tell(batch[~cut], values[~cut])
                study.interrupt(batch[cut])
            yield study.result()

    assert all(result.stop_reason == "unresolved" and not result.certified for result in results())
    # Skipping those tickets, which this false statement allows, certifies the worse arm.
    assert all(result.certified and result.best == 0 for result in results(random_losses=True))


@pytest.mark.parametrize("remedy", ["tell", "random_losses"])
def test_after_ctrl_c_the_study_names_the_ticket_and_either_remedy_works(remedy):
    problem, calls = Problem(Graph.edgeless(2), [0.0, 1.0], noise=0.1), itertools.count()
    study = Study(problem.graph, **problem.settings, rule=Grub())

    def evaluate(arm):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return problem.evaluate(arm)

    assert study.optimize(evaluate).stop_reason == "interrupted"
    held_up = study.optimize(evaluate)
    assert (held_up.stop_reason, held_up.pulls, held_up.unresolved.tolist()) == ("unresolved", 3, [3])
    assert "random_losses=True" in held_up.guarantee and "the loss of" not in held_up.guarantee
    if remedy == "tell":
        study.tell(tickets=[3], values=[problem.evaluate(int(study.tickets().position[3]))])
    else:
        study.update(random_losses=True)
    result = study.optimize(evaluate)
    assert result.certified and result.best == 1
    assert ("the loss of 1" in result.guarantee) == (remedy == "random_losses")
