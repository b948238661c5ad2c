"""The commands, and how a run ends.

Help imports every command's module, so those import NumPy, pandas and the library inside their functions.
"""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from trajmix import __version__
from trajmix.cli.analyze import analyze, demo
from trajmix.cli.console import note
from trajmix.cli.fit import fit
from trajmix.cli.predict import predict
from trajmix.cli.spelling import as_options
from trajmix.cli.study import study
from trajmix.errors import TrajmixError

REFUSED = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

app = App(
    name="trajmix",
    help="Find latent classes of trajectories in longitudinal data.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    result_action="return_int_as_exit_code_else_zero",
    suppress_keyboard_interrupt=False,
)
app.command(analyze)
app.command(demo)
app.command(fit)
app.command(predict)
app.command(study)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A refusal is a message, never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not fail on a narrow code page
    try:
        status: int = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains at its last flush
        return PIPE_CLOSED
    except KeyboardInterrupt:
        note("Interrupted.")
        return INTERRUPTED
    except (CycloptsError, TrajmixError, OSError, MemoryError) as error:
        note(f"Error: {_message(error)}")
        return REFUSED
    return status


def _message(error: Exception) -> str:
    if isinstance(error, CycloptsError):
        return f"{error}\nSee: {' '.join(['trajmix', *(error.command_chain or ()), '--help'])}"
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns, or a machine with more."
    if isinstance(error, OSError) and error.filename:
        return f'"{error.filename}": {error.strerror}.'
    return as_options(str(error))
