"""Ordered scales and node options: how they are asked for, and what they estimate."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from helpers import SCALE, assert_mean, assert_same_posterior, brief, named_draws, ordered_frame, slow
from scipy.special import expit
from scipy.stats import norm

import polytomy
from polytomy import Node, PolytomyError, Prior, Survey

DATA = ordered_frame()
CODES = DATA.y.map({label: code + 1 for code, label in enumerate(SCALE)})
UNSURE = DATA.assign(y=DATA.y.mask(DATA.index % 7 == 0, "Don't know"))


def fit(formula="y ~ x", data=DATA, **options):
    return polytomy.fit(formula, data, **{"draws": 1000} | options)


def keys(fitted):
    return list(fitted.coefficients().table()[["outcome", "versus", "term"]].itertuples(index=False, name=None))


def by_hand(fitted, values, scale=SCALE):
    """Probabilities (chain, draw, point of the scale), from a value for each term."""
    draws, below = named_draws(fitted), []
    for label in scale[:-1]:
        slopes = {term: own for (outcome, term), own in draws.items() if outcome in ("higher", f"above {label}")}
        below.append(expit(draws[f"up to {label}", "cut"] - sum(slopes[term] * values.get(term, 0) for term in slopes)))
    return np.diff(np.stack(below, axis=-1), prepend=0, append=1)


def test_the_rows_of_the_coefficient_table():
    assert keys(fit("y ~ each(sex) + x", ordered=SCALE)) == [
        ("higher", "lower", "x"),
        *((f"above {label}", f"up to {label}", "sex[M]") for label in SCALE[:-1]),
        *((f"up to {label}", f"above {label}", "cut") for label in SCALE[:-1]),
    ]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("x + age * sex", {"x": 0.5, "age": 40, "sex[M]": 1, "age:sex[M]": 40}),
        ("each(x) + x:age + age", {"x": 0.5, "age": 40, "x:age": 20}),
        ("x + age + each(x:age)", {"x": 0.5, "age": 40, "x:age": 20}),
        ("age + each(I(age**2))", {"age": 40, "I(age**2)": 1600}),
        ("x + each(g:x)", {"g[w]:x": 0.5}),
        ("each(sex) + C(c) + (1 + x || g)", {"sex[M]": 1, "c[3]": 1, "g[w]": 1, "g[w]:x": 0.5}),
        ("each(C(c)) + x", {"c[3]": 1, "x": 0.5}),
    ],
)
@brief()
def test_predictions_follow_from_the_reported_coefficients(formula, values, standardize):
    """So no column that was centred for the sampler gives a shared term a slope for each cut."""
    row = {"x": 0.5, "age": 40, "sex": "M", "g": "w", "c": 3}
    data = pd.concat([ordered_frame(1200), pd.DataFrame([row | {"y": "Fair"}])])
    fitted = fit(f"y ~ {formula}", data, ordered=SCALE, prior=Prior(5, 1, standardize=standardize))
    assert set(values) <= {term for _, _, term in keys(fitted)}
    assert fitted.predict(row).draws() == pytest.approx(by_hand(fitted, values), abs=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + g", {}), ("y ~ each(x) + (1 | c)", {}), ("y ~ x + sex", {"survey": Survey("w", clusters="c")})],
)
def test_two_categories_are_logistic_regression(formula, options):
    data = DATA[:200].assign(y=(CODES > 2).astype(int))
    ordered, plain = (named_draws(fit(formula, data, ordered=own, draws=8000, **options)) for own in (True, False))
    ordered = {
        "Intercept" if term == "cut" else term: -own if term == "cut" else own for (_, term), own in ordered.items()
    }
    assert len(ordered) == len(plain)
    assert_same_posterior(np.stack([ordered[term] for _, term in plain], 2), np.stack(list(plain.values()), 2))


@pytest.mark.parametrize("formula", ["y ~ x + g", slow("y ~ each(x) + (1 | g)")])
def test_reversing_the_order_changes_no_prediction(formula):
    """On so few rows that the prior matters."""
    up, down = (fit(formula, DATA[:25], ordered=order, draws=8000) for order in (SCALE, SCALE[::-1]))
    assert down.categories == SCALE[::-1]
    rows = DATA[:2].assign(x=[0, 6])
    mirrored = down.predict(rows).draws()[..., [3, 2, 1, 0, 7, 6, 5, 4]]
    assert_same_posterior(up.predict(rows).draws(), mirrored)


def test_counts_equal_repeated_rows_and_a_list_is_a_tree_of_one_node():
    counted = DATA.groupby(["y", "g", "sex"]).size().reset_index(name="n")
    one = fit("y ~ g + each(sex)", counted, counts="n", ordered=SCALE)
    other = fit("y ~ g + each(sex)", tree=Node(SCALE, ordered=True))
    assert_same_posterior(one.coefficients(), other.coefficients())
    assert one.loo().elpd == pytest.approx(other.loo().elpd, abs=1)


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        (CODES, {}, list("1234")),
        (CODES * 3 - 7, {}, ["-4", "-1", "2", "5"]),
        (CODES.replace({1: 0, 2: 5, 3: 10, 4: 100}).astype(str), {}, ["0", "5", "10", "100"]),
        (CODES.replace({4: "4+"}).astype(str), {}, ["1", "2", "3", "4+"]),
        (CODES.astype(str) + " - " + DATA.y, {}, [f"{code + 1} - {label}" for code, label in enumerate(SCALE)]),
        *(
            (CODES.map(dict(enumerate(bands, 1))).astype(kind), {}, bands)
            for kind in (object, "category")
            for bands in (
                ["0", "<5", "5-9", "10+"],
                ["Under 5", "5-9", "10-1,000", ">1,000"],
                ["1 - Never", "2", "3", "4 - Always"],
                ["0%", "5%", "50%", "100%"],
            )
        ),
        (pd.Categorical(CODES, [4, 3, 2, 1]), {}, list("4321")),
        (CODES > 2, {}, ["False", "True"]),
        (pd.Categorical(DATA.y, SCALE), {}, SCALE),
        (pd.Categorical(DATA.y, ordered=True), {}, sorted(SCALE)),
        (pd.Categorical.from_codes(CODES - 1, list("abcd")), {}, list("abcd")),
        (CODES, {"labels": {"y": dict(zip([4, 3, 2, 1], sorted(SCALE)))}}, sorted(SCALE)),
        (CODES.replace(4, 9), {"missing": {"y": []}}, list("1239")),
    ],
)
def test_an_order_that_somebody_chose(column, options, expected):
    assert fit(data=DATA.assign(y=column), ordered=True, **options).categories == expected


def test_the_order_of_a_files_codes_and_of_polars(tmp_path):
    words = ["Agree", "Neutral", "Oppose", "Reject"]  # by chance in the order of the alphabet too
    for labels in (SCALE, words):
        path = tmp_path / "data.sav"
        pyreadstat.write_sav(
            DATA.assign(y=CODES)[["y", "x"]], path, variable_value_labels={"y": dict(enumerate(labels, 1))}
        )
        assert [fit(data=own, ordered=True).categories for own in (path, polytomy.read(path))] == [labels] * 2
    table = pl.from_pandas(DATA[["y", "x"]])
    assert fit(data=table.cast({"y": pl.Enum(SCALE)}), ordered=True).categories == SCALE
    with pytest.raises(PolytomyError, match="alphabet"):
        fit(data=table.cast({"y": pl.Categorical}), ordered=True)


def test_an_order_that_may_be_an_accident_is_stated():
    fitted = fit(data=DATA.assign(y=DATA.y.astype("category").cat.rename_categories({"Fair": "So-so"})), ordered=True)
    assert "lowest to highest as 'So-so', 'Good', 'Great', 'Poor'" in fitted.notes[0]


def test_the_alphabet_is_no_order(tmp_path):
    DATA.to_csv(tmp_path / "data.csv")
    sizes = DATA.y.replace({"Poor": "S", "Fair": "M", "Good": "L", "Great": "L"}).astype("category")
    sources = [DATA, tmp_path / "data.csv", polytomy.read(tmp_path / "data.csv"), DATA.astype({"y": "category"})]
    for data in (*sources, DATA.assign(y=sizes)):
        with pytest.raises(PolytomyError, match=r"alphabet.*ordered=\["):
            fit(data=data, ordered=True)


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (CODES.mask(DATA.index < 3, 8), "'8'"),
        (CODES.mask(DATA.index < 3, 98).mask(DATA.index == 4, 99), "'98', '99'"),
        (CODES.mask(DATA.index < 3, 7).mask(DATA.index == 4, 9), "'7', '9'"),
        (CODES.mask(DATA.index < 3, -9), "'-9'"),
        (
            pd.Categorical(UNSURE.y.replace("Don't know", "Does not apply"), [*SCALE, "Does not apply"]),
            "'Does not apply'",
        ),
        (pd.Categorical(UNSURE.y, [*SCALE, "Don't know"], ordered=True), '"Don\'t know"'),
    ],
)
def test_no_answer_is_not_taken_for_the_end_of_a_scale(column, named):
    with pytest.raises(PolytomyError, match=f"holds {named}.*missing=.*tree="):
        fit(data=DATA.assign(y=column), ordered=True)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"ordered": SCALE[:3]}, "ordered leaves out 'Great'"),
        ("y ~ x", {"ordered": [*SCALE[:3], "Graet"]}, "ordered names 'Graet'.*Did you mean 'Great'"),
        ("y ~ x", {"ordered": [*SCALE, "Superb"]}, "'Superb'.*keep_empty"),
        ("y ~ x", {"ordered": [*SCALE, "Poor"]}, "'Poor' 2 times"),
        ("y ~ x", {"ordered": "Poor,Fair"}, "ordered takes True, or a list"),
        ("y ~ x", {"ordered": set(SCALE)}, "ordered takes True, or a list"),
        ("y ~ x", {"ordered": True, "tree": ["Poor", SCALE[1:]]}, "cannot be combined.*Node"),
        ("y ~ x", {"ordered": SCALE, "reference": "Fair"}, "reference='Fair' cannot be used on an ordered scale"),
        ("y ~ 0 + x", {"ordered": SCALE}, "needs its cuts"),
        ("y ~ each(x) * g", {}, r"each\(a \* b\)"),
        ("y ~ g:each(x)", {}, "on its own"),
        ("y ~ (each(x) + age):g", {}, "cannot stand in brackets"),
        ("y ~ (each(x) | g)", {}, "cannot stand in brackets or in a group term"),
        ("y ~ each(1 | g)", {}, "cannot hold a group term"),
        ("y ~ each((1 | g))", {}, "cannot hold a group term"),
        ("y ~ log(each(age))", {}, "around a whole term"),
        ("y ~ each()", {}, "around whole terms"),
        ("y ~ x + age", {"tree": Node(SCALE, without="agee")}, "without names 'agee'.*Did you mean 'age'"),
        ("y ~ cr(age, df=3)", {"tree": Node(SCALE, without="age")}, r"cr\(age, df=3\)"),
        ("y ~ x", {"tree": {"branches": SCALE, "orderd": True}}, "no option 'orderd'"),
        ("y ~ x", {"tree": {"branches": SCALE, "ordered": "yes"}}, "must be True or False"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(PolytomyError, match=message):
        fit(formula, **options)


def test_a_scale_has_no_baseline_or_pairs():
    fitted = fit(ordered=SCALE)
    for asked in ({"reference": "Good"}, {"pairs": True}):
        with pytest.raises(PolytomyError, match="cannot be used on an ordered scale"):
            fitted.coefficients(**asked)


def test_a_fit_with_a_scale_pickles():
    fitted = fit("y ~ each(x)", UNSURE, tree=["Don't know", Node(SCALE, ordered=True)])
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).effects().draws(), fitted.effects().draws())


def test_the_tree_search_refuses_a_scale():
    with pytest.raises(PolytomyError, match="cannot use ordered"):
        polytomy.search_trees("y ~ x", DATA, ordered=True)


def test_a_softmax_of_an_ordered_column_mentions_the_option():
    data = DATA.assign(y=pd.Categorical(DATA.y, SCALE, ordered=True))
    assert any("ordered=True" in note for note in fit(data=data).notes)
    assert fit(data=data, ordered=True).notes == fit(data=data.assign(y=data.y.cat.as_unordered())).notes == []


def test_each_changes_nothing_in_a_softmax():
    plain, marked = (fit(formula).coefficients().draws() for formula in ("y ~ x + g", "y ~ x + each(g)"))
    assert np.array_equal(plain, marked)


@pytest.mark.parametrize("formula", ["y ~ x + sex", "y ~ each(sex) + x", "y ~ x + (1 | c)"])
@pytest.mark.parametrize("kept", [0, 1])
def test_thin_and_empty_middle_categories_converge(formula, kept):
    data = DATA[(DATA.y != "Fair") | (DATA.groupby("y").cumcount() < kept)]
    fitted = fit(formula, data, ordered=SCALE, keep_empty=True, draws=4000)
    shares = fitted.predict(by=[]).draws()
    assert fitted.converged
    assert shares.min() > 0
    # As under a flat prior on the share, each level of an each() term adds one to the count.
    assert shares[..., 1].mean() * len(data) == pytest.approx(kept + 1 + ("each" in formula), rel=0.25)


@pytest.mark.slow
def test_each_on_a_factor_whose_levels_use_different_points_converges():
    """Most cells are empty, so the posterior lies against many walls at once."""
    rng = np.random.default_rng(0)
    level = rng.integers(4, size=200)
    points = np.array([[0, 1, 5], [2, 3, 3], [4, 6, 7], [0, 7, 7]])[level, rng.integers(3, size=200)]
    data = pd.DataFrame({"y": points, "g": level.astype(str).astype(object) + "_", "x": rng.standard_normal(200)})
    fitted = fit("y ~ each(g) + x", data, ordered=True)
    assert fitted.converged
    observed = pd.crosstab(data.g, data.y, normalize="index").to_numpy().ravel()
    assert fitted.predict(by="g").mean() == pytest.approx(observed, abs=0.1)


def test_a_thermometer_of_a_hundred_points_converges():
    data = DATA.assign(y=(100 * expit(DATA.x + np.random.default_rng(0).logistic(size=len(DATA)))).round())
    fitted = fit(data=data, ordered=True, draws=4000)
    assert fitted.converged
    slope = named_draws(fitted)["higher", "x"]
    assert abs(slope.mean() - 1) < 4 * slope.std()


def test_cuts_that_cross_on_new_rows_give_no_negative_probability():
    fitted = fit("y ~ each(x)", ordered=SCALE)
    assert (
        by_hand(fitted, {"x": 60}).min() < 0 < min(by_hand(fitted, {"x": x}).min() for x in DATA.x.agg(["min", "max"]))
    )
    for far in (fitted.predict(at={"x": [-60, 60]}), fitted.predict({"x": [-60, 60]})):
        assert far.draws().min() >= 0
        assert far.draws().reshape(-1, 4).sum(axis=1) == pytest.approx(1)
        assert any("cross" in note for note in far.notes)
    assert not any("cross" in note for note in [*fitted.predict().notes, *fitted.effects().notes])


@pytest.mark.parametrize("x", [0.3, 12])
def test_slopes_are_derivatives_of_predictions_even_where_cuts_cross(x):
    tree = ["Don't know", Node(["Poor", ["Fair", "Good"], "Great"], ordered=True)]
    fitted, rows = fit("y ~ each(x) + age", UNSURE[:150], tree=tree), DATA[:5].assign(x=x)
    for name in ("x", "age"):
        low, high = (fitted.predict(rows.assign(**{name: rows[name] + step}), by=[]).draws() for step in (-1e-6, 1e-6))
        assert fitted.effects(name, rows).draws() == pytest.approx((high - low) / 2e-6, abs=1e-6)


def test_dont_know_and_then_a_scale_are_two_separate_fits():
    both = fit("y ~ x + sex", UNSURE, tree=["Don't know", Node(SCALE, ordered=True)], draws=4000)
    scale = fit("y ~ x + sex", UNSURE[UNSURE.y != "Don't know"], ordered=SCALE, prior=Prior(5, 5), draws=4000)
    assert both.categories == ["Don't know", *SCALE]
    assert_same_posterior(both.coefficients().draws()[..., 3:], scale.coefficients().draws())
    draws = named_draws(both)
    unsure = expit(draws["Don't know", "Intercept"] + draws["Don't know", "x"])[..., None]
    expected = np.concatenate([unsure, (1 - unsure) * by_hand(both, {"x": 1})], axis=2)
    assert both.predict({"x": 1, "sex": "F"}).draws() == pytest.approx(expected)


def test_several_scales_are_told_apart():
    halves = [Node(half, ordered=True) for half in (SCALE[:2], SCALE[2:])]
    found = keys(fit(tree=halves))
    assert len(set(found)) == len(found)
    assert ("higher", "lower (Good to Great)", "x") in found


@pytest.mark.parametrize(
    ("without", "kept"),
    [
        slow("x:sex", "x + sex + (1 + x || g)"),
        slow(["sex", "sex:x"], "x + (1 + x || g)"),
        slow("x * sex", "(1 + x || g)"),
        ("x", "sex + x:sex + (1 + x || g)"),
        ("g", "x * sex"),
        slow("(0 + x | g)", "x * sex + (1 | g)"),
    ],
)
def test_without_is_that_nodes_own_formula(without, kept):
    """The second node sees every row but one, so both fits scale their columns alike."""
    data = DATA.assign(y=np.where(DATA.index == 0, "Rare", np.where(CODES > 2, "High", "Low")))
    tree = fit("y ~ x * sex + (1 + x || g)", data, tree=["Rare", Node(["High", "Low"], without=without)], draws=4000)
    alone = fit(f"y ~ {kept}", data[1:], reference="Low", draws=4000)
    own = [place for place, key in enumerate(keys(tree)) if "Rare" not in key[0]]
    assert [keys(tree)[place] for place in own] == keys(alone)
    assert_same_posterior(tree.coefficients().draws()[..., own], alone.coefficients().draws())
    rows = DATA[:2].assign(g=["u", "new"])
    shares = tree.predict(rows).draws().reshape(*tree.predict(rows).draws().shape[:2], 2, 3)
    assert_same_posterior(shares[..., 0] / shares[..., :2].sum(axis=3), alone.predict(rows).draws()[..., ::2])
    assert any("still enters" in note for note in tree.notes) == (without == "x")


def test_effects_follow_each_nodes_own_terms():
    tree = Node(["Don't know", Node(SCALE, ordered=True, without=["age", "sex"])], without="x")
    fitted, rows = fit("y ~ x + age + sex", UNSURE, tree=tree), DATA[:5]
    low, high = (fitted.predict(rows.assign(age=rows.age + step), by=[]).draws() for step in (-1e-5, 1e-5))
    assert fitted.effects("age", rows).draws() == pytest.approx((high - low) / 2e-5, abs=1e-8)
    assert abs(fitted.effects("x").draws()[..., 0]).max() == 0


def test_without_does_not_reach_the_nodes_under_it():
    found = keys(fit("y ~ x + sex", tree=Node(["Poor", SCALE[1:]], without="sex")))
    assert [outcome for outcome, _, term in found if term == "sex[M]"] == ["Fair", "Good"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ each(x)"])
def test_simulating_from_the_prior(formula):
    """At x = 0 the three cuts are sorted normals, so the lowest category's share has a known mean."""
    fitted = fit(formula, DATA.assign(x=DATA.x * 1e-6), ordered=SCALE, prior=Prior(1.5, 1, standardize=False))
    simulated = fitted.simulate({"x": [0] * 50}, n=4000, prior=True)
    grid = np.linspace(-8, 8, 801)
    lowest = 3 * norm.pdf(grid, 0, 1.5) * norm.sf(grid, 0, 1.5) ** 2
    shares = np.stack([(simulated == label).mean() for label in ("Poor", "Great")], axis=1)
    assert_mean(shares.reshape(4, -1, 2), np.average(expit(grid), weights=lowest), slack=0.01)
    assert simulated[0].cat.ordered


