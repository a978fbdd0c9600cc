"""The design of a choice model, whose every column is one parameter of the options' utilities.

The formula's columns are worked out for each option of each task as usual. One that varies among a task's options then
has one coefficient, or under each() one for every option. One that does not has one for every option but the baseline.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.data.choices import tasks
from polytomy.data.choices.wide import SEPARATORS
from polytomy.data.table import Table, as_labels
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.option_rows import OptionRows
from polytomy.errors import PolytomyError, listing
from polytomy.model.design.columns import Columns, InPieces, Piece
from polytomy.model.design.matrix import Coded, Design, Learned, NewLevel
from polytomy.model.formula.evaluation import Evaluator
from polytomy.model.formula.expressions import Factor
from polytomy.model.formula.terms import Formula, Term
from polytomy.model.prior import Prior

SHARED, EACH, BY_TASK, INTERCEPT = range(4)  # kinds of column
# The dense columns come first. Fixed slopes lie together, as they may share one sd.
_FIXED_ORDER, _GROUP_ORDER = (SHARED, EACH, BY_TASK, INTERCEPT), (SHARED, INTERCEPT, BY_TASK)
AN_OPTION, ANY_OTHER = "an option", "any other"


@dataclass(frozen=True)
class Options:
    column: str
    names: tuple[str, ...]
    baseline: int
    attributes: tuple[str, ...]
    predictors: tuple[str, ...]  # all of them

    @cached_property
    def varying(self) -> frozenset[str]:
        """The columns that differ among a task's options."""
        return frozenset([self.column, *self.attributes])

    def vary_in(self, factor: Factor) -> bool:
        return not self.varying.isdisjoint(factor.variables)

    def codes(self, table: Table) -> np.ndarray:
        """Options that the fit never saw are numbered after its own."""
        labels = as_labels(table[self.column])
        return labels.codes_in(tuple(dict.fromkeys([*self.names, *labels.levels])))

    def settled(self, table: Table) -> Table:
        return tasks.with_settings(table, self.column, self.settings)

    @cached_property
    def settings(self) -> tasks.Settings:
        """The names, such as cost.air, by which a question can set one option's attribute."""
        pairs = [(attribute, name) for attribute in self.attributes for name in self.names]
        found = {separator.join(pair): pair for separator in SEPARATORS for pair in pairs}
        return {name: pair for name, pair in found.items() if name not in self.predictors}


