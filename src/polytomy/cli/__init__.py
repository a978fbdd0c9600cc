"""The command line. Results go to standard output; notes, progress and errors to standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from polytomy.cli import commands
from polytomy.cli.parser import build_parser
from polytomy.display.tables import printable
from polytomy.errors import ConvergenceWarning, PolytomyError

MISTAKE, NOT_CONVERGED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 in any locale, so that labels survive; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        options = build_parser().parse_args(arguments)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the notes say it
            converged = getattr(commands, options.command)(options)
        sys.stdout.flush()
        return 0 if converged else NOT_CONVERGED
    except PolytomyError as error:
        message = printable(str(error), keep="\n")
        print(f"polytomy: {message}", file=sys.stderr)
        return MISTAKE
    except MemoryError:
        print("polytomy: This machine ran out of memory. Use fewer rows, terms or draws.", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        print("polytomy: Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
