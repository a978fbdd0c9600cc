"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polytomy.errors import PolytomyError

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise PolytomyError(f"A file's path is needed here, not {path!r}.")
    return Path(os.path.expanduser(path))  # Path's own method raises on a name such as ~fit.nc


def check_place(path: object) -> Path:
    """Called before long work too, so that a mistyped folder costs no fit."""
    target = Path(os.path.realpath(as_path(path)))
    # Unlike Path's methods, these do not raise where a folder is closed to this user.
    if os.path.exists(target) and not os.path.isfile(target):
        raise PolytomyError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not os.path.isdir(target.parent):
        raise PolytomyError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    return target


def check_writable(path: object) -> Path:
    target = check_place(path)
    if not os.access(target.parent, os.W_OK):
        raise PolytomyError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: object) -> Iterator[Path]:
    """Yields a scratch path, which takes the target's place only if the block succeeds."""
    target = check_writable(path)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(scratch, target)
    except OSError as error:
        raise PolytomyError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_whole(path: object, content: bytes) -> None:
    """For what a library has made in memory. Given the file itself, some crash when the disk fills."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)
