"""Simulated choice tasks, and their probabilities worked out by hand."""

import numpy as np
import pandas as pd

import polytomy

LONG = polytomy.Choices(task="case", option="alt")
WIDE = polytomy.Choices(available="av")
OPTIONS = ["air", "bus", "car", "rail"]


def long_frame(tasks=300, options=OPTIONS, offered=0.8, people=30, seed=0):
    """The attributes `cost`, `time` and `seat`, the task's `income`, and its `person`, `w` and `n`."""
    rng, size = np.random.default_rng(seed), len(options)
    case, option = np.indices((tasks, size)).reshape(2, -1)
    data = pd.DataFrame({"case": case + 1, "alt": np.array(options)[option], "person": case % people})
    data["cost"], data["time"] = rng.uniform(1, 9, len(data)), rng.gamma(4, 0.5, len(data))
    data["seat"] = rng.choice(["hard", "soft", "bed"], len(data))
    for name, values in {"income": rng.normal(50, 10, tasks), "w": rng.lognormal(0, 0.5, tasks)}.items():
        data[name] = values[case]
    data["n"] = rng.integers(1, 4, tasks)[case]
    data = data[(rng.random(len(data)) < offered) | (option == case % size)].copy()
    utility = -0.3 * data.cost - 0.5 * data.time + 0.5 * (data.seat == "bed") + rng.gumbel(size=len(data))
    utility += (data.alt == options[0]) * (data.income - 50) / 20
    return data.assign(chosen=1 * (utility == utility.groupby(data.case).transform("max"))).reset_index(drop=True)


def widened(long, separator="."):
    """An option that is not on offer has empty attributes."""
    wide = long.assign(av=1).pivot(index="case", columns="alt", values=["cost", "time", "seat", "av"]).infer_objects()
    wide["av"] = wide["av"].fillna(0)
    wide.columns = [separator.join(pair) for pair in wide.columns]
    return wide.join(long[long.chosen == 1].set_index("case")[["alt", "income", "person"]]).rename(
        columns={"alt": "mode"}
    )


def probabilities_by_hand(fit, data, terms):
    """(draws, rows), from the coefficient table and each term's values on the rows."""
    estimates, utilities = fit.coefficients(), 0.0
    table = estimates.table()
    for outcome, term, draws in zip(table["outcome"], table["term"], estimates.draws().reshape(-1, len(table)).T):
        if term.startswith(("sd(", "cor(")):
            continue
        values = 1.0 if outcome == "an option" else 1.0 * (data.alt == outcome).to_numpy()
        if term.startswith("person["):
            person, _, term = term.removeprefix("person[").partition("]")
            values, term = values * (data.person == int(person)).to_numpy(), term[1:] or "Intercept"
        utilities = utilities + draws[:, None] * values * np.asarray(terms[term], float)
    odds, task = np.exp(utilities - utilities.max(axis=1, keepdims=True)), pd.factorize(data.case)[0]
    return odds / (odds @ (task[:, None] == np.arange(task.max() + 1)))[:, task]
