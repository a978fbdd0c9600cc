"""One thread per core, each with a single-threaded BLAS: two threaded BLAS calls would fight over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_users = 0
_blas_limit = ExitStack()
_inside = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(cores(), "polytomy")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is global, so it is lifted only when the last of several concurrent users leaves."""
    global _users
    with _lock:
        if _users == 0:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _blas_limit.close()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in order. The caller's thread works too, and Ctrl-C stops all threads after their current item."""
    helpers = min(cores(), len(items)) - 1
    if helpers < 1 or getattr(_inside, "working", False):
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    pending = iter(range(len(items)))

    def work() -> None:
        _inside.working = True
        try:
            for index in pending:
                results[index] = function(items[index])
        finally:
            _inside.working = False
            for _ in pending:
                pass

    with single_threaded_blas():
        # The context carries NumPy's handling of floating-point errors.
        futures = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(helpers)]
        try:
            work()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()
    return [results[index] for index in range(len(items))]


def spans(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into the fewest nearly equal slices of at most `most`."""
    count = -(-length // max(most, 1))
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]
