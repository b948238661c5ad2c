"""Registry-sized cohorts with default settings and standard errors, and how cost grows with size.

Usage: python benchmarks/scale.py [NAME_PART ...]

Each job runs on one thread in a process of its own; its peak memory includes the data. The first two are held against
OpenMx's time for 20 starts on 30,000 subjects, which is measured too if `Rscript` is on the PATH.
"""

import sys
from functools import partial

from inputs import cohort, cpu_seconds, in_new_process, paper_data
from peers import Job, in_r

import trajmix as tm

AR1, SLOPES = {"correlation": "ar1"}, {"random": "1 + time"}
EXPONENTIAL = SLOPES | {"correlation": "exponential"}
JOBS = {  # the cohort, the model
    "3.5 million x 5, 20% missing, AR(1)": (partial(cohort, 3_500_000, 5, 4, missed=0.2), AR1),
    "350,000 x 5, 20% missing, AR(1)": (partial(cohort, 350_000, 5, 4, missed=0.2), AR1),
    "350,000 with 5 million rows, own times, random slope": (
        partial(cohort, 350_000, 18, 4, missed=0.2, own_times=True),
        SLOPES,
    ),
    "35,000 with 500,000 rows, own times, random slope": (
        partial(cohort, 35_000, 18, 4, missed=0.2, own_times=True),
        SLOPES,
    ),
    "70 x 909, random slope and AR(1)": (partial(cohort, 70, 909, 3), SLOPES | AR1),
    "70 x 909, own times, random slope and exponential": (partial(cohort, 70, 909, 3, own_times=True), EXPONENTIAL),
    "70 x 91, own times, random slope and exponential": (partial(cohort, 70, 91, 3, own_times=True), EXPONENTIAL),
}


def run(name: str) -> tuple[float, float, float]:
    """CPU seconds, the share of subjects put in their true class, and the largest error in a class's slope."""
    make, options = JOBS[name]
    data = make()[["id", "time", "y", "group"]]
    truth = data.groupby("id")["group"].first()

    def fit() -> tm.Fit:
        found = tm.Model("y ~ 1 + time", id="id", time="time", **options).fit(data, truth.nunique())
        assert found.converged and found.coefficients["se"].notna().all()
        return found

    seconds, found = cpu_seconds(fit)
    slopes = found.coefficients.query("term == 'time'")
    return (
        seconds,
        (found.assignments == truth + 1).mean(),
        (slopes["estimate"] - 0.9 * (slopes["class"] - 1)).abs().max(),
    )


def main() -> None:
    print("| Job | CPU s | Peak MB | Assigned correctly | Worst error in a slope |\n|---|--:|--:|--:|--:|")
    for name in (name for name in JOBS if not sys.argv[1:] or any(part in name for part in sys.argv[1:])):
        (seconds, correct, error), megabytes = in_new_process(run, name)
        print(f"| {name} | {seconds:.1f} | {megabytes:,.0f} | {correct:.1%} | {error:.3f} |")
    if not sys.argv[1:]:
        peer = in_r(Job(partial(paper_data, 30_000), None, "OpenMx_ar1", 1), repeats=1)
        print(
            "| OpenMx, 20 starts on 30,000 x 5 |",
            "not installed |" if peer is None else f"{peer[0]:.1f} | {peer[2]:.0f} |",
        )


if __name__ == "__main__":
    main()
