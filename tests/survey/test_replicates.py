from functools import cache

import numpy as np
import pytest
from designs import DATA, DESIGN, JACKKNIFE, half_sampled, jackknifed, widths, with_replicates
from helpers import slow
from scipy import stats

import polytomy
from polytomy import PolytomyError, Survey
from polytomy.data.files.file import File

PAIRS = DATA.assign(c=DATA.c % 2)
UNEVEN = DATA.assign(c=DATA.index // 20 % (2 + DATA.s % 4))  # two to five clusters in a stratum
SAMPLES = {
    "triples": DATA,
    "one stratum": DATA.assign(c=DATA.s * 3 + DATA.c, s=0),
    "uneven": UNEVEN,
    "pairs": PAIRS,
    "light pairs": PAIRS.assign(w=PAIRS.w / 500),
}
BRR = Survey("w", replicates="r*", method="brr")


def paired_jackknife(data):
    return with_replicates(data, np.transpose([np.where(data.s == own, 2 * data.c, 1) for own in range(20)]))


def share_intervals(data, survey):
    return polytomy.tabulate(data, "y", by="g", survey=survey)[["lower", "upper"]].to_numpy()


@cache
def by_design(sample):
    fit = polytomy.fit("y ~ x + sex", SAMPLES[sample], survey=DESIGN)
    return widths(fit.coefficients()), widths(fit.predict(by="g")), share_intervals(SAMPLES[sample], DESIGN)


@pytest.mark.parametrize(
    ("sample", "data", "survey"),
    [
        ("one stratum", jackknifed(SAMPLES["one stratum"]), JACKKNIFE),
        ("uneven", jackknifed(UNEVEN), JACKKNIFE),
        slow("pairs", paired_jackknife(PAIRS), Survey("w", replicates="r*", method="JK2", degrees_of_freedom=20)),
        ("pairs", half_sampled(PAIRS), BRR),
        ("pairs", half_sampled(PAIRS, 0.3), Survey("w", replicates="r*", method="fay", rho=0.3)),
        ("pairs", half_sampled(PAIRS, 0.5), Survey("w", replicates="r*", method="sdr")),
        ("pairs", half_sampled(PAIRS), Survey("w", replicates="r*", method="bootstrap")),
        ("pairs", half_sampled(PAIRS, 0.9), Survey("w", replicates=[f"r{n}" for n in range(1, 33)], scale=100 / 32)),
        ("triples", jackknifed(DATA), Survey("w", replicates="R[0-9]+", scale=[2 / 3] * 60)),
        ("light pairs", half_sampled(PAIRS).assign(w=PAIRS.w / 500), BRR),
    ],
    ids=["jackknife", "stratified", "paired", "brr", "fay", "sdr", "bootstrap", "a scale", "scales", "rescaled"],
)
def test_replicates_give_the_variance_of_the_design_that_they_were_made_from(sample, data, survey):
    replicated, (coefficients, predictions, shares) = (
        polytomy.fit("y ~ x + sex", data, survey=survey),
        by_design(sample),
    )
    assert widths(replicated.coefficients()) == pytest.approx(coefficients, rel=0.01)
    assert widths(replicated.predict(by="g")) == pytest.approx(predictions, rel=0.08)
    assert share_intervals(data, survey) == pytest.approx(shares, abs=1e-5)
    assert not replicated.notes


def test_the_scores_give_what_refitting_each_replicate_would():
    data = half_sampled(PAIRS, 0.5)
    fit = polytomy.fit("y ~ x", data, survey=Survey("w", replicates="r*", method="fay", rho=0.5), draws=16_000)
    names = ["w", *(f"r{n}" for n in range(1, 33))]
    counted = data.assign(**{name: (1000 * data[name]).round() for name in names}, x=data.x.round(1))
    refits = np.array([polytomy.fit("y ~ x", counted, counts=name, draws=1).coefficients().mean() for name in names])
    errors = np.sqrt(((refits[1:] - refits[0]) ** 2).mean(axis=0) / 0.25)
    assert widths(fit.coefficients()) == pytest.approx(2 * stats.t.ppf(0.975, 20) * errors, rel=0.06)


def test_a_cell_that_half_samples_leave_empty_does_no_harm():
    is_rare = (PAIRS.g == "w") & (PAIRS.y == "b")
    data = half_sampled(PAIRS[~is_rare | (is_rare.cumsum() <= 3)])
    assert (data[(data.g == "w") & (data.y == "b")].filter(regex=r"r\d").sum() == 0).any()
    replicated, clustered = (polytomy.fit("y ~ g", data, survey=own) for own in (BRR, DESIGN))
    assert widths(replicated.coefficients()) == pytest.approx(widths(clustered.coefficients()), rel=0.01)


def test_a_subset_of_a_stratified_jackknife_keeps_its_scales():
    subset = "(c != 0) & (age > 30)"
    designs = Survey("w", subset=subset, replicates="r*", method="jackknife"), Survey("w", "s", "c", subset)
    replicated, clustered = (polytomy.fit("y ~ x", jackknifed(DATA), survey=own) for own in designs)
    deviations = [own.coefficients().table()["sd"].to_numpy() for own in (replicated, clustered)]
    assert deviations[0] == pytest.approx(deviations[1], rel=0.05)


def test_replicates_work_with_a_dot_the_checks_and_a_saved_file(tmp_path):
    data = half_sampled(PAIRS)
    options = {"data": data.drop(columns=["s", "c"]), "draws": 1000, "cache": tmp_path / "fit.nc"}
    fit = polytomy.fit("y ~ .", survey=BRR, **options)
    assert list(fit.test()["term"]) == ["x", "age", "g", "sex"]
    assert "32 replicate weights, 'r1' to 'r32' (brr); 20 degrees" in str(fit)
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert np.array_equal(loaded.effects().draws(), fit.effects().draws())
    assert loaded.test().equals(fit.test())
    assert not loaded.check().findings
    folds = loaded._fitted.sample.design.folds()
    assert (data.assign(fold=folds).groupby(["s", "c"])["fold"].nunique() == 1).all()
    other = Survey("w", replicates="r*", scale=4 / 32)
    assert str(polytomy.fit("y ~ .", survey=other, **options)) != str(fit)


def test_a_method_that_the_weights_belie_is_noted():
    assert "0.25 times the variance" in polytomy.fit("y ~ x", half_sampled(PAIRS, 0.5), survey=BRR).notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicates": "r*"}, "method=.*or scale="),
        ({"replicates": "r*", "method": "fay"}, "rho"),
        ({"replicates": "r*", "method": "brr", "rho": 0.5}, "rho"),
        ({"replicates": "r*", "method": "fay", "rho": 50}, "less than 1"),
        ({"replicates": "r*", "method": "taylor"}, "Choose from 'sdr'"),
        ({"replicates": "r*", "scale": -1}, "positive number"),
        ({"replicates": "r*", "scale": [1, 2]}, "2 values for 32"),
        ({"replicates": "r*", "scale": 1, "clusters": "c"}, "cannot be combined"),
        ({"replicates": "r*", "scale": 1, "weights": None}, "full-sample weights"),
        ({"replicates": "r1", "scale": 1}, "a pattern"),
        ({"replicates": "q*", "scale": 1}, "matches no column"),
        ({"replicates": "*", "scale": 1}, r"but also 'age'.*Write 'r\[0-9\]\*'"),
        ({"replicates": "r[1-32]", "scale": 1}, "only 3 of a series of 32"),
        ({"replicates": ["r1", "r99"], "scale": 1}, "no column 'r99'"),
        ({"method": "brr"}, "describes replicate weights"),
        ({"degrees_of_freedom": 0}, "whole number"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ x", half_sampled(PAIRS), survey=Survey(**{"weights": "w"} | arguments))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (half_sampled(PAIRS).assign(r7=lambda own: own.r7.mask(own.index == 5)), "'r7' is missing in row 5"),
        (half_sampled(PAIRS.assign(w=1.0)).assign(w=PAIRS.w), "multiplied by 'w'"),
        (half_sampled(PAIRS, 1), "all equal the weights"),
    ],
    ids=["missing", "factors", "no variation"],
)
def test_bad_replicates(data, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ x", data, survey=BRR)


@pytest.mark.parametrize("pattern", ["r*", "r[0-9]+"])
def test_a_pattern_keeps_replicates_out_of_a_dot_over_chosen_columns(pattern, tmp_path):
    data = half_sampled(PAIRS)
    data.to_csv(tmp_path / "rows.csv", index=False)
    chosen = File.of(tmp_path / "rows.csv", ["y", "x", "w", *(f"r{n}" for n in range(1, 33))])
    fit = polytomy.fit("y ~ .", chosen, survey=Survey("w", replicates=pattern, method="brr"))
    assert list(fit.test()["term"]) == ["x"]
