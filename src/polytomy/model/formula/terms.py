"""A formula, once it has been read."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

from polytomy.model.formula.expressions import Factor

Term = tuple[Factor, ...]  # the empty term is the intercept


def term_name(term: Term) -> str:
    """As the coefficient table spells it."""
    return ":".join(factor.text for factor in term)


@dataclass(frozen=True)
class GroupTerm:
    terms: tuple[Term, ...]  # what varies
    columns: tuple[str, ...]  # over the combinations of these
    correlated: bool = False  # its columns have a covariance. Otherwise they are independent, with an sd for each term


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: str
    terms: tuple[Term, ...]
    groups: tuple[GroupTerm, ...] = ()
    each: tuple[Term, ...] = ()  # those of the terms that have a slope for each cut of a scale, or each option
    awaits_columns: bool = False  # it has a `.` that stands for nothing yet
    named: tuple[str, ...] = ()  # every column that the text spells out, even if it is then subtracted
    count_columns: tuple[str, ...] = ()  # of cbind(), one for each category; `outcome` then names no column

    @property
    def outcome_column(self) -> str:
        """The outcome's, or the first of its columns."""
        return self.count_columns[0] if self.count_columns else self.outcome

    def terms_using(self, name: str) -> list[Term]:
        return [term for term in self.terms if any(name in factor.variables for factor in term)]

    def has_in_term(self, name: str) -> bool:
        """Whether a term uses this variable, other than to group by."""
        return any(name in factor.variables for factor in self.factors)

    def is_additive(self, changing: Set[str], given: Set[str]) -> bool:
        """Whether every term that uses a changing variable uses only the given ones."""
        uses = [(term, ()) for term in self.terms] + [(term, own.columns) for own in self.groups for term in own.terms]
        names = ({*columns, *(name for factor in term for name in factor.variables)} for term, columns in uses)
        return all(own <= given for own in names if own & changing)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        terms = [*self.terms, *(term for group in self.groups for term in group.terms)]
        return tuple(dict.fromkeys(factor for term in terms for factor in term))

    @cached_property
    def grouping(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group.columns))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(name for factor in self.factors for name in factor.variables), *self.grouping]))

    @cached_property
    def numeric(self) -> frozenset[str]:
        return frozenset(name for factor in self.factors for name in factor.numeric_variables)

    @cached_property
    def categorical(self) -> frozenset[str]:
        """Columns that the formula uses as categories and in no other way."""
        coded = {factor.bare for factor in self.factors if factor.coding == "C" and factor.bare}
        plain = {name for f in self.factors if not (f.coding == "C" and f.bare) for name in f.variables}
        return frozenset({*coded, *self.grouping} - plain)
