"""Independent tasks on every core or on a Dask cluster: the one mechanism behind selection, bootstraps and studies.

The calling process starts on the tasks at once. Worker processes join it only when the work that is left outweighs
their start-up, and take a task only once they are ready, so a short job never waits for them.
"""

import operator
import pickle
import signal
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from queue import SimpleQueue
from typing import Any, TypeVar

import cloudpickle

from trajmix.errors import TrajmixError
from trajmix.progress import progress_bar
from trajmix.threads import borrowed_threads

Task = TypeVar("Task")
Result = TypeVar("Result")
Outcomes = Generator[tuple[int, Any], None, None]  # each task's position, with its result or `Failure`

START_UP_SECONDS = 1.0  # of a worker process, most of it imports
ORPHAN_SECONDS = 20  # after which the idle worker of a killed caller leaves

_inside_task = ContextVar("inside_task", default=False)
_installed: list[Callable[[Any], Any]] = []  # in a worker process: the function, which is sent only once


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of its result when it raises."""

    message: str
    deliberate: bool = False  # it was a TrajmixError: a refusal, not a fault
    trace: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        deliberate = isinstance(error, TrajmixError)
        message = str(error) if deliberate else f"{type(error).__name__}: {error}"
        return cls(message, deliberate, "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Workers:
    """Where tasks run.

    Parameters
    ----------
    n_jobs
        The most cores to use. None means all, and so does -1; -2 means all but one.
    scheduler
        The address of a Dask scheduler, to use in place of this machine's cores.
    progress
        Whether to draw a progress bar on standard error. By default, only in a terminal or a notebook.
    """

    n_jobs: int | None = None
    scheduler: str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise TrajmixError(f"n_jobs is {self.n_jobs!r}. Give a number of cores, or leave it out to use them all.")

    def completed(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], label: str = "Working"
    ) -> Generator[tuple[int, Result | Failure], None, None]:
        """Each task's position and outcome, as they finish.

        The function is sent to a worker once, so bind large data to it with `functools.partial`. On Ctrl-C, whatever
        has finished is yielded, the workers are stopped, and then `KeyboardInterrupt` is raised.
        """
        with self.team(function) as run:
            yield from run(tasks, label)

    @contextmanager
    def team(
        self, function: Callable[[Any], Any], expected: int = 0
    ) -> Iterator[Callable[[Iterable[Any], str], Outcomes]]:
        """For several rounds with about `expected` tasks in all: a `completed` whose workers stay between its calls."""
        nested = _inside_task.get()
        local, cores = self.scheduler is None or nested, 1 if nested else self.cores
        with _Crew(function, cores, expected) if local else _cluster(function, self.scheduler) as outcomes_of:

            def run(tasks: Iterable[Any], label: str) -> Outcomes:
                outcomes = outcomes_of(listed := list(tasks))
                with closing(outcomes), progress_bar(label, len(listed), False if nested else self.progress) as advance:
                    for outcome in outcomes:
                        advance()
                        yield outcome

            yield run

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], label: str = "Working"
    ) -> list[Result | Failure]:
        """Every task's outcome, in the order of the tasks."""
        return [outcome for _, outcome in sorted(self.completed(function, tasks, label), key=operator.itemgetter(0))]

    @property
    def cores(self) -> int:
        from joblib import cpu_count

        wanted = -1 if self.n_jobs is None else self.n_jobs
        return wanted if wanted > 0 else max(1, cpu_count() + 1 + wanted)


def _attempt(function: Callable[[Task], Result], task: Task) -> Result | Failure:
    token = _inside_task.set(True)
    try:
        with borrowed_threads(most=1):
            return function(task)
    except Exception as error:
        return Failure.of(error)
    finally:
        _inside_task.reset(token)


