"""Averages over a population, for every combination of `at` within every group of `by`.

A *cell* is one such combination and group. Each group's rows are collapsed to the distinct ones, and the pairs
of a combination with a row are visited a chunk at a time, so they never exist together.

A survey's rows only stand for its population, so an average over them has a sampling error of its own (Graubard and
Korn, 1999). It is found at the posterior mean under each of the design's resamples, and each draw gets its blend.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from polytomy.answers.answer import Answer, Weighing, key_name
from polytomy.answers.crossings import crossing_notes
from polytomy.answers.population import Population, check_design
from polytomy.answers.source import Batches
from polytomy.data.choices.tasks import slots
from polytomy.data.table import Column, Table, shown, values_of
from polytomy.errors import PolytomyError
from polytomy.model.model import Model
from polytomy.parallel import parallel_map, spans
from polytomy.posterior.choice_predictor import predictor_for
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.predictor import Predictor
from polytomy.posterior.shifts import WIDEST, spread
from polytomy.posterior.subsampled import LEAST_ROWS, Subsampled
from polytomy.progress import stage
from polytomy.rows.counting import collapse
from polytomy.survey.base import Resampling

Summand = Callable[[Table, np.ndarray, np.ndarray], np.ndarray]  # (rows, cells, weights) -> (cells, ..., draws)
Average = Callable[[Posterior, Population], Answer]

NO_ROWS = "There are no rows to average over: each has a missing predictor or a weight of zero."
WORTH_SAMPLING = 1e8  # probabilities
_LEAST_DRAWS = 200
_WORTH_MULTIPLYING = 16  # rows a group
_CHUNK_ROWS = 4096
_BLOCK_ELEMENTS = 1 << 21


@dataclass(frozen=True)
class Averager:
    rows: Table  # distinct within each group, and sorted by group
    group: np.ndarray  # (rows,)
    shares: np.ndarray  # (rows,): each row's share of its group's weight
    grid: Table
    groups: Table  # the `by` values of each group
    totals: np.ndarray  # (groups,): their weights
    at: Sequence[str]  # the grid's columns that are keys of the answer
    resampling: Resampling | None = None  # whose members are weighted by their shares

    @classmethod
    def of(cls, population: Population, model: Model) -> Averager:
        table = population.table
        usable = np.flatnonzero(population.complete & (population.weights > 0))
        first, group = table.distinct(population.by, sort=True)
        varying = [name for name in model.variables if name not in population.grid.columns]
        if locality := [name for name in model.design.locality if name in varying]:
            usable = usable[np.argsort(table.distinct(locality)[1][usable], kind="stable")]
        rows, group, weights = table.select(varying), group[usable], population.weights[usable]
        rows = rows if len(usable) == len(table) and not locality else rows.take(usable)
        held, group = np.unique(group, return_inverse=True)
        totals = np.bincount(group, weights)
        groups = table.select(population.by).take(first[held])
        shares, resampling = weights / totals[group], population.resampling
        if resampling:
            resampling = replace(resampling, members=resampling.members[usable].multiply(shares[:, None]).tocsr())
        return cls(rows, group, shares, population.grid, groups, totals, population.at, resampling).collapsed()

    def collapsed(self) -> Averager:
        keyed = replace(self.rows, columns={"": self.group} | self.rows.columns)
        distinct = collapse(keyed)
        if len(distinct) == len(self.rows) and len(self.totals) < 2:
            return self
        distinct = distinct.sorted_by(self.group[distinct.first])
        rows, group, resampling = self.rows.take(distinct.first), self.group[distinct.first], self.resampling
        resampling = resampling and resampling.merged(distinct.place, len(distinct))
        return replace(self, rows=rows, group=group, shares=distinct.totals(self.shares), resampling=resampling)

    def setting(self, columns: Mapping[str, Column]) -> Averager:
        """Also set these predictors together to each of their values, which vary slowest among the cells."""
        size, count = len(self.grid), len(next(iter(columns.values())))
        grid = self.grid.take(np.tile(np.arange(size), count))
        grid = grid.assign({name: values[np.repeat(np.arange(count), size)] for name, values in columns.items()})
        rows = self.rows.select(other for other in self.rows.columns if other not in columns)
        return replace(self, rows=rows, grid=grid).collapsed()

    def with_grid(self, grid: Table) -> Averager:
        return replace(self, grid=grid)

    def first_row(self) -> Table:
        return self._pair_up(np.arange(1))

    def __len__(self) -> int:
        return len(self.grid) * len(self.totals)

    @property
    def pairs(self) -> int:
        return len(self.grid) * len(self.rows)

    def keys(self, repeats: int) -> dict[str, Any]:
        """The `at` and `by` columns, with each cell's values repeated."""
        setting, group = np.divmod(np.repeat(np.arange(len(self)), repeats), len(self.totals))
        asked = self.grid.select(name for name in self.at if name in self.grid.columns)
        columns = asked.take(setting).columns | self.groups.take(group).columns
        return {key_name(name, list(columns)): shown(column) for name, column in columns.items()}

    def weighing(self, repeats: int) -> Weighing:
        setting, group = np.divmod(np.repeat(np.arange(len(self)), repeats), len(self.totals))
        names = [*self.at, *self.groups.columns]
        return Weighing(self.totals[group], setting, [key_name(name, names) for name in self.groups.columns])

    def predictor(self, posterior: Posterior, compares_settings: bool = False) -> Predictor:
        """One that knows every group level in these cells."""
        model = posterior.model
        tables = self._distinct_pairs(set(model.formula.grouping)) if model.design.groups else ()
        new_levels = dict.fromkeys(level for table in tables for level in model.design.new_levels(table))
        is_large = self.pairs * posterior.count * len(model.categories) > WORTH_SAMPLING
        can_gain = posterior.count >= _LEAST_DRAWS and np.bincount(self.group).max(initial=0) >= LEAST_ROWS
        if is_large and can_gain and posterior.device == "cpu" and not model.options:
            return Subsampled(posterior, self.pairs, list(new_levels), compares_settings)
        return predictor_for(posterior, self.pairs, list(new_levels))

    def notes(self, predictor: Predictor) -> list[str]:
        return [*predictor.notes, *crossing_notes(predictor, self._distinct_pairs)]

    def offered(self, model: Model) -> np.ndarray:
        """(cells, options): whether any of a cell's tasks offers each."""
        assert model.options
        found = np.zeros((len(self.totals), len(model.categories)), bool)
        found[self.group[:, None], model.options.codes(self.rows)] = True
        return np.tile(found, (len(self.grid), 1))

    def check(self, model: Model) -> None:
        check_design(model, self._pair_up(np.arange(len(self.rows))))
        check_design(model, self._pair_up(np.arange(len(self.grid)) * len(self.rows)))

    def spans(self, elements_a_cell: int) -> list[slice]:
        return spans(len(self), _BLOCK_ELEMENTS // elements_a_cell)

    def batches(self, batch: Callable[[slice], np.ndarray], rows_a_cell: int, elements_a_cell: int) -> Batches:
        runs = self.spans(elements_a_cell)
        return Batches(
            [partial(batch, cells) for cells in runs], [rows_a_cell * (own.stop - own.start) for own in runs]
        )

    def average(
        self, summand: Callable[[Predictor], Summand], predictor: Predictor, cells: slice, are_shares: bool = False
    ) -> np.ndarray:
        """(cells, ..., draws). `summand` gives the function that sums some rows under a predictor's draws."""
        stretch = 8 if predictor.count == 1 else 1  # one draw is so little work that longer chunks pay
        if isinstance(predictor, Subsampled):  # each chunk meets the tolerance by itself, so long ones need fewer rows
            stretch = int(np.clip(768 // (predictor.model.design.fixed.dense_count + 3), 1, 32))
        found = self._total(summand(predictor), self.shares.take, cells, stretch)
        if self.resampling is None or (multipliers := predictor.posterior.multipliers) is None:
            return found
        errors = self._total(summand(predictor.centred), self._share_shifts, cells, 1) @ multipliers
        return _perturbed(found, errors) if are_shares else found + errors

    def probabilities(
        self, predictor: Predictor, cells: slice, shifts: Mapping[str, float] | None = None
    ) -> np.ndarray:
        """(cells, categories, draws), with `shifts` added to some numbers."""

        def summand(own: Predictor, table: Table, *rest: np.ndarray) -> np.ndarray:
            moved = {name: np.asarray(table[name]) + shift for name, shift in (shifts or {}).items()}
            return own.sums(own.design(table.assign(moved)), *rest)

        found = None if shifts else self._by_multiplying(predictor, cells)
        if found is None:
            found = self.average(lambda own: partial(summand, own), predictor, cells, are_shares=True)
        return np.minimum(found, 1)  # which rounding can pass

    def _by_multiplying(self, predictor: Predictor, cells: slice) -> np.ndarray | None:
        """The `probabilities` from one pass over the rows, where each setting only multiplies a softmax's odds."""
        model, groups = predictor.model, len(self.totals)
        settings = np.arange(cells.start // groups, -(-cells.stop // groups))
        is_worthwhile = cells.stop - cells.start >= 2 * groups and len(self.rows) >= _WORTH_MULTIPLYING * groups
        if not is_worthwhile or predictor.posterior.device != "cpu":
            return None
        grid, is_flat = self.grid.take(settings), len(model.nodes) == 1 and not model.tree.scales and not model.options
        changing = {name for name, own in grid.columns.items() if np.ptp(values_of(own))}
        if not is_flat or not model.formula.is_additive(changing, set(grid.columns)):
            return None
        probes = self._pair_up(settings * len(self.rows))
        if spread(predictor.shifts(probes)) > WIDEST:
            return None

        def summand(
            own: Predictor, shifts: np.ndarray, table: Table, places: np.ndarray, weights: np.ndarray
        ) -> np.ndarray:
            return own.shifted_sums(own.design(table), places, weights, shifts)

        first = self.with_grid(grid.take(slice(1)))
        found = first.average(
            lambda own: partial(summand, own, own.shifts(probes)), predictor, slice(0, groups), are_shares=True
        )
        return found.swapaxes(0, 1).reshape(-1, *found.shape[2:])[cells.start % groups :][: cells.stop - cells.start]

    def _share_shifts(self, rows: np.ndarray) -> np.ndarray:
        """(resamples, rows): what each does to these rows' shares, which in every group still sum to one."""
        assert self.resampling is not None
        return (self.resampling.of(rows) - self.shares[rows, None] * self._group_shifts[self.group[rows]]).T

    @cached_property
    def _group_shifts(self) -> np.ndarray:
        assert self.resampling is not None
        return self.resampling.merged(self.group, len(self.totals)).of(slice(None))

    def _total(
        self, summand: Summand, weights: Callable[[np.ndarray], np.ndarray], cells: slice, stretch: int
    ) -> np.ndarray:
        start, stop = (self._first_pair(cell) for cell in (cells.start, cells.stop))

        def partial_sum(span: slice) -> tuple[int, np.ndarray]:
            pairs = np.arange(start + span.start, start + span.stop)
            setting, row = np.divmod(pairs, len(self.rows))
            own = setting * len(self.totals) + self.group[row] - cells.start
            found = summand(self._pair_up(pairs), own - own[0], weights(row))
            step()
            return own[0], found

        chunks = spans(
            stop - start,
            min(max(stretch * _CHUNK_ROWS // -(-slots(self.rows) // 8), 1), max((stop - start + 1) // 2, 32)),
        )
        total = None
        with stage(len(chunks)) as step:
            for batch in spans(len(chunks), 16):
                for first, part in parallel_map(partial_sum, chunks[batch]):
                    total = np.zeros((cells.stop - cells.start, *part.shape[1:])) if total is None else total
                    total[first : first + len(part)] += part
        assert total is not None
        return total

    @cached_property
    def _group_starts(self) -> np.ndarray:
        return np.searchsorted(self.group, np.arange(len(self.totals)))

    def _first_pair(self, cell: int) -> int:
        setting, group = divmod(cell, len(self.totals))
        return setting * len(self.rows) + int(self._group_starts[group])

    def _distinct_pairs(self, names: set[str]) -> Iterator[Table]:
        """Chunks of pairs that hold every combination of these columns."""
        settings, rows = (collapse(own, names & set(own.columns)).table for own in (self.grid, self.rows))
        distinct = replace(self, grid=settings, rows=rows)
        for span in spans(distinct.pairs, _CHUNK_ROWS):
            yield distinct._pair_up(np.arange(span.start, span.stop))

    def _pair_up(self, pairs: np.ndarray) -> Table:
        setting, row = np.divmod(pairs, len(self.rows))
        is_run = len(row) and setting[0] == setting[-1] and row[-1] - row[0] == len(row) - 1  # which needs no copy
        table = self.rows.take(slice(row[0], row[-1] + 1) if is_run else row).assign(self.grid.take(setting).columns)
        return replace(table, origin=None) if self.grid.columns else table


def _perturbed(shares: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Both are (..., categories, draws). The errors suit a typical draw, and would swamp a far smaller share."""
    shares = np.maximum(shares, np.finfo(float).tiny)
    relative = errors / np.maximum(shares, np.median(shares, axis=-1, keepdims=True) / 4)
    # Below a fifth of itself, a share falls as a smooth exponential, and so stays positive.
    found = shares * np.where(relative > -0.8, 1 + relative, np.exp(5 * relative.clip(-2, 0) + 4) / 5)
    return found / found.sum(axis=-2, keepdims=True)


def averager_for(population: Population, model: Model) -> Averager:
    averager = Averager.of(population, model)
    if not len(averager.rows):
        raise PolytomyError(NO_ROWS)
    averager.check(model)
    return averager
