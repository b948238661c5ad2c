"""What is needed to make the report again."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

from trajmix import __version__
from trajmix.report.blocks import Block, Text
from trajmix.report.run import Run
from trajmix.report.script import script

LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "matplotlib")


def reproduce(run: Run) -> Iterator[Block]:
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    yield Text(
        f"Made by trajmix {__version__} with seed {run.seed}, on Python {platform.python_version()}, {versions}."
    )
    if run.selection is not None and run.selection.interrupted:
        yield Text("This search was interrupted. Run to its end, it may recommend another model.")
    if run.origin is None:
        yield Text("Save the script below as reproduce.py, and give it the data that were analysed:")
        yield Text("python reproduce.py DATA_FILE", "code")
    else:
        yield Text("This command, run from the same folder, gives the same results:")
        yield Text(run.origin.command, "code")
        yield Text("So does this Python script:")
    yield Text(script(run), "code")