def test_a_survey_design_gives_the_sandwich():
    data = ordered_frame(4000)
    fitted = fit("y ~ x + each(sex)", data, ordered=SCALE, survey=Survey("w", clusters="c"), draws=20_000)
    draws, taken = fitted.coefficients().draws().reshape(-1, 7), data.y.map(SCALE.index).to_numpy()

    def log_likelihoods(values):
        below = expit(values[4:] - values[0] * data.x.to_numpy()[:, None] - np.outer(data.sex == "M", values[1:4]))
        return np.log(np.diff(below, prepend=0, append=1)[np.arange(len(data)), taken]) * data.w.to_numpy()

    def scores(values):
        return (
            np.array([log_likelihoods(values + step) - log_likelihoods(values - step) for step in 1e-5 * np.eye(7)])
            / 2e-5
        )

    centre = draws.mean(axis=0)
    bread = np.linalg.inv(
        [(scores(centre + step) - scores(centre - step)).sum(axis=1) / 2e-4 for step in 1e-4 * np.eye(7)]
    )
    totals = pd.DataFrame(scores(centre).T).groupby(data.c).sum()
    assert draws.std(axis=0) == pytest.approx(
        np.sqrt((bread @ (40 * totals.cov()) @ bread).to_numpy().diagonal()), rel=0.04
    )