class OptionColumns(InPieces):
    """It stands in for `Columns`."""

    has_intercept = False  # as its first column

    def __init__(
        self,
        options: Options,
        terms: Sequence[Term],
        each: Sequence[Term],
        coded: Coded,
        form: str,
        order: Sequence[int],
    ) -> None:
        self.options, size = options, len(options.names)
        by_option = [term for term in terms if term in each or not any(map(options.vary_in, term))]
        shared = [term for term in terms if term not in by_option]
        # What all of a task's options share cancels, so it may be in the span for free: brand needs no baseline level.
        free = [tuple(factor for factor in term if not options.vary_in(factor)) for term in shared]
        self.base = Columns(
            sorted([*by_option, *free, *shared], key=len), *coded, form, by_option, intercept_first=() in by_option
        )
        kinds = {piece: self._kind(piece) for piece in self.base.pieces}
        self.pieces = [piece for kind in order for piece in kinds if kinds[piece] == kind]
        # The base's columns that have coefficients, and the options that each has them for. -1 stands for all.
        others = [option for option in range(size) if option != options.baseline]
        owners: dict[int | None, Sequence[int]] = {SHARED: [-1], EACH: range(size), BY_TASK: others, INTERCEPT: others}
        self.used = [(int(column), kinds[piece]) for piece in self.pieces for column in self.base.places(piece)]
        cells = [(column, kind, option) for column, kind in self.used for option in owners[kind]]
        self.column, self.kind, self.option = np.array(cells, int).reshape(-1, 3).T
        self.count, self.dense_count = len(cells), int((self.kind == SHARED).sum())
        self.cancellation = self.base.cancellation

    def _kind(self, piece: Piece) -> int | None:
        if any(self.options.vary_in(self.base.factors[factor]) for factor in piece.factors):
            return EACH if piece.by_cut else SHARED
        return (BY_TASK if piece.factors else INTERCEPT) if piece.by_cut else None

    @cached_property
    def names(self) -> list[str]:
        return [self.base.names[column] for column in self.column]

    def names_of(self, term: Term) -> list[str]:
        own = set(self.base.names_of(term))
        return [name for name in self.names if name in own]

    def width(self, piece: Piece) -> int:
        return self.base.width(piece)

    def piece_name(self, piece: Piece) -> str:
        return self.base.piece_name(piece)

    @property
    def formula_columns(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.column, prepend=-1))

    def contrasts(self, pairs: Sequence[tuple[int, int]]) -> Iterator[tuple[str, str, list[str], np.ndarray]]:
        """Outcome, versus, terms, and the matrix that gives them. `pairs` holds the options to compare."""
        labels, names = self.options.names, self.base.names

        def picking(kinds: Sequence[int], plus: int, minus: int | None = None) -> tuple[list[str], np.ndarray]:
            columns = np.array(sorted(column for column, kind in self.used if kind in kinds), int)
            signs = 1.0 * (self.option == plus) - (self.option == minus)
            return [names[column] for column in columns], (columns[:, None] == self.column) * signs

        found = [(AN_OPTION, ANY_OTHER, *picking([SHARED], -1))]
        found += [(label, ANY_OTHER, *picking([EACH], option)) for option, label in enumerate(labels)]
        found += [(labels[one], labels[other], *picking([BY_TASK, INTERCEPT], one, other)) for one, other in pairs]
        return (own for own in found if own[2])

    @cached_property
    def to_raw(self) -> np.ndarray:
        return self._converting(self.base.to_raw)

    @cached_property
    def to_standardized(self) -> np.ndarray:
        return self._converting(self.base.to_standardized)

    def _converting(self, conversion: np.ndarray) -> np.ndarray:
        """Each coefficient is read off one option's utility, less the baseline's if that has none."""
        is_everyones = self.kind == SHARED
        in_own = is_everyones | (self.option == self.option[:, None])
        in_baseline = (is_everyones | (self.option == self.options.baseline)) & (self.kind >= BY_TASK)[:, None]
        return conversion[np.ix_(self.column, self.column)] * (1.0 * in_own - in_baseline)

    def rows(self, evaluator: Evaluator) -> DesignRows:
        values, option = self.base.rows(evaluator).dense, self.options.codes(evaluator.table)
        slots, entries = [np.empty((0, len(option)), np.int64)], [np.empty((0, len(option)))]
        for column, kind in self.used:
            if kind == SHARED:
                continue
            self._refuse_new(option, evaluator.table, self.base.names[column])
            own = np.flatnonzero(self.column == column)
            places = np.full(len(self.options.names), -1)
            places[self.option[own]] = own
            slots.append(np.maximum(places[option], own[0])[None])
            entries.append(values[None, column] * (places[option] >= 0))
        return DesignRows(values[self.column[: self.dense_count]], np.concatenate(slots), np.concatenate(entries))

    def _refuse_new(self, option: np.ndarray, table: Table, term: str) -> None:
        if (is_new := option >= len(self.options.names)).any():
            names = as_labels(table[self.options.column])[is_new].present()
            raise PolytomyError(
                f"The fit never saw the option {listing(names)}, in {table.locate(is_new)}, and {term!r} has a "
                "coefficient for each option. A new option needs a model of attributes alone, such as "
                f"'chosen ~ 0 + cost + time'. The fit's options are {listing(self.options.names)}."
            )


class ChoiceDesign(Design):
    def __init__(self, formula: Formula, prior: Prior, learned: Learned, options: Options) -> None:
        self.options = options
        super().__init__(formula, prior, learned)

    def _columns(self, terms: Sequence[Term], each: Sequence[Term], coded: Coded, form: str) -> Any:
        order = _FIXED_ORDER if form == "sampled" else _GROUP_ORDER
        return OptionColumns(self.options, terms, each, coded, self._stated_form, order)

    @cached_property
    def locality(self) -> tuple[str, ...]:
        return self.largest_group.columns if self.largest_group else ()

    def rows(self, table: Table, places: dict[NewLevel, slice] | None = None, anchor: Table | None = None) -> Any:
        """As `OptionRows`."""
        pairs, options = tasks.pairs(self.options.settled(table)), self.options.codes(table)
        anchor = None if anchor is None else tasks.pairs(self.options.settled(anchor))
        return OptionRows(super().rows(pairs, places, anchor), options, tasks.on_offer(options))
