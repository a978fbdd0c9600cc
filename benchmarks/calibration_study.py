"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Draw parameters from the prior and data from them. If the draws are the posterior, each true value's rank among
them is uniform. The prior and the likelihood are written out here, apart from the package's own.
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import kstest

import polytomy

MODELS = ("softmax", "tree", "groups")
ROWS, LEVELS, SD = 40, 5, 2.0


def contrasts(rng, shape, sd):
    """Log odds of two categories against a third, under the symmetric prior."""
    own = rng.normal(0, sd / np.sqrt(2), (*shape, 3))
    return own[..., 1:] - own[..., :1]


def simulate(model, rng):
    """Arguments for `fit`, and the true values in the order of the coefficient table."""
    x, group = rng.normal(1, 1.5, ROWS), np.arange(ROWS) % LEVELS
    design = np.column_stack([np.ones(ROWS), x])
    options = {"formula": "y ~ x", "prior": polytomy.Prior(SD, SD, standardize=False)}
    if model == "tree":
        truth = rng.normal(0, SD, (2, 2)) + np.array([[np.log(1 / 2), 0], [0, 0]])
        taken = design @ truth + rng.logistic(size=(ROWS, 2)) > 0
        outcome, values = np.where(taken[:, 0], 0, np.where(taken[:, 1], 1, 2)), truth.T.ravel()
        options["tree"] = [0, [1, 2]]
    else:
        truth, scale = contrasts(rng, [2], SD), abs(rng.normal()) * (model == "groups")
        effects = contrasts(rng, [LEVELS], scale)
        log_odds = np.column_stack([np.zeros(ROWS), design @ truth + effects[group]])
        outcome, values = (log_odds + rng.gumbel(size=(ROWS, 3))).argmax(axis=1), truth.T.ravel()
        if model == "groups":
            options["formula"], values = "y ~ x + (1 | g)", np.append(np.vstack([truth, effects]).T, scale)
    return options | {"data": pd.DataFrame({"y": pd.Categorical(outcome, range(3)), "x": x, "g": group})}, values


def uniformity(model, replicates):
    """For each parameter, the p-values of Kolmogorov-Smirnov tests on its ranks and on their distance from a half."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(replicates):
        options, truth = simulate(model, rng)
        draws = polytomy.fit(**options, keep_empty=True, draws=1000, seed=seed).coefficients().draws()
        ranks.append((draws < truth).mean(axis=(0, 1)))
    ranks = np.array(ranks)
    return kstest(np.hstack([ranks, 2 * abs(ranks - 0.5)]), "uniform").pvalue


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for name in MODELS:
        found = uniformity(name, replicates)
        print(f"{name}: {replicates} replicates, {len(found)} tests, least p {found.min():.3f}", flush=True)
