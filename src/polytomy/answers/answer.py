"""A table of quantities, and the draws of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from polytomy.answers import summaries
from polytomy.answers.source import Batches, Source
from polytomy.arguments import one_of, probability
from polytomy.engine.diagnostics import diagnose, standard_error, within_copies
from polytomy.model import limits
from polytomy.model.coefficients import SPREADS
from polytomy.parallel import parallel_map

# A "difference" is one of probabilities. What is "skewed", as a ratio less one is, is told by its median.
Unit = Literal["probability", "difference", "ratio", "skewed", "rank", ""]

DIAGNOSTICS = ("mode", "mcse", "ess_bulk", "ess_tail", "rhat")
_RESERVED = {"row", "outcome", "term", "contrast", "p_cross", "probability", *summaries.COLUMNS}
_WORTH_KEEPING = 10_000_000  # elements


def key_name(name: str, others: Sequence[str], reserved: set[str] = _RESERVED) -> str:
    """A user's column that shares a name with a result column gains an underscore."""
    if name in reserved:
        name += "_"
        while name in others:
            name += "_"
    return name


def _array(values: Any) -> np.ndarray:
    return np.array(values, object) if isinstance(values, list) else values


@dataclass(frozen=True)
class Weighing:
    """What each row of an average rests on, so that the averages of partitions can be merged."""

    weights: np.ndarray  # (rows,): the total weight of its `by` group
    settings: np.ndarray  # (rows,): its combination of `at`
    by: Sequence[str]  # the keys that name the group


