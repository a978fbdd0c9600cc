"""The posterior as labelled arrays, for ArviZ and for the saved file."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from polytomy.checks.observations import Observations
from polytomy.errors import require
from polytomy.fitting.result import Fitted
from polytomy.model import limits
from polytomy.model.coefficients import SPREADS, Part, Wanted
from polytomy.posterior.coefficients import tree_parts
from polytomy.posterior.posterior import Posterior

_SMALL = 50_000_000  # observations * draws


@dataclass(frozen=True)
class Labelled:
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]]  # name: (dimensions, values)
    coordinates: dict[str, np.ndarray]


def labelled_posterior(posterior: Posterior) -> Labelled:
    shape, parts = posterior.shape, tree_parts(posterior, Wanted())
    labelled = Labelled({}, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])})
    for name, dimensions, own in (
        ("coefficient", ("contrast", "term"), [part for part in parts if part.kind not in SPREADS]),
        ("sd", ("node", "scale"), [part for part in parts if part.kind == "scale"]),
        ("correlation", ("node", "pair"), [part for part in parts if part.kind == "correlation"]),
    ):
        if not own:
            continue
        values = np.empty((posterior.count, sum(len(part.terms) for part in own)), np.result_type(*posterior.draws))
        start = 0
        for part in own:
            values[:, start : start + len(part.terms)] = part.draws().T
            start += len(part.terms)
        axes = _axes(own, *dimensions)
        labelled.variables[name] = (("chain", "draw", *axes), values.reshape(*shape, *map(len, axes.values())))
        labelled.coordinates.update({dimension: np.array(labels, object) for dimension, labels in axes.items()})
    return labelled


def _axes(parts: list[Part], down: str, across: str) -> dict[str, list[str]]:
    """Two, where every contrast has the same terms. Otherwise one, whose labels name both."""
    heads = [part.outcome if part.kind in SPREADS else f"{part.outcome} vs {part.versus}" for part in parts]
    pairs = [(head, term) for head, part in zip(heads, parts) for term in part.terms]
    rows, terms = list(dict.fromkeys(heads)), [term for head, term in pairs if head == heads[0]]
    if pairs == list(product(rows, terms)):
        return {down: rows, across: terms}
    return {f"{across}_{down}": [f"{term}: {head}" for head, term in pairs]}


def to_arviz(fitted: Fitted, log_likelihood: bool | None = None) -> object:
    xarray = require("xarray", "arviz", "to_arviz()")
    posterior = labelled_posterior(fitted.posterior)
    groups = {"posterior": xarray.Dataset(posterior.variables, posterior.coordinates)}
    if log_likelihood is None:
        small = fitted.record.nobs * fitted.posterior.count <= _SMALL
        log_likelihood = small and fitted.sample is not None and not fitted.sample.design.adjusts
    if log_likelihood:
        outcomes, values = _pointwise(fitted)
        coordinates = {name: posterior.coordinates[name] for name in ("chain", "draw")}
        groups["log_likelihood"] = xarray.Dataset({"outcome": (("chain", "draw", "observation"), values)}, coordinates)
        groups["observed_data"] = xarray.Dataset({"outcome": ("observation", outcomes)})
    return xarray.DataTree.from_dict(groups)


def _pointwise(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Each single observation's category number, and its log probability (chains, draws, observations)."""
    sample = fitted.rows("The log likelihood")
    limits.check_memory(24.0 * fitted.record.nobs * fitted.posterior.count, "The log likelihood", "Use fit.loo().")
    observations = Observations.of(fitted.posterior, sample)
    cells = np.repeat(observations.place, 1 if sample.design.adjusts else sample.weights.round().astype(int))
    values = np.concatenate(observations.map(lambda span: np.log(observations.likelihoods(span), dtype=float)))
    return observations.outcomes[cells], values[cells].T.reshape(*fitted.posterior.shape, -1)
