"""A formula's text to its terms. All reliance on formulaic is here: it does the algebra, on stand-in names."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.formula.expressions import Factor, parse_factor
from polytomy.model.formula.terms import Formula, GroupTerm, Term
from polytomy.spellings import WEIGHTS_ADVICE

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_TOKEN = re.compile(rf"{_QUOTED}|[\w.]+|\*\*|\|\||\S")
_WEIGHTED = re.compile(r"\[\s*[pfai]w\w*\s*=|\|\s*weights\s*\(")  # as Stata and brms write them
_EXAMPLE = "Write it like 'vote ~ age + gender'."


@dataclass(frozen=True)
class _Token:
    text: str
    start: int
    end: int


class _BoundedOperators(DefaultOperatorResolver):
    """Forty factors joined by `*` would expand to a million million terms."""

    @property
    def operators(self) -> list[Any]:
        operators = super().operators
        for operator in operators:
            if operator.symbol in ("*", ":", "/"):
                operator.to_terms = _bounded(operator.to_terms)  # type: ignore[method-assign]
        return operators


def _bounded(expand: Callable[..., Any]) -> Callable[..., Any]:
    def checked(left: Any, right: Any, **options: Any) -> Any:
        if len(left) * len(right) > 2 * limits.DESIGN_COLUMNS:
            raise PolytomyError(
                f"The formula expands to more than {limits.DESIGN_COLUMNS:,} terms, which is the limit. "
                "Use fewer interactions."
            )
        return expand(left, right, **options)

    return checked


_ALGEBRA = DefaultFormulaParser(operator_resolver=_BoundedOperators())


def parse_formula(text: str, dot: Sequence[str] | None = None) -> Formula:
    """`dot` lists the columns for which `.` may stand, once they are known."""
    if not isinstance(text, str):
        raise PolytomyError(f"The formula must be text, not {type(text).__name__}. {_EXAMPLE}")
    if len(text) > limits.FORMULA_LENGTH:
        raise PolytomyError(f"The formula is longer than the limit of {limits.FORMULA_LENGTH:,} characters. Try '.'.")
    if _WEIGHTED.search(re.sub(_QUOTED, "", text)):
        raise PolytomyError(f"Weights do not go in the formula. {WEIGHTS_ADVICE}")
    return _FormulaParser(text, dot).formula()


class _FormulaParser:
    def __init__(self, text: str, dot: Sequence[str] | None) -> None:
        self.text, self.dot, self.knows_columns = text, dot or (), dot is not None
        self.tokens = [_Token(match[0], *match.span()) for match in _TOKEN.finditer(text)]
        self.closers = self._match_brackets()
        self.factors: dict[Factor, str] = {}
        self.groups: list[GroupTerm] = []

    def formula(self) -> Formula:
        tildes = [index for index, token in enumerate(self.tokens) if token.text == "~"]
        if len(tildes) != 1 or tildes[0] in (0, len(self.tokens) - 1):
            raise PolytomyError(f"The formula {self.text!r} needs an outcome, one '~' and predictors. {_EXAMPLE}")
        left = list(self._items(0, tildes[0]))
        counted = self._count_columns(*left[0]) if len(left) == 1 else ()
        if counted:
            outcome: str | None = f"{', '.join(counted[:-1])} or {counted[-1]}" if len(counted) < 5 else "each category"
        else:
            outcome = self._factor(*left[0]).bare if len(left) == 1 and self._is_factor(*left[0]) else None
        if outcome is None:
            raise self._error("The outcome must be one column; put a name with spaces in backticks.", 0, tildes[0])
        fixed = self._without_groups(tildes[0] + 1, len(self.tokens))
        grouping = {name for group in self.groups for name in group.columns}
        self.dot = [name for name in self.dot if name not in (outcome, *counted) and name not in grouping]
        terms = self._expand(fixed, is_outermost=True)
        by_cut = {frozenset(term) for item in fixed if self._is_each(*item) for term in self._each(*item)}
        each = tuple(term for term in terms if term and frozenset(term) in by_cut)
        named = tuple(dict.fromkeys(name for factor in self.factors for name in factor.variables))
        awaits_columns = not self.knows_columns and any(token.text == "." for token in self.tokens)
        formula = Formula(self.text, outcome, terms, self._merged_groups(), each, awaits_columns, named, counted)
        for name in {outcome, *counted} & set(formula.variables):
            raise PolytomyError(f"The outcome {name!r} is also a predictor. Remove it from the right of '~'.")
        return formula

    def _count_columns(self, first: int, stop: int) -> tuple[str, ...]:
        if self.tokens[first].text != "cbind" or stop == first + 1:
            return ()
        inside = [token.text for token in self.tokens[first + 2 : stop - 1]]
        names = [text.strip("`") for text in inside[::2] if re.fullmatch(r"`.+`|[\w.]+", text, re.DOTALL)]
        if len(set(names)) < 2 or 2 * len(set(names)) - 1 != len(inside) or set(inside[1::2]) != {","}:
            message = "cbind() takes two or more different columns of counts, as in cbind(Yes, No). Compute any first."
            raise self._error(message, first, stop)
        if len(names) > limits.CATEGORIES:
            raise self._error(
                f"cbind() has more columns than the limit of {limits.CATEGORIES} categories.", first, stop
            )
        return tuple(names)

    def _error(self, message: str, first: int, stop: int) -> PolytomyError:
        start, end = self.tokens[first].start, self.tokens[stop - 1].end
        offset = max(start - 60, 0)
        line = "".join(char if char.isprintable() else " " for char in self.text[offset : min(end, start + 80) + 30])
        return PolytomyError(f"{message}\n    {line}\n    {' ' * (start - offset)}{'^' * min(end - start, 80)}")

    def _match_brackets(self) -> dict[int, int]:
        closers, opened = {}, []
        for index, token in enumerate(self.tokens):
            if token.text == "(":
                opened.append(index)
                if len(opened) > limits.FORMULA_NESTING:
                    raise self._error(f"Brackets nest past the limit of {limits.FORMULA_NESTING}.", index, index + 1)
            elif token.text == ")":
                if not opened:
                    raise self._error("This bracket in the formula was never opened.", index, index + 1)
                closers[opened.pop()] = index
        if opened:
            raise self._error("This bracket in the formula is never closed.", opened[0], opened[0] + 1)
        return closers

    def _items(self, first: int, stop: int) -> Iterator[tuple[int, int]]:
        """Spans of tokens at this depth; brackets, with the function's name before them, are one span."""
        while first < stop:
            call = re.match(r"[^\W\d]", self.tokens[first].text) is not None and first + 1 in self.closers
            end = self.closers.get(first + call, first) + 1
            yield first, end
            first = end

    def _is_factor(self, first: int, stop: int) -> bool:
        return re.match(r"`.+`|[\w.]*[^\W\d]", self.tokens[first].text, re.DOTALL) is not None

    def _is_each(self, first: int, stop: int) -> bool:
        return self.tokens[first].text == "each" and stop > first + 1

    def _bars(self, start: int, end: int) -> list[int]:
        inner = self._items(start + 1, end - 1) if self.tokens[start].text == "(" else ()
        return [index for index, _ in inner if self.tokens[index].text in ("|", "||")]

    def _stands_alone(self, start: int, end: int) -> bool:
        """Whether these tokens are added to the rest, and take part in no interaction."""
        is_last = end == len(self.tokens) or self.tokens[end].text in ("+", "-")
        return self.tokens[start - 1].text in ("+", "~") and is_last

    def _each(self, start: int, end: int) -> tuple[Term, ...]:
        return self._expand(list(self._items(start + 2, end - 1)))

    def _check_each(self, start: int, end: int) -> None:
        inside = list(self._items(start + 2, end - 1))
        if any(self._bars(*item) or self.tokens[item[0]].text in ("|", "||") for item in inside):
            raise self._error("each() cannot hold a group term: a group has one effect along a scale.", start, end)
        if not inside or not self._stands_alone(start, end):
            raise self._error(
                "Add each() on its own, around whole terms: each(a) + b + a:b, or each(a * b).", start, end
            )

    def _factor(self, first: int, stop: int) -> Factor:
        text = self.text[self.tokens[first].start : self.tokens[stop - 1].end]
        if stop == first + 1:
            return Factor.column(text.strip("`"))
        try:
            return parse_factor(text)
        except PolytomyError as error:
            raise self._error(str(error), first, stop) from None

    def _without_groups(self, first: int, stop: int) -> list[tuple[int, int]]:
        """Collect the group terms, and return the other items."""
        kept: list[tuple[int, int]] = []
        for start, end in self._items(first, stop):
            if self._is_each(start, end):
                self._check_each(start, end)
            bars = self._bars(start, end)
            if not bars:
                kept.append((start, end))
                continue
            if not self._stands_alone(start, end) or len(bars) > 1:
                raise self._error("Add each group term on its own, as in 'y ~ x + (1 | g)'.", start, end)
            kept = kept[:-1]
            self._group(start, bars[0], end)
        return kept

    def _group(self, start: int, bar: int, end: int) -> None:
        terms = self._expand(list(self._items(start + 1, bar)))
        groupings = [term for term in self._expand(list(self._items(bar + 1, end - 1))) if term]
        if not terms or not groupings or not all(factor.bare for term in groupings for factor in term):
            raise self._error(
                "A group term reads (1 | g), (1 | a:b), (1 | a/b), (1 + x | g) or (1 + x || g).", start, end
            )
        is_single = self.tokens[bar].text == "|"
        added = [GroupTerm(terms, tuple(str(factor.bare) for factor in term), is_single) for term in groupings]
        for group, earlier in product(added, self.groups):
            is_joint = any(own.correlated and len(own.terms) > 1 for own in (group, earlier))
            if set(group.columns) == set(earlier.columns) and group.terms != earlier.terms and is_joint:
                message = "Correlated effects must be their group's only term. Put them all in one, or write ||."
                raise self._error(message, start, end)
        self.groups += added

    def _merged_groups(self) -> tuple[GroupTerm, ...]:
        """Separate terms of one grouping are independent, as in lme4."""
        merged: dict[frozenset[str], GroupTerm] = {}
        for group in self.groups:
            first = merged.setdefault(frozenset(group.columns), group)
            terms = tuple(sorted(dict.fromkeys(first.terms + group.terms), key=len))
            correlated = first.correlated and first.terms == group.terms and terms != ((),)
            merged[frozenset(group.columns)] = replace(first, terms=terms, correlated=correlated)
        return tuple(merged.values())

    def _expand(self, items: list[tuple[int, int]], is_outermost: bool = False) -> tuple[Term, ...]:
        try:
            found = _ALGEBRA.get_terms(self._disguise(items, is_outermost) or "1")
        except (FormulaicError, TypeError, RecursionError) as error:
            raise self._error(f"The formula cannot be read. {_EXAMPLE}", items[0][0], items[-1][1]) from error
        factors = {name: factor for factor, name in self.factors.items()}
        terms = [tuple(factors[part.expr] for part in term.factors if part.expr != "1") for term in found.root]
        return tuple(sorted({frozenset(term): term for term in terms}.values(), key=len))

    def _name(self, factor: Factor) -> str:
        return self.factors.setdefault(factor, f"f{len(self.factors)}")

    def _disguise(self, items: list[tuple[int, int]], is_outermost: bool = False) -> str:
        """The same algebra over plain names, after every token has been vetted."""
        words: list[str] = []
        for first, stop in items:
            token = self.tokens[first].text
            operator = token in ("+", "-", "*", ":", "/")
            after_operand = bool(words) and words[-1] not in "+-*:/"
            if token in ("**", "^"):
                base = self.text[self.tokens[items[max(len(words) - 1, 0)][0]].start : self.tokens[first].start]
                power = self.tokens[stop].text if stop < len(self.tokens) else "2"
                hint = f"For a power write I({base.strip()}**{power}); for interactions use *."
                raise self._error(hint, first, stop)
            if operator:
                if stop == items[-1][1] or (not after_operand and (words or token not in "+-") and token != "-"):
                    raise self._error(f"In the formula, {token!r} needs a term on each side.", first, stop)
                words.append(token)
            elif token in ("0", "1") and not after_operand:
                words.append(token)
            elif token == "(" and not after_operand and stop > first + 2:
                words.append(f"({self._disguise(list(self._items(first + 1, stop - 1)))})")
            elif self._is_each(first, stop):
                if not is_outermost:
                    raise self._error(
                        "each() cannot stand in brackets or in a group term. Add it on its own.", first, stop
                    )
                words.append(f"({self._disguise(list(self._items(first + 2, stop - 1)))})")
            elif token == "." and not after_operand:
                words.append(f"({self._sum([self._name(Factor.column(name)) for name in self.dot])})")
            elif not self._is_factor(first, stop):
                hints = {"|": "Put a group term in brackets of its own, as in (1 | g)."}
                fallback = "Arithmetic goes inside I(...), and a column with an unusual name in backticks."
                raise self._error(f"A formula cannot have {token!r} here. {hints.get(token[0], fallback)}", first, stop)
            elif after_operand:
                raise self._error("An operator is missing here, or a name with spaces needs backticks.", first, stop)
            else:
                words.append(self._name(self._factor(first, stop)))
        return " ".join(words)

    def _sum(self, names: list[str]) -> str:
        """Balanced, because formulaic copies the whole sum at every `+`."""
        if len(names) > limits.DESIGN_COLUMNS:
            raise PolytomyError(f"'.' stands for {len(names):,} columns; the limit is {limits.DESIGN_COLUMNS:,}.")
        if len(names) < 16:
            return " + ".join(names) or "1 - 1"
        return f"({self._sum(names[: len(names) // 2])}) + ({self._sum(names[len(names) // 2 :])})"
