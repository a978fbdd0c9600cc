import numpy as np
import pandas as pd
import pytest
from designs import DATA, DESIGN, JACKKNIFE, covariance, jackknifed, sandwich_by_hand, widths
from helpers import assert_same_posterior
from scipy import stats
from scipy.special import expit

import polytomy
from polytomy import PolytomyError, Survey
from polytomy.survey import clustered


@pytest.mark.parametrize("most_resamples", [160, 10], ids=["few clusters", "many"])
def test_a_tree_gets_the_joint_sandwich(monkeypatch, most_resamples):
    monkeypatch.setattr(clustered, "_MOST_RESAMPLES", most_resamples)
    monkeypatch.setattr(clustered, "_CHUNK_ELEMENTS", 70)  # so that clusters straddle chunks
    data = DATA.assign(x=DATA.x.mask((DATA.s == 3) & (DATA.c == 1)))  # a cluster that loses all its rows
    fit = polytomy.fit("y ~ x", data, tree=["a", ["b", "c"]], survey=DESIGN, draws=40_000)
    rows = np.column_stack([np.ones(3000), data.x.fillna(0)])
    bread, scores = np.zeros((4, 4)), []
    for index, (reached, taken) in enumerate([(data.y == data.y, data.y == "a"), (data.y != "a", data.y == "b")]):
        own, weight = slice(2 * index, 2 * index + 2), (data.w * reached * data.x.notna()).to_numpy()
        share = expit(rows @ fit.coefficients().mean()[own])
        bread[own, own] = np.linalg.inv(rows.T * weight * share * (1 - share) @ rows)
        scores.append(rows * (weight * (taken.to_numpy() - share))[:, None])
    totals = pd.DataFrame(np.hstack(scores)).groupby([data.s, data.c]).sum()
    centred = (totals - totals.groupby("s").transform("mean")).to_numpy()
    expected = bread @ (1.5 * centred.T @ centred) @ bread * 39 / 37  # the variance of Student's t
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert covariance(fit) / scale == pytest.approx(expected / scale, abs=0.04)
    assert "39 degrees of freedom" in str(fit)
    assert "deff" in str(fit)


def test_the_weights_scale_does_not_matter():
    first, second = (polytomy.fit("y ~ x", DATA.assign(w=DATA.w * size), survey=DESIGN) for size in (1, 10_000))
    assert first.nobs == second.nobs == 3000
    assert_same_posterior(first.coefficients(), second.coefficients())


def test_copied_respondents_count_once_when_clustered():
    once = DATA[:600].assign(id=range(600))
    copied = polytomy.fit("y ~ x", pd.concat([once] * 4), survey=Survey(clusters="id"))
    assert np.sqrt(covariance(copied).diagonal() / covariance(polytomy.fit("y ~ x", once)).diagonal()) == pytest.approx(
        1, abs=0.12
    )


def test_a_subset_stays_in_the_design():
    inside = (DATA.c != 0) | (DATA.s > 9)
    subset = polytomy.fit("y ~ x", DATA.assign(inside=inside), survey=Survey("w", "s", "c", "inside"))
    blanked = polytomy.fit("y ~ x", DATA.assign(x=DATA.x.where(inside)), survey=DESIGN)
    assert np.array_equal(subset.coefficients().draws(), blanked.coefficients().draws())
    assert not np.allclose(covariance(subset), covariance(polytomy.fit("y ~ x", DATA[inside], survey=DESIGN)), atol=0)


@pytest.mark.parametrize(
    ("formula", "data", "survey"),
    [
        ("y ~ x + twin", DATA.assign(twin=DATA.x), DESIGN),
        ("y ~ g", DATA[(DATA.g != "w") | (DATA.y != "b")], DESIGN),
        ("y ~ lone", DATA.assign(lone=(DATA.s == 0) & (DATA.c == 0)), DESIGN),
        ("y ~ x + other", DATA.assign(other=(DATA.s != 0) | (DATA.c != 0)), DESIGN),
        ("y ~ lone", jackknifed(DATA.assign(lone=(DATA.s == 0) & (DATA.c == 0))), JACKKNIFE),
    ],
    ids=["collinear", "separated", "level in one cluster", "baseline in one cluster", "the same, by replicates"],
)
def test_no_direction_shrinks_to_nothing(formula, data, survey):
    plain, adjusted = (covariance(polytomy.fit(formula, data, survey=own)) for own in (None, survey))
    assert np.linalg.eigvals(np.linalg.solve(plain, adjusted)).real.min() > 0.04
    assert (adjusted.diagonal() / plain.diagonal()).min() > 0.2


@pytest.mark.parametrize("strata", [3, 20])
def test_intervals_are_students_t_times_the_sandwich_however_many_the_coefficients(strata):
    noise = pd.DataFrame(np.random.default_rng(1).standard_normal((3000, 22))).add_prefix("z")
    data = DATA.assign(s=DATA.s % strata).join(noise)
    fit = polytomy.fit(f"y ~ {' + '.join(noise)}", data, survey=DESIGN, draws=16_000)  # 46 coefficients
    errors = np.sqrt(sandwich_by_hand(fit, data, list(noise)).diagonal())
    for level in (0.5, 0.95):
        ratios = widths(fit.coefficients(), level) / (2 * stats.t.ppf(0.5 + level / 2, 2 * strata) * errors)
        assert ratios.mean() == pytest.approx(1, abs=0.025)
        assert ratios == pytest.approx(1, abs=0.07)