class _Crew:
    """The calling process and its workers, who draw from one queue. A thread stands in for each worker."""

    def __init__(self, function: Callable[[Any], Any], cores: int, expected: int) -> None:
        self.function, self.cores, self.expected, self.hired = function, cores, expected, 0
        self.packed = cloudpickle.dumps(function) if cores > 1 else b""  # before running it fills its caches
        self.total, self.waiting = 0, deque[tuple[int, Any]]()
        self.finished: SimpleQueue[tuple[int, Any] | None] = SimpleQueue()  # None: a task has been handed back
        self.began, self.over, self.changed = time.monotonic(), threading.Event(), threading.Condition()
        self.processes: list[Any] = []

    def __enter__(self) -> Callable[[Sequence[Any]], Outcomes]:
        return self.outcomes

    def __exit__(self, *_: object) -> None:
        with self.changed:
            self.over.set()
            self.waiting.clear()
            self.changed.notify_all()
            for process in self.processes:
                process.shutdown(kill_workers=True)

    def outcomes(self, tasks: Sequence[Any]) -> Outcomes:
        with self.changed:
            self.total += len(tasks)
            self.waiting.extend(enumerate(tasks))
            self.changed.notify_all()
        while self.hired < min(self.cores, len(tasks)) - 1:
            self.hired += 1
            threading.Thread(target=self._serve, args=(self.hired,), daemon=True).start()
        try:
            for _ in tasks:
                yield self._next_outcome()
        except KeyboardInterrupt:
            while not self.finished.empty():
                if (outcome := self.finished.get()) is not None:
                    yield outcome
            raise

    def _next_outcome(self) -> tuple[int, Any]:
        while True:
            if self.finished.empty() and (job := self._claim()):
                return job[0], _attempt(self.function, job[1])
            if (outcome := self.finished.get()) is not None:
                return outcome

    def _claim(self, patience: float = 0) -> tuple[int, Any] | None:
        with self.changed:
            self.changed.wait_for(lambda: self.waiting or self.over.is_set(), patience)
            return self.waiting.popleft() if self.waiting else None

    def _needs(self, rank: int) -> bool:
        """Whether there is work left that, at the pace so far, should outlast the start-up of this worker."""
        spent, left = time.monotonic() - self.began, len(self.waiting)
        begun = max(1, self.total - left)
        ahead = max(spent / begun * max(left, self.expected - begun), 2 * spent)
        return left > 0 and ahead > START_UP_SECONDS * rank**0.5

    def _serve(self, rank: int) -> None:
        while not self.over.wait(0.05) and not self._needs(rank):
            pass
        job = None
        try:
            if (process := self._start()) is not None:
                while not self.over.is_set():
                    if job := self._claim(patience=ORPHAN_SECONDS / 4):
                        self.finished.put((job[0], process.submit(_attempt_installed, job[1]).result()))
                    else:
                        process.submit(int).result()  # a sign of life, so that it stays for the next round
        except Exception as error:  # most often it ran out of memory; the others do its share
            if self.over.is_set():
                return
            self.waiting.extendleft([job] if job else [])
            self.finished.put(None)
            warnings.warn(f"A worker process stopped, so fewer cores are in use. {error}", stacklevel=1)

    def _start(self) -> Any:
        """A process that is ready for tasks. Unlike multiprocessing, loky does not run the user's script again."""
        from joblib.externals.loky import ProcessPoolExecutor

        with self.changed:
            if self.over.is_set():
                return None
            process = ProcessPoolExecutor(1, timeout=ORPHAN_SECONDS, env={"OPENBLAS_NUM_THREADS": "1"})
            self.processes.append(process)
            ready = process.submit(_install, self.packed)
        ready.result()
        return process


def _install(packed: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to the workers too; the caller answers it
    _installed.append(pickle.loads(packed))


def _attempt_installed(task: Any) -> Any:
    return _attempt(_installed[0], task)


@contextmanager
def _cluster(function: Callable[[Any], Any], address: str | None) -> Iterator[Callable[[Sequence[Any]], Outcomes]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise TrajmixError('A scheduler needs Dask. Install it with: pip install "trajmix[cluster]"') from None
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise TrajmixError(f'No Dask scheduler answers at "{address}" ({error}). Check the address.') from None

    def outcomes(tasks: Sequence[Any]) -> Outcomes:
        futures = client.map(_attempt_packed, [cloudpickle.dumps(task) for task in tasks], function=shared, pure=False)
        positions = {future: position for position, future in enumerate(futures)}
        for future in as_completed(list(positions), loop=client.loop):  # type: ignore[no-untyped-call]
            try:
                outcome = future.result()
            except Exception as error:  # Dask has given up on it, after losing several workers or the scheduler
                outcome = Failure.of(error)
            yield positions.pop(future), outcome

    with client:
        # As bytes, so that Dask does not look inside. Unlike scattered data, a result outlives a lost worker.
        shared = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)
        yield outcomes


def _attempt_packed(task: bytes, function: Callable[[Any], Any]) -> Any:
    return _attempt(function, pickle.loads(task))
