"""Random tables, formulas and trees give a converged fit whose probabilities sum to one, or a justified refusal."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import slow

import polytomy
from polytomy.model.formula.parser import parse_formula

TERMS = [
    *("x", "k", "g", "h", "flag", "x:g", "g*h", "g/x", "x*k", "C(k)", "center(x)", "scale(k)", "log(k)", "sqrt(k)"),
    *("poly(x, 2)", "bs(x, df=4)", "cr(k, df=2)", "I(x**2)", "I(x > 0)", "I(x / k)", "0", ".", "same"),
    *("(1 | h)", "(1 + x || g)", "(1 | g:h)", "(0 + k | flag)"),
]
# Each group term's grouping columns, and the terms that would give the same levels fixed intercepts.
GROUPS = {
    "(1 | h)": (["h"], {"h", "g*h"}),
    "(1 + x || g)": (["g"], {"g", "g*h", "g/x"}),
    "(1 | g:h)": (["g", "h"], set()),
    "(0 + k | flag)": (["flag"], set()),
}
TOKENS = [
    *TERMS,
    *"+-*:/()|~`'.,^=1 ",
    "||",
    "**",
    "y",
    "each(",
    "I(",
    "C(",
    "bs(",
    "df=",
    "1e999",
    "é",
    "\0",
    "\n",
    "[",
    "{",
]


def random_tree(rng, labels):
    if len(labels) == 1:
        return labels[0]
    cuts = np.sort(rng.choice(np.arange(1, len(labels)), rng.integers(1, len(labels)), replace=False))
    return [random_tree(rng, part.tolist()) for part in np.split(np.array(labels), cuts)]


def random_case(rng):
    rows = int(rng.choice([2, 5, 12, 40, 150]))
    data = pd.DataFrame(
        {
            "y": rng.choice(list("abcde")[: rng.integers(2, 6)], rows),
            "x": rng.standard_t(3, rows) * 10.0 ** rng.integers(-6, 7) + rng.choice([0, 0, 2000]),
            "k": rng.integers(rng.integers(2), 6, rows),
            "g": rng.choice(["u", "v", "w"], rows, p=[0.7, 0.25, 0.05]),
            "h": pd.Categorical(rng.integers(4, size=rows), range(5)),
            "flag": rng.random(rows) < 0.3,
            "same": 3.3,
            "n": rng.integers(0, 5, rows),
        }
    )
    for name in rng.choice(["y", "x", "g"], 2):
        data[name] = data[name].mask(rng.random(rows) < rng.choice([0, 0.1]))
    labels = rng.permutation(data.y.dropna().unique().tolist()).tolist()
    options = {
        "tree": random_tree(rng, labels) if labels and rng.random() < 0.5 else None,
        "prior": polytomy.Prior(slopes=[5, 1, "learn"][rng.choice(3, p=[0.6, 0.3, 0.1])], symmetric=rng.random() < 0.7),
    }
    options |= [{}, {}, {"counts": "n"}, {"survey": polytomy.Survey("n")}][rng.integers(4)]
    return rng.choice(TERMS, rng.integers(1, 4)).tolist(), data, options


def columns_of(terms, data, options):
    """The predictors and grouping columns that the terms use."""
    named = {word for term in terms for word in re.findall(r"\w+", term)} & set(data)
    design = {"n"} if "counts" in options or "survey" in options else set()
    return named | (set(data) - {"y"} - design if "." in terms else set())


def usable_rows(terms, data, options):
    rows = data.dropna(subset=["y", *columns_of(terms, data, options)])
    return rows[rows.n > 0] if "counts" in options or "survey" in options else rows


def fit_refusals(terms, data, options):
    """Patterns for the messages of the faults that must stop this fit, and of those that may."""
    rows, columns, tree = usable_rows(terms, data, options), columns_of(terms, data, options), options["tree"]
    groups = [term for term in terms if "|" in term]
    fixed = set(terms) - {"0", *groups}
    has_empty_cell = len(rows[["g", "y"]].drop_duplicates()) < rows.g.nunique() * rows.y.nunique()
    survey, learns = "survey" in options, options["prior"].slopes == "learn"
    must = {
        "is not a tree": isinstance(tree, str),
        "no usable rows": rows.empty,
        # A tree keeps the categories that it names.
        "has the one category": tree is None and rows.y.nunique() == 1,
        "leaves nothing to estimate": set(terms) == {"0"},
        "'g' holds only .* blank": "g" in columns and data.g.isna().any() and rows.g.nunique() == 1,
        r"'log\(k\)' is undefined": "log(k)" in terms and (rows.k == 0).any(),
        r"'I\(x / k\)' is undefined": "I(x / k)" in terms and (rows.k == 0).any(),
        "says nothing about sampling error": survey and len(rows) == 1,
    }
    for term, name in {"poly(x, 2)": "x", "bs(x, df=4)": "x", "cr(k, df=2)": "k"}.items():
        must[re.escape(f"'{term}' needs at least 3 different values")] = term in terms and rows[name].nunique() < 3
    for term, (names, rivals) in GROUPS.items():
        label = ":".join(names)
        must[f"'{label}' is both a predictor and a group term"] = term in terms and bool(rivals & fixed)
    # These two turn on how the design's columns are coded, so only what they need is worked out here.
    is_far = abs(rows.x.mean()) > 100 * rows.x.std()
    may = {
        "multiplies 'g' by a number far from zero": bool({"x:g", "g/x"} & fixed) and is_far and has_empty_cell,
        r'slopes="learn"\) cannot be used with a survey': survey and learns and bool(fixed),
    }
    return [[pattern for pattern, holds in faults.items() if holds] for faults in (must, may)]


def effects_refusals(terms, data, options):
    """The same for `effects`, which needs a number, or labels with two levels."""
    rows = usable_rows(terms, data, options)
    # Grouping columns are varied only in a model with no predictor.
    grouping = {name for term in terms if term in GROUPS for name in GROUPS[term][0]}
    predictors = columns_of([term.split("|")[0] for term in terms if term != "."], data, options)
    if "." in terms:
        predictors |= columns_of(["."], data, options) - grouping
    labels = {"g", "h", "flag", "k"} if "C(k)" in terms else {"g", "h", "flag"}
    is_stuck = all(name in labels and rows[name].nunique() == 1 for name in predictors or grouping)
    return ["no predictor left to vary"] if is_stuck else [], []


def attempt(call, must, may):
    """The call's result, or None if it was refused for a fault that the case has."""
    try:
        result = call()
    except polytomy.PolytomyError as error:
        assert any(re.search(pattern, str(error)) for pattern in must + may), f"Refused without cause: {error}"
        return None
    assert not must, f"Not refused: {must}"
    return result


