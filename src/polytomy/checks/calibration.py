"""Predicted against observed shares: along each predictor, and along the predictions themselves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polytomy.checks.observations import Observations
from polytomy.data.table import Column, Labels
from polytomy.fitting.result import Fitted
from polytomy.parallel import parallel_map, spans
from polytomy.rows.counting import crosstab
from polytomy.rows.sample import Sample

MOST_ROWS = 50_000
OVERALL = "(all)"
_BINS = 10
_MOST_LEVELS = 60
_MOST_VARIABLES = 30
_DRAWS = 500
_RUNS = 8  # of tiles, for the threads


def checked_rows(fitted: Fitted) -> Sample:
    """All the rows, or a random part of very many. A survey's are all kept, as its folds are refitted."""
    sample = fitted.rows("Checking")
    if len(sample.table) <= MOST_ROWS or sample.design.adjusts:
        return sample
    return sample.take(np.sort(np.random.default_rng(0).choice(len(sample.table), MOST_ROWS, replace=False)))


def equal_bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Bins of nearly equal weight, numbered upwards from zero, that keep equal values together."""
    _, inverse = np.unique(values, return_inverse=True)
    mass = np.bincount(inverse, weights)
    bins = np.arange(len(mass)) if len(mass) <= count else ((np.cumsum(mass) - mass / 2) * count // mass.sum())
    return np.unique(bins, return_inverse=True)[1][inverse]


def calibration(fitted: Fitted) -> pd.DataFrame:
    """For each category, bins of its predicted probability, with a 95% Wilson interval on the observed share."""
    # A small group's mean effect follows its own outcomes, which then look more extreme than predicted. One draw
    # is calibrated exactly if the model is true.
    # The same holds of imputed values, which have seen the outcome.
    fitted = fitted.by_copy()[0]
    draws = 1 if fitted.model.design.groups else _DRAWS
    observations = Observations.of(fitted.posterior, checked_rows(fitted)).thinned(draws)
    weights, parts = observations.weights, []
    for category, predicted in enumerate(observations.means().T):
        bins = equal_bins(predicted.round(6), weights, int(np.clip(weights.sum() // 25, 2, _BINS)))
        count = np.bincount(bins, weights)
        observed = np.bincount(bins, weights * (observations.outcomes == category)) / count
        slack = 1.96**2 * fitted.record.design_effect / count
        middle = observed + slack / 2
        half = np.sqrt(slack * (observed * (1 - observed)).clip(0) + slack**2 / 4)
        part = {
            "outcome": fitted.model.categories[category],
            "predicted": np.bincount(bins, weights * predicted) / count,
            "observed": observed,
            "count": count,
            "lower": np.clip((middle - half) / (1 + slack), 0, observed),
            "upper": np.clip((middle + half) / (1 + slack), observed, None),
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def shares(fitted: Fitted, sample: Sample) -> pd.DataFrame:
    """Observed shares beside the 95% range of shares in replicated data, overall and along each predictor."""
    observations = Observations.of(fitted.posterior.by_copy()[0], sample.by_copy()[0]).thinned(_DRAWS)
    binnings = {OVERALL: Labels(np.zeros(len(sample.table), np.int32), (OVERALL,))}
    for name in list(fitted.model.variables)[:_MOST_VARIABLES]:
        if len(fitted.model.variables[name].levels or ()) <= _MOST_LEVELS and not fitted.model.varies_by_option(name):
            binnings[name] = _binned(sample.table[name], sample.weights)
    outcomes, rng = fitted.model.outcomes(sample.table), np.random.default_rng(fitted.posterior.seed)
    tables = []
    for bins, expected in zip(binnings.values(), _expected(observations, list(binnings.values()))):
        counts = crosstab(bins.codes, outcomes, sample.weights, expected.shape[:2])
        tables.append(_shares(fitted, bins.levels, counts, expected, rng))
    return pd.concat(tables, keys=list(binnings), names=["variable", None]).reset_index(0).reset_index(drop=True)


def _binned(column: Column, weights: np.ndarray) -> Labels:
    if isinstance(column, Labels):
        return column
    bins = equal_bins(column, weights, _BINS)
    ranges = [(column[bins == index].min(), column[bins == index].max()) for index in range(bins.max() + 1)]
    return Labels(bins, tuple(f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}" for low, high in ranges))


def _expected(observations: Observations, binnings: list[Labels]) -> list[np.ndarray]:
    """For each binning (bins, categories, draws + 1): its counts' mean in each draw, and then their usual variance."""
    from scipy import sparse

    rows, size, count = np.arange(len(observations)), observations.categories, observations.predictor.count
    parts = [
        sparse.csc_array((observations.weights, (bins.codes[observations.first], rows)), (len(bins.levels), len(rows)))
        for bins in binnings
    ]
    summing, tiles = sparse.vstack(parts, "csc"), observations.spans(size)

    def total(run: slice) -> np.ndarray:
        found = np.zeros((summing.shape[0], size, count + 1))
        for span in tiles[run]:
            draws = observations.predictor.by_row(span)
            own = summing[:, span].astype(draws.dtype)
            found[..., :-1] += (own @ draws.reshape(len(draws), -1)).reshape(len(found), size, count)
            found[..., -1] += own @ np.vecdot(draws, 1 - draws) / count
        return found

    expected = np.sum(parallel_map(total, spans(len(tiles), -(-len(tiles) // _RUNS))), axis=0)
    return np.split(expected, np.cumsum([part.shape[0] for part in parts[:-1]], dtype=int))


def _shares(
    fitted: Fitted, levels: Sequence[str], counts: np.ndarray, expected: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    model, size, held = fitted.model, len(fitted.model.categories), np.flatnonzero(counts.any(axis=1))
    counts, totals = counts[held], counts[held].sum(axis=1)
    predicted, variance = np.split((expected[held] / totals[:, None, None]).clip(0, 1), [-1], axis=2)
    # Rows whose probabilities differ give a surer share than equal ones would, as more trials do.
    surer = np.clip((predicted * (1 - predicted)).mean(axis=2, keepdims=True) / np.maximum(variance, 1e-12), 1, 1e6)
    trials = np.maximum(surer * totals[:, None, None] / fitted.record.design_effect, 1).round().astype(np.int64)
    lower, upper = np.quantile(rng.binomial(trials, predicted) / trials, [0.025, 0.975], axis=2)
    columns = {
        "bin": np.repeat([levels[code] for code in held], size),
        "outcome": list(model.categories) * len(held),
        "count": np.repeat(totals, size),
        "observed": (counts / totals[:, None]).ravel(),
        "predicted": predicted.mean(axis=2).ravel(),
        "lower": lower.ravel(),
        "upper": upper.ravel(),
    }
    return pd.DataFrame(columns)
