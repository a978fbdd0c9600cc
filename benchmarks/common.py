"""Simulated data, timers and table printing that the benchmarks share."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

VOTE_LABELS = {"pres20": {1: "Biden", 2: "Trump", 3: "Other"}, "sexnow1": {1: "Male", 2: "Female"}}
CCES_FORMULA = "party ~ male + (1|state) + (1|eth) + (1|age) + (1|educ)"
POLYTOMY = [sys.executable, "-m", "polytomy"]


def arguments(description, names):
    """The folder of outside data, and the chosen workloads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--data", type=Path, default=Path("data"), help="see docs/speed.md for its layout")
    options = parser.parse_args()
    return options.data, options.names or list(names)


def tall(rows, predictors=20, categories=5, seed=1):
    """Predictors correlated by one half, and an outcome `y` from a softmax."""
    rng = np.random.default_rng(seed)
    slopes, intercepts = rng.normal(0, 0.3, (predictors, categories)), rng.normal(0, 0.5, categories)
    features = rng.standard_normal((predictors, rows))
    features += rng.standard_normal(rows)
    features *= np.sqrt(0.5)
    outcome = (features.T @ slopes + intercepts + rng.gumbel(size=(rows, categories))).argmax(axis=1)
    return pd.DataFrame({f"x{index}": row for index, row in enumerate(features)} | {"y": outcome}, copy=False)


def tall_scale(rows, predictors=20, categories=7, seed=1):
    """The same predictors, and an outcome `y` from a cumulative logit."""
    data, rng = tall(rows, predictors, seed=seed).drop(columns="y"), np.random.default_rng([seed, 1])
    latent = data.to_numpy() @ rng.normal(0, 0.3, predictors) + rng.logistic(size=rows)
    return data.assign(y=np.searchsorted(np.linspace(-2.5, 2.5, categories - 1), latent))


def grouped(rows, levels, sd=0.7, seed=1, balanced=False, others=0):
    """Three categories, one number `x` and one factor `g`. A factor `h` of so many `others` crosses it."""
    rng = np.random.default_rng(seed)
    group, x = rng.integers(levels, size=rows), rng.standard_normal(rows)
    factors = {"g": np.arange(rows) % levels if balanced else group}
    log_odds = x[:, None] * rng.normal(0, 0.5, 3) + rng.normal(0, sd / np.sqrt(2), (levels, 3))[factors["g"]]
    if others:
        factors["h"] = rng.integers(others, size=rows)
        log_odds += rng.normal(0, sd / np.sqrt(2), (others, 3))[factors["h"]]
    return pd.DataFrame({"y": (log_odds + rng.gumbel(size=(rows, 3))).argmax(axis=1), "x": x} | factors)


def covered(table, truth):
    return ((table["lower"] < truth) & (truth < table["upper"])).to_numpy()


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def median_seconds(call, repeats=5):
    """After one untimed call, unless a call is slow enough for that not to matter."""
    first = timed(call)[0]
    return first if first > 3 else statistics.median(timed(call)[0] for _ in range(repeats))


def shell(*words):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, env=environment).stdout


def peak_gigabytes():
    """The most memory that this process has held (Linux)."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def in_new_process(module, call):
    """The result of `module.call`, so that its peak memory is its own."""
    code = f"import sys, json; sys.path.insert(0, {str(Path(__file__).parent)!r}); import {module}"
    return json.loads(shell(sys.executable, "-c", f"{code}; print(json.dumps({module}.{call}))").splitlines()[-1])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


ELECTRICITY = ["pf", "cl", "loc", "wk", "tod", "seas"]


def mixed_logit(attributes):
    terms = " + ".join(["0", *attributes])
    return f"chosen ~ {terms} + ({terms} | id)"


def choice_tasks(people, tasks, attributes, options=4, sd=0.5):
    """In long form. Each person's coefficients are correlated by 0.3."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(people, tasks, options, attributes))
    covariance = sd**2 * (0.7 * np.eye(attributes) + 0.3)
    tastes = rng.multivariate_normal(rng.normal(0, 0.5, attributes), covariance, people)
    utilities = np.einsum("ptoa,pa->pto", values, tastes) + rng.gumbel(size=values.shape[:3])
    person, task, _ = np.indices(utilities.shape).reshape(3, -1)
    chosen = (utilities == utilities.max(axis=2, keepdims=True)).ravel().astype(int)
    return (
        pd.DataFrame(values.reshape(-1, attributes))
        .add_prefix("x")
        .assign(id=person, case=person * tasks + task, chosen=chosen)
    )
