"""Tall data, many group levels, Dask and a GPU. Each fit whose memory is reported has a process of its own."""

import numpy as np
import pandas as pd
from common import (
    CCES_FORMULA,
    arguments,
    grouped,
    header,
    in_new_process,
    median_seconds,
    peak_gigabytes,
    row,
    tall,
    timed,
)

import polytomy.fit  # now, as the package loads lazily and no timing should include that

MILLION = 1_000_000


def fit_tall(rows, effects):
    data = tall(rows)
    seconds, fit = timed(lambda: polytomy.fit("y ~ .", data))
    return seconds, fit.converged, f"{timed(fit.effects)[0]:.1f}" if effects else "", peak_gigabytes()


def largest_gap(first, second):
    """Between two fits' posterior means, in Monte Carlo errors."""
    one, other = first.coefficients().table(), second.coefficients().table()
    return f"{(abs(one['mean'] - other['mean']) / np.hypot(one['mcse'], other['mcse'])).max():.1f}"


def million(folder):
    import statsmodels.api as sm

    data = tall(MILLION)
    model = sm.MNLogit(data["y"].to_numpy(), sm.add_constant(data.drop(columns="y").to_numpy()))
    theirs = timed(lambda: model.fit(disp=0))[0]
    header("20 predictors, K = 5", "fit, s", "converged", "effects, s", "peak GB, data included", "MNLogit.fit, s")
    for rows in (MILLION, 10 * MILLION):
        seconds, converged, effects, memory = in_new_process("scale", f"fit_tall({rows}, {rows == MILLION})")
        row(
            f"{rows:,} rows", f"{seconds:.1f}", converged, effects, f"{memory:.2f}", f"{theirs:.1f}" * (rows == MILLION)
        )