@dataclass(frozen=True)
class Answer:
    kind: str  # coefficients, predictions, effects, crossover or combinations
    measure: str  # what its quantities are, such as "Probability of vote"
    keys: dict[str, Any]  # columns of the table
    source: Source
    shape: tuple[int, int]  # chains, and draws in each
    take: np.ndarray | None = None  # each table row's quantity, or -1 for none; in order if None
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # further columns
    notes: Sequence[str] = ()
    converged: bool = True
    whom: str = ""  # the sentence, also among the notes, that says what the averages cover
    along: str = ""  # a crossover's variable
    searched: tuple[float, float] | None = None  # a crossover's range; draws that cross beyond it are infinite
    unit: Unit = ""
    titles: Mapping[str, str] = field(default_factory=dict)  # of the model's columns
    quick_means: Callable[[], np.ndarray] | None = None
    row_kinds: np.ndarray | None = None  # a coefficient's `Kind`, or whether an effect is a "slope" or a "contrast"
    mixed_units: bool = False  # its terms are measured in different units
    weighing: Weighing | None = None
    copies: int = 1  # of imputed data, where the chains' diagnostics must know of them
    subject: str = ""  # what was selected or combined, such as "Democrat - Republican"
    outcome: str | None = None  # the one category that it is about, if that is no longer a key
    is_whole: bool = True  # it has every row that its question gave
    repeats: np.ndarray | None = None  # how often each `row` label came before, if the index has duplicates
    rows_vary: bool = False  # it averages over rows that were sampled or imputed, and allows for that
    changes_options: bool = False  # its key `option` says whose attribute changes
    origin: bytes = b""  # tells one fit's draws from another's

    def __len__(self) -> int:
        if self.take is not None:
            return len(self.take)
        return len(next(iter((self.keys | self.extras).values())))

    @property
    def title(self) -> str:
        return f"{self.measure}: {self.subject}" if self.subject else self.measure

    @property
    def count(self) -> int:
        """Of the draws."""
        return self.shape[0] * self.shape[1]

    @property
    def quantities(self) -> np.ndarray:
        return np.arange(len(self)) if self.take is None else self.take

    @property
    def centre(self) -> str:
        """The column that stands for a quantity. A mean would misstate a ratio, and cannot count an infinite draw."""
        return "median" if self.unit in ("ratio", "skewed") or self.searched else "mean"

    def settled(self) -> Answer:
        """The same, computed now and kept, unless it is too large to keep."""
        if sum(own.stop - own.start for own in self.source.blocks) * self.count > _WORTH_KEEPING:
            return self
        return replace(self, source=Batches.holding(*self._map(np.asarray)), quick_means=None)

    def with_draws(self, draws: np.ndarray) -> Answer:
        """With other draws (rows, draws)."""
        return replace(self, source=Batches.holding(draws), take=None, quick_means=None)

    def keyed_as(self, rows: np.ndarray) -> Answer:
        """With the keys and other columns of these rows."""
        keys = {name: (own if isinstance(own, pd.Index) else _array(own))[rows] for name, own in self.keys.items()}
        kinds, repeats = (None if own is None else own[rows] for own in (self.row_kinds, self.repeats))
        extras, take = {name: own[rows] for name, own in self.extras.items()}, self.quantities[rows]
        return replace(self, keys=keys, extras=extras, take=take, row_kinds=kinds, repeats=repeats, quick_means=None)

    def head(self, count: int) -> Answer:
        """The first rows, computing only what they need."""
        if len(self) <= count:
            return self
        first = self.keyed_as(np.arange(count))
        needed, take = np.unique(np.append(first.quantities, -1), return_inverse=True)
        draws = self.source(needed[1:]) if needed[1:].size else np.empty((0, self.count))
        return replace(first, source=Batches.holding(draws), take=take[:-1] - 1)

    def table(self, level: float = 0.95, interval: str = "hdi") -> pd.DataFrame:
        level, interval = probability("level", level), one_of("interval", interval, ("hdi", "eti"))
        has_diagnostics, has_ratios = self.kind == "coefficients", self.unit == "ratio"

        def describe(draws: np.ndarray) -> np.ndarray:
            parts = [
                summaries.summarise(draws, level, interval),
                *(self._diagnostics(draws) if has_diagnostics else ()),
            ]
            if has_ratios:
                parts.append(summaries.summarise_ratios(draws, level, interval, has_diagnostics))
            return np.column_stack(parts)

        names = [*summaries.COLUMNS, *DIAGNOSTICS * has_diagnostics]
        logged = ["median", "lower", "upper", *["mode"] * has_diagnostics] * has_ratios
        found = self.gather(describe, len(names) + len(logged)).T
        columns, is_sd = dict(zip(names, found)), has_diagnostics and np.isin(self.row_kinds, list(SPREADS))
        for name, values in zip(logged, found[len(names) :]):
            columns[name] = np.where(is_sd | np.isnan(values), columns[name], values)
        return pd.DataFrame(self.keys | columns | self.extras)

    def mean(self) -> np.ndarray:
        if self.quick_means is not None:
            return self._spread(self.quick_means())
        return self.gather(lambda draws: summaries.means(draws)[:, None], 1)[:, 0]

    def draws(self) -> np.ndarray:
        limits.check_memory(24.0 * self.count * len(self), "draws()", "Use table() or mean(), or ask about fewer rows.")
        draws = self.gather(np.asarray, self.count).T.reshape(*self.shape, len(self))
        return draws if self.searched is None else np.where(np.isinf(draws), np.nan, draws)

    def gather(self, function: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """Apply a function from (quantities, draws) to (quantities, width), and lay the result out by table row."""
        return self._spread(np.concatenate([np.empty((0, width)), *self._map(function)]))

    def _map(self, function: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        blocks = [own for own in self.source.blocks if own.stop > own.start]
        return parallel_map(lambda block: function(self.source(np.arange(block.start, block.stop))), blocks)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        if self.take is None:
            return values
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[self.take]

    def _diagnostics(self, draws: np.ndarray) -> list[np.ndarray]:
        chains = within_copies(draws.reshape(len(draws), *self.shape), self.copies)
        found = diagnose(chains)
        with np.errstate(over="ignore", invalid="ignore"):
            return [
                summaries.modes(draws),
                standard_error(chains),
                found.ess_bulk,
                found.ess_tail,
                found.rhat,
            ]
