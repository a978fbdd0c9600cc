"""Each category's colour, marker and dashes, shared by all the pictures of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, require, suggestion

# Six of Okabe and Ito's colours, then six darker ones, mostly from Paul Tol's muted scheme.
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#222222", "#117733", "#8c8c8c"),
)
_MARKERS = "os^DvP<X>p*hd"  # thirteen against twelve colours, so that no pair recurs before the 157th category
DASHES = ("-", "--", ":", "-.")
NEUTRAL = "#555555"


@dataclass(frozen=True)
class Style:
    color: str = NEUTRAL
    marker: str = "o"
    dashes: str = "-"


class Palette:
    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = tuple(categories)
        self.colors = {label: _COLORS[index % len(_COLORS)] for index, label in enumerate(self.categories)}

    def style(self, label: str, place: int = 0) -> Style:
        """A branch of several categories has no colour of its own: its place picks its marker."""
        if label not in self.colors:
            return Style(marker=_MARKERS[place % len(_MARKERS)])
        index = self.categories.index(label)
        return Style(self.colors[label], _MARKERS[index % len(_MARKERS)], DASHES[index // 7 % len(DASHES)])

    def update(self, colors: object) -> None:
        """Change the colours of the categories named. After a mistake none has changed."""
        if not isinstance(colors, Mapping):
            raise PolytomyError(f"colors takes a dict such as {{{self.categories[0]!r}: 'navy'}}, not {colors!r}.")
        convert, changes = require("matplotlib.colors", "plot", "Setting colours"), {}
        for key, color in colors.items():
            if (label := label_text(key)) not in self.colors:
                raise PolytomyError(
                    f"colors names {label!r}, which is not a category. {suggestion(label, self.categories)}"
                )
            if not convert.is_color_like(color):
                raise PolytomyError(f"{color!r}, given for {label!r}, is not a colour, such as 'navy' or '#0072b2'.")
            changes[label] = convert.to_hex(color)
        self.colors |= changes
