"""Fonts for characters that the chosen one lacks, such as Chinese in matplotlib's default."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from polytomy.errors import listing

# It comes with matplotlib and has a box for every character. Unless it is asked for, each box costs a warning.
_PLACEHOLDERS = "Last Resort High-Efficiency"

_gathered: ContextVar[set[str] | None] = ContextVar("gathered", default=None)


def supply_glyphs(texts: Sequence[Any]) -> None:
    """Give each matplotlib Text the installed fonts that its characters need."""
    wanting = [(text, lacking) for text in texts if (lacking := _lacking(text))]
    if not wanting:
        return
    families, absent = _covering(frozenset().union(*(lacking for _, lacking in wanting)))
    for text, _ in wanting:
        text.set_fontfamily([*text.get_fontfamily(), *families])
        text.set_fontweight("normal")  # many such fonts have no bold, of which matplotlib would complain
    with one_note() as gathered:
        gathered.update(absent)


@contextmanager
def one_note() -> Iterator[set[str]]:
    """Gathers the characters that no font has, over all the block's pictures, and warns once."""
    if (outer := _gathered.get()) is not None:
        yield outer
        return
    absent: set[str] = set()
    token = _gathered.set(absent)
    try:
        yield absent
    finally:
        _gathered.reset(token)
    if absent:
        warnings.warn(
            f"No installed font has {listing(sorted(absent), 3)}, so pictures show boxes in their place. "
            "Install one that does, such as Noto Sans for that script.",
            stacklevel=1,
        )


def _lacking(text: Any) -> set[str]:
    from matplotlib import font_manager

    if text.get_text().isascii() or text.get_usetex():
        return set()
    lacking = set(text.get_text()) - {"\n"}
    for family in text.get_fontfamily():
        properties = text.get_fontproperties().copy()
        properties.set_family(family)
        lacking -= _held(font_manager.findfont(properties), frozenset(lacking))
    return lacking


@cache
def _covering(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """The fewest families that have these characters, found greedily, and the characters that none has."""
    offers = {family: _held(path, characters) for family, path in _installed().items()}
    families: list[str] = []
    while characters:
        # Among equals, a sans-serif font suits the rest of the picture.
        best = max(offers, key=lambda family: (len(offers[family] & characters), "Sans" in family))
        if not offers[best] & characters:
            return [*families, _PLACEHOLDERS], characters
        families.append(best)
        characters -= offers[best]
    return families, characters


def _installed() -> dict[str, Any]:
    """Each family's most ordinary face."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    # matplotlib lists the fonts once, on its first run, and so misses any that were installed since.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):  # unreadable, or made of bitmaps
            manager.addfont(path)
    faces: dict[str, Any] = {}
    for font in sorted(manager.ttflist, key=lambda font: (font.style != "normal", font.weight != 400, font.name)):
        if not font.name.replace(" ", "").lstrip(".").startswith("LastResort"):  # macOS has one too
            faces.setdefault(font.name, font.fname)
    return faces


def _held(path: Any, characters: frozenset[str]) -> frozenset[str]:
    from matplotlib import font_manager

    try:
        font = font_manager.get_font(path)
    except OSError, RuntimeError:  # removed since matplotlib listed it
        return frozenset()
    return frozenset(character for character in characters if font.get_char_index(ord(character)))
