"""Failed changes, Ctrl-C, kills, full disks and crowds lose no acknowledged result, and double none."""

import itertools
import multiprocessing
import os
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from campaigns import contents, endless_study, grouped_study, in_namespace, values_for

from bestarm import Study
from bestarm.errors import InputError, StorageError
from bestarm.storage import database

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks, so as not to import anew for each kill")


@pytest.fixture(params=["memory", "file"])
def storage(request, tmp_path):
    return tmp_path / "study.db" if request.param == "file" else None


def started(target, *args):
    process = multiprocessing.get_context("fork").Process(target=target, args=args, daemon=True)
    process.start()
    return process


def test_a_transaction_is_all_or_nothing(storage):
    study, untouched = grouped_study(storage), grouped_study()
    for each in (study, untouched):
        batch = each.ask(20)
        each.tell(batch[:10], values_for(batch[:10]))
    with pytest.raises(InputError, match="already has"), study.transaction():
        study.tell(batch[10:], np.full(10, 50.0))
        study.retract([0])
        study.exclude([3])
        study.add_history([1], [9.0], source="old.csv", complete=True)
        study.update(tolerance=5)
        study.set_note("imported", True)
        study.ask(7)
        assert study.result().pulls == 19
        study.tell(tickets=[1], values=[99.0])
    assert study.note("imported") is None
    for each in (study, untouched):
        each.add_history([2], [1.0], source="old.csv")
        each.ask(30)
    assert contents(study) == contents(untouched) == contents(Study.load(storage) if storage else study)


def test_a_failed_inner_transaction_leaves_the_outer_one_whole(storage):
    study = endless_study(storage)
    with study.transaction():
        study.tell([1], [1.0])
        with suppress(KeyError), study.transaction():
            study.tell([2], [2.0])
            raise KeyError
        study.tell([3], [3.0])
        with pytest.raises(InputError, match="transaction"):
            study.optimize(float, 10)
    assert (Study.load(storage) if storage else study).tickets().value.tolist() == [1.0, 3.0]


def interrupted_at(moment, work):
    """Raise KeyboardInterrupt where Python would: as a function begins, or as one written in C returns."""
    events = itertools.count()

    def strike(frame, event, argument):
        if event in ("call", "c_return") and "bestarm" in frame.f_code.co_filename and next(events) == moment:
            raise KeyboardInterrupt

    sys.setprofile(strike)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(events) > moment


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_moment_of_a_tell_keeps_all_of_it_or_none(storage):
    study, kept = endless_study(storage), set()
    other = Study.load(storage) if storage else study
    for moment in itertools.count():
        arms, before = [other.ask().arms[0], 5], other.status().pulls
        if not interrupted_at(moment, lambda arms=arms: study.tell(arms, [1.0, 2.0])):
            break
        kept.add(study.status().pulls - before)
        assert study.result().pulls == np.count_nonzero(study.tickets().state == "told")
        assert study.status() == other.status()
        study.cancel(study.pending, started=False)
    assert kept == {0, 2}
    assert contents(study) == contents(other)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("workers", [None, 2])
def test_ctrl_c_at_any_moment_of_optimize_accounts_for_every_evaluation(storage, workers):
    study, calls = endless_study(storage), itertools.count()
    for moment in range(0, 1900, 29):
        budget = study.status().spent + 4
        interrupted_at(
            moment, lambda b=budget: study.optimize(lambda arm: float(next(calls)), b, 2, workers=workers)
        )
    study.optimize(lambda arm: float(next(calls)), study.status().spent + 1)
    table = (Study.load(storage) if storage else study).tickets()
    told = table.value[table.state == "told"]
    assert len(set(told)) == len(told) > 50
    assert "pending" not in table.state
    assert next(calls) <= study.status().spent


def tell_until_killed(path, report):
    study = Study.load(path)
    while True:
        batch = study.ask(3)
        study.tell(batch, batch.tickets / 2)
        os.write(report, batch.tickets.astype(np.float64).tobytes())


def run_until_killed(path, report, workers):
    def evaluate(arm):
        time.sleep(0.001)
        return float(int.from_bytes(os.urandom(4)) + os.getpid() / 2**23)

    def acknowledge(pull):
        os.write(report, np.float64(pull.value).tobytes())

    Study.load(path).optimize(evaluate, 10**6, workers=workers, callback=acknowledge)


