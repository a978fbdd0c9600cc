"""A made-up poll, its census and a conjoint study, so that every example in the manual runs."""

from itertools import product

import numpy as np
import pandas as pd

_STATES = {
    "Northeast": ["MA", "NY", "PA", "VT"],
    "Midwest": ["IL", "MI", "OH", "WI"],
    "South": ["FL", "GA", "NC", "TX"],
    "West": ["AZ", "CA", "CO", "WY"],
}
_DEGREES, _SEXES = ["High school", "Some college", "Graduate"], ["Female", "Male"]
_VOTES, _HEALTH = ["Democrat", "Republican", "Other", "Didn't vote"], ["Poor", "Fair", "Good", "Excellent"]
_OPINIONS = ["Disagree", "Neutral", "Agree", "Don't know"]
_RESPONDENTS, _STRATA = 3000, 30


def census() -> pd.DataFrame:
    """The made-up population of `poll`: how many people (`n`) have each state, sex, degree and age.

    Example:
        >>> polytomy.fit("vote ~ sex + degree", poll).predict(polytomy.datasets.census(), by="region", weights="n")
    """
    regions = {state: region for region, states in _STATES.items() for state in states}
    cells = pd.DataFrame(
        product(regions, _SEXES, _DEGREES, range(20, 90, 5)), columns=["state", "sex", "degree", "age"]
    )
    rng = np.random.default_rng(0)
    sizes, schooling = (dict(zip(regions, own)) for own in rng.normal(0, [[0.7], [0.3]], (2, len(regions))))
    level = cells["degree"].map(_DEGREES.index)
    logs = cells["state"].map(sizes) + level * (cells["state"].map(schooling) - 0.2) - ((cells["age"] - 40) / 40) ** 2
    cells.insert(1, "region", cells["state"].map(regions))
    return cells.assign(degree=pd.Categorical(cells["degree"], _DEGREES), n=(50_000 * np.exp(logs)).round().astype(int))


def poll() -> pd.DataFrame:
    """A simulated survey of 3,000 people. It describes nobody real.

    Columns:
        vote: Democrat, Republican, Other or Didn't vote.
        health: Poor, Fair, Good or Excellent, as an ordered categorical.
        opinion: Disagree, Neutral, Agree or Don't know.
        age, sex, degree, state, region: As in `census`, but with ages in single years.
        income: In thousands. A tenth are missing.
        weight, stratum, psu: The design. Graduates were sampled more often.

    Example:
        >>> poll = polytomy.datasets.poll()
    """
    rng, cells, count = np.random.default_rng(1), census(), _RESPONDENTS
    chance = 1.5 ** cells["degree"].cat.codes.to_numpy()
    drawn = rng.choice(len(cells), count, p=cells["n"] * chance / (cells["n"] @ chance))
    people = cells.iloc[drawn].drop(columns="n").reset_index(drop=True)
    people["age"] += rng.integers(-2, 3, count)
    age, level, male = (people["age"] - 50) / 20, people["degree"].cat.codes - 1, people["sex"] == "Male"
    cluster, state = rng.integers(2 * _STRATA, size=count), pd.factorize(people["state"], sort=True)[0]
    income = np.exp(3.9 + 0.25 * level + rng.normal(0, 0.5, count)).round()
    lean = rng.normal(0, 0.45, state.max() + 1)[state] + rng.normal(0, 0.15, 2 * _STRATA)[cluster]
    right = -0.2 + 0.35 * age - 0.35 * level + male * (0.4 - 0.3 * level) + lean
    votes = np.column_stack([0 * age, right, -1.8 - 0.3 * age, -0.7 - 0.5 * age - 0.5 * level])
    health = np.searchsorted(
        [-2.2, -0.8, 1], 0.4 * level - 0.6 * age + 0.5 * np.log(income / 50) + rng.logistic(size=count)
    )
    opinion = np.searchsorted([-0.7, 0.5], 0.5 * age - 0.3 * male + rng.logistic(size=count))
    answers = {
        "vote": pd.Categorical.from_codes((votes + rng.gumbel(size=votes.shape)).argmax(axis=1), _VOTES),
        "health": pd.Categorical.from_codes(health, _HEALTH, ordered=True),
        "opinion": pd.Categorical.from_codes(
            np.where(rng.logistic(size=count) - 0.6 * level > 2, 3, opinion), _OPINIONS
        ),
    }
    design = {
        "weight": (rng.lognormal(0, 0.3, count) / chance[drawn]).round(3),
        "stratum": cluster // 2,
        "psu": cluster % 2,
    }
    people = pd.DataFrame(answers).join(people[["age", "sex", "degree", "state", "region"]])
    return people.assign(income=income.mask(rng.random(count) < 0.1), **design)


def conjoint() -> pd.DataFrame:
    """A made-up conjoint study: 150 people each choose 8 times among 3 pairs of headphones. A row is one option.

    Columns:
        person, task: Together they name a task.
        chosen: 1 for the option that was chosen, and otherwise 0.
        price, battery, cancelling, brand: In dollars; in hours; 1 with noise cancelling; one of three makers.
        student: Whether the person is one. Students mind the price more.

    Example:
        >>> rows = polytomy.datasets.conjoint()
    """
    rng, shape = np.random.default_rng(2), (150, 8, 3)
    person, task, _ = np.indices(shape)
    price, battery = rng.choice([50, 100, 150, 200], shape), rng.choice([10, 20, 30], shape)
    cancelling, brand = rng.integers(2, size=shape), rng.integers(3, size=shape)
    is_student = (rng.random(shape[0]) < 0.3)[person]
    # Those who value noise cancelling most also mind the price least.
    tastes = rng.multivariate_normal([-0.015, 1.0], [[0.008**2, 0.004], [0.004, 1.0]], shape[0])[person]
    utility = (tastes[..., 0] - 0.008 * is_student) * price + tastes[..., 1] * cancelling
    utility += 0.04 * battery + np.array([0, 0.5, -0.3])[brand] + rng.gumbel(size=shape)
    columns = {
        "person": person + 1,
        "task": task + 1,
        "chosen": (utility == utility.max(axis=2, keepdims=True)).astype(int),
        "price": price,
        "battery": battery,
        "cancelling": cancelling,
        "brand": np.array(["Alto", "Brio", "Coda"])[brand],
        "student": np.where(is_student, "Yes", "No"),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
