"""Fits, averaged predictions and effects on a Dask DataFrame. The rows stay with the workers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from polytomy.data.frames import load, wanted_columns
from polytomy.engine.blocks import Block, Store
from polytomy.engine.dask_store import DaskStore
from polytomy.engine.sampling import Progress
from polytomy.engine.threads import single_threaded_blas
from polytomy.errors import PolytomyError
from polytomy.model.model import Model
from polytomy.model.sample import Specification, describe_dropped, select_rows
from polytomy.model.sketch import Sketch
from polytomy.posterior import effects as local_effects
from polytomy.posterior import identification, predictions
from polytomy.posterior.answer import Answer
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.inference import HeldRows, Options, check_memory, infer
from polytomy.posterior.population import Population, gather


def fit(specification: Specification, frame: Any, options: Options, cache: object, progress: Progress) -> Fitted:
    reasons = {
        "survey": (specification.survey, "its clusters span partitions"),
        "cache": (cache, "the rows would have to be hashed; use fit.save()"),
        "device='cuda'": (options.device != "cpu" or None, "the workers use their CPUs"),
    }
    for name, (given, reason) in reasons.items():
        if given is not None:
            raise PolytomyError(f"{name} cannot be used with a Dask DataFrame: {reason}. Or pass data.compute().")
    frame = frame[wanted_columns(list(frame.columns), specification.request)]
    specification = specification.among(list(frame.columns))
    numeric = [name for name in frame if frame.dtypes[name].kind in "iuf" and name not in specification.recoding.labels]
    keys = Sketch.keys(specification.formula, numeric)
    # Kept by the workers, so that the source is read once for both the sketch and the blocks.
    selected = dask.persist(*(dask.delayed(_select)(specification, part) for part in frame.to_delayed()))
    summaries = dask.compute(*(dask.delayed(_summarise)(part, keys, specification) for part in selected))
    sketches, dropped, squares, remarks = zip(*summaries)
    notes = [
        *dict.fromkeys(note for own in remarks for note in own),
        *describe_dropped(specification, sum(dropped, Counter())),
    ]
    sketch = Sketch.merge(sketches)
    with single_threaded_blas():
        model, learned = Model.learn(specification, sketch.marginal)
        check_memory(model, options, rows=0)
        dtype, shared = model.design.precision(sum(squares)), dask.delayed(model, traverse=False)
        blocks = dask.persist(*(dask.delayed(_blocks)(shared, part, dtype) for part in selected))
        del selected
        stores: list[Store] = [DaskStore(blocks, index) for index in range(len(model.tree.nodes))]
        notes += [*learned, *identification.empty_cells(model, sketch.marginal)]
        nobs = round(sketch.marginal([model.outcome])[1].sum())
        return infer(model, HeldRows(stores, dtype, nobs), None, notes, options, progress)


def _select(specification: Specification, part: pd.DataFrame) -> tuple[Any, ...]:
    return select_rows(specification, load(part, replace(specification.request, ignored=(), strict_recoding=False)))


def _summarise(selected: tuple[Any, ...], keys: list[tuple[str, ...]], specification: Specification) -> tuple[Any, ...]:
    (sample, dropped), formula = selected, specification.formula
    cells = sample.table.distinct(formula.variables)[1]
    exact = {name for factor in formula.factors if factor.coding == "C" for name in factor.variables}
    return (
        Sketch.of(sample, keys, frozenset([*exact, *formula.grouping])),
        dropped,
        (np.bincount(cells, sample.weights) ** 2).sum(),
        sample.table.notes,
    )


def _blocks(model: Model, selected: tuple[Any, ...], dtype: type) -> list[list[Block]]:
    return model.blocks(model.cells(selected[0]), dtype)


def predict(fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    if not at and by is None and weights is None:
        raise PolytomyError(
            "Row-by-row predict cannot be used with a Dask DataFrame: the result would gather every row. "
            "Give by= or at=, or call fit.predict on each partition with map_partitions."
        )
    return _averaged(predictions.averaged, fitted, data, at, by, weights)


def effects(fitted: Fitted, variables: object, data: Any, at: object, by: object, weights: object) -> Answer:
    return _averaged(partial(_effects, variables), fitted, data, at, by, weights)


def _effects(variables: object, fitted: Fitted, population: Population) -> Answer:
    return local_effects.effects(fitted, variables, population)


Question = Callable[[Fitted, Population], Answer]


def _averaged(question: Question, fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    """Each partition answers for its own rows, and the answers are merged by their groups' weights."""
    own_rows = data is None
    frame = fitted.source.data if own_rows and fitted.source else data
    shared = dask.delayed(replace(fitted, source=None, sample=None), traverse=False)
    ask = partial(_partial_answer, question, own_rows, at, by, weights)
    parts = [dask.delayed(ask)(shared, part) for part in frame.to_delayed()]
    while len(parts) > 1:
        parts = [dask.delayed(_merge)(parts[start : start + 8]) for start in range(0, len(parts), 8)]
    found = parts[0].compute()
    if found is None:
        raise PolytomyError("There are no rows to average over: each has a missing predictor or a weight of zero.")
    whom = f"the {fitted.record.nobs:,} fitted observations" if own_rows else "the rows given"
    weighted = "" if weights is None else f", weighted by {weights!r}"
    sentence = f"Averaged over {whom}{weighted}."
    return replace(_ordered(found, fitted), whom=sentence, notes=[*found[0].notes, sentence])