@forks
@pytest.mark.parametrize(
    ("target", "options", "kills"),
    [(tell_until_killed, (), 100), (run_until_killed, (None,), 50), (run_until_killed, (4,), 50)],
)
def test_kills_at_random_moments(target, options, kills, tmp_path):
    path, rng, journals = tmp_path / "study.db", np.random.default_rng(0), 0
    with endless_study(path) as study:
        plate = study.ask(5)
    with open(tmp_path / "acknowledged", "ab", buffering=0) as report:
        for _ in range(kills):
            size = os.fstat(report.fileno()).st_size
            process = started(target, path, report.fileno(), *options)
            while os.fstat(report.fileno()).st_size == size:
                assert process.is_alive()
                time.sleep(0.002)
            time.sleep(0.02 * rng.random())
            process.kill()
            process.join()
            journals += any(Path(f"{path}-journal").read_bytes()[:8])
    study, acknowledged = Study.load(path), np.fromfile(tmp_path / "acknowledged")
    assert study.status().running == 0
    study.optimize(lambda arm: -1.0, study.status().spent + 1, batch_size=1)
    table = study.tickets()
    told = table.value[(table.state == "told") & (table.value >= 0)]
    assert len(set(told)) == len(told)
    study.close()
    if target is tell_until_killed:
        assert journals, "no kill fell inside a commit"
        assert np.isin(acknowledged / 2, told).all() and len(told) % 3 == 0
    else:
        assert np.isin(acknowledged, told).all()
        assert study.pending.tickets.tolist() == plate.tickets.tolist()
        assert 0 < study.status().tickets["interrupted"] <= kills * (4 + 64 if options[0] else 1)
        assert {each.name for each in tmp_path.iterdir()} == {"study.db", "acknowledged"}
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@forks
def test_a_killed_run_spends_only_the_pulls_that_it_began(tmp_path):
    def die_at_the_third(calls=itertools.count(1)):  # noqa: B008
        def evaluate(arm):
            time.sleep(0.02)
            return os._exit(1) if next(calls) == 3 else 1.0

        Study.load(tmp_path / "study.db").optimize(evaluate, batch_size=40)

    study = endless_study(tmp_path / "study.db", budget=40)
    started(die_at_the_third).join()
    assert study.optimize(lambda arm: 2.0).pulls == 39
    assert study.tickets().state[:4].tolist() == ["told", "told", "interrupted", "cancelled"]


@forks
def test_a_live_run_keeps_its_tickets_and_is_waited_for(tmp_path):
    path, events = tmp_path / "study.db", multiprocessing.get_context("fork")
    study, begun, release = endless_study(path, budget=10), events.Event(), events.Event()

    def slow(arm):
        begun.set()
        release.wait(60)
        return 7.0

    process = started(lambda: Study.load(path).optimize(slow, batch_size=3))
    assert begun.wait(60) and study.status().running == 1

    def release_at_the_last(pull):
        if pull.ticket == 9:
            threading.Timer(0.2, release.set).start()

    assert study.optimize(lambda arm: 1.0, callback=release_at_the_last).pulls == 10
    process.join()
    assert study.tickets().value.tolist() == [7.0] * 3 + [1.0] * 7


@forks
def test_eight_processes_share_one_file_and_one_budget(tmp_path):
    def work(number):
        if number % 2:
            study.optimize(lambda arm: arm + number / 10, batch_size=2)
        while len(batch := study.ask(2)):
            study.tell(batch, batch.arms + number / 10)

    study = endless_study(tmp_path / "study.db", budget=800)
    processes, seen = [started(work, number) for number in range(8)], []
    while any(process.is_alive() for process in processes):
        seen.append(Study.load(tmp_path / "study.db").status().pulls)
        time.sleep(0.02)
    assert [process.exitcode for process in processes] == [0] * 8
    table = study.tickets()
    assert table.state.tolist() == ["told"] * 800 and seen == sorted(seen)
    assert (np.floor(table.value) == table.arm).all() and len(set(np.round(table.value % 1, 1))) > 1
    assert len(set(table.arm)) == 800


def test_threads_share_one_study(storage):
    def work(_):
        while len(batch := study.ask()):
            study.tell(batch, batch.tickets)

    study = endless_study(storage, budget=200)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert study.tickets().value.tolist() == list(range(200))


def test_readers_and_writers_do_not_make_each_other_fail(tmp_path, monkeypatch):
    study = endless_study(tmp_path / "study.db")
    other = Study.load(tmp_path / "study.db")
    with study.transaction():
        study.tell([1], [1.0])
        assert other.status().pulls == other.result().pulls == 0
    with closing(sqlite3.connect(tmp_path / "study.db", check_same_thread=False)) as browser:
        browser.executescript("BEGIN; SELECT * FROM entries")
        with monkeypatch.context() as patch, pytest.raises(StorageError, match="locked"):
            patch.setattr(database, "PATIENCE", 0.02)
            study.tell([2], [2.0])
        threading.Timer(0.1, browser.rollback).start()
        study.tell([3], [3.0])
    assert other.tickets().value.tolist() == [1.0, 3.0]


FULL_DISK = """
import pathlib, sys
import pytest
from bestarm import Graph, Study
from bestarm.errors import StorageError

def fill():
    # Or the open journal's room would do for a small change.
    study.close()
    with pytest.raises(OSError), open(filler, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    return 42.0

path, filler = (pathlib.Path(sys.argv[1], name) for name in ("study.db", "filler"))
study = Study(Graph.edgeless(1000), "maximize", noise=1e9, goal="certify", storage=path)
told = 0
filler.write_bytes(bytes(100_000))
with pytest.raises(StorageError, match="full"):
    while True:
        study.tell(range(1000), [1.0] * 1000)
        told += 1000
assert study.result().pulls == Study.load(path).result().pulls == told > 0
filler.unlink()
with pytest.raises(StorageError, match="full") as caught:
    study.optimize(lambda arm: fill(), told + 5, 1)
assert caught.value.unsaved == {told: 42.0} and "42.0" in caught.value.__notes__[0]
with pytest.raises(StorageError):
    Study(Graph.edgeless(9), "maximize", storage=path.with_name("second.db"))
filler.unlink()
study.tell(tickets=[told], values=[42.0])
assert study.optimize(lambda arm: 1.0).pulls == Study.load(path).status().pulls == told + 5
study.close()
assert list(path.parent.iterdir()) == [path]
"""


def test_a_full_disk(tmp_path):
    in_namespace(
        "--mount", f"mount -t tmpfs -o size=400k none {tmp_path}", sys.executable, "-c", FULL_DISK, tmp_path
    )
