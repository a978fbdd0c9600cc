"""Whom a question is about: `data`, `at`, `by` and `weights`, checked against the fit.

Every verb and picture builds a `Question`, and its rows pass `Question.vet`, whether they are here or with Dask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polytomy import arguments
from polytomy.answers.levels import refuse_misspelt, refuse_recoded
from polytomy.answers.settings import conform, make_grid, spelt_out, with_implied
from polytomy.data.choices.tasks import by_option, slots
from polytomy.data.request import KEY, NUMBER, Request, Role
from polytomy.data.table import Labels, Marginal, Note, Table, as_labels, differs, is_missing
from polytomy.errors import PolytomyError, listing, plural
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model
from polytomy.parallel import spans
from polytomy.posterior.posterior import Posterior
from polytomy.rows.imputed import is_listed, load_copies
from polytomy.rows.partitions import Partitions, Weighted, added_up, load_partitions, refuse_with_dask
from polytomy.rows.screening import far_from_the_rest, no_answer_codes
from polytomy.rows.selection import select_rows, weights_in
from polytomy.survey.base import Resampling

_WITHOUT_DATA = "Unless you pass data, or set every predictor in at, this"


@dataclass(frozen=True)
class Population:
    table: Table  # the predictors that the grid does not set, and the `by` columns
    weights: np.ndarray
    complete: np.ndarray  # rows with no missing predictor
    grid: Table  # every combination of `at`, with the predictors that those determine
    at: Sequence[str] = ()  # the grid's columns that were asked for
    by: Sequence[str] = ()
    resampling: Resampling | None = None  # if the rows are a survey's, and so only stand for its population

    def take(self, rows: np.ndarray) -> Population:
        resampling = self.resampling and replace(self.resampling, members=self.resampling.members[rows])
        table, weights, complete = self.table.take(rows), self.weights[rows], self.complete[rows]
        return replace(self, table=table, weights=weights, complete=complete, resampling=resampling)


@dataclass(frozen=True)
class Audience:
    """A question's rows, once vetted."""

    parts: Partitions[Population]
    whom: str  # the sentences that say what the averages cover
    notes: Sequence[str]  # those included
    imputed: Sequence[Population] = ()  # each copy's after the first

    @property
    def populations(self) -> list[Population]:
        """Of rows that are known to be here: one, or one for each imputed copy."""
        return [self.population, *self.imputed]

    def offered(self, posterior: Posterior) -> Posterior:
        """With any new options that these tasks have."""
        if (options := posterior.model.options) is None:
            return posterior
        return replace(
            posterior, model=posterior.model.offering(as_labels(self.population.table[options.column]).levels)
        )

    def paired(self, posterior: Posterior) -> list[tuple[Posterior, Population]]:
        """Each of those, with the draws that belong to it."""
        posterior = self.offered(posterior)
        return list(zip(posterior.by_copy() if self.imputed else [posterior], self.populations, strict=True))

    @property
    def population(self) -> Population:
        """Of rows that are known to be here."""
        assert self.parts.here is not None
        return self.parts.here