def point_estimate(folder):
    """The whole posterior and its averages, beside L-BFGS at scikit-learn's defaults on an array that is ready."""
    from sklearn.linear_model import LogisticRegression

    data, rng = tall(MILLION), np.random.default_rng(0)
    is_kept = rng.random(MILLION) < 0.003 / (data["y"] == 4).mean()
    tables = {
        "20 predictors, K = 5": data,
        "one category of 0.3%": data.assign(y=data["y"].where((data["y"] != 4) | is_kept, 0)),
        "an indicator on 30 rows": data.assign(rare=1.0 * data.index.isin(data.index[data["y"] != 1][:30])),
    }
    header("1,000,000 rows", "polytomy, s", "scikit-learn, s", "ratio")
    for label, own in tables.items():
        features = own.drop(columns="y").to_numpy()
        theirs = median_seconds(lambda: LogisticRegression().fit(features, own["y"]), 3)  # noqa: B023
        ours = median_seconds(lambda: polytomy.fit("y ~ .", own), 3)  # noqa: B023
        row(label, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")
        if own is data:
            fit, at = polytomy.fit("y ~ .", data), {"x0": np.linspace(-2, 2, 8)}
            ours = median_seconds(lambda: (fit.effects().table(), fit.predict(at=at).table()), 3)  # noqa: B023
            row("all effects, and `at` 8 values", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


def rare(folder):
    """Given the other coefficients, which a million rows pin down, the rare one's posterior is a small integral."""
    data = tall(MILLION)
    chosen = data.index[data["y"] != 1][:25]
    data["rare"] = data.index.isin(chosen).astype(float)
    seconds, fit = timed(lambda: polytomy.fit("y ~ .", data))
    table = fit.coefficients().table()
    common = table[table["term"] != "rare"]["mean"].to_numpy().reshape(4, -1)
    offsets = np.column_stack([np.ones(25), data.loc[chosen].drop(columns=["y", "rare"])]) @ common.T
    effects = np.random.default_rng(0).normal(0, 5 / np.sqrt(2), (4_000_000, 5))  # importance draws from the prior
    effects, weights = effects[:, 1:] - effects[:, :1], 0.0
    for offset, outcome in zip(offsets, data["y"][chosen]):
        weights += (effects + offset)[:, outcome - 1] * (outcome > 0) - np.log1p(np.exp(effects + offset).sum(axis=1))
    weights = np.exp(weights - weights.max())
    mean = np.average(effects[:, 0], weights=weights)
    sd = np.sqrt(np.average((effects[:, 0] - mean) ** 2, weights=weights))
    found = table[table["term"] == "rare"].iloc[0]
    header("with a 25-row indicator that never picks 1: fit, s", "converged", "mean (mcse), sd", "by integration")
    ours = f"{found['mean']:.2f} ({found['mcse']:.2f}), {found['sd']:.2f}"
    row(f"{seconds:.1f}", fit.converged, ours, f"{mean:.2f}, {sd:.2f}")


def fit_levels(rows, levels, others):
    data = grouped(rows, levels, sd=0.5, others=others)
    seconds, fit = timed(lambda: polytomy.fit("y ~ x + (1 | g)" + " + (1 | h)" * bool(others), data))
    return f"{seconds:.1f}", fit.converged, f"{peak_gigabytes():.2f}"


def levels(folder):
    header("group terms, K = 3", "fit, s", "converged", "peak GB")
    sizes = [(10 * count, count, 0) for count in (1000, 3000, 10_000, 20_000)]
    for rows, count, others in (*sizes, (100_000, 750, 0), (15_000, 500, 300)):
        label = f"{rows:,} rows, {count:,} levels" + f" crossed with {others}" * bool(others)
        row(label, *in_new_process("scale", f"fit_levels({rows}, {count}, {others})"))


def learned_slopes(folder):
    data = pd.read_csv(folder / "large/dna.csv.gz").sample(800, random_state=0)
    header("800 rows of dna, slopes", "fit, s", "converged")
    for slopes in (5, "learn"):
        seconds, fit = timed(lambda: polytomy.fit("Class ~ .", data, prior=polytomy.Prior(slopes=slopes)))  # noqa: B023
        row(slopes, f"{seconds:.1f}", fit.converged)


def poststratify(folder):
    census, prior = pd.read_csv(folder / "survey/acs_poststrat.csv"), polytomy.Prior(2.5, 2.5, standardize=False)
    header("CCES rows", "fit, s", "fit and post-stratify to 50 states, s")
    for name in ("cces5000.csv", "cces2018_party.csv.gz"):
        data = pd.read_csv(folder / "survey" / name)

        def fit(data=data):
            return polytomy.fit(CCES_FORMULA, data, prior=prior)

        both = median_seconds(lambda: fit().predict(census, by="state", weights="n").table(), 3)
        row(f"{len(data):,}", f"{median_seconds(fit, 3):.2f}", f"{both:.2f}")


def on_dask(path):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, SchedulerPlugin

    class GraphCounter(SchedulerPlugin):
        count = 0

        def update_graph(self, *arguments, **options):
            self.count += 1

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        polytomy.fit("y ~ .", dd.from_pandas(tall(1000), npartitions=2))  # the workers import the package
        before, graphs = peak_gigabytes(), GraphCounter()
        cluster.scheduler.add_plugin(graphs)
        seconds, fit = timed(lambda: polytomy.fit("y ~ .", dd.read_parquet(path)))
        growth = peak_gigabytes() - before
    fit.save(f"{path}/fit.nc")
    return seconds, growth, graphs.count


def dask(folder):
    import tempfile

    data = tall(MILLION)
    local_seconds, local = timed(lambda: polytomy.fit("y ~ .", data))
    with tempfile.TemporaryDirectory() as path:
        for part in range(4):
            data[part::4].to_parquet(f"{path}/{part}.parquet", index=False)
        seconds, growth, trips = in_new_process("scale", f"on_dask({path!r})")
        gap = largest_gap(local, polytomy.load(f"{path}/fit.nc"))
    header("1,000,000 rows: local, s", "2 workers, s", "trips", "client's growth, GB", "largest gap, in MC errors")
    row(f"{local_seconds:.1f}", f"{seconds:.1f}", trips, f"{growth:.3f}", gap)


def gpu(folder):
    data = tall(MILLION)
    try:
        polytomy.fit("y ~ .", data[:200_000], device="cuda")  # compiles CuPy's kernels
    except polytomy.PolytomyError as error:
        print(f"\nNo GPU figure: {error}")
        return
    (there, on_gpu), (here, on_cpu) = (timed(lambda: polytomy.fit("y ~ .", data, device=d)) for d in ("cuda", "cpu"))  # noqa: B023
    header("1,000,000 rows: GPU, s", "CPU, s", "largest of 84 gaps, in MC errors")
    row(f"{there:.1f}", f"{here:.1f}", largest_gap(on_gpu, on_cpu))


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (million, point_estimate, rare, levels, learned_slopes, poststratify, dask, gpu)
    }
    folder, names = arguments(__doc__, parts)
    for name in names:
        parts[name](folder)
