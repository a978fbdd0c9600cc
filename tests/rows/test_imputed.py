import numpy as np
import pandas as pd
import pytest
from designs import widths
from helpers import SCALE, brief, named_draws, ordered_frame, softmax_by_hand
from scipy import stats

import polytomy
from polytomy import Node, PolytomyError, Survey

WHOLE = ordered_frame(500).assign(id=range(500))
GONE = np.random.default_rng(1).random(500) < 0.4
FORMULA = "y ~ x + g + sex"


def completed(seed):
    """Crudely, so that the copies differ by much."""
    rng = np.random.default_rng(seed)
    x = WHOLE.x.mask(GONE, WHOLE.x * rng.uniform(0, 1) + rng.normal(rng.normal(0, 0.5), 0.7, 500))
    return WHOLE.assign(x=x, g=WHOLE.g.mask(GONE & (WHOLE.age > 60), rng.choice(list("uvw"), 500)))


COPIES = [completed(seed) for seed in range(4)]
STACKED = pd.concat([own.assign(imp=number) for number, own in enumerate(COPIES, 1)], ignore_index=True)
FIT = polytomy.fit(FORMULA, COPIES)


@pytest.mark.parametrize(
    "options",
    [{}, {"ordered": SCALE}, {"tree": ["Poor", Node(SCALE[1:], ordered=True)]}, {"survey": Survey("w", clusters="c")}],
    ids=["softmax", "ordered", "tree", "survey"],
)
def test_pooled_draws_obey_rubins_rules(options):
    pooled = polytomy.fit(FORMULA, COPIES, draws=16_000, **options)
    singles = [polytomy.fit(FORMULA, own, **options).coefficients().table() for own in COPIES]
    means, within = np.array([own["mean"] for own in singles]), np.mean([own["sd"] ** 2 for own in singles], axis=0)
    between = 1.25 * means.var(axis=0, ddof=1)
    increase, table = between / within, pooled.coefficients().table()
    assert increase.max() > 1
    assert pooled.nobs == 500
    assert (abs(table["mean"] - means.mean(axis=0)) / table["sd"]).max() < 0.06
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(within + between), rel=0.04)
    freedom = 3 * (1 + 1 / increase) ** 2
    assert table["fmi"].to_numpy() == pytest.approx((increase + 2 / (freedom + 3)) / (increase + 1), abs=0.04)
    assert table["rhat"].max() == pytest.approx(pooled._fitted.record.largest_rhat)
    assert pooled.coefficients(scale="odds").table()["fmi"].equals(table["fmi"])


def test_every_layout_gives_the_same_fit(tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(4)]
    for own, path in zip(COPIES, paths):
        own.to_csv(path, index=False)
    original = WHOLE.assign(x=WHOLE.x.mask(GONE), imp=0)
    for data, column in [
        (STACKED, "imp"),
        (STACKED.sort_values(["id", "imp"]), "imp"),
        (pd.concat([original, STACKED]), "imp"),
        (paths, None),
    ]:
        fit = polytomy.fit(FORMULA, data, imputations=column)
        assert fit.coefficients().mean() == pytest.approx(FIT.coefficients().mean(), abs=1e-3)
        assert fit.predict(by="c").mean() == pytest.approx(FIT.predict(by="c").mean(), abs=1e-3)
    assert "Left out copy 0" in polytomy.fit("y ~ x", pd.concat([original, STACKED]), imputations="imp").notes[0]
    assert list(polytomy.fit("y ~ .", STACKED[["y", "x", "imp"]], imputations="imp").test()["term"]) == ["x"]


def test_statas_layout_under_a_dot_and_with_complete_columns():
    flong = pd.concat([WHOLE.assign(x=WHOLE.x.mask(GONE), imp=0), STACKED])
    flong = flong.assign(_mi_miss=np.where(flong.imp == 0, 1, np.nan)).rename(columns={"imp": "_mi_m", "id": "_mi_id"})
    fit = polytomy.fit("y ~ .", flong[["y", "x", "_mi_m", "_mi_id", "_mi_miss"]], imputations="_mi_m", draws=1)
    assert list(fit.test()["term"]) == ["x"]
    fit = polytomy.fit("y ~ sex", flong, imputations="_mi_m", draws=1)
    assert "4 imputed copies" in fit.notes[-1]
    assert len(fit.predict(by="g")) == 12
    with pytest.raises(PolytomyError, match="numbers the imputed copies"):
        fit.predict(by="_mi_m")
    with pytest.raises(PolytomyError, match="stacks imputed copies"):
        polytomy.tabulate(flong, "y")
    assert polytomy.fit("y ~ x", WHOLE.assign(imp=WHOLE.index % 2), draws=1).nobs == 500  # as in "importance"


