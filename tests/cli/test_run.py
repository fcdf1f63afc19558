import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the jobs are shell scripts")


def script(text):
    Path("job").write_text(f"#!/bin/sh\n{text}\n")
    Path("job").chmod(0o755)


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_candidates_text_stays_one_argument(cli, study):
    script('printf "%s|%s|%s\\n" "$#" "$1" "$2" >> seen; echo chatter; printf %s "$1" | wc -c')
    outcome = cli("run s.db --workers 3 --json -- ./job {id} {{id}}:{value}").data
    assert sorted(Path("seen").read_text("utf-8").splitlines()) == sorted(
        f"2|{name}|{{id}}:own" for name in study
    )
    assert cli.values() == {name: len(name.encode()) for name in study}
    assert (outcome["best"], outcome["certified"]) == ("12345678901234567", True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["./missing", "{id}"], "not a program"),
        (["echo", "{smiles}"], "only '{id}', '{shelf}'"),
        (["echo", "1"], "must name the candidate"),
        (["sh", "-c", "echo {id}"], "as code"),
    ],
)
def test_a_wrong_command_spends_nothing(cli, study, command, message):
    cli.refuses("run s.db --", message, *command)


def test_candidates_fail_one_by_one_and_a_time_out_ends_the_whole_job(cli, study):
    script(
        'case "$1" in NA) echo no licence >&2; exit 3;; 007) echo nan;; '
        "SEPT2) sleep 600 & echo $! >> pids; wait;; *) echo 1;; esac"
    )
    outcome = cli("run s.db --workers 4 --timeout 1 --retries 0 --json -- ./job {id}").data
    assert {failure["id"]: failure["error"] for failure in outcome["failures"]} == {
        "NA": "exit code 3: no licence",
        "007": "the last line printed, 'nan', is not a finite number",
        "SEPT2": "no result within 1 s",
    }
    assert (outcome["pulls"], outcome["excluded"]) == (7, 3)
    soon(lambda: all(map(has_ended, Path("pids").read_text().split())))


def test_a_broken_program_stops_the_run_and_no_candidate_is_blamed(cli, study):
    script("exit 1")
    outcome = cli("run s.db --retries 0 --json -- ./job {id}", code=4).data
    assert (outcome["spent"], outcome["excluded"], outcome["pending"]) == (10, 0, 0)
    script("echo 1")
    assert cli("run s.db --json -- ./job {id}").data["pulls"] == 10


def test_a_terminated_run_ends_its_jobs_keeps_its_results_and_goes_on(cli, study):
    script('if [ "$(cat done | wc -l)" -ge 3 ]; then echo $$ >> pids; sleep 600; fi; echo >> done; echo 1')
    command = [sys.executable, "-m", "bestarm.cli", "run", "s.db", "--", "./job", "{id}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as running:
        try:
            soon(lambda: Path("pids").exists() and cli.json("status s.db")["pulls"] == 3)
        finally:
            running.send_signal(signal.SIGTERM)
    assert running.returncode == 130
    soon(lambda: has_ended(Path("pids").read_text()))
    assert cli("run s.db --json -- sh -c", "echo 1", "sh", "{id}").data["pulls"] == 10


def test_a_programs_complaint_is_passed_on_as_it_is(cli, study):
    script('echo "unknown flag --learning_rate with noise=2" >&2; exit 1')
    assert "unknown flag --learning_rate with noise=2" in cli("run s.db -- ./job {id}", code=4).err
