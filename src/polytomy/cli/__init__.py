"""The command line. Results go to standard output; notes, progress and errors to standard error."""

import gc
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout

from polytomy.cli.process import Outlet, interruptible
from polytomy.errors import ConvergenceWarning, PolytomyError

MISTAKE, NOT_CONVERGED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


def main(arguments: Sequence[str] | None = None, after_imports: Callable[[], None] = lambda: None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 in any locale, so that labels survive; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    results = Outlet(sys.stdout)
    with redirect_stdout(results), redirect_stderr(Outlet(sys.stderr)):
        try:
            with interruptible():
                converged = _run(arguments, after_imports)
        except PolytomyError as error:
            return _stop(str(error), MISTAKE)
        except MemoryError:
            return _stop("This machine ran out of memory. Use fewer rows, terms or draws.", MISTAKE)
        except KeyboardInterrupt:
            return _stop("Interrupted.", INTERRUPTED)
        if isinstance(results.failure, BrokenPipeError):  # as after `| head`, which is no mistake
            return PIPE_CLOSED
        if results.failure:
            return _stop(f"Cannot write to standard output: {results.failure.strerror}.", MISTAKE)
    return 0 if converged else NOT_CONVERGED


def script() -> int:
    """For a process of our own, where searching the libraries for garbage would take a third of a short command."""

    def collect_again() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    status = main(after_imports=collect_again)
    gc.freeze()
    return status


def _run(arguments: Sequence[str] | None, after_imports: Callable[[], None]) -> bool:
    # These take long enough to import that Ctrl-C may come meanwhile.
    from polytomy.cli import commands
    from polytomy.cli.parser import build_parser
    from polytomy.display.tables import printable

    after_imports()

    def show_as_note(message: Warning | str, *details: object, **more: object) -> None:
        print(f"Note: {printable(str(message))}", file=sys.stderr)

    try:
        options = build_parser().parse_args(arguments)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the notes say it
            warnings.showwarning = show_as_note
            return getattr(commands, options.command)(options)
    except SystemExit:  # after --help or --version, whose output can fail like any other
        return True
    except PolytomyError as error:
        raise PolytomyError(printable(str(error), keep="\n")) from error


def _stop(message: str, status: int) -> int:
    print(f"polytomy: {message}", file=sys.stderr)
    return status
