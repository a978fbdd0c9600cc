"""Small, awkward samples under every kind of design, with and without imputed copies."""

import warnings

import numpy as np
import pandas as pd
import pytest
from designs import jackknifed
from helpers import slow

import polytomy
from polytomy import Node, Survey

TERMS = ["x", "g", "x * g", "I(x > 0)", "cr(x, df=3)", "x + (1 | h)", "x + each(g)", "first"]
TREES = [None, Node(list("abc"), ordered=True), ["a", ["b", "c"]]]
DESIGNS = [
    Survey("w"),
    Survey("w", "s", "c"),
    Survey("w", "s", "c", population="N", subset="(s > 0) | (c > 0)"),
    Survey("w", replicates="r*", method="jackknife"),
]


def check_case(seed):
    rng = np.random.default_rng(seed)
    rows, strata = rng.choice([30, 90, 400]), rng.choice([2, 5, 12])
    columns = {
        "y": rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]),
        "x": rng.standard_t(4, rows) * 10.0 ** rng.integers(-3, 4),
        "g": rng.choice(list("uvw"), rows, p=[0.7, 0.25, 0.05]),
        "h": rng.integers(rows // 6, size=rows),
        "w": rng.lognormal(0, rng.choice([0.3, 1.5]), rows),
        "s": np.arange(rows) // 3 % strata,
        "c": np.arange(rows) % 3,
    }
    data = jackknifed(pd.DataFrame(columns)).assign(N=10, first=lambda own: (own.s == 1) & (own.c == 1))
    copies = [data, data.assign(x=data.x.mask(rng.random(rows) < 0.2, data.x.mean()))][: rng.integers(1, 3)]
    term, tree, survey = (own[rng.integers(len(own))] for own in (TERMS, TREES, DESIGNS))
    print(f"Case {seed}: {term}, {rows} rows, {strata} strata, {len(copies)} copies, {tree}, {survey}")
    options = {"tree": tree, "survey": survey, "draws": 1, "keep_empty": True}
    fit = polytomy.fit(f"y ~ {term}", copies if copies[1:] else data, **options)
    assert np.isfinite(fit.coefficients().table().select_dtypes("number")).all(axis=None)
    shares = fit.predict(by="s").draws().reshape(-1, 3)
    assert shares.min() >= 0
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.isfinite(fit.effects().draws()).all()
    observed = fit.tabulate(by="g").dropna()
    assert ((observed["lower"] <= observed["share"] + 1e-12) & (observed["share"] <= observed["upper"] + 1e-12)).all()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of too few degrees of freedom
        assert fit.test()["p"].dropna().between(0, 1).all()


@pytest.mark.parametrize("seed", [*range(14), *map(slow, range(14, 24))])
def test_every_answer_is_sound(seed):
    check_case(seed)
