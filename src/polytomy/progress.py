"""How long work tells whoever is watching, without every function passing a watcher on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LEAST_STEPS = 4  # of a stage that is worth a bar of its own


class Progress:
    """Hears of work planned and done. This one shows nothing."""

    def plan(self, amount: float) -> None: ...

    def advance(self, amount: float) -> None: ...

    def restart(self) -> None:
        """A new stage begins."""


watcher: ContextVar[Progress | None] = ContextVar("watcher", default=None)
is_staged: ContextVar[bool] = ContextVar("is_staged", default=False)  # some caller is already counting its steps


@contextmanager
def stage(steps: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step. Within another stage, it counts for nothing."""
    progress = watcher.get()
    if progress is None or steps < _LEAST_STEPS or is_staged.get():
        yield lambda: None
    else:
        token = is_staged.set(True)
        try:
            progress.restart()
            progress.plan(steps)
            yield lambda: progress.advance(1)
        finally:
            is_staged.reset(token)
