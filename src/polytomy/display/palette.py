"""Each category's colour, shared by all the pictures of a fit."""

from collections.abc import Sequence


class Palette:
    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = tuple(categories)
