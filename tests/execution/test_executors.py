import itertools
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from campaigns import LABELS, MEANS, endless_study, grouped_study, with_only_loopback

from bestarm.errors import InputError
from bestarm.execution import Crew

WAYS = {
    "serial": {},
    "vectorized": {"vectorized": True},
    "threads": {"workers": 3},
    "threads in batches": {"workers": 3, "batch_size": 7},
    "vectorized threads": {"workers": 3, "vectorized": True},
}


@pytest.mark.parametrize("way", WAYS)
def test_each_evaluation_is_told_once_to_its_own_arm(way):
    study, calls = endless_study(), []

    def evaluate(arms):
        calls.extend(np.atleast_1d(arms).tolist())
        return arms / 2

    result, table = study.optimize(evaluate, 150, **WAYS[way]), study.tickets()
    assert (result.pulls, result.stop_reason) == (150, "budget")
    assert sorted(calls) == sorted(table.arm) and (table.value == table.arm / 2).all()


@pytest.mark.parametrize("way", ["threads", "vectorized threads"])
def test_workers_reach_a_proof_and_leave_nothing_pending(way):
    study, rng = grouped_study(confidence=0.9999), np.random.default_rng(0)
    result = study.optimize(lambda arms: rng.normal(MEANS[arms]), **WAYS[way])
    assert result.certified and LABELS[result.best] == 2 and not len(study.pending)


def test_one_slow_job_holds_up_no_other_worker():
    calls, all_others_done = itertools.count(1), threading.Event()

    def evaluate(arm):
        if (call := next(calls)) == 60:
            all_others_done.set()
        return float(call > 1 or all_others_done.wait(60))

    study = endless_study()
    with ThreadPoolExecutor(2) as pool:
        study.optimize(evaluate, 60, batch_size=4, executor=pool)
    assert study.tickets().value.tolist() == [1.0] * 60


def test_every_worker_gets_a_job_whatever_the_batch_size():
    together = threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        assert endless_study().optimize(lambda arm: together.wait(60), 18, 1, executor=pool).pulls == 18


def test_jobs_are_queued_ahead_only_when_asking_is_slow(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("bestarm.execution.crew.time.perf_counter", lambda: clock[0])
    for asking, room in ((0.001, 4), (0.5, 8)):
        crew = Crew(lambda _: clock.__setitem__(0, clock[0] + 1), None, 4)
        clock[0] += asking
        monkeypatch.setattr("bestarm.execution.crew._SECONDS_BETWEEN_COUNTS", 0)
        crew.wait()
        crew.submit(0, None)
        while not crew.finished():
            time.sleep(0.001)
        crew.drop(0)
        assert crew.room(0) == room
        crew.close(print)


@pytest.mark.parametrize("way", ["serial", "threads"])
def test_caught_errors_fail_their_pulls_and_reach_the_callback(way):
    study, pulls = endless_study(), []
    study.optimize(lambda arm: 1 / (arm % 2), 40, catch=ZeroDivisionError, callback=pulls.append, **WAYS[way])
    table = study.tickets()
    assert table.state.tolist() == ["told" if arm % 2 else "failed" for arm in table.arm]
    assert sorted((pull.ticket, pull.arm) for pull in pulls) == list(enumerate(table.arm))
    assert all(
        pull.value == 1 if pull.arm % 2 else isinstance(pull.error, ZeroDivisionError) for pull in pulls
    )


@pytest.mark.parametrize("trouble", ["raises", "returns NaN", "callback"])
def test_an_error_ends_the_run_but_running_jobs_are_kept(trouble):
    study, calls, together = endless_study(), itertools.count(), threading.Barrier(3)

    def evaluate(arm):
        call = next(calls)
        together.wait(60)
        if call:
            time.sleep(0.2)
            return 1.0
        return {"returns NaN": np.nan, "callback": 1.0}[trouble]

    def stop(pull):
        raise KeyError

    with pytest.raises((KeyError, InputError)):
        study.optimize(evaluate, 100, 10, workers=3, callback=stop if trouble == "callback" else None)
    status = study.status()
    assert (status.spent, status.pending, status.pulls) == (3, 0, 3 if trouble == "callback" else 2)


def test_ctrl_c_returns_at_once_and_jobs_that_outlive_it_are_still_told():
    study, calls, together, returned = (
        endless_study(),
        itertools.count(),
        threading.Barrier(3),
        threading.Event(),
    )

    def evaluate(arm):
        call = next(calls)
        together.wait(60)
        if call == 0:
            raise KeyboardInterrupt
        return float(returned.wait(60))

    with ThreadPoolExecutor(3) as pool:
        result = study.optimize(evaluate, 100, executor=pool)
        assert (result.stop_reason, study.status().tickets["interrupted"]) == ("interrupted", 3)
        returned.set()
    assert sorted(study.tickets().state) == ["interrupted", "told", "told"]


def test_one_bad_value_of_a_batch_costs_no_good_one():
    study = endless_study()
    with pytest.raises(InputError, match="evaluate returned"):
        study.optimize(lambda arms: [1.0, None, np.float32(3), np.nan], 4, 4, vectorized=True)
    assert study.tickets().state.tolist() == ["told", "interrupted", "told", "interrupted"]


def test_a_value_told_by_ticket_meanwhile_does_not_displace_the_runs_own():
    study = endless_study()
    study.optimize(lambda arm: study.tell(study.pending, [5.0]) or 6.0, 1)
    assert study.tickets().value.tolist() == [5.0, 6.0]


def die_at_the_twentieth(folder, arm):
    if len(os.listdir(folder)) >= 20:
        os._exit(1)
    Path(folder, str(arm)).touch()
    return float(arm)


def test_a_broken_process_pool_loses_no_finished_result_and_the_study_goes_on(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs fork")
    study, context, finished = endless_study(budget=60), multiprocessing.get_context("fork"), []

    class Watched(ProcessPoolExecutor):
        def submit(self, *args):
            finished.append(super().submit(*args))
            return finished[-1]

    with Watched(2, context) as pool, pytest.raises(BrokenExecutor):
        study.optimize(partial(die_at_the_twentieth, tmp_path), executor=pool, catch=Exception)
    status = study.status()
    assert status.pulls == sum(not job.cancelled() and not job.exception() for job in finished) >= 18
    assert status.tickets["interrupted"] and not status.pending and not status.tickets["failed"]
    with ProcessPoolExecutor(2, context) as pool:
        assert study.optimize(float, executor=pool).pulls == 60 - status.tickets["interrupted"]


def test_an_executor_that_was_shut_down_costs_no_budget():
    study, pool = endless_study(), ThreadPoolExecutor(2)
    pool.shutdown()
    with pytest.raises(RuntimeError):
        study.optimize(float, 10, executor=pool)
    assert study.status().spent == 0


@pytest.mark.parametrize(
    "bad",
    [{"executor": 4}, {"executor": ThreadPoolExecutor}, {"workers": 0}, {"catch": "x"}, {"callback": 1}],
)
def test_bad_arguments_change_nothing(bad):
    study = endless_study()
    with pytest.raises(InputError, match=next(iter(bad))):
        study.optimize(float, 10, **bad)
    assert study.settings.budget is None


def test_a_dask_cluster(tmp_path):
    pytest.importorskip("distributed")
    assert "all passed" in with_only_loopback(
        sys.executable, Path(__file__).with_name("on_dask.py"), tmp_path
    )
