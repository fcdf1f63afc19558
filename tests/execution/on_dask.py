"""Checks on a real Dask cluster. `test_executors.py` runs them in a namespace that has only loopback."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from bestarm import Graph, Study


def keep_to_loopback(event, arguments):
    # Dask can look up its own address through a socket aimed at a public host.
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1":
        raise OSError(f"refused to connect to {arguments[1]}")


sys.addaudithook(keep_to_loopback)


def two_arms(path=None):
    return Study(Graph.edgeless(2), "maximize", noise=1e9, goal="certify", storage=path)


def unique_value(arm):
    time.sleep(0.01)
    return arm + np.random.default_rng().random()


def slow_for_one_arm(arm):
    time.sleep(arm / 2)
    return 1.0


def equal_calls_stay_apart(client):
    study = two_arms()
    study.optimize(unique_value, 40, executor=client.get_executor(pure=True))
    assert len(set(study.tickets().value)) == 40


def a_killed_worker_loses_nothing(client, folder):
    victim, study = next(iter(client.run(os.getpid).values())), two_arms(folder / "study.db")

    def kill_one(pull):
        if pull.ticket == 20:
            os.kill(victim, signal.SIGKILL)

    study.optimize(unique_value, 80, executor=client, callback=kill_one)
    table = Study.load(folder / "study.db").tickets()
    assert table.state.tolist() == ["told"] * 80 and len(set(table.value)) == 80
    assert (np.floor(table.value) == table.arm).all()
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def running_jobs_outlive_ctrl_c(client):
    def stop(pull):
        raise KeyboardInterrupt

    study = two_arms()
    study.optimize(slow_for_one_arm, 2, executor=client, callback=stop)
    deadline = time.monotonic() + 30
    while study.status().pulls < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert study.tickets().state.tolist() == ["told"] * 2


def the_index_is_the_same(client):
    from bestarm.graph.exact import build

    # Otherwise so small a graph is indexed exactly, in this process.
    build.exact_cover = lambda *_: None
    rng = np.random.default_rng(0)
    edges = rng.integers(100, size=(30_000, 2)) + 100 * rng.integers(20, size=(30_000, 1))
    edges = np.concatenate([edges, rng.integers(2000, size=(40, 2))])
    for assumption, metric in (("smoothness", "resistance"), ("max_step", "path")):
        jobs = client.cluster.scheduler.n_tasks
        there = (
            Graph.from_edges(edges).index(assumption, executor=client.get_executor()).structure.cover(metric)
        )
        here = Graph.from_edges(edges).structure.cover(metric)
        assert client.cluster.scheduler.n_tasks > jobs and here.n_groups > 1
        assert np.array_equal(here.groups, there.groups) and np.array_equal(here.radius, there.radius)


if __name__ == "__main__":
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        equal_calls_stay_apart(client)
        running_jobs_outlive_ctrl_c(client)
        a_killed_worker_loses_nothing(client, Path(sys.argv[1]))
        the_index_is_the_same(client)
    print("all passed")
