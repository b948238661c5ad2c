"""What a second core gains, in wall-clock time. Run it on a machine that is otherwise idle.

Usage: python benchmarks/cores.py [NAME_PART ...]

Times are medians of up to five turns, and include the start-up of workers.
benchmarks/study.py --cores measures a study.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from inputs import cohort, paper_data
from threadpoolctl import threadpool_limits

import trajmix as tm

COLUMNS = {"id": "id", "time": "time"}
TURNS, PATIENCE = 5, 70


def jobs() -> dict[str, Callable[[int], Any]]:
    """Each gives a result that must not depend on the cores."""
    model, paper = tm.cpmm("y", correlation="cs", **COLUMNS), paper_data(3000)
    two, three = (model.fit(paper, classes) for classes in (2, 3))
    large = cohort(1_000_000, 5, 4, missed=0.2)

    def large_fit(cores: int) -> float:
        with threadpool_limits(cores):
            return tm.cpmm("y", **COLUMNS).fit(large, 4).coefficients["se"].sum()

    def select(subjects: int) -> Callable[[int], float]:
        data = cohort(subjects, missed=0.2)
        return lambda cores: tm.select(data, outcome="y", n_jobs=cores, **COLUMNS).table["loglik"].sum()

    return {
        "select, 3,000 x 6 with missed waves": select(3000),
        "select, 30,000 x 6 with missed waves": select(30_000),
        "bootstrap test, 3,000 x 5, 999 draws": lambda cores: sum(
            tm.bootstrap_test(two, three, draws=999, n_jobs=cores).statistics
        ),
        "one fit, 1 million x 5": large_fit,
    }


def main() -> None:
    print("| Job | One core, s | Two, s | Gain | Same result |\n|---|--:|--:|--:|---|")
    for name, job in jobs().items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            times: dict[int, list[float]] = {1: [], 2: []}
            results = set()
            while len(times[1]) < TURNS and sum(times[1] + times[2]) < PATIENCE:
                for cores, own in times.items():
                    began = time.perf_counter()
                    results.add(job(cores))
                    own.append(time.perf_counter() - began)
            one, two = map(statistics.median, times.values())
            print(f"| {name} | {one:.1f} | {two:.1f} | {one / two:.2f}x | {'yes' if len(results) == 1 else 'NO'} |")


if __name__ == "__main__":
    main()
