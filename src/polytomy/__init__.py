"""Fast, exact Bayesian regression for outcomes that are unordered categories."""

from importlib import import_module
from types import ModuleType

from polytomy import datasets
from polytomy.choosing import compare, plot_trees, search_trees
from polytomy.data.files import read
from polytomy.errors import ConvergenceWarning, PolytomyError
from polytomy.estimates import Check, Estimates
from polytomy.fit import Fit, fit, load, tabulate
from polytomy.model.prior import Prior
from polytomy.model.survey import Survey
from polytomy.version import __version__

__all__ = [
    "Check",
    "ConvergenceWarning",
    "Estimates",
    "Fit",
    "PolytomyError",
    "Prior",
    "Survey",
    "__version__",
    "compare",
    "datasets",
    "fit",
    "load",
    "plot_trees",
    "read",
    "search_trees",
    "tabulate",
]


def __getattr__(name: str) -> ModuleType:
    if name == "sklearn":  # imported on first use, as scikit-learn is an extra
        return import_module("polytomy.sklearn")
    raise AttributeError(f"module 'polytomy' has no attribute {name!r}")
