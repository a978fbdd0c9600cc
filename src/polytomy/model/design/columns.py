"""Terms to design columns, and the exact linear maps between their raw and standardised forms.

The sampler always sees well-scaled columns. Every form spans the same space, whose common basis is made of
*atoms*: products of numeric factors and of categorical ones less their baseline. Writing each form in that basis
gives the map between them without touching a row.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations, product

import numpy as np

from polytomy.engine.design_rows import DesignRows
from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.design.coding import Coding, factor_values
from polytomy.model.formula.evaluation import Evaluator
from polytomy.model.formula.expressions import Factor
from polytomy.model.formula.terms import Term

Atom = tuple[int, ...]  # sorted factor numbers
Expansion = list[tuple[int | None, np.ndarray]]  # columns as a sum of (factor or constant) @ matrix

_INDEXED_BEYOND = 32  # columns of indicators
_SCALED, _CENTRED, _ORTHOGONAL = range(3)


@dataclass(frozen=True)
class Piece:
    """A term, or the part of it that no earlier term spans."""

    factors: Atom
    spelling: tuple[int, ...]  # the same, in the formula's order
    full: frozenset[int]  # categorical factors that keep a column for their baseline
    treatment: tuple[int, ...] = ()  # how far each factor can be standardised within the model's span
    indexed: bool = False  # stored as slots, with plain indicators for its categorical factors
    by_cut: bool = False  # on a scale, it has a coefficient for each cut
    term: Term = field(default=(), compare=False)  # of the formula, which brought it in


class InPieces(ABC):
    """Columns that come in pieces. In a group term whose effects are independent, each piece has one sd."""

    pieces: list[Piece]

    @abstractmethod
    def width(self, piece: Piece) -> int: ...

    @abstractmethod
    def piece_name(self, piece: Piece) -> str: ...

    @property
    @abstractmethod
    def formula_columns(self) -> np.ndarray:
        """One place for each column as the formula reads, which in a choice model may have several."""

    @property
    def scale_of(self) -> np.ndarray:
        """Which sd each column has."""
        return np.repeat(np.arange(len(self.pieces)), list(map(self.width, self.pieces)))

    @property
    def scale_names(self) -> list[str]:
        return list(map(self.piece_name, self.pieces))

    def units(self, conversion: np.ndarray) -> np.ndarray:
        """For each piece, the factor by which a conversion multiplies its sd, where one number can say that."""
        widths, sizes = np.array(list(map(self.width, self.pieces))), abs(conversion.diagonal())[self.formula_columns]
        return np.where(widths == 1, sizes[np.cumsum(widths) - 1], 1.0)


class Columns(InPieces):
    """`form` is "raw" (as the formula reads), "standardized" (centred and scaled), "prior" (the same, with levels
    made exchangeable if `symmetric`) or "sampled" ("prior", but for the indicators of indexed pieces)."""

    def __init__(
        self,
        terms: Sequence[Term],
        factors: Sequence[Factor],
        codings: Sequence[Coding],
        symmetric: bool,
        form: str = "sampled",
        each: Sequence[Term] = (),
        intercept_first: bool = True,
    ) -> None:
        self.factors, self.codings, self.symmetric, self.form = factors, codings, symmetric, form
        number = {factor: index for index, factor in enumerate(factors)}
        self._offsets: dict[Atom, int] = {}
        self.count = 0
        self.pieces: list[Piece] = []
        # Terms that differ by cut come first, so that centring them can bring in none that the cuts share.
        first = [term for term in terms if (intercept_first and not term) or term in each]
        for by_cut, own in ((True, first), (False, [term for term in terms if term not in first])):
            pieces = [(term, piece) for term in own for piece in self._claim(tuple(number[factor] for factor in term))]
            self.pieces += [replace(self._standardisable(piece), by_cut=by_cut, term=term) for term, piece in pieces]
        self._order = sorted(self.pieces, key=lambda piece: piece.indexed and form == "sampled")
        self._expansions = {piece: self._expand(piece, form) for piece in self.pieces}

    def width(self, piece: Piece) -> int:
        return math.prod(self.codings[factor].width + (factor in piece.full) for factor in piece.factors)

    def piece_name(self, piece: Piece) -> str:
        return ":".join(self.factors[factor].text for factor in piece.spelling) or "Intercept"

    @cached_property
    def names(self) -> list[str]:
        names = []
        for piece in self.pieces:
            for parts in product(*(self._column_names(factor, factor in piece.full) for factor in piece.factors)):
                names.append(":".join(parts[piece.factors.index(factor)] for factor in piece.spelling) or "Intercept")
        return names

    def names_of(self, term: Term) -> list[str]:
        owners = [piece.term for piece in self.pieces for _ in range(self.width(piece))]
        return [name for name, owner in zip(self.names, owners) if set(owner) == set(term)]

    @property
    def has_intercept(self) -> bool:
        """If so, it is the first column in every form."""
        return bool(self.pieces) and not self.pieces[0].factors

    @property
    def dense_count(self) -> int:
        return sum(self.width(piece) for piece in self.pieces if not (piece.indexed and self.form == "sampled"))

    def by_cut(self, form: str) -> np.ndarray:
        pieces = self._order if form == "sampled" else self.pieces
        return np.array([piece.by_cut for piece in pieces], bool).repeat([self.width(piece) for piece in pieces])

    def places(self, piece: Piece) -> np.ndarray:
        """Its columns among those of `rows`."""
        return sum(map(self.width, self._order[: self._order.index(piece)])) + np.arange(self.width(piece))

    def offset(self, piece: Piece) -> float:
        """About how many of its sds the piece lies from zero, where factors such as years could not be centred."""
        loose = [f for f, how in zip(piece.factors, piece.treatment) if how == _SCALED or self.form == "raw"]
        codings = [self.codings[factor] for factor in loose if not self.codings[factor].levels]
        return math.prod(1 + abs(coding.means[0]) / coding.spread for coding in codings)

    @cached_property
    def cancellation(self) -> float:
        """By about what factor uncentred columns magnify rounding errors."""
        return max(map(self.offset, self.pieces), default=1.0)

    def conversion(self, form: str) -> np.ndarray:
        """The matrix that turns coefficients on the columns of `rows` into coefficients on those of `form`."""
        source, target = self._in_atoms(self.form), self._in_atoms(form)
        return source if np.array_equal(target, np.eye(self.count)) else np.linalg.solve(target, source)

    @cached_property
    def to_raw(self) -> np.ndarray:
        return self.conversion("raw")

    @cached_property
    def to_prior(self) -> np.ndarray:
        return self.conversion("prior")

    @cached_property
    def to_standardized(self) -> np.ndarray:
        return self.conversion("standardized")

    @property
    def formula_columns(self) -> np.ndarray:
        return np.arange(self.count)

    def rows(self, evaluator: Evaluator) -> DesignRows:
        count = len(evaluator.table)
        used = {factor for piece in self.pieces for factor in piece.factors}
        values = {index: factor_values(self.factors[index], self.codings[index], evaluator) for index in sorted(used)}
        dense, slots, entries, start = np.empty((self.dense_count, count)), [], [], 0
        for piece in self._order:
            place, columns = np.zeros((1, count), np.int64), np.ones((1, count))
            indexed = piece.indexed and self.form == "sampled"
            for factor, expansion in zip(piece.factors, self._expansions[piece]):
                width = expansion[0][1].shape[1]
                if indexed and self.codings[factor].levels:
                    own = values[factor] - (factor not in piece.full)
                    place, columns = place * width + np.maximum(own, 0), columns * (own >= 0)
                    continue
                own = self._apply(factor, expansion, values)
                columns = own if len(piece.factors) == 1 else (columns[:, None] * own).reshape(-1, count)
                if indexed:
                    place = (place[:, None] * width + np.arange(width)[:, None]).reshape(-1, count)
            if indexed:
                slots.append(start + place)
                entries.append(columns)
            else:
                dense[start : start + len(columns)] = columns
            start += self.width(piece)
        nothing = np.empty((0, count), np.int64)
        return DesignRows(dense, np.concatenate([nothing, *slots]), np.concatenate([nothing, *entries], dtype=float))

    def _apply(self, factor: int, expansion: Expansion, values: dict[int, np.ndarray]) -> np.ndarray:
        constant = sum(matrix.T for source, matrix in expansion if source is None)
        if self.codings[factor].levels:
            matrix = expansion[0][1].T
            return (np.hstack([np.zeros((len(matrix), 1)), matrix]) + constant).take(values[factor], axis=1)
        for source, matrix in expansion:
            if source is not None:
                constant = constant + (matrix * values[source] if matrix.size == 1 else matrix.T @ values[source])
        return np.asarray(constant)

    def _column_names(self, factor: int, full: bool) -> list[str]:
        coding, text = self.codings[factor], self.factors[factor].text
        if coding.levels:
            return [f"{text}[{level}]" for level in coding.levels[0 if full else 1 :]]
        return [f"{text}[{index + 1}]" for index in range(coding.width)] if coding.basis else [text]

    def _claim(self, term: tuple[int, ...]) -> list[Piece]:
        """The term's unclaimed atoms, merged where two differ by one categorical factor (as patsy does)."""
        categorical = [factor for factor in term if self.codings[factor].levels]
        size = math.prod(max(self.codings[f].width + (f in categorical), 1 + (f in categorical)) for f in term)
        pieces: list[Piece] = []
        for count in range(len(categorical) + 1 if size <= 4 * limits.DESIGN_COLUMNS else 0):
            for chosen in combinations(categorical, count):
                spelling = tuple(factor for factor in term if factor in chosen or factor not in categorical)
                piece = Piece(tuple(sorted(spelling)), spelling, frozenset())
                if piece.factors not in self._offsets:
                    self._offsets[piece.factors] = self.count
                    self.count += self.width(piece)
                    pieces = _absorb(pieces, piece)
        if max(self.count, size // 4) > limits.DESIGN_COLUMNS or size > 4 * limits.DESIGN_COLUMNS:
            name = ":".join(self.factors[factor].text for factor in term)
            raise PolytomyError(
                f"With the term {name!r} the design has more than {limits.DESIGN_COLUMNS:,} columns, which is the "
                f"limit. {limits.ID_HINT} A factor with many levels can be a group term: (1 | g)."
            )
        return pieces

    def _standardisable(self, piece: Piece) -> Piece:
        """Centre each factor as far as the lower-order terms that this brings in are in the model."""
        levels = math.prod(self.codings[factor].width for factor in piece.factors if self.codings[factor].levels)
        piece = replace(piece, treatment=(_SCALED,) * len(piece.factors), indexed=levels > _INDEXED_BEYOND)
        for place in range(len(piece.factors)):
            for treatment in (_ORTHOGONAL, _CENTRED):
                trial = replace(piece, treatment=(*piece.treatment[:place], treatment, *piece.treatment[place + 1 :]))
                sources = [self._sources(trial, other) for other in range(len(piece.factors))]
                if all(_atom(choice) in self._offsets for choice in product(*sources)):
                    piece = trial
                    break
        return piece

    def _sources(self, piece: Piece, place: int) -> list[int | None]:
        factor, treatment = piece.factors[place], piece.treatment[place]
        lower = (self.codings[factor].lower or []) if treatment == _ORTHOGONAL else []
        constant = [None] if treatment != _SCALED or factor in piece.full else []
        return [factor, *constant, *(source for source, _ in lower)]

    def _expand(self, piece: Piece, form: str) -> list[Expansion]:
        return [self._expand_factor(piece, *pair, form) for pair in zip(piece.factors, piece.treatment)]

    def _expand_factor(self, piece: Piece, factor: int, treatment: int, form: str) -> Expansion:
        coding = self.codings[factor]
        identity = np.eye(coding.width)
        if factor in piece.full:
            return [
                (factor, np.hstack([-np.ones((coding.width, 1)), identity])),
                (None, np.eye(1, coding.width + 1)),
            ]
        if form == "raw" or (form == "sampled" and piece.indexed and coding.levels):
            return [(factor, identity)]
        if treatment == _ORTHOGONAL and coding.lower:
            parts = [
                (factor, 1.0),
                (None, -coding.lower_offset),
                *((other, -slope) for other, slope in coding.lower),
            ]
            return [(source, identity * weight / coding.lower_spread) for source, weight in parts]
        scaling = identity / coding.spread
        exchangeable = coding.levels or self.factors[factor].coding in ("bs", "cr")
        if exchangeable and self.symmetric and form != "standardized" and coding.width > 1:
            # The root of (I + 11') / 2: the covariance of exchangeable effects, each less the baseline's.
            scaling = (identity + (math.sqrt(coding.width + 1) - 1) / coding.width) / (math.sqrt(2) * coding.spread)
        if treatment == _SCALED:
            return [(factor, scaling)]
        return [(factor, scaling), (None, -np.array([coding.means]) @ scaling)]

    def _in_atoms(self, form: str) -> np.ndarray:
        matrix, start = np.zeros((self.count, self.count)), 0
        for piece in self._order if form == "sampled" else self.pieces:
            for choice in product(*self._expand(piece, form)):
                block = reduce(np.kron, [part for _, part in choice] or [np.ones((1, 1))])
                first = self._offsets[_atom([source for source, _ in choice])]
                matrix[first : first + len(block), start : start + block.shape[1]] += block
            start += self.width(piece)
        return matrix


def _atom(sources: Sequence[int | None]) -> Atom:
    return tuple(sorted(source for source in sources if source is not None))


def _absorb(pieces: list[Piece], new: Piece) -> list[Piece]:
    """Add a piece; `a` and `a:b` without b's baseline together are `a:b` with it."""
    for old in pieces:
        extra = set(new.factors) - set(old.factors)
        if len(extra) == 1 and len(new.factors) == len(old.factors) + 1 and old.full == new.full:
            return _absorb([piece for piece in pieces if piece is not old], replace(new, full=new.full | extra))
    return [*pieces, new]
