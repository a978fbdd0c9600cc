"""A fit that is loaded from a file if no input has changed, and otherwise saved to it."""

import os
import warnings
from dataclasses import replace

from polytomy.atomic import PathLike, check_place
from polytomy.errors import PolytomyError, require
from polytomy.fitting.options import Options
from polytomy.fitting.result import Fitted
from polytomy.fitting.run import infer
from polytomy.progress import Progress
from polytomy.rows.preparation import Prepared
from polytomy.storage import netcdf
from polytomy.storage.schema import describe_rows
from polytomy.version import __version__


def cached(prepared: Prepared, options: Options, progress: Progress, path: PathLike) -> Fitted:
    require("h5netcdf", "save", "cache=")
    sample = prepared.samples.here
    assert sample is not None
    rows, arrays = describe_rows(sample)
    inputs = [__version__, repr(prepared.specification), repr(options), prepared.order, rows, prepared.notes]
    fingerprint = netcdf.digest(arrays | {"inputs": netcdf.as_bytes(inputs)})
    if os.path.exists(check_place(path)):
        try:
            found = netcdf.load(path) if netcdf.saved_fingerprint(path) == fingerprint else None
        except PolytomyError as error:
            raise PolytomyError(f"cache= will not overwrite this file. {error} Move it, or name another.") from error
        if found is not None:
            return replace(found, sample=sample, posterior=replace(found.posterior, device=options.device))
    fitted = infer(prepared, options, progress)
    fitted = replace(fitted, record=replace(fitted.record, fingerprint=fingerprint))
    try:
        netcdf.save(fitted, path)
    except PolytomyError as error:
        # Not among the fit's notes, which would carry it into every later file and report.
        warnings.warn(f"The fit is complete, but was not cached. {error}", stacklevel=4)
    return fitted
