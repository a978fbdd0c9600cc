"""A new process, from a CSV file to a printed table, beside a PyMC script whose caches are warm."""

import sys

from common import POLYTOMY, arguments, header, median_seconds, row, shell, timed

PYMC_SCRIPT = """
import sys, arviz as az, pandas as pd, pymc as pm, pytensor.tensor as pt
data = pd.read_csv(sys.argv[1])
x = data[["X1", "X2"]]
x = ((x - x.mean()) / x.std()).to_numpy()
with pm.Model():
    log_odds = pm.Normal("intercepts", 0, 20, shape=3) + pt.dot(x, pm.Normal("slopes", 0, 20, shape=(2, 3)))
    pm.Categorical("y", logit_p=pt.concatenate([pt.zeros((len(x), 1)), log_odds], axis=1), observed=data["Y"] - 1)
    trace = pm.sample(chains=4, cores=2, nuts_sampler="nutpie", progressbar=False, random_seed=1)
print(az.summary(trace))
"""

if __name__ == "__main__":
    path = arguments(__doc__, ())[0] / "kruschke/SoftmaxRegData1.csv"
    prior = ["--prior-intercept", 20, "--prior-slopes", 20, "--no-symmetric"]
    ours = median_seconds(lambda: shell(*POLYTOMY, "fit", path, "Y ~ X1 + X2", *prior), repeats=9)
    theirs = sorted([timed(lambda: shell(sys.executable, "-c", PYMC_SCRIPT, path))[0] for _ in range(4)][1:])[1]
    header("polytomy fit, s", "PyMC script, s", "ratio")
    row(f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")
