"""Threads for passes over a large data set, taken from BLAS so that the cores are never oversubscribed.

Threaded BLAS is slower on small matrices, and its sums depend on the number of cores. So it is held to one thread, and
the number that it was allowed, by OMP_NUM_THREADS for one, is what trajmix may use.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from trajmix.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_borrowed = ContextVar("borrowed", default=0)
_advance: ContextVar[Callable[[], None]] = ContextVar("advance", default=lambda: None)


@contextmanager
def borrowed_threads(most: int = sys.maxsize) -> Iterator[int]:
    """Hold BLAS to one thread, and say how many may be used in its place."""
    if _borrowed.get():
        yield _borrowed.get()
        return
    pools = _pools(len(sys.modules))
    allowed = (pool.num_threads for pool in pools.lib_controllers if pool.user_api == "blas")
    token = _borrowed.set(min(most, max(allowed, default=1)))
    try:
        with pools.limit(limits=1):
            yield _borrowed.get()
    finally:
        _borrowed.reset(token)


@lru_cache(1)
def _pools(modules: int) -> Any:
    """Finding the libraries is slow, and only an import can add one."""
    return ThreadpoolController()


def threaded(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on as many threads as may be used."""
    with borrowed_threads() as threads:
        if len(items) == 1:
            return [function(items[0])]
        pool, results = ThreadPoolExecutor(threads), []
        try:
            for result in pool.map(function, items):
                results.append(result)
                _advance.get()()
        finally:
            pool.shutdown(cancel_futures=True)
        return results


@contextmanager
def watched(label: str, items: int) -> Iterator[None]:
    """Show progress through about this many `threaded` items, if there are any and this is no worker's task."""
    inside_task = bool(_borrowed.get())
    with borrowed_threads():
        if inside_task or not items:
            yield
            return
        with progress_bar(label, items) as advance:
            token = _advance.set(advance)
            try:
                yield
            finally:
                _advance.reset(token)
