"""Limits set well above real use. Each is checked before the allocation that it guards."""

from polytomy import machine
from polytomy.errors import PolytomyError

FORMULA_LENGTH = 50_000
FORMULA_NESTING = 20
TREE_DEPTH = 100
CATEGORIES = 250
OPTIONS = 1_000
CORRELATED = 40  # columns of one group term
DESIGN_COLUMNS = 2_000
COEFFICIENTS = 8_000  # in one node, outside its largest grouping factor
COEFFICIENTS_WITH_SCALES = 2_000  # the same, when scales are learned and each step refactorises them
COEFFICIENTS_WITH_SURVEY = 4_000  # over the whole tree, groups included
DRAWS = 1_000_000
MEMORY_SHARE = 0.75
_SURELY_FITS = 1e7  # bytes; asking the system would be a good part of a small fit's time

ID_HINT = "An id or a measurement used as a category is the usual cause."


def check_levels(name: str, levels: int, observations: float, most: int, role: str) -> None:
    """Refuse too many levels, or nearly one for every observation."""
    if levels > most or (levels > 25 and levels > 0.75 * observations):
        limit = f"the limit is {most:,}" if levels > most else "that is nearly one each"
        raise PolytomyError(
            f"{name!r}, {role}, has {levels:,} different values in {observations:,.0f} observations; {limit}. "
            f"{ID_HINT} Leave it out, use it as a number or merge its values."
        )


def check_memory(needed: float, purpose: str, remedy: str) -> None:
    if needed > _SURELY_FITS and needed > (most := MEMORY_SHARE * machine.memory()):
        raise PolytomyError(
            f"{purpose} would need about {needed / 1e9:,.1f} GB of memory, past the limit of "
            f"{most / 1e9:,.1f} GB on this machine. {remedy}"
        )
