"""Data that ships with the package."""

from importlib.resources import as_file, files

import pandas as pd

from polytomy.data.loading import read
from polytomy.datasets.simulated import census, conjoint, poll

__all__ = ["anes96", "census", "conjoint", "poll"]

_PARTIES = (
    "Strong Democrat",
    "Weak Democrat",
    "Leans Democrat",
    "Independent",
    "Leans Republican",
    "Weak Republican",
    "Strong Republican",
)


def anes96() -> pd.DataFrame:
    """944 respondents to the 1996 American National Election Study (public domain; statsmodels' extract).

    Columns:
        party: Party identification, in seven categories.
        vote: Expected vote, Clinton or Dole.
        age: In years.
        education: From 1 (eight grades or fewer) to 7 (doctorate).
        income: Household income, from band 1 (under $3,000) to band 24 ($105,000 or more).
        conservatism: Self-placement from 1 (extremely liberal) to 7 (extremely conservative).
        clinton_placement, dole_placement: Where the respondent puts each candidate on that scale.
        news: Times a week that the respondent watches television news.
        population: Of the respondent's census place, in thousands.

    Example:
        >>> polytomy.fit("vote ~ conservatism", polytomy.datasets.anes96())
    """
    with as_file(files(__name__) / "anes96.csv") as path:
        return read(path, labels={"party": dict(enumerate(_PARTIES)), "vote": {0: "Clinton", 1: "Dole"}})
