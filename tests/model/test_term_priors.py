import numpy as np
import pytest
from helpers import SCALE, brief, mcse, named_draws, ordered_frame
from scipy.stats import norm

import polytomy
from polytomy import Node, PolytomyError, Prior

DATA = ordered_frame(200)
FORMULA = "y ~ age + g * sex"


@pytest.mark.parametrize(
    ("options", "terms", "expected"),
    [
        (
            {"reference": "Poor"},
            {"age": {"Great": (-0.02, 0.01)}, "sex[M]": {"Fair": (0.3, 0.8)}},
            {("Great", "age"): (-0.02, 0.01), ("Fair", "sex[M]"): (0.3, 0.8)},
        ),
        (
            {"ordered": SCALE},
            {"g": 0.5, "g[w]": (0.6, 0.3)},
            {("higher", "g[v]"): (0, 0.5), ("higher", "g[w]"): (0.6, 0.3)},
        ),
        (
            {"tree": ["Poor", Node(SCALE[1:], ordered=True)]},
            {"age": 0.015, "Intercept": (-2, 1)},
            {("Poor", "age"): (0, 0.015), ("higher", "age"): (0, 0.015), ("Poor", "Intercept"): (-2, 1)},
        ),
    ],
    ids=["softmax", "ordered", "tree"],
)
def test_a_terms_prior_agrees_with_importance_reweighting(options, terms, expected):
    flat = polytomy.fit(FORMULA, DATA, prior=Prior(100, 100), draws=24_000, **options)
    found = polytomy.fit(FORMULA, DATA, prior=Prior(100, 100, terms=terms), **options).coefficients().draws()
    draws = named_draws(flat)
    weights = np.prod([norm.pdf(draws[key], *normal) for key, normal in expected.items()], axis=0)[..., None]
    weights /= weights.mean()
    values = flat.coefficients().draws()
    centre = (weights * values).mean(axis=(0, 1))
    assert abs(centre - values.mean(axis=(0, 1))).max() > 0.05  # the prior matters
    for power in (1, 2):
        ours, theirs = (found - centre) ** power, (values - centre) ** power
        target = (weights * theirs).mean(axis=(0, 1))
        assert np.all(
            abs(ours.mean(axis=(0, 1)) - target) < 4.5 * np.hypot(mcse(ours), mcse(weights * (theirs - target)))
        )


@pytest.mark.parametrize("switch", [True, False])
def test_it_replaces_the_general_prior_whatever_the_units(switch):
    prior = Prior(0.5, 0.5, standardize=switch, symmetric=switch, terms={"cents": (3e-7, 1e-7), "sex": 40})
    node = polytomy.fit("y ~ cents * sex", DATA.assign(cents=1e5 * DATA.age), prior=prior, draws=1)._fitted
    drawn = node.posterior.with_draws([node.model.nodes[0].prior_draws(np.random.default_rng(0), 20_000)])
    table = polytomy.Fit(type(node)(drawn, node.record, None)).coefficients().table().groupby("term")[["mean", "sd"]]
    assert table.get_group("cents").to_numpy() == pytest.approx(np.array([[3e-7, 1e-7]] * 3), rel=0.03)
    assert table.get_group("sex[M]")["sd"].to_numpy() == pytest.approx(40, rel=0.03)


@brief()
def test_it_is_printed_and_saved(tmp_path):
    prior = Prior(terms={"age": 0.05, "sex[M]": {"Good": (0.3, 0.1)}})
    fit = polytomy.fit("y ~ age + sex + (1 | g)", DATA, prior=prior, draws=1, cache=tmp_path / "fit.nc")
    assert "sex[M] for Good ~ Normal(0.3, 0.1)" in " ".join(str(fit).split())
    assert str(polytomy.load(tmp_path / "fit.nc")) == str(fit)
    other = polytomy.fit(
        "y ~ age + sex + (1 | g)", DATA, prior=Prior(terms={"age": 0.01}), draws=1, cache=tmp_path / "fit.nc"
    )
    assert "Normal(0, 0.01)" in str(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": {"agee": 1}}, "Did you mean 'age'"),
        ({"terms": {"age": {"Fair": 1}}}, "a baseline has none"),
        ({"terms": {"age": (0, -1)}}, "positive sd"),
        ({"terms": {"age": "0.05"}}, "positive sd"),
        ({"terms": {"sd(g)": 1}}, "groups="),
        ({"terms": ["age"]}, "takes a dict"),
        ({"terms": {"age": 1}, "slopes": "learn"}, "learn"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit(FORMULA, DATA, prior=Prior(**options))
