"""A fit as the contents of a saved file: a description in plain data, and named arrays."""

from dataclasses import fields
from typing import NamedTuple

import numpy as np

from polytomy.data.table import Column, Labels, Origin, Table, values_of
from polytomy.fitting.result import Adjustment, Fitted, Record
from polytomy.posterior.posterior import Posterior
from polytomy.rows.derived import Derived
from polytomy.rows.patterns import Patterns
from polytomy.rows.sample import Sample
from polytomy.storage import stored_index
from polytomy.storage.draws_schema import Arrays, describe_draws, read_draws
from polytomy.storage.model_schema import Plain, describe_model, read_model
from polytomy.survey.survey import DESIGNS

VERSION = 2


class Contents(NamedTuple):
    description: Plain
    arrays: Arrays


def describe(fitted: Fitted, with_rows: bool) -> Contents:
    record, adjustment = fitted.record, fitted.record.adjustment
    nodes, arrays = describe_draws(fitted.posterior)
    if adjustment and adjustment.stretches is not None:
        arrays["stretches"] = adjustment.stretches
    rows = describe_rows(fitted.sample) if with_rows and fitted.sample else None
    if rows and fitted.posterior.multipliers is not None:
        arrays["multipliers"] = fitted.posterior.multipliers
    is_private = not with_rows or fitted.is_distributed  # whose rows are never saved
    patterns = None if rows else fitted.patterns.shareable() if is_private else fitted.patterns
    description = describe_model(fitted.model) | {
        "nodes": nodes,
        "run": {
            "observations": record.nobs,
            "seed": fitted.posterior.seed,
            "copies": fitted.posterior.copies,
            "draws_asked": record.draws,
            "methods": record.methods,
            "converged": record.converged,
            "least_ess": record.least_ess,
            "largest_rhat": record.largest_rhat,
            "divergences": record.divergences,
            "notes": record.notes,
            "fingerprint": record.fingerprint if rows else None,
        },
        "adjustment": adjustment
        and {
            "degrees_of_freedom": adjustment.degrees_of_freedom,
            "design_effects": adjustment.design_effects,
            "weights_divided_by": adjustment.tempering,
        },
        "rows": rows and rows.description,
        "patterns": patterns and _describe_patterns(patterns),
    }
    return Contents(description, arrays | (rows.arrays if rows else {}))


def read(contents: Contents) -> Fitted:
    description, arrays = contents
    model, run, adjusted = read_model(description), description["run"], description["adjustment"]
    record = Record(
        nobs=run["observations"],
        draws=run["draws_asked"],
        converged=run["converged"],
        least_ess=run["least_ess"],
        largest_rhat=run["largest_rhat"],
        divergences=run["divergences"],
        methods=run["methods"],
        notes=run["notes"],
        adjustment=adjusted
        and Adjustment(
            adjusted["degrees_of_freedom"],
            adjusted["design_effects"],
            adjusted["weights_divided_by"],
            arrays.get("stretches"),
        ),
        fingerprint=run["fingerprint"],
    )
    draws = read_draws(model, description["nodes"], arrays)
    posterior = Posterior(model, draws, run["seed"], copies=run["copies"], multipliers=arrays.get("multipliers"))
    if description["rows"]:
        return Fitted(posterior, record, _read_rows(description["rows"], arrays))
    return Fitted(posterior, record, None, _read_patterns(description["patterns"]))


def describe_rows(sample: Sample) -> Contents:
    arrays, columns = {"weights": sample.weights} | sample.design.arrays, []
    for number, (name, column) in enumerate(sample.table.columns.items()):
        arrays[f"column{number}"] = values_of(column)
        if sample.imputed and name in sample.imputed[0]:
            arrays[f"imputed{number}"] = np.stack([values_of(own[name]) for own in sample.imputed])
        columns.append({"name": name, "levels": column.levels if isinstance(column, Labels) else None})
    _, first, source = np.unique(sample.table.rows, return_index=True, return_inverse=True)
    index, index_arrays = stored_index.pack(sample.table.index()[first])
    arrays |= {"source": source} if len(first) < len(source) else {}
    description = {"columns": columns, "design": sample.design.name, "index": index, "copies": 1 + len(sample.imputed)}
    return Contents(description, arrays | index_arrays)


def _read_rows(plain: Plain, arrays: Arrays) -> Sample:
    copies: list[dict[str, Column]] = [{} for _ in range(plain["copies"])]
    for number, own in enumerate(plain["columns"]):
        for copy, values in zip(copies, [arrays[f"column{number}"], *arrays.get(f"imputed{number}", ())]):
            copy[own["name"]] = values if own["levels"] is None else Labels(values, tuple(own["levels"]))
    index, kind = stored_index.unpack(plain["index"], arrays), DESIGNS[plain["design"]]
    design = kind(*(arrays[own.name] for own in fields(kind)))
    return Sample(
        Table(copies[0], arrays.get("source", np.arange(len(index))), Origin(index)),
        arrays["weights"],
        design,
        copies[1:],
    )


def _describe_patterns(patterns: Patterns) -> Plain:
    return {
        "values": patterns.values,
        "quartiles": patterns.quartiles,
        "commonest": patterns.commonest,
        "implied": patterns.implied,
        "derived": [
            {"name": own.name, "sources": own.sources, "term": own.term, "steps": own.steps} for own in patterns.derived
        ],
    }


def _read_patterns(plain: Plain) -> Patterns:
    derived = [Derived(own["name"], own["sources"], own["term"], own["steps"]) for own in plain["derived"]]
    return Patterns(plain["values"], plain["quartiles"], plain["implied"], derived, plain["commonest"])
