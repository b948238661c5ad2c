"""`trajmix study`: a Monte Carlo study from a design file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from trajmix.cli.console import note, print_table, say
from trajmix.cli.options import Output
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    from trajmix.study.results import Results

Change = Parameter(group=Group("Changes to the design", sort_key=2))
Where = Parameter(group=Group("Where it runs", sort_key=3))


def study(
    design: str,
    /,
    *,
    out: Annotated[Path | None, Output] = None,
    show: Annotated[bool, Output, Parameter(show_default=False)] = False,
    target: Annotated[float, Output] = 0.8,
    replicates: Annotated[int | None, Change] = None,
    subjects: Annotated[int | None, Change] = None,
    waves: Annotated[int | None, Change] = None,
    seed: Annotated[int | None, Change] = None,
    jobs: Annotated[int | None, Where] = None,
    scheduler: Annotated[str | None, Where] = None,
) -> None:
    """Run a Monte Carlo study. Run it again with the same folder to resume it.

    Neely et al.'s primary study, and two of their secondary ones:

    ```
    trajmix study neely --out neely
    trajmix study neely --subjects 750 --out neely-750
    trajmix study neely --waves 10 --replicates 100 --out neely-10-waves
    ```

    A study of your own, begun from a bundled one:

    ```
    trajmix study planning --show > design.toml
    trajmix study design.toml --out results
    ```

    Parameters
    ----------
    design
        A TOML file, or one of neely, green, green-variances, overspecified, coverage, irregular, blood-pressure and
        planning.
    out
        The folder for the tables, the figures and the finished blocks.
    show
        Check the design and print it, without running it.
    target
        For planning: the share of replicates that must find the true number of classes.
    replicates
        The number of data sets in each setting.
    subjects
        The number of subjects, in all classes together.
    waves
        The number of waves, in a design that gives waves rather than times.
    seed
        Of the data and the starting points.
    jobs
        The most cores to use. By default, all.
    scheduler
        The address of a Dask scheduler, such as tcp://127.0.0.1:8786.
    """
    from trajmix.study.design import load, text_of
    from trajmix.study.results import require_target
    from trajmix.study.runner import run

    require_target(target)
    checked = load(design, **_given(replicates=replicates, seed=seed, sample=_given(subjects=subjects, waves=waves)))
    if show:
        say(text_of(design).rstrip())
        return
    if out is None:
        raise TrajmixError("Say where the results go, with --out FOLDER.")
    try:
        results = run(checked, out, n_jobs=jobs, scheduler=scheduler)
    except KeyboardInterrupt:
        note("The finished blocks are saved. The same command resumes the study.")
        raise
    _print(results, target)
    _write_extras(design, results, target, out)
    note(f'The tables and figures are in "{out}".')


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, {})}


def _print(results: "Results", target: float) -> None:
    design = results.design
    say("\n".join(filter(None, [design.title, design.notes])))
    title = (
        f"\nRecovery of the true classes in {design.replicates:,} replicates (Monte Carlo errors in brackets).\n"
        "Under a criterion is the share in which it finds their number."
    )
    print_table(results.summary, title)
    if len(curves := results.coverage.query("part == 'curve'")):
        cells = curves.groupby([*design.factors, "model", "errors"], sort=False)["coverage"]
        print_table(cells.agg(mean="mean", lowest="min").reset_index(), "\nCoverage of the curves' coefficients")
    if results.size_factors:
        title = f"\nThe least {results.planning_factor()} from which on that share is at least {target:g}"
        print_table(results.needed(target=target), title)
    failed = results.failures.groupby("status", sort=False)["count"].sum().sort_values(ascending=False)
    say(f"\nFits with a problem: {failed.sum():,} of {len(results.records.fits):,}.")
    for status, count in failed.head(5).items():
        say(f"  {count:,}: {status}")


def _write_extras(name: str, results: "Results", target: float, out: Path) -> None:
    from trajmix.data.write import write_table, write_text
    from trajmix.report import style
    from trajmix.report.study_plots import study_figures
    from trajmix.study.papers import PAPER_TABLES

    tables = PAPER_TABLES[name](results) if name in PAPER_TABLES else {}
    if results.size_factors:
        tables["needed"] = results.needed(target=target)
    for stem, table in tables.items():
        write_table(table, out / f"{stem}.csv")
    design = results.design
    about = [design.title, f"{design.replicates:,} replicates, seed {design.seed}.", design.notes]
    write_text(out / "about.txt", "\n".join(filter(None, about)) + "\n")
    for stem, figure in study_figures(name, results, target):
        style.save(figure, out / f"{stem}.png")
