"""From `data` to the rows to fit, wherever they lie: typed, selected and screened."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from polytomy.data.choices.tasks import by_option
from polytomy.data.frames import is_dask
from polytomy.data.table import Labels, Marginal, Note, Order, Table, concatenate, values_of
from polytomy.model.model import Model
from polytomy.model.specification import Specification
from polytomy.rows.imputed import is_listed, load_copies, refuse_stacked, refuse_stacked_on_dask, watching, with_copies
from polytomy.rows.partitions import Partitions, added_up, load_partitions, refuse_with_dask
from polytomy.rows.patterns import Patterns, witnesses
from polytomy.rows.sample import Sample
from polytomy.rows.screening import screen
from polytomy.rows.selection import Dropped, select_rows
from polytomy.rows.sketch import Sketch

_SELDOM = 0.02  # of the tasks


@dataclass(frozen=True)
class Prepared:
    specification: Specification  # with what the data says of its columns
    samples: Partitions[Sample]
    marginal: Marginal
    order: Order | None  # of the outcome's levels
    notes: list[str]

    def learn(self) -> tuple[Model, list[str]]:
        model, notes = Model.learn(self.specification, self.marginal, self.order)
        return model, [*self.notes, *notes]

    def patterns(self) -> Patterns:
        """From a few rows of each partition."""
        tables, weights = zip(*(own for own in self.samples.collect(_witnesses) if len(own[1])))
        return Patterns.find(concatenate(tables), np.concatenate(weights), self.marginal)


def prepare(specification: Specification, data: Any) -> Prepared:
    if specification.survey:
        refuse_with_dask(data, "survey", "its clusters span partitions")
    copies: list[Table] = []
    if is_listed(data) or specification.imputations is not None:
        copies = load_copies(data, specification.request, specification.imputations)
        tables, example = Partitions(copies[0]), copies[0]
    else:
        request = specification.request
        if is_dask(data):
            refuse_stacked_on_dask(data, request)
        tables, example = load_partitions(data, request if is_dask(data) else watching(request))
        refuse_stacked(example, request, specification.formula.outcome_column)
    specification = specification.among(example)
    formula, selected = specification.formula, tables.map(partial(select_rows, specification))
    dropped_in, read, designed = zip(*selected.collect(_remarks))
    dropped = sum(dropped_in, Dropped())
    notes = [*added_up(read), *dropped.notes(specification), *designed[0]]

    samples = selected.map(itemgetter(0))
    if copies and samples.here:
        sample, note = with_copies(specification, samples.here, copies)
        samples, notes = Partitions(sample), [*notes, note]
    labelled = [name for name in formula.variables if isinstance(example[name], Labels) or name in formula.categorical]
    coded = {name for factor in formula.factors if factor.coding == "C" for name in factor.variables}
    marginal = samples.marginal(Sample.stacked, Sketch.keys(formula, labelled), frozenset([*coded, *formula.grouping]))
    if specification.choices:
        notes += _attribute_notes(specification, marginal([])[0])
        marginal = by_option(marginal, specification.choices.option_column)
    screen(formula, specification.recoding, marginal, dropped.missing)
    order = example.origin.orders.get(formula.outcome) if example.origin else None
    order = "listed" if formula.count_columns else order
    return Prepared(specification, samples, marginal, order, notes)


def _attribute_notes(specification: Specification, tasks: Table) -> list[str]:
    """The data decides what is an attribute, so one mistyped cell can change the model."""
    if not {*specification.attributes, *specification.option_columns} & set(specification.formula.variables):
        return ["No predictor varies among a task's options, so the model is a plain softmax over those on offer."]
    notes = []
    for name in specification.attributes:
        values = values_of(tasks[name])
        if 0 < (varies := (values != values[:, :1]).any(axis=1)).mean() < _SELDOM:
            notes.append(
                f"{name!r} differs from option to option only in {tasks.locate(varies)}, but that makes it an "
                "attribute. If it describes the whole task, mend those cells."
            )
    return notes


def _remarks(selected: tuple[Sample, Dropped]) -> tuple[Dropped, tuple[Note | str, ...], list[str]]:
    sample, dropped = selected
    return dropped, sample.table.notes, sample.design.notes()


def _witnesses(sample: Sample) -> tuple[Table, np.ndarray]:
    return witnesses(sample.predictors, sample.weights)
