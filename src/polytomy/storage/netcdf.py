"""The saved fit: one netCDF file of arrays and JSON, described in docs/saving.md. Nothing in it is ever run."""

import hashlib
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from polytomy.atomic import PathLike, as_path, write_whole
from polytomy.errors import PolytomyError, listing, require
from polytomy.fitting.result import Fitted
from polytomy.model import limits
from polytomy.model.model import Model
from polytomy.storage import schema, version1
from polytomy.storage.draws_schema import Arrays
from polytomy.storage.export import labelled_posterior
from polytomy.version import __version__

_MANY_LEVELS = 30
_DAMAGE = (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError, AttributeError, MemoryError)


def digest(arrays: Arrays) -> str:
    hasher = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        hasher.update(f"{name} {array.dtype.str} {array.shape}".encode())
        hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


def as_bytes(plain: object) -> np.ndarray:
    return np.frombuffer(json.dumps(plain, default=str).encode(), np.uint8)


def save(fitted: Fitted, path: PathLike, data: bool = True) -> None:
    netcdf = require("h5netcdf", "save", "Saving a fit")
    size = sum(own.nbytes for own in fitted.posterior.draws)
    limits.check_memory(5.0 * size, "Saving this fit", "Fit it with fewer draws.")
    description, arrays = schema.describe(fitted, data)
    arrays["description"], posterior = as_bytes(description), labelled_posterior(fitted.posterior)
    content = io.BytesIO()
    with netcdf.File(content, "w") as file:
        file.attrs.update(polytomy_format=schema.VERSION, polytomy_version=__version__, polytomy_sha256=digest(arrays))
        group = file.create_group("posterior")
        for name, labels in posterior.coordinates.items():
            _write(group, name, (name,), labels)
        for name, (dimensions, values) in posterior.variables.items():
            _write(group, name, dimensions, values)
        group = file.create_group("polytomy")
        for name, values in arrays.items():
            _write(group, name, tuple(f"{name}_{axis}" for axis in range(values.ndim)), values)
    write_whole(path, content.getvalue())
    if not data and (names := _maybe_people(fitted.model)):
        warnings.warn(
            f"The file has no rows, but it holds effects for each level of {listing(names)}, under its label. Those "
            "reveal much about its answers and traits. If the levels are people, refit with random codes for them.",
            stacklevel=4,
        )


def _maybe_people(model: Model) -> list[str]:
    sizes = {name: len(variable.levels or ()) for name, variable in model.variables.items()}
    return [name for name, size in sizes.items() if name in model.formula.grouping or size > _MANY_LEVELS]


def _write(group: Any, name: str, dimensions: tuple[str, ...], values: np.ndarray) -> None:
    for dimension, size in zip(dimensions, values.shape):
        if dimension not in group.dimensions:
            group.dimensions[dimension] = size
    dtype = values.dtype
    if dtype.kind == "O":  # HDF5 text cannot hold a NUL or a lone surrogate; the description keeps the exact labels
        dtype = require("h5py", "save", "Saving a fit").string_dtype()
        values = np.array([text.replace("\0", " ").encode(errors="replace").decode() for text in values], object)
    group.create_variable(name, dimensions, dtype, data=values)


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    h5py, target = require("h5py", "save", "Loading a fit"), as_path(path)
    if not target.is_file():
        raise PolytomyError(f"There is no file {path}. Save a fit with fit.save(path), or with --save.")
    try:
        with h5py.File(target, "r") as file:
            if "polytomy_format" not in file.attrs:
                raise PolytomyError(f"{path} is not a saved polytomy fit.")
            if (version := _version(file)) > schema.VERSION:
                raise PolytomyError(
                    f"{path} was saved by a newer polytomy, in format version {version}; this one reads up to "
                    f"{schema.VERSION}. Upgrade polytomy."
                )
            yield file
    except PolytomyError:
        raise
    except _DAMAGE as error:
        raise PolytomyError(f"{path} is damaged, cut off, or not a saved polytomy fit ({error}).") from error


def _version(file: Any) -> int:
    return int(np.ravel(file.attrs["polytomy_format"])[0])


def saved_fingerprint(path: PathLike) -> str | None:
    """Raises unless the file is a saved fit. One in an earlier format matches no inputs."""
    with _opened(path) as file:
        description = json.loads(file["polytomy/description"][()].tobytes())
        return description["run"]["fingerprint"] if _version(file) == schema.VERSION else None


def load(path: PathLike) -> Fitted:
    with _opened(path) as file:
        arrays, stored = _arrays(file["polytomy"]), file.attrs["polytomy_sha256"]
        if digest(arrays) != (stored.decode() if isinstance(stored, bytes) else stored):
            raise ValueError("its checksum does not match")
        contents = schema.Contents(json.loads(arrays["description"].tobytes()), arrays)
        return schema.read(version1.migrate(contents, _arrays(file["posterior"])) if _version(file) == 1 else contents)


def _arrays(group: Any) -> Arrays:
    # netCDF keeps each dimension as a data set of its own.
    return {name: item[()] for name, item in group.items() if not item.is_scale}
