"""A progress line on standard error, for work that passes about a second."""

import sys
import threading
import time
from collections.abc import Callable
from functools import wraps

from polytomy.progress import Progress, is_staged, watcher

_DELAY, _INTERVAL, _WIDTH = 1.0, 0.2, 24


class ProgressLine(Progress):
    """A thread of its own draws it, so that it also shows during work that counts no steps."""

    def __init__(self, wanted: bool | None, label: str = "Sampling", is_planned: bool = True) -> None:
        """Unless told, it shows on a terminal and in a notebook. Work that is not planned shows stage by stage."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted, self._label, self._is_planned = watched if wanted is None else wanted, label, is_planned
        self.restart()

    def __enter__(self) -> ProgressLine:
        self._tokens = watcher.set(self if self._wanted else None), is_staged.set(self._is_planned)
        if self._wanted:
            self._ended = threading.Event()
            self._thread = threading.Thread(target=self._show, args=(time.monotonic(),), daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        watcher.reset(self._tokens[0])
        is_staged.reset(self._tokens[1])
        if self._wanted:
            self._ended.set()
            self._thread.join()

    def restart(self) -> None:
        self._planned = self._done = self._share = 0.0

    def plan(self, amount: float) -> None:
        self._planned += amount

    def advance(self, amount: float) -> None:
        self._done += amount
        # More work may be planned on the way, and the bar then waits for it.
        self._share = max(self._share, min(self._done / max(self._planned, 1), 0.99))

    def _show(self, started: float) -> None:
        self._ended.wait(_DELAY)
        width = 0
        while (seconds := time.monotonic() - started) >= _DELAY:
            bar = f" [{'#' * int(self._share * _WIDTH):<{_WIDTH}}] {self._share:4.0%}" * (self._share > 0)
            line = f"{self._label}{bar} {seconds:.0f} s"
            width = max(width, len(line))
            print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)
            if self._ended.wait(_INTERVAL):
                print("\r" + " " * width, end="\r", file=sys.stderr, flush=True)
                return


def watched[**Arguments, Result](label: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For a public call that can be slow."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def shown(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            if watcher.get() is not None:
                return function(*arguments, **keywords)
            with ProgressLine(None, label, is_planned=False):
                return function(*arguments, **keywords)

        return shown

    return decorate