@pytest.mark.slow
def test_unit_weights_change_little_where_the_cuts_order_binds():
    data, formula = polytomy.datasets.anes96().assign(one=1), "party ~ each(conservatism + age + education + income)"
    plain, weighted = (fit(formula, data, ordered=True, survey=own, draws=4000) for own in (None, Survey("one")))
    # Given as data the rows are fixed, as they are for a plain fit.
    for ask in (lambda own: own.predict(data, by=[]), lambda own: own.coefficients()):
        one, other = ask(plain).table(), ask(weighted).table()
        assert (abs(other["mean"] - one["mean"]) < 0.15 * one["sd"]).all()
        # The sandwich is robust to a wrong model, so here its variances are up to 1.3 times the plain ones.
        assert other["sd"].to_numpy() == pytest.approx(one["sd"].to_numpy(), rel=0.25)


def test_a_survey_design_leaves_an_empty_category_nearly_empty():
    data = ordered_frame(4000).query("y != 'Fair'")
    fitted = fit("y ~ x + g", data, ordered=SCALE, keep_empty=True, survey=Survey("w", clusters="c"), draws=4000)
    assert fitted.predict(by=[]).mean()[1] * len(data) == pytest.approx(1, rel=0.3)


def test_a_survey_design_keeps_thin_cuts_in_order():
    data = DATA[(DATA.y != "Fair") | (DATA.groupby("y").cumcount() < 2)]
    data = data.assign(w=data.w.mask(data.y == "Fair", 5))  # so that the design widens that gap's spread
    draws = named_draws(fit(data=data, ordered=SCALE, survey=Survey("w"), draws=4000))
    assert (draws["up to Fair", "cut"] - draws["up to Poor", "cut"]).min() > 0