@dataclass(frozen=True)
class Question:
    grid: Table
    at: list[str]
    by: list[str]
    weights: str | None
    averaged: bool  # as against row by row
    predictors: list[str]  # those that come from the rows
    request: Request
    scope: str = ""  # how the sentence on whom it covers should end

    @classmethod
    def of(cls, fitted: Fitted, at: object = None, by: object = None, weights: object = None) -> Question:
        model, groups = fitted.model, arguments.names("by", by)
        if not isinstance(weights, str | None):
            raise PolytomyError(f"weights takes a column's name, not {type(weights).__name__}.")
        grid = make_grid(model, spelt_out(fitted, at))
        asked = list(grid.columns)
        refuse_attributes(model, [*groups, *filter(None, [weights])])
        for name in set(groups) & set(asked):
            raise PolytomyError(f"{name!r} is in both at and by. at sets a column, and by groups on it: choose one.")
        if asked:
            grid = grid.assign(with_implied(fitted, grid.columns))
            for option in dict.fromkeys(map(model.option_in, grid.columns)):
                together = [model.source(name) for name in grid.columns if model.option_in(name) == option]
                fitted.patterns.refuse_alone(together)
        predictors = [name for name in model.variables if name not in grid.columns]
        roles = {name: model.role(name) if name in model.variables else KEY for name in (*predictors, *groups)}
        if weights is not None and weights not in predictors:
            roles[weights] = NUMBER
        request = Request(roles, recoding=model.specification.recoding, new_rows=True, tasks=model.task_request)
        averaged = bool(asked) or by is not None or weights is not None
        return cls(grid, asked, groups, weights, averaged, predictors, request)

    def population(self, model: Model, rows: Weighted, resampling: Resampling | None = None) -> Population:
        """Some or all of the rows, not yet vetted."""
        table, mass = rows
        complete = np.ones(len(table), bool)
        for name in self.predictors:
            table = table.assign({name: conform(model, name, table)})
            complete &= ~is_missing(table[name])
        if self.weights is not None:
            mass = weights_in(table, self.weights, "weights")
        return Population(table, mass, complete, self.grid, self.at, self.by, resampling)

    def vet(self, fitted: Fitted, given: Marginal | None, rows: int | None, incomplete: int) -> tuple[str, list[str]]:
        """The guards that need all the rows at once. Returns whom an average covers, and notes.

        `given` describes the complete ones among the `rows` given. Both are None for the fitted rows.
        """
        model, notes = fitted.model, [*fitted.warnings, *range_notes(fitted.model, self.grid)]
        if given is not None:
            for name in self.predictors:
                notes += _vet_column(model, name, *given([name]))
            for group in model.design.groups:
                if self.weights is not None and not model.options and set(group.columns) <= set(self.predictors):
                    refuse_recoded(group, given(group.columns)[0])
        if moved := [name for name in self.grid.columns if name not in self.at]:
            notes.append(f"The values in at also set {listing(moved)}, as the fitted rows tie them.")
        if incomplete:
            ending = "the averages leave out" if self.averaged else "there is no prediction (NaN) for"
            notes.append(f"For want of a predictor, {ending} {plural(incomplete, model.row_noun)}.")
        used = None if rows is None else f"the {plural(rows, model.row_noun)} given"
        used = f"{rows - incomplete:,} of {used}" if rows and incomplete else used
        whom = self._whom(fitted, used) if self.averaged else ""
        return whom, [*notes, *filter(None, [whom])]

    def _whom(self, fitted: Fitted, given: str | None) -> str:
        specification = fitted.model.specification
        if not given and not self.request.roles and self.at:
            return ""
        noun = "tasks" if specification.choices else "observations"
        weights = self.weights or (None if given else specification.survey_weights)
        whom = f"Averaged over {given or f'the {fitted.record.nobs:,} fitted {noun}'}"
        whom += f"{self.scope}." if weights is None else f", weighted by {weights!r}{self.scope}."
        if not given and self.predictors and fitted.is_resampled:
            whom += " The intervals are for the population that they were drawn from."
        if not given and fitted.posterior.copies > 1:
            whom += " Each draw is averaged over its own imputed copy."
        if given and weights is None and specification.formula.count_columns:
            whom += " They count equally; to weight them as the fit did, give weights= a column of their totals."
        if given and weights is None and specification.weights:
            whom += f" They count equally; to weight them as the fit did, give weights={specification.weights!r}."
        if outside := [name for name in self.by if name not in fitted.model.variables]:
            whom += (
                f" {listing(outside)} {'are' if outside[1:] else 'is'} not in the model, so these groups differ only "
                "as their members' predictors do. For each group's own estimate, add a term for it to the formula."
            )
        return whom


def refuse_attributes(model: Model, names: Sequence[str]) -> None:
    for name in filter(model.varies_by_option, names):
        raise PolytomyError(f"{name!r} differs among a task's options, so it cannot group or weight the tasks.")


def gather(fitted: Fitted, data: Any, question: Question) -> Audience:
    """The rows of `data`, or else the fitted ones, wherever they lie."""
    model = fitted.model
    resampling = None
    if data is None and fitted.sample and question.averaged and question.predictors and fitted.is_resampled:
        resampling = fitted.sample.design.resampling()
    population = partial(question.population, model, resampling=resampling)
    parts, *others = (own.map(population) for own in _weighted_rows(fitted, data, question))
    rows, incomplete, read = zip(*parts.collect(_remarks))
    given = None
    if data is not None and sum(rows) > sum(incomplete):
        grouped = [group.columns for group in model.design.groups if set(group.columns) <= set(question.predictors)]
        keys = [*((name,) for name in question.predictors), *grouped]
        given = parts.marginal(_complete_rows, keys, frozenset())
        given = by_option(given, model.options.column) if model.options else given
    whom, notes = question.vet(fitted, given, None if data is None else sum(rows), sum(incomplete))
    return Audience(
        parts, whom, [*([] if data is None else added_up(read)), *notes], [own.here for own in others if own.here]
    )


def gather_here(fitted: Fitted, data: Any, question: Question, purpose: str) -> Audience:
    """For a purpose that needs all the rows in one place."""
    refuse_with_dask(data, purpose, "it needs all the rows at once")
    if data is None and question.request.roles:
        fitted.rows(_WITHOUT_DATA)
    return gather(fitted, data, question)


