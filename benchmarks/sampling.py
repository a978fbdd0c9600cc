"""Effective draws per second of the whole `fit()` call, beside PyMC with nutpie on the same posterior."""

import numpy as np
import pandas as pd
import peer
from common import (
    CCES_FORMULA,
    ELECTRICITY,
    VOTE_LABELS,
    arguments,
    grouped,
    header,
    mixed_logit,
    row,
    tall,
    tall_scale,
    timed,
)
from sklearn import datasets
from threadpoolctl import threadpool_limits

import polytomy.fit  # now, as the package loads lazily and no timing should include that
from polytomy import Prior

KRUSCHKE, DOWNEY = Prior(20, 20, symmetric=False), Prior(1, 1, standardize=False, symmetric=False)
UNSCALED = Prior(2.5, 2.5, 1, standardize=False)
BOTH = ("diag", "low_rank")
SHORT = {"chains": 2, "draws": 500}  # where the full run would take the peer most of an hour


def plain(data, outcome, prior, adaptations=BOTH, **peer_options):
    model = peer.softmax(data.drop(columns=outcome).to_numpy(float), data[outcome], prior)
    return f"`{outcome}` ~ .", data, {"prior": prior}, model, {"adaptations": adaptations, **peer_options}


def bundled(load):
    bunch = load()
    return pd.DataFrame(bunch.data).add_prefix("x").assign(y=bunch.target)


def vote(folder):
    data = polytomy.read(folder / "gss/gss2022_resampled.csv", labels=VOTE_LABELS)[
        ["pres20", "age", "sexnow1"]
    ].dropna()
    data["pres20"] = data["pres20"].cat.reorder_categories(["Other", "Biden", "Trump"])
    features = np.column_stack([data["age"] - data["age"].mean(), data["sexnow1"] == "Female"])
    model = peer.softmax(features, data["pres20"].cat.codes, DOWNEY)
    return "pres20 ~ center(age) + sexnow1", data, {"prior": DOWNEY}, model, {"adaptations": BOTH, "repeats": 3}


def cces(folder):
    data = pd.read_csv(folder / "survey/cces5000.csv")
    model = peer.multilevel(data, "party", "male", ["state", "eth", "age", "educ"], UNSCALED.slopes)
    return CCES_FORMULA, data, {"prior": UNSCALED}, model, {"adaptations": BOTH}


def panel(folder):
    data = grouped(10_000, 1000, sd=0.5, balanced=True)
    model = peer.multilevel(data, "y", "x", ["g"], UNSCALED.slopes)
    return (
        "y ~ x + (1 | g)",
        data,
        {"prior": UNSCALED},
        model,
        {"adaptations": ("diag",)},
    )  # low rank is a tenth as fast


def scale(data, outcome, order, group=None, **peer_options):
    """The peer gets indicator columns, on which symmetric=False states our prior too."""
    predictors = pd.get_dummies(data.drop(columns=[outcome, *filter(None, [group])]), drop_first=True, dtype=float)
    codes = pd.Categorical(data[outcome], order).codes
    model = peer.ordered(predictors.to_numpy(), codes, Prior(), group and data[group])
    formula = f"{outcome} ~ {' + '.join(data.columns.drop([outcome, *filter(None, [group])]))}"
    options = {"ordered": order, "prior": Prior(symmetric=False)}
    return formula + f" + (1 | {group})" * bool(group), data, options, model, {"adaptations": BOTH, **peer_options}


def wvs(folder):
    return scale(
        pd.read_csv(folder / "ordered/wvs.csv"), "poverty", ["Too Little", "About Right", "Too Much"], repeats=3
    )


def soup(folder):
    data = pd.read_csv(folder / "ordered/soup.csv", usecols=["SURENESS", "PROD", "RESP"])
    return scale(data, "SURENESS", range(1, 7), "RESP", repeats=3)


def swissmetro(folder):
    data, options = pd.read_csv(folder / "choice/swissmetro_wide.csv.gz"), ["car", "sm", "train"]
    time, cost, offered = (data[[f"{stem}.{own}" for own in options]].to_numpy() for stem in ("time", "cost", "av"))
    model = peer.choice(
        np.stack([time, cost], axis=2), data["choice"].map(options.index).to_numpy(), offered == 1, Prior()
    )
    asked = {"choices": polytomy.Choices(available="av")}
    return "choice ~ time + cost", data, asked, model, {"adaptations": BOTH, "repeats": 3}


def electricity(folder, centred=False):
    data = pd.read_csv(folder / "choice/electricity_long.csv.gz")
    attributes, chosen = data[ELECTRICITY].to_numpy(float).reshape(-1, 4, 6), data["chosen"].to_numpy().reshape(-1, 4)
    person, prior = pd.factorize(data["id"])[0][::4], Prior(20, 20)
    model = peer.choice(attributes, chosen.argmax(axis=1), chosen >= 0, prior, False, person, centred)
    asked = {"choices": polytomy.Choices(task="case", option="alt"), "prior": prior}
    return mixed_logit(ELECTRICITY), data, asked, model, {"adaptations": ("diag",)}


WORKLOADS = {
    "kruschke": lambda folder: plain(pd.read_csv(folder / "kruschke/SoftmaxRegData1.csv"), "Y", KRUSCHKE, repeats=3),
    "vote": vote,
    "iris": lambda folder: plain(bundled(datasets.load_iris), "y", KRUSCHKE, repeats=3),
    "tall": lambda folder: plain(tall(20_000), "y", Prior()),
    "cces": cces,
    "wvs": wvs,
    "soup": soup,
    "panel": panel,
    "cancer": lambda folder: plain(bundled(datasets.load_breast_cancer), "y", Prior(slopes="learn"), repeats=3),
    "tall_scale": lambda folder: scale(tall_scale(20_000), "y", range(7)),
    "swissmetro": swissmetro,
    "electricity": electricity,
    "electricity_centred": lambda folder: electricity(folder, centred=True),
    "digits": lambda folder: plain(bundled(datasets.load_digits), "y", Prior(), ("diag",)),
    "letter": lambda folder: plain(pd.read_csv(folder / "large/letter.csv"), "lettr", Prior(), **SHORT),
}


def ours(formula, data, asked):
    """Medians over up to seven seeds."""
    runs = []
    while len(runs) < 7 and sum(seconds for _, seconds in runs) < 8:
        seconds, fit = timed(lambda: polytomy.fit(formula, data, seed=len(runs), **asked))
        assert fit.converged
        runs.append((peer.least_ess(fit.coefficients().draws()) / seconds, seconds))
    return np.median(runs, axis=0)


if __name__ == "__main__":
    folder, names = arguments(__doc__, WORKLOADS)
    header("workload", "polytomy, s", "polytomy, ESS/s", "nutpie, ESS/s (seconds)", "ratio to the better")
    for name in names:
        formula, data, asked, model, options = WORKLOADS[name](folder)
        rate, seconds = ours(formula, data, asked)
        with threadpool_limits(1):  # the peer's chains already fill the cores
            theirs = peer.rates(*model, **options)
        listed = ", ".join(f"{kind} {own:,.1f} ({spent:.1f})" for kind, (own, spent) in theirs.items())
        row(name, f"{seconds:.3f}", f"{rate:,.0f}", listed, f"{rate / max(own for own, _ in theirs.values()):.1f}x")
