"""Choice models beside xlogit's point estimate, and as the people and the options grow in number."""

import pandas as pd
from common import ELECTRICITY, arguments, choice_tasks, header, in_new_process, mixed_logit, peak_gigabytes, row, timed

import polytomy.fit  # now, as the package loads lazily and no timing should include that

LONG = polytomy.Choices(task="case")


def point_estimate(folder):
    """xlogit has no correlations, so its model is the smaller."""
    from xlogit import MixedLogit

    data = pd.read_csv(folder / "choice/electricity_long.csv.gz")
    ours = timed(lambda: polytomy.fit(mixed_logit(ELECTRICITY), data, choices=LONG))[0]
    columns = {"alts": data["alt"], "ids": data["case"], "panels": data["id"]}
    options = {"randvars": dict.fromkeys(ELECTRICITY, "n"), "n_draws": 1500, "verbose": 0}
    theirs = timed(lambda: MixedLogit().fit(data[ELECTRICITY], data["chosen"], ELECTRICITY, **columns, **options))[0]
    header("electricity: polytomy, s", "xlogit with 1,500 draws, s")
    row(f"{ours:.1f}", f"{theirs:.1f}")


def fit_people(count):
    data = choice_tasks(count, 15, 15)
    seconds, fit = timed(lambda: polytomy.fit(mixed_logit(data.columns[:15]), data, choices=LONG))
    return f"{seconds:.0f}", fit.converged, f"{peak_gigabytes():.2f}"


def people(folder):
    header("people, with 15 tasks and 15 attributes", "fit, s", "converged", "peak GB")
    for count in (1000, 5000):
        row(f"{count:,}", *in_new_process("choices", f"fit_people({count})"))


def options(folder):
    header("options in each of 2,000 tasks, with 5 attributes", "fit, s", "shares, s")
    for count in (3, 30, 300):
        data = choice_tasks(2000, 1, 5, count, sd=0)
        seconds, fit = timed(lambda: polytomy.fit("chosen ~ 0 + . - id", data, choices=LONG))  # noqa: B023
        row(count, f"{seconds:.2f}", f"{timed(lambda: fit.predict(by=[]).table())[0]:.2f}")  # noqa: B023


if __name__ == "__main__":
    parts = {part.__name__: part for part in (point_estimate, people, options)}
    folder, names = arguments(__doc__, parts)
    for name in names:
        parts[name](folder)