def _weighted_rows(fitted: Fitted, data: Any, question: Question) -> list[Partitions[Weighted]]:
    """Of the one table, or of each imputed copy."""
    if is_listed(data):
        if len(data) != (count := fitted.posterior.copies) or count == 1:
            wanted = "one table" if count == 1 else f"one table, or a list of all {count} imputed copies"
            raise PolytomyError(f"data is a list of {len(data):,}, where this fit takes {wanted}.")
        return [Partitions(_counting_equally(own)) for own in load_copies(data, question.request, None)]
    if data is not None:
        return [load_partitions(data, question.request)[0].map(_counting_equally)]
    if question.at and not question.request.roles:
        return [Partitions((Table({}, np.arange(1)), np.ones(1)))]
    if not (fitted.given and fitted.is_distributed):
        unset = f"Unless you pass data, or also set {listing(question.predictors)} in at, this"
        weights = fitted.rows(unset if question.at and question.predictors else _WITHOUT_DATA).weights
        return [Partitions((own, weights)) for own in fitted_columns(fitted, question.request)]
    model, roles = fitted.model, dict(question.request.roles)
    roles |= _own_roles(model)
    roles |= {name: model.specification.request.roles[name] for name in model.specification.design_columns}
    parts = load_partitions(fitted.given.data, replace(question.request, roles=roles))[0]
    return [parts.map(partial(_as_fitted, model))]


def _counting_equally(table: Table) -> Weighted:
    return table, np.ones(len(table))


def _as_fitted(model: Model, table: Table) -> Weighted:
    sample = select_rows(model.specification, table)[0]
    return table.take(sample.table.rows), sample.weights


def _complete_rows(population: Population) -> Weighted:
    return _counting_equally(
        population.table if population.complete.all() else population.table.take(population.complete)
    )


def _remarks(population: Population) -> tuple[int, int, tuple[Note | str, ...]]:
    return len(population.table), int((~population.complete).sum()), population.table.notes


def fitted_columns(fitted: Fitted, request: Request) -> list[Table]:
    """Each copy's fitted rows, with any columns that the model does not use fetched from the data as it was given."""
    model, tables = fitted.model, [own.table for own in fitted.rows(_WITHOUT_DATA).by_copy()]
    first = tables[0]
    further = {name: role for name, role in request.roles.items() if name not in first.columns}
    if not further:
        return tables
    if (numbering := model.specification.imputations) in further:
        raise PolytomyError(f"{numbering!r} numbers the imputed copies, which are pooled, so it cannot group the rows.")
    if fitted.given is not None and fitted.given.unchanged():
        # A lazy table may come back in another order, so the model's own columns must be found as they were fitted.
        own = _own_roles(model)
        again = load_copies(fitted.given.data, replace(request, roles=own | further), model.specification.imputations)
        if len(again) == len(tables) and _length(again[0]) == _length(first):
            rows = np.searchsorted(again[0].rows, first.rows).clip(max=len(again[0]) - 1)
            again = [copy.take(rows) for copy in again]
            if not any(differs(table[name], copy[name]).any() for table, copy in zip(tables, again) for name in own):
                return [table.assign(copy.select(further).columns) for table, copy in zip(tables, again)]
    cause = "" if fitted.given is None else " The data has changed since the fit."
    weighted = f", with weights={model.specification.weights!r}," if model.specification.weights else ""
    raise PolytomyError(
        f"The fit holds only the model's own columns, not {listing(further)}.{cause} "
        f"Pass the data again{weighted} to use others."
    )


def _own_roles(model: Model) -> dict[str, Role]:
    names = model.variables if model.formula.count_columns else (model.outcome, *model.variables)
    return {name: model.role(name) for name in names}


def _length(table: Table) -> int | None:
    """Of the data that it came from."""
    return None if table.origin is None else len(table.origin.index)


def _vet_column(model: Model, name: str, table: Table, counts: np.ndarray) -> list[str]:
    variable, column = model.variables[name], table[name]
    if isinstance(column, Labels):
        refuse_misspelt(name, column.present(), variable.levels or ())
        return []
    notes = range_notes(model, table.select([name]))
    if notes and model.specification.recoding.missing.get(name) != []:
        # The fitted range stands in for the other values, of which a few rows say little.
        values = np.append(column, np.linspace(variable.low, variable.high, 40))
        counts = np.append(counts, np.ones(40))
        codes = no_answer_codes(values, counts)
        if codes := [code for code in codes if not variable.low <= code <= variable.high]:
            raise PolytomyError(
                f"{far_from_the_rest(name, codes, values, counts)} Make such cells missing, "
                "as read(path, missing=...) does. To predict at such a value, give it in at."
            )
    return notes


def range_notes(model: Model, table: Table) -> list[str]:
    notes = []
    splined = {name for f in model.formula.factors if f.coding in ("bs", "cr") for name in f.variables}
    for name, column in table.columns.items():
        variable = model.variables[model.source(name)]
        if not isinstance(column, Labels) and ((column < variable.low) | (column > variable.high)).any():
            notes.append(
                f"Some values of {name!r} lie outside the fitted range of {variable.low:g} to {variable.high:g}, so "
                f"they are extrapolated{': the spline goes on as a straight line' * (name in splined)}."
            )
    return notes


def check_design(model: Model, table: Table) -> None:
    """Raise now, not at some later `table()`, if a term is undefined on these complete rows."""
    if model.options or not all(factor.bare and not factor.coding for factor in model.formula.factors):
        places = model.design.places(model.design.new_levels(table))
        for span in spans(len(table), (1 << 15) // slots(table) + 1):
            model.design.rows(table.take(span), places)
