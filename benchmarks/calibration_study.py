"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Draw parameters from the prior and data from them. If the draws are the posterior, each true value's rank among
them is uniform. The prior and the likelihood are written out here, apart from the package's own.

A model is a function in MODELS. From a random generator it makes the arguments for `fit`, and the true values keyed
by the coefficient table's (outcome, term).
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import invwishart, kstest, norm, ttest_1samp

import polytomy

ROWS, LEVELS, SD = 40, 5, 2.0
# Each slope is one more rank from the same fit, which costs far less than one more replicate.
PREDICTORS = ["x1", "x2", "x3", "x4", "x5"]
TERMS, FORMULA = ["Intercept", *PREDICTORS], "y ~ " + " + ".join(PREDICTORS)
GROUP = np.arange(ROWS) % LEVELS


def random_design(rng):
    """The first predictor is off centre, which ties its slope to the intercept. The others have mild effects."""
    return np.column_stack([np.ones(ROWS), rng.normal(1, 1.5, ROWS), rng.normal(0, 0.4, (ROWS, len(PREDICTORS) - 1))])


def arguments(design, outcome, categories=3, **options):
    data = pd.DataFrame(design, columns=TERMS)[PREDICTORS].assign(y=pd.Categorical(outcome, range(categories)), g=GROUP)
    return {"formula": FORMULA, "data": data, "prior": polytomy.Prior(SD, SD, standardize=False)} | options


def keyed(values, terms, outcomes):
    """Values (term, outcome) by their place in the coefficient table."""
    return {(outcome, term): value for term, row in zip(terms, values) for outcome, value in zip(outcomes, row)}


def contrasts(rng, count, sd):
    """Log odds of two categories against a third, under the symmetric prior."""
    own = rng.normal(0, sd / np.sqrt(2), (count, 3))
    return own[:, 1:] - own[:, :1]


