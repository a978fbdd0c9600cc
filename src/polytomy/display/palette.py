"""Each category's colour, marker and dashes, shared by all the pictures of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, require, suggestion
from polytomy.model.tree import Tree

# Six of Okabe and Ito's colours, then six darker ones, mostly from Paul Tol's muted scheme.
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#222222", "#117733", "#8c8c8c"),
)
# Each runs from dark to light, so that a scale's order shows in grey print and to every kind of colour vision.
_RAMPS = (
    ("#440154", "#3b528b", "#21918c", "#4fbf69", "#c4cc28"),
    ("#67000d", "#b5261c", "#e8602c", "#f9a65a", "#f7cf9a"),
    ("#08306b", "#2171b5", "#6baed6", "#b3d3ea"),
)
_OFF_THE_SCALE = ("#9a9a9a", "#d55e00", "#cc79a7", "#882255", "#e69f00", "#222222")
_MARKERS = "os^DvP<X>p*hd"  # thirteen against twelve colours, so that no pair recurs before the 157th category
DASHES = ("-", "--", ":", "-.")
NEUTRAL = "#555555"


def _along(ramp: Sequence[str], count: int) -> list[str]:
    channels = np.array([list(bytes.fromhex(color[1:])) for color in ramp]).T
    places = np.linspace(0, len(ramp) - 1, count)
    mixed = np.array([np.interp(places, np.arange(len(ramp)), own) for own in channels]).T
    return [f"#{bytes(own).hex()}" for own in mixed.round().astype(np.uint8)]


@dataclass(frozen=True)
class Style:
    color: str = NEUTRAL
    marker: str = "o"
    dashes: str = "-"


class Palette:
    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = tuple(categories)
        self.colors = {label: _COLORS[index % len(_COLORS)] for index, label in enumerate(self.categories)}

    @classmethod
    def of(cls, tree: Tree) -> Palette:
        """The categories of an ordered scale get a ramp, and any others colours that are not on it."""
        palette, ramped = cls(tree.categories), dict[int, str]()
        ramps = cycle(_RAMPS)
        for fork in tree.scales:
            if fork.categories[0] not in ramped:  # a scale within a scale is part of its ramp
                ramped |= dict(zip(fork.categories, _along(next(ramps), len(fork.categories))))
        if ramped:
            others = cycle(_OFF_THE_SCALE)
            palette.colors = {label: ramped.get(index) or next(others) for index, label in enumerate(tree.categories)}
        return palette

    def with_new(self, labels: Sequence[str]) -> Palette:
        """Itself, unless a question added options."""
        wider = Palette(list(dict.fromkeys([*self.categories, *labels])))
        wider.colors |= self.colors
        return self if wider.categories == self.categories else wider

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