def check_case(seed):
    """Whether it fitted."""
    terms, data, options = case = random_case(np.random.default_rng(seed))
    formula = "y ~ " + " + ".join(terms)
    print(f"Case {seed}: {formula}, {len(data)} rows, {options}")  # shown on failure
    fit = attempt(lambda: polytomy.fit(formula, data, draws=1000, **options), *fit_refusals(*case))
    if fit is None:
        return False
    assert fit.converged
    assert np.isfinite(fit.coefficients().table().select_dtypes("number")).all().all()
    assert fit.predict().mean().reshape(-1, len(fit.categories)).sum(axis=1) == pytest.approx(1)
    effects = attempt(fit.effects, *effects_refusals(*case))
    if effects is not None:
        changes = effects.mean().reshape(-1, len(fit.categories))
        # Rounding goes with the size of the draws, which may be far larger than their mean.
        rounding = 1e-5 * effects.table()["sd"].to_numpy().reshape(changes.shape).max(axis=1) + 1e-9
        assert np.all(abs(changes.sum(axis=1)) <= 1e-4 * abs(changes).max(axis=1) + rounding)
    return True


@pytest.mark.parametrize(("count", "too_few"), [(35, 15), slow(70, 31)])
def test_random_models(count, too_few):
    """About 72% of cases have no fault. Of 70, that is 50, and 31 is five standard errors fewer. CI runs half."""
    assert sum(check_case(seed) for seed in range(count)) > too_few


def with_options(rng, tree, terms):
    """The tree with some nodes ordered, and some without a term."""
    if not isinstance(tree, list):
        return tree
    without = [term for term in terms if term not in ("0", ".") and rng.random() < 0.2]
    return polytomy.Node([with_options(rng, own, terms) for own in tree], rng.random() < 0.7, without)


@pytest.mark.parametrize("seed", [*range(4), *map(slow, range(4, 40))])
def test_random_scales(seed):
    """Whatever fits as a softmax fits with scales, each() and without, and gives probabilities on any rows."""
    rng = np.random.default_rng([seed, 1])
    while True:
        terms, data, options = case = random_case(rng)
        if "0" not in terms and isinstance(options["tree"], list) and not any(fit_refusals(*case)):
            break
    written = [f"each({term})" if "|" not in term and rng.random() < 0.3 else term for term in terms]
    options["tree"] = with_options(rng, options["tree"], terms)
    fit = polytomy.fit("y ~ " + " + ".join(written), data, draws=1000, **options)
    assert fit.converged
    rows = usable_rows(*case)
    answers = [fit.predict(rows)]
    if "x" in columns_of(*case):
        far = rows.x.mean() + np.array([-20, 20]) * np.ptp(rows.x)
        answers.append(fit.predict(rows[:3], at={"x": far}))
    for answer in answers:
        draws = answer.draws()
        assert draws.min() >= 0
        assert abs(draws.reshape(-1, len(fit.categories)).sum(axis=1) - 1).max() < 1e-9


def test_random_text_parses_or_is_refused():
    rng, parsed = np.random.default_rng(0), 0
    for _ in range(4000):
        try:
            parsed += bool(parse_formula("y ~ " + "".join(rng.choice(TOKENS, rng.integers(1, 7))), ["x"]))
        except polytomy.PolytomyError:
            continue
    assert 100 < parsed < 3900
