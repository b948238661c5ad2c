"""What a second core gains, in wall-clock time. Run it on a machine that is otherwise idle.

Usage: python benchmarks/cores.py [NAME_PART ...]

Times include the start-up of workers. benchmarks/study.py --cores measures a study.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from inputs import cohort, paper_data
from threadpoolctl import threadpool_limits

import trajmix as tm

COLUMNS = {"id": "id", "time": "time"}


def jobs() -> dict[str, Callable[[int], Any]]:
    """Each gives a result that must not depend on the cores."""
    model, paper = tm.cpmm("y", correlation="cs", **COLUMNS), paper_data(3000)
    two, three = (model.fit(paper, classes) for classes in (2, 3))
    messy, large = cohort(3000, missed=0.2), cohort(1_000_000, 5, 4, missed=0.2)

    def large_fit(cores: int) -> float:
        with threadpool_limits(cores):
            return tm.cpmm("y", **COLUMNS).fit(large, 4).coefficients["se"].sum()

    return {
        "select, 3,000 x 6 with missed waves": lambda cores: (
            tm.select(messy, outcome="y", n_jobs=cores, **COLUMNS).table["loglik"].sum()
        ),
        "bootstrap test, 3,000 x 5, 999 draws": lambda cores: sum(
            tm.bootstrap_test(two, three, draws=999, n_jobs=cores).statistics
        ),
        "one fit, 1 million x 5": large_fit,
    }


def main() -> None:
    print("| Job | One core, s | Two, s | Gain | Same result |\n|---|--:|--:|--:|---|")
    for name, job in jobs().items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            marks, results = [time.perf_counter()], []
            for cores in 1, 2:
                results.append(job(cores))
                marks.append(time.perf_counter())
            one, two = marks[1] - marks[0], marks[2] - marks[1]
            print(
                f"| {name} | {one:.1f} | {two:.1f} | {one / two:.2f}x | {'yes' if results[0] == results[1] else 'NO'} |"
            )


if __name__ == "__main__":
    main()
