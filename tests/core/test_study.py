import tracemalloc

import numpy as np
import pytest

from bestarm import Graph, Grub, Study, gallery
from bestarm.gallery import Problem


def two_cliques(**settings):
    problem = gallery.get("two-cliques")
    return problem, Study(problem.graph, **{**problem.settings, **settings})


def state(study):
    table = study.tickets()
    return [np.asarray(column).astype(str).tolist() for column in (table.arm, table.state, table.value)]


@pytest.mark.parametrize(
    ("name", "most"), [("two-cliques", 150), ("cliques-50", 1200), ("chain-200", 3500), ("ba-400", 2600)]
)
def test_the_graph_saves_pulls(name, most):
    pulls = []
    for seed in range(7):
        problem = gallery.get(name, seed=seed)
        result = Study(problem.graph, **problem.settings, seed=seed).optimize(
            problem.evaluate, vectorized=True
        )
        assert result.certified and result.stop_reason == "certified" and problem.is_correct(result.best)
        pulls.append(result.pulls)
    assert np.median(pulls) <= most


def test_minimizing_mirrors_maximizing():
    problem, up = two_cliques()
    mirror, down = two_cliques(direction="minimize")
    high, low = up.optimize(problem.evaluate), down.optimize(lambda arm: -mirror.evaluate(arm))
    assert (high.best, high.pulls, high.gap) == (low.best, low.pulls, low.gap)
    for one, other in zip(high.top(3), low.top(3), strict=True):
        assert one.estimate == pytest.approx(-other.estimate)
        assert other.interval[0] <= other.estimate <= other.interval[1]


def test_the_guarantee_names_the_claim_and_its_assumptions():
    problem, study = two_cliques()
    assert study.result().best is None and study.result().stop_reason is None
    study.tell(problem.graph.ids, problem.means)
    study.tell(problem.graph.ids, problem.means)
    result = study.result()
    for words in (
        "95% confidence",
        "within 0.2 of the best",
        "smoothness=0.13",
        "sub-Gaussian",
        "Any of the 50",
    ):
        assert words in result.guarantee
    assert (problem.means_of(result.best_group) == 1).sum() == 50
    assert result.gap <= 0.2 and not len(study.ask(5))


def test_the_budget_is_never_passed_and_can_be_raised():
    problem, study = two_cliques(goal="certify")
    result = study.optimize(problem.evaluate, budget=11, batch_size=4)
    assert (result.pulls, result.stop_reason, result.certified) == (11, "budget", False)
    assert 0.2 < result.gap < np.inf and not len(study.ask(1))
    assert study.optimize(problem.evaluate, budget=1000).certified


def test_batches_are_full_and_pending_tickets_use_the_budget():
    _, study = two_cliques(budget=200, goal="certify")
    assert [len(study.ask(96)) for _ in range(4)] == [96, 96, 8, 0]
    assert study.pending.tickets.tolist() == list(range(200))
    study.cancel(study.pending[:50], started=False)
    assert len(study.ask(96)) == 50


def test_telling_by_arm_closes_the_oldest_ticket_and_adds_own_picks():
    study = Study(Graph.edgeless(2, ids=["a", "b"]), "maximize", noise=1, goal="certify")
    batch = study.ask(4)
    first, second = batch.tickets[batch.arms == "a"]
    study.tell("a", 1.0)
    assert first not in study.pending.tickets and second in study.pending.tickets
    study.tell(["a", "a"], [2.0, 3.0])
    assert study.pending.arms.tolist() == ["b", "b"]
    assert study.result().top(1)[0][3:] == (2.0, 3)


