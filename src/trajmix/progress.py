"""A progress bar with an estimate, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def progress_bar(label: str, total: int, wanted: bool | None = None) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step. Unless told, it draws only in a terminal or a notebook."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if wanted is None else wanted):
        yield lambda: None
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=wanted is None, redirect_stdout=False, speed_estimate_period=600
    ) as bar:
        yield partial(bar.advance, bar.add_task(label, total=total))