def by_hand(copy, **settings):
    """(rows, chains, draws, categories), from a copy's own rows and chains."""
    rows, chains = COPIES[copy].assign(**settings), slice(4 * copy, 4 * copy + 4)
    terms = {"Intercept": 1, "x": rows.x, "g[v]": rows.g == "v", "g[w]": rows.g == "w", "sex[M]": rows.sex == "M"}
    values = {name: np.broadcast_to(own, 500)[:, None, None] for name, own in terms.items()}
    return softmax_by_hand(FIT, values, chains)


def test_each_draw_meets_its_own_copys_rows():
    rows = np.concatenate([by_hand(copy) for copy in range(4)], axis=1)
    assert np.allclose(FIT.predict().draws(), np.moveaxis(rows, 0, 2).reshape(*rows.shape[1:3], -1))
    assert np.allclose(FIT.predict().mean(), rows.mean(axis=(1, 2)).ravel())
    assert np.allclose(FIT.predict(by=[]).draws(), rows.mean(axis=0))
    assert np.allclose(FIT.predict(COPIES, by=[]).draws(), rows.mean(axis=0))
    within_v = [rows[own.g == "v", 4 * copy : 4 * copy + 4].mean(axis=0) for copy, own in enumerate(COPIES)]
    assert np.allclose(FIT.predict(by="g").draws()[..., 4:8], np.concatenate(within_v))
    gaps = np.concatenate([(by_hand(copy, sex="M") - by_hand(copy, sex="F")).mean(axis=0) for copy in range(4)])
    assert np.allclose(FIT.effects("sex").draws(), gaps)
    taken = [FIT.categories.index(label) for label in WHOLE.y]
    likelihoods = rows[np.arange(500), :, :, taken]
    assert np.allclose(FIT.to_arviz().log_likelihood["outcome"], np.moveaxis(np.log(likelihoods), 0, 2))
    assert FIT.loo().elpd == pytest.approx(-np.log((1 / likelihoods).mean(axis=(1, 2))).sum(), abs=0.5)


def test_copies_that_lie_apart_are_never_crossed():
    """Each copy's intercept makes up for its own shift, so crossing draws and rows would be far too wide."""
    fit = polytomy.fit("y ~ x + age", [WHOLE.assign(x=WHOLE.x + shift) for shift in (-1, 0, 1) * 3], ordered=SCALE)
    single = polytomy.fit("y ~ x + age", WHOLE, ordered=SCALE)
    assert (widths(fit.predict(by=[])) < 1.5 * widths(single.predict(by=[]))).all()
    assert (fit.simulate(n=60) == "Poor").mean().std() < 1.5 * (single.simulate(n=60) == "Poor").mean().std()
    crossings = [own.crossover("age", ("Poor", "Great")) for own in (fit, single)]
    assert widths(crossings[0], 0.5) < 1.5 * widths(crossings[1], 0.5)


def test_a_joint_test_follows_li_raghunathan_and_rubin():
    singles = [named_draws(polytomy.fit(FORMULA, own)) for own in COPIES]
    draws = np.array([[values.ravel() for (_, term), values in own.items() if term == "x"] for own in singles])
    means, precision = draws.mean(axis=2), np.linalg.inv(np.mean([np.cov(own) for own in draws], axis=0))
    increase = 1.25 * np.trace(np.cov(means.T) @ precision) / 3
    (found,) = FIT.test("x").itertuples()
    assert found.statistic == pytest.approx(
        means.mean(axis=0) @ precision @ means.mean(axis=0) / (1 + increase), rel=0.12
    )
    expected = stats.f.sf(found.statistic / 3, 3, 4 + 5 * (1 + 7 / 9 / increase) ** 2)
    assert np.log(found.p) == pytest.approx(np.log(expected), rel=0.1)


def test_tabulating_averages_the_copies_and_pools_their_variances():
    survey = Survey("w", clusters="c")
    pooled = polytomy.tabulate(STACKED, "g", by="sex", survey=survey, imputations="imp")
    singles = pd.concat([polytomy.tabulate(own, "g", by="sex", survey=survey) for own in COPIES]).groupby(level=0)
    assert pooled[["count", "share", "n"]].to_numpy() == pytest.approx(
        singles[["count", "share", "n"]].mean().to_numpy()
    )
    ratios = (pooled["upper"] - pooled["lower"]) / (singles["upper"].mean() - singles["lower"].mean())
    assert ratios.between(1.005, 1.5).all()
    assert FIT.tabulate(by="g")["count"].tolist() == polytomy.tabulate(COPIES, "y", by="g")["count"].tolist()
    assert FIT.tabulate()["count"].sum() == 500