def test_an_empty_cell_keeps_its_width_and_lends_none_to_the_rest():
    data = DATA[(DATA.g != "w") | (DATA.y != "b")].assign(s=DATA.s % 3)
    data = data.assign(v=1.0 * (data.g == "v"), u=1.0 * (data.g == "w"))
    fit, plain = (polytomy.fit("y ~ x + v + u", data, survey=own, draws=8000) for own in (DESIGN, None))
    is_empty = (fit.coefficients().table()[["outcome", "term"]] == ["b", "u"]).all(axis=1).to_numpy()
    expected = 2 * stats.t.ppf(0.975, 6) * np.sqrt(sandwich_by_hand(fit, data, ["x", "v", "u"]).diagonal())
    assert widths(fit.coefficients())[~is_empty] == pytest.approx(expected[~is_empty], rel=0.08)
    assert widths(fit.coefficients())[is_empty] == pytest.approx(widths(plain.coefficients())[is_empty], rel=0.15)


def test_an_oversampled_group_keeps_its_precision():
    """Its design effect is far below one, which is no sign of a missing variance. The prior adds a little."""
    data = DATA.assign(w=np.where(DATA.sex == "M", 0.01, 1))
    weighted, plain = (polytomy.fit("y ~ sex", data, survey=own) for own in (Survey("w"), None))
    assert widths(weighted.predict(at={"sex": "M"})) == pytest.approx(widths(plain.predict(at={"sex": "M"})), rel=0.35)


def test_a_firm_prior_gains_no_tails():
    fit = polytomy.fit(
        "y ~ x", DATA.assign(c=DATA.index % 3), survey=Survey(clusters="c"), prior=polytomy.Prior(0.001, 0.001)
    )
    assert widths(fit.coefficients(scale="standardized")) == pytest.approx(2 * 1.96 * 0.001, rel=0.1)
    assert any("2 degrees of freedom" in note for note in fit.notes)


@pytest.mark.parametrize("population", [4 + 8 * (DATA.s < 10), 3 / (4 + 8 * (DATA.s < 10))], ids=["sizes", "fractions"])
def test_the_finite_population_correction(population):
    fit = polytomy.fit("y ~ x", DATA.assign(N=population), survey=Survey("w", "s", "c", population="N"), draws=16_000)
    expected = sandwich_by_hand(fit, DATA, ["x"], unsampled=np.where(np.arange(20) < 10, 0.75, 0.25))
    assert covariance(fit).diagonal() == pytest.approx(expected.diagonal() * 40 / 38, rel=0.07)


@pytest.mark.parametrize(
    ("subset", "inside"),
    [
        ('(sex == "F") & (age < 65)', (DATA.sex == "F") & (DATA.age < 65)),
        ("30 <= age < 60 or g != 'u'", DATA.age.between(30, 59) | (DATA.g != "u")),
        ("(gap > 0) | (age > 50)", (DATA.x.where(DATA.s > 5) > 0) | (DATA.age > 50)),
        ("`is old` & (s != 3)", (DATA.age > 50) & (DATA.s != 3)),
        ("is old", DATA.age > 50),
        ('(y != "c") & (s < 12)', (DATA.y != "c") & (DATA.s < 12)),
    ],
)
def test_a_subset_may_be_an_expression(subset, inside):
    data = DATA.assign(gap=DATA.x.where(DATA.s > 5), inside=inside, **{"is old": DATA.age > 50})
    first, second = (polytomy.fit("y ~ x", data, survey=Survey("w", "s", "c", own)) for own in (subset, "inside"))
    assert first.nobs == inside.sum()
    assert np.array_equal(first.coefficients().draws(), second.coefficients().draws())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + female"])
@pytest.mark.parametrize("subset", ["female", "female == 1", 'female == "Yes"', "female > 0"])
def test_a_labelled_column_answers_to_its_codes_and_its_labels(subset, formula, tmp_path):
    data = DATA[:300].assign(female=1 * (DATA.sex == "F"))
    data.to_stata(tmp_path / "a.dta", write_index=False, value_labels={"female": {0: "No", 1: "Yes"}})
    for given in (tmp_path / "a.dta", polytomy.read(tmp_path / "a.dta")):
        assert polytomy.fit(formula, given, survey=Survey("w", subset=subset), draws=1).nobs == data.female.sum()


def test_a_fit_predicts_on_its_own_labelled_file(tmp_path):
    data = DATA[:300].assign(sex=1 + (DATA.sex == "F"))
    data.to_stata(tmp_path / "a.dta", write_index=False, value_labels={"sex": {1: "Male", 2: "Female"}})
    fit = polytomy.fit("y ~ sex", tmp_path / "a.dta")
    assert np.array_equal(fit.predict(tmp_path / "a.dta").mean(), fit.predict().mean())