def choose(rng, log_odds):
    return (np.column_stack([np.zeros(ROWS), log_odds]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)


def softmax_model(rng):
    design, truth = random_design(rng), contrasts(rng, len(TERMS), SD)
    return arguments(design, choose(rng, design @ truth)), keyed(truth, TERMS, ["1", "2"])


def tree_model(rng):
    design, truth = random_design(rng), rng.normal(0, SD, (len(TERMS), 2))
    truth[0, 0] += np.log(1 / 2)  # the first split is one category against two
    taken = design @ truth + rng.logistic(size=(ROWS, 2)) > 0
    outcome = np.where(taken[:, 0], 0, np.where(taken[:, 1], 1, 2))
    return arguments(design, outcome, tree=[0, [1, 2]]), keyed(truth, TERMS, ["0", "1"])


def group_model(rng):
    design, truth, scale = random_design(rng), contrasts(rng, len(TERMS), SD), abs(rng.normal())
    effects = contrasts(rng, LEVELS, scale)
    outcome = choose(rng, design @ truth + effects[GROUP])
    values = keyed([*truth, *effects], [*TERMS, *(f"g[{level}]" for level in range(LEVELS))], ["1", "2"])
    return arguments(design, outcome, formula=f"{FORMULA} + (1 | g)"), values | {("0 or 1 or 2", "sd(g)"): scale}


def ordered_model(rng):
    """Seven categories on so few rows are often thin or empty."""
    design, cuts, slopes = random_design(rng), np.sort(rng.normal(0, SD, 6)), rng.normal(0, SD, len(PREDICTORS))
    outcome = ((design[:, 1:] @ slopes + rng.logistic(size=ROWS))[:, None] > cuts).sum(axis=1)
    values = keyed(slopes[:, None], PREDICTORS, ["higher"]) | keyed([cuts], ["cut"], [f"up to {k}" for k in range(6)])
    return arguments(design, outcome, 7, ordered=True), values


def partial_odds_model(rng):
    """The last predictor has a slope for each cut, and the prior is redrawn until no row's cuts cross."""
    design, slopes, scale = random_design(rng), rng.normal(0, SD, len(PREDICTORS) - 1), abs(rng.normal())
    while True:
        cuts, own = rng.normal(0, SD, (2, 2))
        thresholds = cuts - np.outer(design[:, -1], own)
        if (np.diff(thresholds) > 0).all():
            break
    effects = rng.normal(0, scale, LEVELS)
    latent = design[:, 1:-1] @ slopes + effects[GROUP] + rng.logistic(size=ROWS)
    shared = [*PREDICTORS[:-1], *(f"g[{level}]" for level in range(LEVELS))]
    values = keyed(np.append(slopes, effects)[:, None], shared, ["higher"]) | {("0 or 1 or 2", "sd(g)"): scale}
    values |= keyed([cuts], ["cut"], ["up to 0", "up to 1"]) | keyed([own], PREDICTORS[-1:], ["above 0", "above 1"])
    formula = f"{FORMULA} + each({PREDICTORS[-1]}) + (1 | g)"
    return arguments(design, (latent[:, None] > thresholds).sum(axis=1), formula=formula, ordered=True), values


def covariance_prior(rng, size):
    """Huang and Wand's, with half-t(2, 1) sds. Also the sds and the correlations, pair by pair."""
    covariance = invwishart.rvs(size + 1, np.diag(4 * rng.gamma(0.5, 1, size)), random_state=rng)
    sds = np.sqrt(covariance.diagonal())
    return np.linalg.cholesky(covariance), sds, (covariance / np.outer(sds, sds))[np.tril_indices(size, -1)]


def correlated_model(rng):
    design, truth, (root, sds, cors) = random_design(rng), contrasts(rng, len(TERMS), SD), covariance_prior(rng, 2)
    effects = root @ contrasts(rng, 2 * LEVELS, 1).reshape(LEVELS, 2, 2)
    outcome = choose(rng, design @ truth + np.einsum("rc,rck->rk", design[:, :2], effects[GROUP]))
    levels = [f"g[{level}]{suffix}" for level in range(LEVELS) for suffix in ("", ":x1")]
    values = keyed([*truth, *effects.reshape(-1, 2)], [*TERMS, *levels], ["1", "2"])
    values |= keyed(np.append(sds, cors)[:, None], ["sd(g)", "sd(g:x1)", "cor(g, g:x1)"], ["0 or 1 or 2"])
    return arguments(design, outcome, formula=f"{FORMULA} + (1 + x1 | g)"), values


def mixed_logit_model(tasks, rng, people=60):
    """Three attributes, of three options. The first two people's own effects are ranked too."""
    names, truth, (root, sds, cors) = PREDICTORS[:3], rng.normal(0, 1, 3), covariance_prior(rng, 3)
    effects, values = rng.standard_normal((people, 3)) @ root.T, rng.standard_normal((people, tasks, 3, 3))
    utilities = np.einsum("ptoa,pa->pto", values, truth + effects) + rng.gumbel(size=values.shape[:3])
    person, task, _ = np.indices(utilities.shape).reshape(3, -1)
    chosen = (utilities == utilities.max(axis=2, keepdims=True)).ravel()
    data = pd.DataFrame(values.reshape(-1, 3), columns=names).assign(y=chosen, g=person, task=task)
    terms = [
        *names,
        *(f"g[{level}]:{name}" for level in range(2) for name in names),
        *(f"sd(g:{own})" for own in names),
    ]
    terms += [f"cor(g:{names[first]}, g:{names[second]})" for second, first in zip(*np.tril_indices(3, -1))]
    options = {
        "formula": "y ~ 0 + x1 + x2 + x3 + (0 + x1 + x2 + x3 | g)",
        "data": data,
        "prior": polytomy.Prior(slopes=1, standardize=False),
        "choices": polytomy.Choices(task=["g", "task"]),
    }
    return options, keyed(np.concatenate([truth, effects[:2].ravel(), sds, cors])[:, None], terms, ["an option"])


MODELS = {
    "softmax": softmax_model,
    "tree": tree_model,
    "groups": group_model,
    "ordered": ordered_model,
    "partial odds": partial_odds_model,
}
# These take a second or more a fit, so only the long study has them.
SLOW_MODELS = {
    "correlated groups": correlated_model,
    "mixed logit, 3 tasks each": partial(mixed_logit_model, 3),
    "mixed logit, 20 tasks each": partial(mixed_logit_model, 20),
}


def replicates(model, count, seed=0):
    """For each replicate, its draws (draw, parameter) and its true values."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        options, truth = (MODELS | SLOW_MODELS)[model](rng)
        estimates = polytomy.fit(**options, keep_empty=True, draws=1000, seed=int(rng.integers(2**31))).coefficients()
        table = estimates.table()
        keys = list(zip(table["outcome"], table["term"]))
        assert all(key in truth or key[1].startswith("g[") for key in keys)
        draws = estimates.draws().reshape(-1, len(keys))[:, list(map(keys.index, truth))]
        found.append((draws, np.array(list(truth.values()))))
    return found


def p_values(fits):
    """Three tests that the ranks are uniform.

    The first two pool the parameters, which finds a modest fault that they share. Ranks from one fit are correlated,
    so each replicate gives one average, and the error comes from the spread between replicates. The third finds a
    gross fault in a single parameter, and is corrected for their number.
    """
    ranks = np.array([((draws < truth).sum(axis=0) + 0.5) / (len(draws) + 1) for draws, truth in fits])
    scores = norm.ppf(ranks)
    single = kstest(np.hstack([ranks, 2 * abs(ranks - 0.5)]), "uniform").pvalue
    return {
        "centre": ttest_1samp(scores.mean(axis=1), 0).pvalue,
        "width": ttest_1samp(abs(scores).mean(axis=1), np.sqrt(2 / np.pi)).pvalue,
        "single parameters": min(single.min() * len(single), 1),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for name in sys.argv[2:] or MODELS | SLOW_MODELS:
        found = ", ".join(f"{test} {p:.3f}" for test, p in p_values(replicates(name, count)).items())
        print(f"{name}: {count} replicates, p for {found}", flush=True)
