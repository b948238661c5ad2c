"""Running a study."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from trajmix.arguments import require_count
from trajmix.data.frames import counted
from trajmix.errors import TrajmixError
from trajmix.parallel import Failure, Workers
from trajmix.study.design import MAX_ANALYSES, Design, load
from trajmix.study.replicates import Records, Task, run_task
from trajmix.study.results import Results
from trajmix.study.store import Store


def run(
    design: Design | str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    replicates: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Results:
    """Run a Monte Carlo study. The results are the same on one core, many, or a cluster.

    Args:
        design: Whatever `load` takes, or its result.
        out: A folder for the tables. Each block is saved there as it finishes, and a second run resumes from them.
        replicates: In place of the design's number.
        n_jobs: The most cores to use. By default, all.
        scheduler: The address of a Dask scheduler, to use in place of this machine's cores.
        progress: Whether to draw a progress bar. By default, only in a terminal or a notebook.
    """
    workers = Workers(n_jobs, scheduler, progress)
    if not isinstance(design, Design):
        design = load(design, **({} if replicates is None else {"replicates": replicates}))
    elif replicates is not None:
        require_count("replicates", replicates, 1, MAX_ANALYSES // sum(len(one.candidates) for one in design.settings))
        design = replace(design, replicates=replicates)
    store = None if out is None else Store.open(Path(out).expanduser(), design)
    records = _records(design, store, workers)
    results = Results(design, Records.joined(_labelled(task, own) for task, own in records.items()))
    if out is not None:
        results.save(out)
    return results


def _records(design: Design, store: Store | None, workers: Workers) -> dict[Task, Records]:
    tasks = [
        Task(number, model, block)
        for number, setting in enumerate(design.settings, 1)
        for model in setting.candidates
        for block in design.blocks(number)
    ]
    done = {task: own for task in tasks if store is not None and (own := store.load(task)) is not None}
    # Every setting advances together, so that the estimate of the time left is fair.
    waiting, failures = sorted((task for task in tasks if task not in done), key=lambda task: task.replicates[0]), []
    near, far = (store, None) if workers.scheduler is None else (None, store)

    def work(task: Task) -> Records:
        """A worker on this machine saves its own block, so that a finished one never waits in memory."""
        records = run_task(design, task)
        if near is not None:
            near.save(task, records)
        return records

    with closing(workers.completed(work, waiting, "Blocks of replicates")) as outcomes:
        for position, outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(outcome)
                continue
            done[waiting[position]] = outcome
            if far is not None:
                far.save(waiting[position], outcome)
    if failures:
        kept = " The others are saved: run the study again to finish it." * (store is not None)
        error = TrajmixError(f"{counted(len(failures), 'block')} could not be run ({failures[0].message}).{kept}")
        error.add_note(failures[0].trace)
        raise error
    return {task: done[task] for task in tasks}


def _labelled(task: Task, records: Records) -> Records:
    return Records(
        *(frame.assign(setting=task.setting, model=task.model)[["setting", "model", *frame]] for frame in records)
    )
