"""The same posteriors as a PyMC user would write them, sampled by nutpie."""

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from common import timed

from polytomy.model.prior import LEARNED_SLOPES_SCALE


def least_ess(draws):
    """The least bulk or tail ESS of draws (chain, draw, quantity)."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return float(min(array_stats.ess(draws, method="bulk", **axes).min(), tail.min()))


def _branch_root(logits, symmetric):
    return np.linalg.cholesky((np.eye(logits) + 1) / 2).T if symmetric else np.eye(logits)


def softmax(features, outcome, prior):
    """The model, and a function from its trace to coefficients on the data's scale. The first category is the base."""
    codes = pd.factorize(outcome, sort=True)[0]
    centre, spread = np.zeros(features.shape[1]), np.ones(features.shape[1])
    if prior.standardize:
        centre = features.mean(axis=0)
        spread = np.array([np.ptp(x) or 1 if len(set(x)) < 3 else x.std(ddof=1) for x in features.T])
    root = _branch_root(codes.max(), prior.symmetric)
    with pm.Model() as model:
        intercepts = pm.Normal("intercepts", 0, prior.intercept, shape=len(root)) @ root
        sd = pm.HalfNormal("sd", LEARNED_SLOPES_SCALE) if prior.slopes == "learn" else prior.slopes
        slopes = sd * pm.Normal("slopes", shape=(len(centre), len(root))) @ root
        log_odds = intercepts + pt.dot((features - centre) / spread, slopes)
        pm.Categorical("y", logit_p=pt.concatenate([pt.zeros((len(codes), 1)), log_odds], axis=1), observed=codes)

    def reported(posterior):
        learned = [posterior["sd"].values[..., None]] if prior.slopes == "learn" else []
        sd = learned[0][..., None] if learned else prior.slopes
        slopes = sd * posterior["slopes"].values @ root / spread[:, None]
        intercepts = posterior["intercepts"].values @ root - centre @ slopes
        return np.concatenate([intercepts, slopes.reshape(*slopes.shape[:2], -1), *learned], axis=2)

    return model, reported


def ordered(features, codes, prior, groups=None):
    """A cumulative logit on standardised predictors, with equal rows collapsed and non-centred group effects."""
    centre = features.mean(axis=0)
    spread = np.array([np.ptp(x) if len(set(x)) < 3 else x.std(ddof=1) for x in features.T])
    levels = np.zeros(len(codes)) if groups is None else pd.factorize(groups)[0]
    cells, counts = np.unique(np.column_stack([codes, levels, features]), axis=0, return_counts=True)
    outcome, level = cells[:, :2].astype(int).T
    with pm.Model() as model:
        start = np.linspace(-1, 1, codes.max())
        cuts = pm.Normal(
            "cuts", 0, prior.intercept, transform=pm.distributions.transforms.ordered, shape=len(start), initval=start
        )
        latent = pt.dot((cells[:, 2:] - centre) / spread, pm.Normal("slopes", 0, prior.slopes, shape=len(centre)))
        if groups is not None:
            latent += (pm.HalfNormal("sd", prior.groups) * pm.Normal("levels", shape=int(level.max()) + 1))[level]
        # Written out, and on collapsed rows, this is about twice as fast as pm.OrderedLogistic.
        edges = pt.concatenate([[-1e3], cuts, [1e3]])
        shares = pt.sigmoid(edges[outcome + 1] - latent) - pt.sigmoid(edges[outcome] - latent)
        pm.Potential("likelihood", pt.dot(counts, pt.log(shares)))

    def reported(posterior):
        slopes = posterior["slopes"].values / spread
        parts = [slopes, posterior["cuts"].values + (slopes @ centre)[..., None]]
        if groups is not None:
            parts += [posterior["sd"].values[..., None], posterior["sd"].values[..., None] * posterior["levels"].values]
        return np.concatenate(parts, axis=2)

    return model, reported


