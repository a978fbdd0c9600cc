"""Fast, exact Bayesian regression for outcomes that are unordered categories."""

from polytomy import datasets
from polytomy.data.files import read
from polytomy.errors import ConvergenceWarning, PolytomyError
from polytomy.estimates import Estimates
from polytomy.fit import Fit, fit, load, tabulate
from polytomy.model.prior import Prior
from polytomy.model.survey import Survey
from polytomy.version import __version__
