import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from helpers import learned, survey_frame

import polytomy
from polytomy import PolytomyError

DATA = survey_frame()


def raw_design(formula, data=DATA, **options):
    """The columns as the formula builds them, recovered from the sampled ones."""
    model, sample = learned(formula, data, **options)
    design = model.design
    sampled = design.rows(sample.table).widened(design.columns).dense
    return pd.DataFrame(sampled.T @ np.linalg.inv(design.fixed.to_raw), columns=design.fixed.names)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("g*x", ["Intercept", "g[v]", "g[w]", "x", "g[v]:x", "g[w]:x"]),
        ("0 + g + x", ["g[u]", "g[v]", "g[w]", "x"]),
        ("sex / x", ["Intercept", "sex[M]", "sex[F]:x", "sex[M]:x"]),
        ("sex + x + x:sex - 1", ["sex[F]", "sex[M]", "x", "x:sex[M]"]),
        ('C(g, base="w") + center( age )', ["Intercept", "g[u]", "g[v]", "center( age )"]),
        (". - g - sex", ["Intercept", "x", "age"]),
        ("(x + age):sex - age:sex", ["Intercept", "x:sex[F]", "x:sex[M]"]),
        ("poly(x, 2) + I(age > 50)", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]", "I(age > 50)"]),
        ("1", ["Intercept"]),
    ],
)
def test_term_names(right, names):
    assert list(raw_design(f"y ~ {right}").columns) == names


@pytest.mark.parametrize(
    "right",
    [
        "g * sex * x",
        "0 + g:sex",
        "g:sex",
        "g / age",
        "scale(age) + log(age)",
        "g * (age + I(age**2) + I(age**3 / 100))",
        "x + age + I(x * age)",
        "poly(age, 3)",
        "bs(age, df=6) * sex",
        "bs(x, knots=[-1, 0.5], degree=2)",
        "C(age) + x",
        "C(age) * x",
    ],
)
def test_columns_are_formulaics(right):
    ours, theirs = raw_design(f"y ~ {right}").to_numpy(), model_matrix(right, DATA).to_numpy(float)
    assert ours.shape == theirs.shape
    distances = abs(ours[:, :, None] - theirs[:, None]).max(axis=0) / abs(theirs).max(axis=0)
    assert distances.min(axis=0).max() < 1e-8


def test_a_natural_spline_is_full_rank_beside_the_intercept():
    ours = raw_design("y ~ cr(x, knots=[-1, 0, 1])").to_numpy()
    theirs = model_matrix("0 + cr(x, knots=[-1, 0, 1])", DATA).to_numpy()
    assert np.linalg.matrix_rank(ours) == np.linalg.matrix_rank(np.hstack([ours, theirs]), 1e-8) == 5


def test_transforms_learn_from_the_rows_as_counted():
    counted = DATA.assign(n=np.arange(len(DATA)) % 4 + 1)
    repeated = counted.loc[counted.index.repeat(counted["n"])]
    formula = "y ~ scale(x) + poly(age, 2) + bs(x, df=5) + cr(age, df=3)"
    expected = raw_design(formula, repeated).to_numpy()[~repeated.index.duplicated()]
    assert raw_design(formula, counted, counts="n").to_numpy() == pytest.approx(expected)


def test_awkward_names_and_label_comparisons():
    data = DATA.rename(columns={"x": "a.b", "age": "my age", "g": "class"})
    design = raw_design("y ~ a.b + sqrt(`my age`) + I(class == 'v') + I((a.b > 0) & (sex != 'F')) + I(a.b^2)", data)
    expected = [DATA.x, np.sqrt(DATA.age), DATA.g == "v", (DATA.x > 0) & (DATA.sex == "M"), DATA.x**2]
    assert design.to_numpy()[:, 1:] == pytest.approx(np.column_stack(expected), abs=1e-9)


