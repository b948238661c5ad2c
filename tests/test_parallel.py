import os
import subprocess
import sys
import time

import pytest
from threadpoolctl import threadpool_info

from trajmix import TrajmixError, parallel
from trajmix.parallel import Failure, Workers


def test_results_keep_their_places_and_failures_are_values():
    def halve(number):
        if number == 3:
            raise TrajmixError("three is odd")
        return 10 // number

    fault, ten, refusal = Workers().map(halve, [0, 1, 3])
    assert ten == 10
    assert (refusal.message, refusal.deliberate) == ("three is odd", True)
    assert isinstance(fault, Failure) and not fault.deliberate and "ZeroDivisionError" in fault.message
    assert Workers().map(halve, []) == []


def test_a_short_job_stays_in_this_process_with_one_blas_thread():
    import numpy  # noqa: F401

    found = Workers(2).map(lambda _: (os.getpid(), max(pool["num_threads"] for pool in threadpool_info())), range(5))
    assert set(found) == {(os.getpid(), 1)}


def test_a_script_without_a_main_guard_runs_once_and_uses_a_worker(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, pathlib, time\n"
        "from trajmix.parallel import Workers\n"
        "print('began')\n"
        "caller, seen = os.getpid(), pathlib.Path('seen')\n"
        "def task(number):\n"
        "    if os.getpid() != caller:\n"
        "        seen.touch()\n"
        "    time.sleep(0 if seen.exists() else 0.5)\n"
        "    return os.getpid()\n"
        "print(len(set(Workers(2).map(task, range(100)))))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["began", "2"], "")


def test_the_task_of_a_worker_that_dies_is_done_by_the_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "START_UP_SECONDS", 0)
    caller, died = os.getpid(), tmp_path / "died"

    def task(number):
        if os.getpid() != caller:
            died.touch()
            os._exit(1)
        time.sleep(0 if died.exists() else 0.5)
        return number

    with pytest.warns(UserWarning, match="worker process stopped"):
        assert Workers(2).map(task, range(100)) == list(range(100))


def test_an_interrupt_keeps_what_has_finished():
    def task(number):
        if number == 2:
            raise KeyboardInterrupt
        return number

    kept = {}
    with pytest.raises(KeyboardInterrupt):
        kept.update(Workers(2).completed(task, range(5)))
    assert kept == {0: 0, 1: 1}


def test_the_bar_goes_to_standard_error_and_only_when_wanted(capsys):
    Workers().map(abs, [1, 2])
    assert capsys.readouterr() == ("", "")
    Workers(progress=True).map(abs, [1, 2], "[fits]")
    out, err = capsys.readouterr()
    assert not out and "[fits]" in err and "100%" in err


@pytest.mark.parametrize("n_jobs", [0, 1.5, "two"])
def test_a_bad_number_of_cores_is_refused(n_jobs):
    with pytest.raises(TrajmixError, match="n_jobs"):
        Workers(n_jobs)


def test_a_team_keeps_its_worker_through_a_long_pause(monkeypatch):
    monkeypatch.setattr("trajmix.parallel.START_UP_SECONDS", 0)
    monkeypatch.setattr("trajmix.parallel.ORPHAN_SECONDS", 2)

    def process_after(seconds):
        time.sleep(seconds)
        return os.getpid()

    def workers(run):
        for _ in range(300):
            if found := {process for _, process in run([0.1] * 2, "")} - {os.getpid()}:
                return found
        raise AssertionError("no worker took a task")

    with Workers(2).team(process_after) as run:
        first = workers(run)
        time.sleep(3)
        assert workers(run) == first
