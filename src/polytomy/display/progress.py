"""A progress line on standard error, for work that passes about a second."""

import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from polytomy.progress import Progress, is_staged, watcher

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DELAY, _INTERVAL, _WIDTH = 1.0, 0.2, 24


class ProgressLine(Progress):
    def __init__(self, wanted: bool | None, label: str = "Sampling", is_planned: bool = True) -> None:
        """Unless told, it shows on a terminal and in a notebook. Work that is not planned shows stage by stage."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted, self._label = watched if wanted is None else wanted, label
        self._is_planned = is_planned
        self._started = time.monotonic()
        self._due, self._planned, self._done, self._drawn = self._started + _DELAY, 0.0, 0.0, 0

    def __enter__(self) -> "ProgressLine":
        self._tokens = watcher.set(self if self._wanted else None), is_staged.set(self._is_planned)
        return self

    def __exit__(self, *exception: object) -> None:
        watcher.reset(self._tokens[0])
        is_staged.reset(self._tokens[1])
        if self._drawn:
            print("\r" + " " * self._drawn, end="\r", file=sys.stderr, flush=True)

    def restart(self) -> None:
        self._planned = self._done = 0.0

    def plan(self, amount: float) -> None:
        self._planned += amount

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._wanted and (now := time.monotonic()) >= self._due:
            share = min(self._done / max(self._planned, 1), 0.99)
            line = f"{self._label} [{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%} {now - self._started:.0f} s"
            print("\r" + line, end="", file=sys.stderr, flush=True)
            self._due, self._drawn = now + _INTERVAL, len(line)


def watched(label: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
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
