"""Resuming, and the same answer wherever the blocks run. Every process here is the test's own, on loopback."""

import json
import os
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import trajmix as tm
from trajmix import parallel
from trajmix.study import load, run, runner

DESIGN = """
replicates = 20
population = { formula = "y ~ 1 + time", parameters = { coefficients = [[0, 0], [2, 1]], sd = 1 } }
sample = { subjects = 50, waves = 4, missed = 0.1 }
analysis = { classes = [2], starts = 5 }
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "design.toml"
    path.write_text(DESIGN)
    return path


@pytest.fixture(scope="module")
def expected(file):
    return run(file, n_jobs=1).records


def assert_same(results, expected):
    for found, table in zip(results.records, expected, strict=True):
        pd.testing.assert_frame_equal(found, table, check_exact=True)


def wait_for_a_block(out):
    deadline = time.monotonic() + 120
    while not (saved := list(out.glob("blocks/s*-counts.parquet"))):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return saved


def test_a_killed_study_resumes_without_redoing_a_block(file, expected, tmp_path):
    script = "import sys, trajmix; trajmix.study.run(sys.argv[1], sys.argv[2], replicates=5000, n_jobs=1)"
    with subprocess.Popen([sys.executable, "-c", script, file, tmp_path]) as process:
        try:
            saved = {path: path.stat().st_mtime_ns for path in wait_for_a_block(tmp_path)}
        finally:
            process.kill()
    assert_same(run(file, tmp_path, n_jobs=1), expected)
    assert saved == {path: path.stat().st_mtime_ns for path in saved}


def test_a_damaged_block_is_redone_and_another_design_is_refused(file, tmp_path):
    first = run(file, tmp_path, replicates=5, n_jobs=1)
    wait_for_a_block(tmp_path)[0].write_bytes(b"half a file")
    assert_same(run(load(file, title="Renamed", replicates=5), tmp_path, n_jobs=1), first.records)
    tables = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    others = {
        "seed": {"seed": 1},
        "missed": {"sample": {"missed": 0.2}},
        "starts": {"analysis": {"starts": 6}},
        "variance": {"population": {"parameters": {"sd": 1.0001}}},
        "models": {"models": {"true model": {"correlation": "cs"}}},
    }
    for key, changes in others.items():
        with pytest.raises(tm.TrajmixError, match=f"another design.*{key}"):
            run(load(file, **changes), tmp_path)
    assert tables == {path: path.read_bytes() for path in tables}


def test_a_changed_number_in_a_block_is_noticed(file, tmp_path):
    first = run(file, tmp_path, replicates=2, n_jobs=1)
    block, number = next(tmp_path.glob("blocks/*-fits.parquet")), first.records.fits["loglik"].to_numpy()[:1]
    assert number.tobytes() in block.read_bytes()
    block.write_bytes(block.read_bytes().replace(number.tobytes(), (number + 1).tobytes()))
    assert_same(run(file, tmp_path, replicates=2, n_jobs=1), first.records)


def test_a_folder_that_cannot_be_used_is_refused_with_the_reason(file, tmp_path):
    run(file, tmp_path, replicates=1, n_jobs=1)
    manifest = tmp_path / "blocks" / "design.json"
    later = json.dumps(json.loads(manifest.read_text()) | {"format": 2})
    for text, reason in [(later, r"another version \(format 2"), ("{", "damaged"), ("[]", "damaged")]:
        manifest.write_text(text)
        with pytest.raises(tm.TrajmixError, match=reason):
            run(file, tmp_path)
    with pytest.raises(tm.TrajmixError, match="cannot be saved"):
        run(file, manifest)


def test_a_block_that_breaks_is_reported_and_the_others_are_kept(file, tmp_path, monkeypatch):
    real = runner.run_task
    monkeypatch.setattr(runner, "run_task", lambda design, task: real(design, task) if 6 in task.replicates else 1 / 0)
    with pytest.raises(tm.TrajmixError, match=r"1 block could not be run.*ZeroDivisionError"):
        run(file, tmp_path, replicates=10, n_jobs=1)
    assert [path.name for path in wait_for_a_block(tmp_path)] == ["s1-m1-r6-10-counts.parquet"]


def test_a_worker_process_gives_the_same_records(file, expected, tmp_path, monkeypatch):
    real, caller, helped = runner.run_task, os.getpid(), tmp_path / "helped"

    def after_a_worker_has_begun(design, task):
        if os.getpid() != caller:
            helped.touch()
        deadline = time.monotonic() + 120
        while not helped.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return real(design, task)

    monkeypatch.setattr(parallel, "START_UP_SECONDS", 0)
    monkeypatch.setattr(runner, "run_task", after_a_worker_has_begun)
    assert_same(run(file, n_jobs=2), expected)
    assert helped.exists()


def test_dask_gives_the_same_records_though_a_worker_is_killed(file, expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in {**local, "protocol": "tcp"}.items()]
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *options]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1", f"--local-directory={tmp_path / 'dask'}"]
        workers, at_the_kill = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)], []

        def kill_one():
            at_the_kill.extend(wait_for_a_block(tmp_path))
            workers[0].kill()

        try:
            cluster.wait_for_workers(2, timeout=120)
            threading.Thread(target=kill_one, daemon=True).start()
            assert_same(run(file, tmp_path, scheduler=cluster.scheduler_address), expected)
            assert 0 < len(at_the_kill) < 4 and workers[0].poll() is not None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
