"""Outcomes simulated from the posterior or the prior."""

from typing import Any

import numpy as np
import pandas as pd

from polytomy.answers.population import Question, gather_here
from polytomy.answers.predictions import DistinctRows
from polytomy.answers.source import BLOCK_ELEMENTS
from polytomy.arguments import seed_number, whole_number
from polytomy.fitting.result import Fitted
from polytomy.fitting.run import refit
from polytomy.model import limits
from polytomy.parallel import spans
from polytomy.posterior.posterior import Posterior

_WEIGHTLESS = 1e-9  # observations in all, which leaves rows nothing but their constraint


def simulate(
    fitted: Fitted, data: Any = None, n: int = 100, prior: bool = False, seed: int | None = None
) -> pd.DataFrame:
    model, n = fitted.model, whole_number("n", n, 1, 100_000)
    rng = np.random.default_rng([fitted.posterior.seed if seed is None else seed_number(seed), 1])
    audience = gather_here(fitted, data, Question.of(fitted), "simulate")
    population, counted = audience.population, data is None and model.specification.is_counted
    repeats = population.weights.round().astype(np.int64) if counted else np.ones(len(population.table), np.int64)
    limits.check_memory(4.0 * repeats.sum() * (n + 8), "simulate()", "Ask for fewer replicates or rows.")
    members, pairs = np.repeat(np.arange(len(repeats)), repeats), audience.paired(fitted.posterior)
    codes = np.full((n, len(members)), -1, np.int16)
    for first, (posterior, own) in enumerate(pairs[:n]):  # imputed copies take turns
        replicates = codes[first :: len(pairs)]
        draws = _prior_draws(fitted, len(replicates), rng) if prior else _some_draws(posterior, len(replicates), rng)
        _choose(DistinctRows.of(audience.offered(draws), [own]), members, rng, replicates)
    dtype = pd.CategoricalDtype(list(pairs[0][0].model.categories), model.tree.is_scale)
    columns = {replicate: pd.Categorical.from_codes(own, dtype=dtype) for replicate, own in enumerate(codes)}
    return pd.DataFrame(columns, index=population.table.index()[members])


def _choose(rows: DistinctRows, members: np.ndarray, rng: np.random.Generator, codes: np.ndarray) -> None:
    """Fill `codes` (draws, members) with a category for each."""
    order = np.argsort(rows.place[members], kind="stable")
    places = rows.place[members][order]
    for span in rows.spans():
        thresholds = rows.predictor.by_row(span)[:, :-1].cumsum(axis=1)
        start, stop = np.searchsorted(places, [span.start, span.stop])
        for piece in spans(stop - start, BLOCK_ELEMENTS // thresholds[0].size):
            own = slice(start + piece.start, start + piece.stop)
            uniform = rng.random((own.stop - own.start, 1, len(codes)))
            codes[:, order[own]] = (uniform > thresholds[places[own] - span.start]).sum(axis=1).T


def _some_draws(posterior: Posterior, count: int, rng: np.random.Generator) -> Posterior:
    return posterior.take(rng.choice(posterior.count, count, replace=count > posterior.count))


def _prior_draws(fitted: Fitted, count: int, rng: np.random.Generator) -> Posterior:
    direct = [draws for node in fitted.model.nodes if (draws := node.prior_draws(rng, count)) is not None]
    if len(direct) == len(fitted.model.nodes):
        return fitted.posterior.with_draws(direct)
    # With each(), the prior is restricted to keep the cuts in order on every fitted row, and must be sampled.
    weights = fitted.rows("The prior of a scale with each()").weights
    return _some_draws(refit(fitted, _WEIGHTLESS * weights / weights.sum(), min(count, 4000)), count, rng)
