"""Time the primary study of Neely et al.: CPU time per fit, and the gain from a second core.

Usage: python benchmarks/study.py [--replicates 100] [--yardstick FILE] [--cores]

The yardstick is a script that fits these models and no others, and prints its CPU milliseconds per fit. It is timed
before and after the study, since a machine's speed drifts. Measure --cores on a machine that is otherwise idle.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trajmix as tm


def yardstick(script: Path) -> float:
    return float(subprocess.run([sys.executable, script], check=True, capture_output=True).stdout.split()[0])


def milliseconds_per_fit(replicates: int) -> float:
    """Everything counts: checking the design, drawing data, the measures and the files."""
    run = tm.study.run
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        results = run("neely", out, replicates=replicates, n_jobs=1, progress=False)
        return 1e3 * (time.process_time() - began) / len(results.records.fits)


def wall_seconds(replicates: int, jobs: int) -> float:
    """Of the whole command."""
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("trajmix"), "study", "neely", "--out", out]
        began = time.perf_counter()
        subprocess.run([*command, f"--replicates={replicates}", f"--jobs={jobs}"], check=True, capture_output=True)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--yardstick", type=Path)
    parser.add_argument("--cores", action="store_true", help="time one core against two instead")
    options = parser.parse_args()
    if options.cores:
        one, two = (wall_seconds(options.replicates, jobs) for jobs in (1, 2))
        print(f"one core {one:.1f} s, two cores {two:.1f} s: {one / two:.2f}x")
        return
    before = options.yardstick and yardstick(options.yardstick)
    own = milliseconds_per_fit(options.replicates)
    print(f"trajmix {own:.2f} CPU ms per fit")
    if options.yardstick:
        after = yardstick(options.yardstick)
        print(f"yardstick {before:.2f} and {after:.2f}: {2 * own / (before + after):.2f}x")


if __name__ == "__main__":
    main()
