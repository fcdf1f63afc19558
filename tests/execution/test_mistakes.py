"""What users do by mistake, in `evaluate` or beside a run, costs no paid result and bends no budget."""

import itertools
import sqlite3
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from campaigns import endless_study

from bestarm import Study
from bestarm.errors import InputError, StorageError
from bestarm.storage import database
from bestarm.study import run

IN_PLACE_OR_ON_THREADS = pytest.mark.parametrize("workers", [None, 1])


def test_a_masked_value_is_no_value():
    study = endless_study()
    with pytest.raises(InputError, match="finite"):
        study.tell([1, 2], np.ma.array([1, 2], mask=[False, True]))
    with pytest.raises(InputError, match="catch="):
        study.optimize(lambda arm: np.ma.masked_invalid([np.nan]).mean(), 1)
    with pytest.raises(InputError, match="catch="):
        study.optimize(lambda arms: np.ma.array([1.0, 2.0], mask=[True, False]), 3, 2, vectorized=True)
    assert study.tickets().state.tolist() == ["interrupted", "interrupted", "told"]


def test_a_column_of_values_is_taken():
    study = endless_study()
    study.optimize(lambda arms: arms[:, None] / 2, 6, 3, vectorized=True)
    assert (study.tickets().value == study.tickets().arm / 2).all()


def test_values_that_fit_no_ticket_come_back_with_the_error():
    with pytest.raises(InputError) as caught:
        endless_study().optimize(lambda arms: [1.0, 2.0], 3, 3, vectorized=True)
    assert caught.value.returned == [1.0, 2.0]


@IN_PLACE_OR_ON_THREADS
def test_arms_sorted_in_place_do_not_get_each_others_values(workers):
    def evaluate(arms):
        arms.sort()
        return arms / 2

    study = endless_study()
    with pytest.raises(InputError, match="reordered"):
        study.optimize(evaluate, 20, 20, vectorized=True, workers=workers)
    assert study.status().pulls == 0
    # Any other use of the array is harmless.
    assert study.optimize(lambda arms: np.add(arms, 1, out=arms), 30, 10, True, workers=workers).pulls == 10


def test_a_series_in_another_order_does_not_give_arms_each_others_values():
    pandas = pytest.importorskip("pandas")

    def by_arm(arms):
        return pandas.Series(arms / 2, index=arms).sort_index()

    study = endless_study()
    batch = study.ask(20)
    with pytest.raises(InputError, match="order"):
        study.tell(batch, by_arm(batch.arms))
    with pytest.raises(InputError, match="order"):
        study.optimize(by_arm, 40, 20, vectorized=True)
    assert study.status().pulls == 0
    study.tell(batch, by_arm(batch.arms).loc[batch.arms])
    assert (study.tickets(batch).value == batch.arms / 2).all()


def test_a_value_that_raises_when_read_ends_the_run_and_the_others_are_kept():
    class NeedsDetaching:
        def __array__(self, *_, **__):
            raise RuntimeError("call detach() first")

    study, calls, together, errors = endless_study(), itertools.count(), threading.Barrier(3), []

    def evaluate(arm):
        together.wait(60)
        return 1.0 if next(calls) else NeedsDetaching()

    def optimize():
        with pytest.raises(InputError) as caught:
            study.optimize(evaluate, 3, workers=3)
        errors.append(caught)

    thread = threading.Thread(target=optimize, daemon=True)
    thread.start()
    thread.join(20)
    assert errors and errors[0].match("detach") and study.status().pulls == 2


def test_a_function_that_cannot_reach_the_processes_costs_no_budget():
    study = endless_study()
    with ProcessPoolExecutor(1) as pool, pytest.raises(InputError, match="pickle"):
        study.optimize(lambda arm: 1.0, 20, executor=pool, catch=Exception)
    assert (study.status().spent, study.settings.budget) == (0, None)


def test_an_executor_that_refuses_a_job_costs_no_budget():
    class Refusing(Executor):
        def submit(self, *_):
            raise TypeError("could not serialize")

    study = endless_study()
    with pytest.raises(TypeError):
        study.optimize(float, 20, executor=Refusing())
    assert study.status().spent == 0


def test_ctrl_c_keeps_the_results_of_a_cluster_whose_running_jobs_can_be_cancelled():
    class Cluster(Executor):
        """As with Dask, its futures never say that they are running."""

        _max_workers = 2

        def submit(self, function, *arguments):
            jobs.append((Future(), function(*arguments)))
            if len(jobs) == 4:
                raise KeyboardInterrupt
            return jobs[-1][0]

    study, jobs = endless_study(), []
    study.optimize(float, 20, executor=Cluster(), workers=4)
    for future, outcome in jobs[:3]:
        if not future.cancelled():
            future.set_result(outcome)
    assert study.tickets().state.tolist() == ["told", "told", "interrupted", "interrupted"]


def test_a_value_told_by_arm_meanwhile_is_kept_beside_the_runs_own_even_if_they_are_equal():
    study = endless_study()
    study.optimize(lambda arm: study.tell([arm], [1.0]) or 1.0, 1)
    assert study.tickets().value.tolist() == [1.0, 1.0]


@pytest.mark.parametrize("way", [{}, {"workers": 1}])
def test_a_run_does_not_make_the_pulls_that_others_have_cancelled_or_told(way, tmp_path):
    study, calls = endless_study(tmp_path / "study.db"), []
    other = Study.load(tmp_path / "study.db")

    def evaluate(arm):
        if not calls:
            other.cancel(other.pending[-4:], started=False)
            other.tell(other.pending[-1:], [7.0])
            other.tell(other.ask(4), [7.0] * 4)
        calls.append(arm)
        return 1.0

    study.optimize(evaluate, 10, 10, **way)
    assert (len(calls), study.status().spent) == (5, 10)


def test_a_pull_that_a_run_has_begun_cannot_give_its_budget_back():
    def evaluate(arm):
        with pytest.raises(InputError, match="has begun"):
            study.cancel(study.pending, started=False)
        return 1.0

    study = endless_study()
    assert study.optimize(evaluate, 1).pulls == 1


@IN_PLACE_OR_ON_THREADS
def test_a_second_ctrl_c_loses_no_result(workers, monkeypatch):
    def strike_twice(state, work, *access):
        if calls and next(strikes) < 2:
            raise KeyboardInterrupt
        return atomically(state, work, *access)

    study, calls, strikes, atomically = endless_study(), [], itertools.count(), run.State.atomically
    monkeypatch.setattr(run.State, "atomically", strike_twice)
    result = study.optimize(lambda arm: calls.append(arm) or 1.0, 1, workers=workers)
    assert (result.pulls, len(study.pending)) == (1, 0)


def test_a_late_result_that_cannot_be_stored_is_logged_with_its_value(tmp_path, monkeypatch, caplog):
    class Slow(Executor):
        def submit(self, *_):
            if future.running():
                raise KeyboardInterrupt
            future.set_running_or_notify_cancel()
            return future

    study, future = endless_study(tmp_path / "study.db"), Future()
    study.optimize(float, 20, executor=Slow(), workers=2)
    monkeypatch.setattr(database, "PATIENCE", 0)
    with closing(sqlite3.connect(tmp_path / "study.db")) as browser:
        browser.execute("BEGIN IMMEDIATE")
        future.set_result((42.5, 1.0))
    assert StorageError.__name__ in caplog.text and "{0: 42.5}" in caplog.text
