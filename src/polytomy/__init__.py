"""Fast, exact Bayesian regression for outcomes that are categories, ordered or not."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from polytomy.version import __version__

if TYPE_CHECKING:
    from polytomy import datasets
    from polytomy.choosing import compare, plot_trees, search_trees
    from polytomy.data.choices.form import Choices
    from polytomy.data.loading import read
    from polytomy.errors import ConvergenceWarning, PolytomyError
    from polytomy.estimates import Check, Estimates
    from polytomy.fit import Fit, fit, load
    from polytomy.model.node import Node
    from polytomy.model.prior import Prior
    from polytomy.observing import plot_observed, tabulate
    from polytomy.paper import PaperTable, table
    from polytomy.survey.survey import Survey

__all__ = [
    "Check",
    "Choices",
    "ConvergenceWarning",
    "Estimates",
    "Fit",
    "Node",
    "PaperTable",
    "PolytomyError",
    "Prior",
    "Survey",
    "__version__",
    "compare",
    "datasets",
    "fit",
    "load",
    "plot_observed",
    "plot_trees",
    "read",
    "search_trees",
    "table",
    "tabulate",
]

_HOMES = {
    "Check": "estimates",
    "Choices": "data.choices.form",
    "ConvergenceWarning": "errors",
    "Estimates": "estimates",
    "Fit": "fit",
    "Node": "model.node",
    "PaperTable": "paper",
    "PolytomyError": "errors",
    "Prior": "model.prior",
    "Survey": "survey.survey",
    "compare": "choosing",
    "fit": "fit",
    "load": "fit",
    "plot_observed": "observing",
    "plot_trees": "choosing",
    "read": "data.loading",
    "search_trees": "choosing",
    "table": "paper",
    "tabulate": "observing",
}
_SUBMODULES = ("datasets", "errors", "sklearn")


class _Package(ModuleType):
    """Imports each name on first use, so that the command line is ready for Ctrl-C before NumPy and pandas load."""

    def __getattr__(self, name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"polytomy.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'polytomy' has no attribute {name!r}")
        value = getattr(import_module(f"polytomy.{_HOMES[name]}"), name)
        setattr(self, name, value)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a submodule binds it here, where the module `fit` would hide the function.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