Partial = tuple[Answer, pd.DataFrame, np.ndarray, np.ndarray, list[str]]  # keys, weighted sums, weights, `by` keys


def _partial_answer(
    question: Question,
    own_rows: bool,
    at: object,
    by: object,
    weights: object,
    fitted: Fitted,
    part: pd.DataFrame,
) -> Partial | None:
    specification = fitted.model.specification
    if own_rows:
        part = part.iloc[_select(specification, part)[0].table.rows]
        weights = specification.counts if weights is None else weights
    population = replace(gather(fitted, part, at, by, weights), whom="")
    if not (population.complete & (population.weights > 0)).any():
        return None
    answer = question(fitted, population)
    assert answer.cell_weights is not None
    mass = np.tile(answer.cell_weights, len(population.grid))
    mass = mass.repeat(len(answer) // len(mass))
    keys = pd.DataFrame(answer.keys)
    groups = list(keys.columns[len(population.grid.columns) :][: len(population.by)])
    keys[""] = np.arange(len(keys)) // (len(keys) // len(population.grid))  # the combination of `at`
    sums = answer.gather(np.asarray, fitted.draws.count) * mass[:, None]
    return replace(answer, keys={}, blocks=[]), keys, sums, mass, groups


def _merge(parts: list[Partial | None]) -> Partial | None:
    found = [part for part in parts if part is not None]
    if not found:
        return None
    answers, frames, sums, masses, groups = zip(*found)
    keys = pd.concat(frames, ignore_index=True)
    place = keys.groupby(list(keys.columns), sort=False, dropna=False).ngroup().to_numpy()
    total = np.zeros((place.max() + 1, sums[0].shape[1]))
    np.add.at(total, place, np.concatenate(sums))
    answer = replace(answers[0], notes=list(dict.fromkeys(note for own in answers for note in own.notes)))
    return answer, keys.drop_duplicates(), total, np.bincount(place, np.concatenate(masses)), groups[0]


def _ordered(found: Partial, fitted: Fitted) -> Answer:
    answer, keys, sums, mass, groups = found

    def rank(column: pd.Series) -> pd.Series:
        levels = fitted.model.variables[column.name].levels if column.name in fitted.model.variables else None
        return column if levels is None else column.map({level: index for index, level in enumerate(levels)})

    keys = keys.reset_index(drop=True).sort_values(["", *groups], kind="stable", key=rank)
    draws = (sums / mass[:, None])[keys.index]
    columns = {name: keys[name].to_numpy() for name in keys.columns if name}
    return replace(answer, keys=columns, blocks=[partial(np.asarray, draws)])