def test_a_dot_keeps_the_columns_of_a_subset_expression():
    fit = polytomy.fit("y ~ .", DATA[["y", "age", "w"]], survey=Survey("w", subset="age < 65"))
    assert list(fit.test()["term"]) == ["age"]


def test_lone_clusters_are_conservative():
    lone = polytomy.fit("y ~ x", DATA.assign(s=DATA.s * 3 + DATA.c), survey=DESIGN)
    unstratified = polytomy.fit("y ~ x", DATA.assign(c=DATA.s * 3 + DATA.c), survey=Survey("w", clusters="c"))
    assert "60 strata have a single cluster" in lone.notes[0]
    assert covariance(lone).diagonal() == pytest.approx(covariance(unstratified).diagonal(), rel=0.08)


def test_averages_use_the_weights_and_say_so():
    data = DATA.assign(w=np.exp(DATA.x))
    fit = polytomy.fit("y ~ x + g", data, survey=Survey("w"), draws=1000)
    effects = fit.effects()
    assert effects.mean() == pytest.approx(fit.effects(data=data, weights="w").mean())
    assert "3,000 fitted observations, weighted by 'w'" in effects.notes[-1]
    shares = data.groupby("y").w.sum() / data.w.sum()
    assert fit.tabulate()["share"].to_numpy() == pytest.approx(shares.to_numpy())
    assert fit.predict(by=[]).mean() == pytest.approx(shares.to_numpy(), abs=0.003)


def test_cross_validation_holds_out_whole_clusters():
    """With each respondent copied, leaving out single rows would let a flexible model look far better."""
    copied = pd.concat([DATA[:150].assign(id=range(150))] * 8)
    fits = {right: polytomy.fit(f"y ~ {right}", copied, survey=Survey(clusters="id")) for right in ("x", "x + C(s)")}
    assert polytomy.compare(fits)["model"][0] == "x"
    assert np.isnan(fits["x"].loo().pareto_k).all()
    assert fits["x"].check().sensitivity is None


def test_learned_slopes_are_refused():
    with pytest.raises(PolytomyError, match="learn"):
        polytomy.fit("y ~ x", DATA, survey=DESIGN, prior=polytomy.Prior(slopes="learn"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: polytomy.fit("y ~ x", DATA, weights="w"), r'survey=polytomy.Survey\(weights="w"\).*counts="n"'),
        (lambda: polytomy.fit("y ~ x", DATA, pweight="w"), r"Survey\(weights="),
        (lambda: polytomy.fit("y ~ x", DATA, fweight="w"), "counts="),
        (lambda: polytomy.fit("y ~ x", DATA, cluster="c"), r"Survey\(clusters="),
        (lambda: polytomy.fit("y ~ x", DATA, design=DESIGN), "survey="),
        (lambda: polytomy.fit("y ~ x", DATA, baseoutcome="a"), "reference="),
        (lambda: polytomy.fit("y ~ x [pw=w]", DATA), r"Survey\(weights="),
        (lambda: polytomy.fit("y | weights(w) ~ x", DATA), r"Survey\(weights="),
        (lambda: polytomy.tabulate(DATA, "y", strata="s"), r"Survey\(strata="),
        (lambda: Survey(ids="c"), "clusters="),
        (lambda: Survey("w", fpc="N"), "population="),
        (lambda: Survey("w", repweights="r*"), "replicates="),
        (lambda: Survey("w", nest=True), "always nest"),
    ],
)
def test_spellings_from_other_tools_point_to_ours(call, message):
    with pytest.raises(PolytomyError, match=message):
        call()


@pytest.mark.parametrize(
    ("change", "survey", "message"),
    [
        ({"w": DATA.w - 1}, DESIGN, "'w' is negative"),
        ({"w": DATA.w.mask(DATA.index == 4)}, DESIGN, "'w' is missing in row 4"),
        ({"c": DATA.c.mask(DATA.index == 4)}, DESIGN, "'c' is missing in row 4"),
        ({"c": 1}, Survey(clusters="c"), "one cluster"),
        ({}, Survey(subset="age"), "true or false"),
        ({}, Survey(subset="sex = 'F'"), "cannot be read.*sex == "),
        ({}, Survey(subset="sex == 'Female'"), "no row has the label 'Female'"),
        ({}, Survey(subset="sex < 3"), "'sex'"),
        ({}, Survey(subset="age > 200"), "no usable rows"),
        ({}, Survey(subset="__import__('os').getpid() > 0"), "cannot be read"),
        ({"N": 2}, Survey("w", "s", "c", population="N"), "less than the number of clusters sampled"),
        ({"N": 9 + DATA.c}, Survey("w", "s", "c", population="N"), "varies within a stratum"),
        ({"N": 3}, Survey("w", "s", "c", population="N"), "all the clusters were sampled"),
        ({}, Survey("ww"), "Did you mean 'w'"),
    ],
)
def test_bad_designs(change, survey, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ x", DATA.assign(**change), survey=survey)
