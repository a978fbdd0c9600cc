"""The answers that users hold."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers import combining
from polytomy.answers.answer import Answer
from polytomy.checks.findings import Checked
from polytomy.display import text
from polytomy.display.description import Facts
from polytomy.display.palette import Palette
from polytomy.display.progress import watched
from polytomy.errors import PolytomyError


class Check(Checked):
    """What `Fit.check` found: `findings` and `remarks` are sentences, and the rest are the figures behind them.

    Example:
        >>> fit.check().findings
    """

    def __repr__(self) -> str:
        return text.check_page(self).text()

    def _repr_html_(self) -> str:
        return text.check_page(self).html()


class Estimates:
    """Posterior draws of a table of quantities. Those of one fit combine with + - * /, row by matching row.

    Example:
        >>> shares = fit.predict(by="degree")
        >>> lead = shares["Democrat"] - shares["Republican"]
    """

    # Or Python and NumPy would take it for a sequence, as it has a length and can be indexed.
    __iter__ = __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __init__(self, answer: Answer, palette: Palette, facts: Facts) -> None:
        self._answer, self._palette, self._facts = answer, palette, facts

    @property
    def notes(self) -> list[str]:
        """Plain sentences: whom the averages cover, what was extrapolated, and any doubt about convergence.

        Example:
            >>> print(*lead.notes)
        """
        return list(self._answer.notes)

    @watched("Summarising")
    def table(self, level: float = 0.95, interval: str = "hdi") -> pd.DataFrame:
        """The key columns, then mean, sd, median, lower and upper. `interval` is "hdi" or "eti".

        Example:
            >>> lead.table(level=0.9, interval="eti")
        """
        return self._answer.table(level, interval)

    @watched("Summarising")
    def draws(self) -> np.ndarray:
        """An array (chain, draw, row of the table). Draws line up across all the answers of one fit.

        Example:
            >>> chains, draws, rows = lead.draws().shape
        """
        return self._answer.draws()

    @watched("Summarising")
    def mean(self) -> np.ndarray:
        """The posterior means in the table's order.

        Example:
            >>> lead.mean()
        """
        return self._answer.mean()

    @watched("Drawing")
    def plot(self, level: float = 0.95, ax: Any = None, stacked: bool = False, **options: Any) -> Any:
        """The natural picture of these estimates, as a matplotlib Figure. Probabilities can be `stacked` to 100%.

        It takes the options of every picture: `title`, `caption`, `xlabel`, `ylabel`, `outcomes` and `sort`.

        Example:
            >>> lead.plot(sort=True, title="The Democrats' lead")
        """
        from polytomy.display.plots import estimates
        from polytomy.display.plots.look import Look

        return estimates.plot(self._answer, self._palette, level, Look.of(options | {"ax": ax}), stacked)

    @property
    def title(self) -> str:
        """What the quantities are, as printed and drawn.

        Example:
            >>> lead.title
        """
        return self._answer.title

    def select(self, /, **keys: Any) -> Estimates:
        """The rows with these values. One value drops its key column, and a list keeps it.

        Example:
            >>> shares.select(degree="Graduate", outcome=["Democrat", "Other"])
        """
        return self._like(combining.select(self._answer, keys))

    @watched("Summarising")
    def sum(self, *keys: str | Sequence[str]) -> Estimates:
        """Add up the rows that differ only in these keys, or all the rows if none is named.

        Example:
            >>> shares.select(outcome=["Democrat", "Other"]).sum("outcome")
        """
        return self._like(combining.summed(self._answer, [own for key in keys for own in arguments.as_list(key)]))

    def contrast(self, key: str | None = None, pairs: bool = False, scale: str = "difference") -> Estimates:
        """Each value of a key less the first. `pairs` compares every two, and `scale="ratio"` divides.

        Example:
            >>> fit.effects("sex", by="degree").contrast("degree")
        """
        return self._like(combining.contrast(self._answer, key, bool(pairs), scale))

    @watched("Summarising")
    def rank(self, key: str | None = None) -> Estimates:
        """Each row's place among those that differ only in this key, draw by draw. 1 is the largest.

        Example:
            >>> lead.rank("degree")
        """
        return self._like(combining.rank(self._answer, key))

    @watched("Summarising")
    def probability(self, above: float | None = None, below: float | None = None) -> pd.DataFrame:
        """The keys, and the posterior `probability` that each quantity is above a number, below one, or between two.

        Example:
            >>> lead.probability(above=0)
        """
        return combining.probability(self._answer, above, below)

    def __getitem__(self, label: Any) -> Estimates:
        return self._like(combining.by_label(self._answer, label))

    def __add__(self, other: Operand) -> Estimates:
        return self._arithmetic("+", self, other)

    def __radd__(self, other: float) -> Estimates:
        return self._arithmetic("+", other, self)

    def __sub__(self, other: Operand) -> Estimates:
        return self._arithmetic("-", self, other)

    def __rsub__(self, other: float) -> Estimates:
        return self._arithmetic("-", other, self)

    def __mul__(self, other: Operand) -> Estimates:
        return self._arithmetic("*", self, other)

    def __rmul__(self, other: float) -> Estimates:
        return self._arithmetic("*", other, self)

    def __truediv__(self, other: Operand) -> Estimates:
        return self._arithmetic("/", self, other)

    def __rtruediv__(self, other: float) -> Estimates:
        return self._arithmetic("/", other, self)

    def __neg__(self) -> Estimates:
        return -1 * self

    def __gt__(self, other: object) -> NoReturn:
        raise PolytomyError("Estimates are uncertain, so > and < have no one answer. Use (a - b).probability(above=0).")

    __lt__ = __ge__ = __le__ = __gt__

    def _arithmetic(self, sign: str, *sides: object) -> Estimates:
        for own in sides:
            if not isinstance(own, Estimates | Real):
                raise PolytomyError(f"Estimates combine with a number or other estimates, not {type(own).__name__}.")
        left, right = (own._answer if isinstance(own, Estimates) else float(own) for own in sides)  # type: ignore[arg-type]
        return self._like(combining.arithmetic(sign, left, right))

    def _like(self, answer: Answer) -> Estimates:
        return Estimates(answer, self._palette, self._facts)

    def __len__(self) -> int:
        return len(self._answer)

    def __repr__(self) -> str:
        return text.answer_page(self._answer).text()

    def _repr_html_(self) -> str:
        return text.answer_page(self._answer).html()


Operand = Estimates | float
