"""What can befall a command from outside: an output that fails, and Ctrl-C."""

import errno
import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO


class Outlet(io.TextIOBase):
    """A standard stream that keeps its failure for later, so that the command still writes its files."""

    def __init__(self, stream: TextIO | None) -> None:
        """Python gives None for a stream that the shell has closed."""
        self._stream = stream
        self.failure: OSError | None = None

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, text: str) -> int:
        if self._stream is None:
            self.failure = self.failure or OSError(errno.EBADF, "it is closed")
            return len(text)
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            with suppress(OSError):  # left open, it would fail again when Python flushes it on exit
                self._stream.close()
            self._stream, self.failure = None, error
        return len(text)


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt.

    Left alone, a library that is being imported may turn it into an ImportError, and a finaliser may print it.
    """
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed, report = False, sys.unraisablehook

    def interrupt(*details: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def report_others(unraisable: Any) -> None:
        if not pressed:
            report(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = report_others
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report
        if pressed:
            raise KeyboardInterrupt