def test_a_result_counts_once_and_a_retracted_one_can_be_corrected():
    _, study = two_cliques()
    batch = study.ask(3)
    study.tell(batch, [1.0, 2.0, 3.0])
    study.tell(batch, [1.0, 2.0, 3.0])
    assert study.result().pulls == 3
    study.retract(batch[0])
    study.tell(batch, [1.0, 2.0, 3.0])
    assert study.result().pulls == 2
    study.tell(batch[0], [0.5])
    assert study.result().pulls == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda study, batch: study.tell(batch, [1.0, np.nan, 1.0]), "finite"),
        (lambda study, batch: study.tell(batch, [1.0, np.inf, 1.0]), "finite"),
        (lambda study, batch: study.tell(batch, [1.0, None, 1.0]), "finite"),
        (lambda study, batch: study.tell(batch, [1.0, 1e200, 1.0]), "outside"),
        (lambda study, batch: study.tell(batch, ["1", "2", "3"]), "real numbers"),
        (lambda study, batch: study.tell(batch, [1.0]), "length"),
        (lambda study, batch: study.tell([0, 1000], [1.0, 1.0]), "unknown id, 1000"),
        (lambda study, batch: study.tell(tickets=[1, 99], values=[1.0, 1.0]), "Ticket 99"),
        (lambda study, batch: study.tell(tickets=[-1], values=[1.0]), "Ticket -1"),
        (lambda study, batch: study.tell(tickets=[1, 1], values=[1.0, 2.0]), "twice"),
        (lambda study, batch: study.tell(tickets=[1, 0], values=[1.0, 2.0]), "already has"),
        (lambda study, batch: study.tell(two_cliques(seed=9)[1].ask(3), [1.0] * 3), "another study"),
        (lambda study, batch: study.tell(batch), "values"),
        (lambda study, batch: study.fail([1, 0]), "retract"),
        (lambda study, batch: study.retract([0, 1]), "pending"),
        (lambda study, batch: study.exclude([1, "x"]), "unknown id"),
        (lambda study, batch: study.add_history([1], [1.0], counts=[0]), "counts"),
        (lambda study, batch: study.ask(0), "n must"),
        (lambda study, batch: study.update(confidence=0.5), "cannot be changed"),
        (lambda study, batch: study.optimize(float, budget=2), "already spent"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    _, study = two_cliques()
    study.tell(study.ask(1), [0.0])
    batch = study.ask(3)
    before = state(study), study.settings, study.excluded.tolist()
    with pytest.raises(ValueError, match=cause):
        call(study, batch)
    assert (state(study), study.settings, study.excluded.tolist()) == before


@pytest.mark.parametrize(
    "settings",
    [
        {"direction": "max"},
        {"noise": -1},
        {"noise": np.nan},
        {"smoothness": np.inf},
        {"smoothness": "yes"},
        {"max_step": [1, 2]},
        {"confidence": 95},
        {"tolerance": -0.1},
        {"top_k": 101},
        {"top_k": 1.5},
        {"top_fraction": 1},
        {"top_fraction": 0.1, "top_k": 2},
        {"budget": 0},
        {"budget": 10**12},
        {"value_range": (1, 0)},
        {"goal": "certify", "noise": None},
        {"sampler": "best"},
        {"rule": "grub"},
        {"seed": -1},
    ],
)
def test_impossible_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        two_cliques(**settings)


@pytest.mark.parametrize(
    ("n_arms", "settings", "remedy"), [(5, {}, "noise="), (10**8, {"noise": 1}, "top_fraction")]
)
def test_optimize_refuses_a_hopeless_proof_at_once(n_arms, settings, remedy):
    with pytest.raises(ValueError, match=remedy):
        Study(Graph.edgeless(n_arms), "maximize", **settings).optimize(pytest.fail)


def test_exact_ties_end_at_the_cap():
    problem = Problem(Graph.edgeless(2), [0.0, 0.0], noise=1.0, confidence=0.9999)
    result = Study(problem.graph, **problem.settings).optimize(problem.evaluate, vectorized=True)
    assert (result.stop_reason, result.pulls) == ("budget", 10**7)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interruption_keeps_every_result_and_the_proof_goes_on(error):
    (problem, study), calls = two_cliques(), []

    def evaluate(arm):
        calls.append(arm)
        if len(calls) == 21:
            raise error
        return problem.evaluate(arm)

    if error is KeyboardInterrupt:
        assert study.optimize(evaluate, batch_size=8).stop_reason == "interrupted"
    else:
        with pytest.raises(error):
            study.optimize(evaluate, batch_size=8)
    assert study.result().pulls == 20 and not len(study.pending)
    assert study.optimize(evaluate).certified


def test_the_progress_bar_shows_pulls_arms_and_gap(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr("bestarm.runtime.progress._SECONDS_BETWEEN_NOTES", 0)
    problem, study = two_cliques()
    result = study.optimize(problem.evaluate, progress=True)
    assert f"{result.pulls} pulls, 1 arms in play, gap ≤" in capsys.readouterr().err


def test_exact_values_are_never_asked_twice():
    means, asked = np.random.default_rng(0).random(60), []
    study = Study(Graph.from_groups(np.arange(60) % 3), "maximize", noise=0, max_step=1.0)
    result = study.optimize(lambda arm: asked.append(arm) or means[arm], batch_size=7)
    assert result.certified and result.best == means.argmax()
    assert sorted(asked) == list(range(60))


def test_the_same_seed_gives_the_same_asks_however_often_the_result_is_read():
    def asks(seed, peek):
        problem = gallery.get("ba-400")
        study, arms = Study(problem.graph, **problem.settings, seed=seed), []
        for _ in range(150):
            batch = study.ask(2)
            study.tell(batch, problem.evaluate(batch.arms))
            arms += list(batch)
            assert not peek or not study.result().certified
        return arms

    assert asks(1, False) == asks(1, True) != asks(2, False)


def test_ties_break_at_random():
    winners = set()
    for seed in range(30):
        study = Study(Graph.edgeless(4), "maximize", noise=0, seed=seed)
        study.tell(range(4), [1.0] * 4)
        winners.add(study.result().best)
    assert winners == {0, 1, 2, 3}


def test_a_lost_ticket_leaves_the_study_unresolved_until_it_is_explained():
    problem, study = two_cliques()
    lost = study.ask(2)
    study.fail(lost)
    result = study.optimize(problem.evaluate)
    assert (result.stop_reason, result.certified) == ("unresolved", False)
    assert result.unresolved.tolist() == [0, 1] and "tickets: 0, 1." in result.guarantee
    study.update(random_losses=True)
    assert study.result().certified and "loss of 2 result" in study.result().guarantee
    study.update(random_losses=False)
    study.tell(lost, problem.evaluate(lost.arms))
    assert study.optimize(problem.evaluate).certified


def test_a_bounded_loss_only_costs_pulls():
    problem = Problem(Graph.edgeless(3), [0.2, 0.8, 0.3], rewards=gallery.coin_flips, value_range=(0, 1))
    study = Study(problem.graph, **problem.settings, goal="certify")
    study.fail(study.ask(3))
    assert study.optimize(problem.evaluate).certified


def test_history_reaches_the_certificate_only_when_complete():
    for complete in (False, True):
        study = Study(Graph.edgeless(2), "maximize", noise=1, budget=10)
        for _ in range(2):
            study.add_history([0, 1], [0.0, 1.0], counts=[500, 500], source="march.csv", complete=complete)
        result = study.result()
        assert (result.certified, result.best, result.pulls, result.top(1)[0].pulls) == (complete, 1, 0, 500)


@pytest.mark.parametrize("goal", ["certify", "search"])
def test_exclusions_and_among_limit_what_is_asked(goal):
    problem, study = two_cliques(goal=goal)
    good = problem.graph.ids[problem.means == 1]
    study.exclude(good[1:])
    assert set(study.ask(3, among=good[:5])) == {good[0]}
    assert not set(study.ask(60)) & set(good[1:])
    study.tell(study.pending, problem.evaluate(study.pending.arms))
    assert not {row.id for row in study.result().top(100)} & set(good[1:])
    study.include(good)
    assert set(study.ask(1, among=good[7:8])) == {good[7]}


@pytest.mark.parametrize("policy", ["cyclic", "mvm", "jvm-n", "jvm-o"])
def test_the_papers_policies_drive_the_pooled_certificate(policy):
    problem, study = two_cliques(sampler=policy)
    result = study.optimize(problem.evaluate)
    assert result.certified and problem.is_correct(result.best) and result.pulls < 400


def test_grub_reports_its_own_quantities():
    problem = Problem(
        Graph.from_edges([(0, 1), (2, 3)]), [0, 0, 9, 9.0], noise=1.0, smoothness=0.01, tolerance=6
    )
    result = Study(problem.graph, **problem.settings, rule=Grub(rho=100.0)).optimize(problem.evaluate)
    assert result.certified and result.best in (2, 3) and "Lemma 3.2" in result.guarantee
    np.testing.assert_allclose(result.grub.estimates, problem.means, atol=1)
    assert result.top(1)[0].interval[1] == (result.grub.estimates + result.grub.widths)[result.best]


def test_a_sampler_cannot_write_to_its_view_or_name_unknown_arms():
    class Vandal:
        def propose(self, view, n, rng):
            with pytest.raises(ValueError, match="read-only"):
                view.means[:] = 9
            return [view.n_arms]

    _, study = two_cliques(sampler=Vandal())
    study.tell([0], [0.0])
    with pytest.raises(ValueError, match="outside 0 to 99"):
        study.ask(1)


def test_state_does_not_follow_the_number_of_arms():
    problem = gallery.get("haystack", n_arms=2 * 10**8)
    tracemalloc.start()
    result = Study(problem.graph, **problem.settings).optimize(problem.evaluate, vectorized=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.certified and peak < problem.graph.n_arms // 10


def test_auto_goal_certifies_only_within_the_budgets_reach():
    problem = gallery.get("cliques-50")
    for budget, goal in ((15, "search"), (3000, "certify")):
        result = Study(problem.graph, **problem.settings).optimize(
            problem.evaluate, budget=budget, batch_size=5
        )
        assert (result.goal, result.certified) == (goal, goal == "certify")
    hard = gallery.get("sbm-31")
    assert (
        Study(hard.graph, **hard.settings).optimize(hard.evaluate, budget=600, batch_size=50).goal == "search"
    )


@pytest.mark.parametrize("name", ["two-cliques", "cliques-50", "chain-20", "ba-400", "clicks"])
def test_the_plan_is_within_a_factor_of_two(name):
    problem = gallery.get(name)
    runs = [problem.replace(seed=seed) for seed in range(5)]
    pulls = [Study(run.graph, **run.settings).optimize(run.evaluate, vectorized=True).pulls for run in runs]
    plan = Study(problem.graph, **problem.settings).plan(means=problem.means)
    assert 0.5 < plan.pulls / np.median(pulls) < 2
    assert plan.graph_helps == (name != "clicks")


def test_the_plan_says_when_the_graph_cannot_help():
    problem, study = two_cliques(smoothness=50.0)
    plan = study.plan(gap=1.0)
    assert not plan.graph_helps and 0.13 < plan.helps_up_to < 50
    assert "cannot help" in plan.advice and "max_step" in plan.advice
    with pytest.raises(ValueError, match="pilot"):
        study.plan()
    _, pilot = two_cliques(goal="certify")
    pilot.optimize(problem.evaluate, budget=30)
    assert 30 < pilot.plan().pulls < 400


def test_a_pilot_with_nothing_stated_plans_without_the_graph():
    problem, study = two_cliques(smoothness=None)
    study.tell(problem.graph.ids, problem.means)
    plan = study.plan()
    assert plan.pulls == plan.pulls_without_graph > 100 and plan.assumption == "max_step"


@pytest.mark.parametrize(
    "stated",
    [
        {"noise": 0},
        {"noise": 0.1, "random_losses": True},
        {"value_range": (0, 5)},
        {"noise": 0, "budget": 50},
    ],
)
def test_an_arm_that_always_fails_is_given_up_and_named(stated):
    calls = []

    def evaluate(arm):
        calls.append(arm)
        return arm + 0 / (arm - 2)

    study = Study(Graph.edgeless(5), "maximize", **stated)
    result = study.optimize(evaluate, catch=ZeroDivisionError)
    assert (result.stop_reason, result.best) == ("unresolved", 4) and calls.count(2) < 12
    assert "always fail or are excluded: 2." in result.guarantee
    study.exclude([2])
    assert study.optimize(evaluate).certified


def test_excluding_a_drawn_arm_ends_the_study_with_the_reason():
    problem = gallery.get("haystack", n_arms=10**4, top_fraction=0.05)
    study = Study(problem.graph, **problem.settings, random_losses=True)
    study.fail(study.ask(1), retry=False)
    result = study.optimize(problem.evaluate, vectorized=True)
    assert result.stop_reason == "unresolved" and "drawn for top_fraction" in result.guarantee


def test_values_told_by_arm_cannot_hide_behind_an_interruption():
    values = np.random.default_rng(0).standard_normal(2000)
    for interrupt_first in (False, True):
        study = Study(Graph.edgeless(2), "maximize", noise=1, goal="certify")
        study.add_history([1], [0.2], counts=[2000], complete=True)
        batch = study.ask(2000, among=[0])
        if interrupt_first:
            study.interrupt(batch)
            with pytest.raises(ValueError, match="interrupted"):
                study.tell(batch.arms[values > 0], values[values > 0])
        else:
            study.tell(batch.arms[values > 0], values[values > 0])
            study.interrupt(study.pending)
        assert not study.result().certified


@pytest.mark.parametrize("stated", [{"value_range": (0, 1)}, {"noise": 0.5}])
def test_retracted_history_is_missing_in_full_until_it_is_corrected(stated):
    study = Study(Graph.edgeless(2), "maximize", **stated, check_assumptions=False)
    study.add_history([0, 0, 1], [0.2, 0.8, 0.6], counts=[1000, 1000, 2000], complete=True)
    study.retract([0])
    assert not study.result().certified
    study.tell(tickets=[0], values=[0.7])
    assert study.result().certified and study.result().best == 0


@pytest.mark.parametrize("assumption", ["smoothness", "max_step"])
@pytest.mark.parametrize("weight", [1e-306, 1e-320, 1e306])
def test_extreme_weights_rule_nothing_out(assumption, weight):
    graph = Graph.from_edges([(0, 1), (1, 2)], [weight] * 2, ids=range(4))
    study = Study(graph, "maximize", noise=1, **{assumption: 1.0})
    study.add_history([0, 1, 3], [0.0, 0.0, -5.0], counts=[2000] * 3, complete=True)
    study.exclude([0, 1])
    assert not study.result().certified and study.result().gap > 4


def test_a_refutation_is_not_forgotten():
    study = Study(Graph.edgeless(2), "maximize", noise=1, goal="certify")
    study.tell([0] * 6, [-3.0, 3.0] * 3)
    assert not len(study.ask(1))
    study.tell([0, 1] * 500, [0.0, 1.0] * 500)
    assert study.result().stop_reason == "refuted"


def test_tickets_given_in_place_of_arms_are_refused():
    study = Study(Graph.edgeless(50), "maximize", noise=1.0, goal="certify")
    batch = study.ask(6)
    for tickets in (batch.tickets, batch.tickets[np.arange(6) > 2], study.pending[:2].tickets):
        with pytest.raises(ValueError, match="tickets, not arms"):
            study.tell(tickets, np.zeros(len(tickets)))
    assert study.result().pulls == 0 and type(batch.tickets.max()) is np.int64
    study.tell(tickets=batch.tickets, values=np.zeros(6))
    study.tell(batch.tickets % 3 + 10, np.zeros(6))
    assert study.result().pulls == 12
