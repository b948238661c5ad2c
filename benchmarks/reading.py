"""Time `tm.read` against a bare `pandas.read_csv` on the same file, in the same run.

Usage: python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import trajmix as tm

WAVES = 10
REPEATS = 2


def cohort(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    subject, wave = np.divmod(np.arange(rows), WAVES)
    sbp = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(130, 15, rows).round(2))
    return pl.DataFrame({"id": subject + 1, "year": wave, "sbp": sbp}, nan_to_null=True)


def shapes(rows: int) -> dict[str, pl.DataFrame]:
    plain = cohort(rows)
    own_times = pl.Series(np.random.default_rng(1).random(rows) * 0.9).round(4)
    return {
        "three numeric columns": plain,
        "text ids and categories": plain.with_columns(
            id="P" + pl.col("id").cast(pl.String).str.zfill(7),
            sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("female")).otherwise(pl.lit("male")),
            age=40 + pl.col("id") % 30,
        ),
        "whole scores with gaps": plain.with_columns(pl.col("sbp").round().cast(pl.Int64)),
        "decimal commas": plain,
        "dates": plain.with_columns(
            year=pl.date(2020, 1, 1) + pl.duration(days=pl.col("year") * 30 + pl.col("id") % 300)
        ),
        "own times, shuffled rows": plain.with_columns(pl.col("year") + own_times).sample(
            fraction=1, shuffle=True, seed=0
        ),
    }


def cpu_seconds(job: Callable[[], object]) -> float:
    """The best of a few runs, over all threads."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def main(rows: int) -> None:
    print(f"{rows:,} rows; CPU seconds, and the ratio to pandas.read_csv")
    print(f"{'':26}{'read_csv':>9}{'tm.read':>16}{'with id and time':>19}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cohort.csv"
        for name, frame in shapes(rows).items():
            delimiter, decimal = ";," if name == "decimal commas" else ",."
            frame.write_csv(path, separator=delimiter, decimal_comma=decimal == ",")
            bare = cpu_seconds(partial(pd.read_csv, path, sep=delimiter, decimal=decimal))
            alone = cpu_seconds(partial(tm.read, path))
            checked = cpu_seconds(partial(tm.read, path, id="id", time="year"))
            print(f"{name:26}{bare:9.2f}{alone:9.2f} ({alone / bare:.1f}x){checked:12.2f} ({checked / bare:.1f}x)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