def test_small_integers_do_not_overflow():
    data = pd.DataFrame({"y": ["a", "b", "a"], "age": np.array([89, 20, 50], np.int8)})
    assert raw_design("y ~ I(age**2)", data).iloc[0, 1] == pytest.approx(7921)


def test_many_levels_take_one_slot_a_row():
    model, sample = learned("y ~ C(age) + x", DATA)
    rows = model.design.rows(sample.table)
    assert (len(rows.dense), len(rows.slots)) == (2, 1)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ log(age - 18)", r"log\(age - 18\).*rows? \d+.*age is 18"),
        ("y ~ I(log(age - 18) > 1)", "undefined"),
        ("y ~ agee", "Did you mean 'age'"),
        ("y ~ log(g)", "'g', row 0.*is not a number"),
        ("y ~ I(g == 'z')", "no row has the label 'z'"),
        ("y ~ C(g, base='z')", "base='z'"),
        ("y ~ bs(x, df=1)", "df must be"),
        ("y ~ bs(x, knots=[99])", "strictly between"),
        ("y ~ poly(I(age > 50), 2)", "at least 3 different values"),
        ("y ~ poly(x, 2, raw=True)", "only 'degree'"),
        ("y ~ (1 + x | g) + (0 + z | g)", r"\|\|"),
        ("y ~ x * (1 | g)", "on its own"),
        ("y ~ x | g", "brackets"),
        ("y ~ g + (1 | g)", "both a predictor and a group"),
        ("y ~ x age", "operator is missing"),
        ("y ~ x +", "each side"),
        ("y ~ (x", "never closed"),
        ("y ~ 2 * x", r"I\(\.\.\.\)"),
        ("y ~ x + y", "also a predictor"),
        ("y + x ~ age", "one column"),
        ("y x", "'~'"),
        ("y ~ 0", "nothing to estimate"),
        (None, "must be text"),
    ],
)
def test_mistakes_name_their_cause(formula, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit(formula, DATA)


@pytest.mark.parametrize(
    "term",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w'))",
        "I(__import__('pathlib').Path({path!r}).touch())",
        "{{open({path!r}, 'w')}}",
        "C(g, base=open({path!r}, 'w'))",
        "I((x).sum())",
        "np.log(age)",
        "I([x for x in age])",
        "I((lambda: x)())",
        "I(x[0])",
    ],
)
def test_a_formula_runs_nothing(term, tmp_path):
    with pytest.raises(PolytomyError):
        polytomy.fit("y ~ " + term.format(path=str(tmp_path / "ran")), DATA)
    assert not (tmp_path / "ran").exists()


WIDE = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 40))).add_prefix("v").assign(y=["a", "b"] * 25)
IDS = pd.DataFrame(
    {"y": ["a", "b"] * 2500, "id": np.arange(5000), "a": np.arange(5000) % 97, "b": np.arange(5000) % 89}
)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ " + "*".join(WIDE.columns[:40]), WIDE, {}, "limit"),
        ("y ~ " + ":".join(f"C({name})" for name in WIDE.columns[:40]), WIDE, {}, "limit"),
        ("y ~ " + "x + " * 20_000 + "x", DATA, {}, "longer than the limit"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, DATA, {}, "nest"),
        ("y ~ I(" + "x + " * 5000 + "x)", DATA, {}, "nested|not a column"),
        ("y ~ I(x + 9**9**9**9)", DATA, {}, "infinite"),
        ("id ~ a", IDS, {}, "'id'.*An id"),
        ("x ~ age", DATA, {}, "'x'.*An id"),
        ("y ~ C(id)", IDS, {}, "'id'.*An id"),
        ("y ~ (1 | id)", IDS, {}, "'id'.*An id"),
        ("y ~ C(a) * C(b)", IDS, {}, "'a:b'.*limit"),
        ("a ~ C(b)", IDS, {}, "coefficients.*limit"),
        ("y ~ (1 | a:b)", pd.concat([IDS, IDS]), {"draws": 1_000_000}, "memory"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_limits_refuse_before_the_work(formula, data, options, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit(formula, data, **options)
