"""The options that every picture takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, require, suggestion


class Options(TypedDict, total=False):
    """
    Attributes:
        title, caption, xlabel, ylabel: Text in place of the picture's own. An empty one leaves it out.
        outcomes: The categories to draw.
        sort: Put the rows in order of this category, or with True of the first: the largest, or the best rank, on top.
        ax: The matplotlib Axes to draw on, or one for each panel.
    """

    title: str | None
    caption: str | None
    xlabel: str | None
    ylabel: str | None
    outcomes: Any
    sort: Any
    ax: Any


_TEXTS = ("title", "caption", "xlabel", "ylabel")


@dataclass(frozen=True)
class Look:
    title: str | None = None
    caption: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    outcomes: Sequence[str] | None = None
    sort: str | bool = False
    axes: Sequence[Any] = ()
    rising: bool = False  # the order in which to sort

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Look:
        for name in options.keys() - Options.__annotations__.keys():
            raise PolytomyError(f"This picture has no option {name!r}. {suggestion(name, Options.__annotations__)}")
        title, caption, xlabel, ylabel = (
            None if (own := options.get(name)) is None else str(own or "") for name in _TEXTS
        )
        outcomes, sort, ax = (options.get(name) for name in ("outcomes", "sort", "ax"))
        outcomes = None if outcomes is None else list(dict.fromkeys(map(label_text, arguments.as_list(outcomes))))
        if outcomes == []:
            raise PolytomyError("outcomes names no category, which leaves nothing to draw.")
        sort = bool(sort) if sort is None or isinstance(sort, bool) else label_text(sort)
        return cls(title, caption, xlabel, ylabel, outcomes, sort, _axes(ax))

    @property
    def single(self) -> bool:
        """Everything must go on the one Axes that the user gave."""
        return len(self.axes) == 1

    @property
    def several(self) -> bool:
        return len(self.axes) > 1

    def chosen(self, known: Iterable[str]) -> list[str]:
        """The categories to draw, in their own order."""
        known = list(dict.fromkeys(known))
        for label in self.outcomes or ():
            _check_known("outcomes", label, known)
        return [label for label in known if self.outcomes is None or label in self.outcomes]

    def arranged(self, table: pd.DataFrame) -> pd.DataFrame:
        """Only the chosen outcomes, and sorted if asked. The table has outcome and mean, and to be sorted, row."""
        if self.sort is not False:
            if "row" not in table:
                self.refuse_sort()
            label = self.chosen(table["outcome"])[0] if self.sort is True else str(self.sort)
            _check_known("sort", label, list(table["outcome"].unique()))
            sizes = table[table["outcome"] == label].groupby("row", sort=False)["mean"].first()
            places = sizes.rank(method="first", ascending=self.rising)
            table = table.sort_values("row", key=lambda rows: rows.map(places), kind="stable")
        return table if self.outcomes is None else table[table["outcome"].isin(self.chosen(table["outcome"]))]

    def refuse_sort(self) -> None:
        if self.sort is not False:
            raise PolytomyError("sort orders a picture's rows of intervals or bars, and this one has none.")


PLAIN = Look()


def _check_known(option: str, label: str, known: list[str]) -> None:
    if label not in known:
        hint = suggestion(label, known) if any(known) else "These estimates are not by outcome."
        raise PolytomyError(f"{option} names {label!r}, which has no row in this picture. {hint}")


def _axes(ax: Any) -> list[Any]:
    if ax is None:
        return []
    axes = list(np.ravel(ax)) if isinstance(ax, list | tuple | np.ndarray) else [ax]
    if not axes or not all(isinstance(own, require("matplotlib.axes", "plot", "Drawing").Axes) for own in axes):
        raise PolytomyError(f"ax takes one matplotlib Axes, or one for each panel, not {type(ax).__name__}.")
    return axes