@pytest.mark.usefixtures("rough_pictures")
@brief()
def test_saving_caching_comparing_and_the_report(tmp_path):
    options = {"survey": Survey("w", clusters="c"), "imputations": "imp", "draws": 1}
    fit = polytomy.fit("y ~ x + g", STACKED, cache=tmp_path / "fit.nc", **options)
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert np.array_equal(loaded.predict(by="g").draws(), fit.predict(by="g").draws())
    fit.save(tmp_path / "bare.nc", data=False)
    assert polytomy.load(tmp_path / "bare.nc").test().equals(fit.test())
    changed = STACKED.assign(x=STACKED.x + (STACKED.imp == 4))
    assert str(polytomy.fit("y ~ x + g", changed, cache=tmp_path / "fit.nc", **options)) != str(fit)
    assert polytomy.compare({"x": FIT, "none": polytomy.fit("y ~ sex", WHOLE)})["model"][0] == "x"
    few = [own[:120] for own in COPIES[:2]]
    polytomy.fit("y ~ x + age + (1 | g)", few, ordered=SCALE, draws=1).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Not shown" not in page
    assert "median over 2 imputed copies" in page


def test_a_level_that_only_one_copy_has():
    fit = polytomy.fit("y ~ g", [WHOLE, WHOLE.assign(g=WHOLE.g.mask(WHOLE.index < 40, "a"))])
    assert len(fit.effects()) == 12
    with pytest.raises(PolytomyError, match="only some of the imputed copies"):
        fit.predict(by="g")


def second(**changes):
    return [COPIES[0], COPIES[1].assign(**changes)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([COPIES[0], COPIES[1][1:]], {}, "copy 1 has 500 rows, and copy 2 has 499"),
        (STACKED[:-1], {"imputations": "imp"}, "copy 4 has 499"),
        (second(y=WHOLE.y.mask(WHOLE.index == 7, "Other")), {}, "differ in their outcome 'y'.*row 7"),
        ([COPIES[0], COPIES[1][::-1]], {}, "same order"),
        (second(x=WHOLE.x.mask(WHOLE.index == 7)), {}, "where 'x' is missing"),
        (second(w=1.0), {"survey": Survey("w")}, "'w', which belongs to the design"),
        (COPIES, {"survey": Survey("w", subset="x > 0")}, "who is in the subset"),
        ([COPIES[0], COPIES[1].drop(columns="x")], {}, "Copy 2: There is no column 'x'"),
        (STACKED, {}, "Give imputations='imp'"),
        (STACKED[:600].rename(columns={"imp": "_mi_m"}), {}, "Give imputations='_mi_m'"),
        (COPIES[:1], {}, "only one copy"),
        ([], {}, "no copy"),
        (STACKED.assign(imp=1), {"imputations": "imp"}, "only one copy"),
        (STACKED.assign(imp=STACKED.imp.mask(STACKED.index == 3)), {"imputations": "imp"}, "which copy row 3"),
        (STACKED.assign(imp=range(2000)), {"imputations": "imp"}, "limit is 500"),
        (STACKED, {"imputations": "x"}, "cannot be in the formula"),
        (STACKED, {"imputations": 4}, "name of the column"),
        (COPIES, {"imputations": "imp"}, "needs none"),
        (
            pd.concat([WHOLE.assign(x=WHOLE.x.mask(GONE), imp=0), STACKED[np.tile(GONE, 4)]]),
            {"imputations": "imp"},
            "flong",
        ),
        (WHOLE[:9].to_dict("records"), {}, "data frame"),
    ],
)
def test_bad_copies(data, options, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit(FORMULA, data, **options)


def test_what_cannot_use_copies_says_so():
    import dask.dataframe as dd

    with pytest.raises(PolytomyError, match="search_trees cannot use imputed"):
        polytomy.search_trees("y ~ x", COPIES)
    with pytest.raises(PolytomyError, match="Imputation cannot be used with a Dask"):
        polytomy.fit("y ~ x", dd.from_pandas(STACKED, 2), imputations="imp")
    with pytest.raises(PolytomyError, match="all 4 imputed copies"):
        FIT.predict(COPIES[:3])