def multilevel(data, outcome, predictor, factors, sd):
    """Non-centred group effects on collapsed cells, with one predictor that is not standardised."""
    counts = pd.crosstab([data[name] for name in [predictor, *factors]], data[outcome])
    cells, root = counts.index.to_frame(), _branch_root(2, symmetric=True)
    with pm.Model() as model:
        fixed = pm.Normal("fixed", 0, sd, shape=(2, 2)) @ root
        log_odds = fixed[0] + cells[predictor].to_numpy()[:, None] * fixed[1]
        for name in factors:
            codes = pd.factorize(cells[name])[0]
            effects = pm.HalfNormal(f"sd_{name}", 1) * pm.Normal(name, shape=(codes.max() + 1, 2)) @ root
            log_odds += effects[codes]
        shares = pt.special.log_softmax(pt.concatenate([pt.zeros((len(cells), 1)), log_odds], axis=1), axis=1)
        pm.Potential("likelihood", (counts.to_numpy() * shares).sum())

    def reported(posterior):
        scales = {name: posterior[f"sd_{name}"].values[..., None, None] for name in factors}
        parts = [posterior["fixed"].values @ root, *scales.values()]
        parts += [scales[name] * posterior[name].values @ root for name in factors]
        return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2)

    return model, reported


def choice(attributes, chosen, is_offered, prior, constants=True, person=None, centred=False):
    """From attributes (tasks, options, columns). With `person`, all the coefficients vary and are correlated.

    Their sds are half-t, as ours are. The correlations have PyMC's LKJ(1) prior, where ours are each uniform.
    """
    options, columns = attributes.shape[1:]
    spread = np.array([np.ptp(x) if len(set(x)) < 3 else x.std(ddof=1) for x in attributes[is_offered].T])
    scaled, root = (attributes - attributes[:, :1]) / spread, _branch_root(options - 1, symmetric=True)
    with pm.Model() as model:
        slopes = pm.Normal("slopes", 0, prior.slopes, shape=columns)
        if person is None:
            utilities = pt.dot(scaled, slopes)
        else:
            shape, sds = (person.max() + 1, columns), pm.HalfStudentT.dist(2, prior.groups, shape=columns)
            factor = pm.LKJCholeskyCov("covariance", n=columns, eta=1, sd_dist=sds)[0]
            if centred:
                own = pm.MvNormal("own", slopes, chol=factor, shape=shape)
            else:
                own = pm.Deterministic("own", slopes + pm.Normal("white", shape=shape) @ factor.T)
            utilities = (scaled * own[person][:, None]).sum(axis=2)
        if constants:
            utilities += pt.concatenate([[0], pm.Normal("constants", 0, prior.intercept, shape=len(root)) @ root])
        shares = pt.special.log_softmax(utilities + np.where(is_offered, 0, -1e3), axis=1)
        pm.Potential("likelihood", shares[np.arange(len(chosen)), chosen].sum())

    def reported(posterior):
        parts = [posterior["slopes"].values, *([posterior["constants"].values @ root] if constants else [])]
        if person is not None:
            effects = posterior["own"].values - posterior["slopes"].values[:, :, None]
            parts += [posterior["covariance_stds"].values, effects.reshape(*effects.shape[:2], -1)]
            parts.append(posterior["covariance_corr"].values[..., *np.tril_indices(columns, -1)])
        return np.concatenate(parts, axis=2)

    return model, reported


def rates(model, reported, adaptations, draws=1000, chains=4, repeats=1):
    """For each adaptation, ESS per second and seconds on 2 cores, compilation not counted."""
    compiled, found = nutpie.compile_pymc_model(model), {}
    for adaptation in adaptations:
        runs = []
        for seed in range(repeats):
            options = {"draws": draws, "chains": chains, "cores": 2, "seed": seed + 1, "progress_bar": False}
            seconds, trace = timed(lambda: nutpie.sample(compiled, adaptation=adaptation, **options))  # noqa: B023
            runs.append((least_ess(reported(trace.posterior)) / seconds, seconds))
        found[adaptation] = tuple(np.median(runs, axis=0))
    return found
