"""One thread per core, each with a single-threaded BLAS: two threaded BLAS calls would fight over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

from polytomy import machine
from polytomy.progress import stage, watcher

_lock = threading.Lock()
_users = 0
_blas_limit = ExitStack()
_inside = threading.local()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(machine.cores(), "polytomy")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Some libraries have one limit for the process (OpenBLAS), and others one for each thread (MKL). Set both."""
    if getattr(_inside, "limited", False):
        yield
        return
    with _process_limit(), _controller().limit(limits=1):
        _inside.limited = True
        try:
            yield
        finally:
            _inside.limited = False


@contextmanager
def _process_limit() -> Iterator[None]:
    """Lifted only when the last of several concurrent users leaves."""
    global _users
    with _lock:
        if _users == 0:
            controller = _controller()
            _on_a_passing_thread(lambda: _blas_limit.enter_context(controller.limit(limits=1)))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _on_a_passing_thread(_blas_limit.close)


def _on_a_passing_thread(action: Callable[[], object]) -> None:
    """threadpoolctl lets no other thread lift OpenBLAS's limit while the thread that set it lives."""
    thread = threading.Thread(target=action, name="polytomy-blas")
    thread.start()
    thread.join()


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in order. The caller's thread works too, and Ctrl-C stops all threads after their current item."""
    if watcher.get() is None:
        return _mapped(function, items)

    def counted(item: Item) -> Result:
        result = function(item)
        step()
        return result

    with stage(len(items)) as step:
        return _mapped(counted, items)


def _mapped[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    helpers = min(machine.threads(), len(items)) - 1
    if helpers < 1 or getattr(_inside, "working", False):
        with single_threaded_blas():  # which would otherwise take every core, whatever the cap or the quota
            return [function(item) for item in items]
    results: dict[int, Result] = {}
    pending = iter(range(len(items)))

    def work() -> None:
        _inside.working = True
        try:
            with single_threaded_blas():
                for index in pending:
                    results[index] = function(items[index])
        finally:
            _inside.working = False
            for _ in pending:
                pass

    with single_threaded_blas():
        # The context carries NumPy's handling of floating-point errors, and who is watching.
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
