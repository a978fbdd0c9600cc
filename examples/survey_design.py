"""Marital status in the 2022 General Social Survey, with and without its weights, strata and clusters.

The data is a CSV file of the 2022 respondents with the columns marital, age, sex, degree, wtssps, vstrat
and vpsu. NORC collected it, and the GitHub repository kjhealy/socviz has a copy.
"""

import numpy as np
import pandas as pd
from common import Example, choose, show

import polytomy

FORMULA = "marital ~ cr(age, df=4) + sex + degree"


def simulate(strata: int = 40, each: int = 30) -> pd.DataFrame:
    """Two clusters in each stratum. Married people are sampled less often, so they weigh more."""
    rng, rows = np.random.default_rng(0), 2 * strata * each
    cluster, age = np.arange(rows) // each, rng.integers(18, 90, rows)
    single = -0.06 * (age - 40) + rng.normal(0, 0.5, 2 * strata)[cluster]
    marital = choose(rng, {"Married": 0, "Divorced": -0.8 + 0.01 * (age - 40), "Never Married": single})
    return pd.DataFrame(
        {
            "marital": marital,
            "age": age,
            "sex": rng.choice(["Female", "Male"], rows),
            "degree": rng.choice(["Bachelor's", "High School"], rows),
            "wtssps": rng.lognormal(0, 0.5, rows) * np.where(marital == "Married", 1.5, 1),
            "vstrat": cluster // 2,
            "vpsu": cluster % 2 + 1,
        }
    )


def main() -> None:
    example = Example(__doc__, "survey", data="the CSV file")
    data = example.paths[0] if example.paths else simulate()
    design = polytomy.Survey(weights="wtssps", strata="vstrat", clusters="vpsu")
    fits = {
        "ignored": polytomy.fit(FORMULA, data, reference="Married"),
        "design": polytomy.fit(FORMULA, data, reference="Married", survey=design),
    }
    show("The design-based fit", fits["design"])
    shares = {name: fit.predict(by=[]).table().set_index("outcome")[["mean", "sd"]] for name, fit in fits.items()}
    show("Population shares, with the design ignored and with it", pd.concat(shares, axis=1))
    effects = fits["design"].effects({"age": (30, 60), "sex": None})
    show("Effects, averaged with the weights", effects)
    example.save("curves", fits["design"].plot.curves("age"))
    example.save("effects", effects.plot())


if __name__ == "__main__":
    main()
