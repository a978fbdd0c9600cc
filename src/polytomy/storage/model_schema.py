"""A model as the saved file describes it. docs/saving.md states the schema; no class of the package mirrors it.

The formula is kept as its parts, so that a later change to what some text means cannot change a saved model.
"""

import json
from dataclasses import replace
from typing import Any

from polytomy.data.choices.form import Choices
from polytomy.data.recoding import Recoding
from polytomy.model.design.coding import Coding
from polytomy.model.design.matrix import Learned
from polytomy.model.formula.expressions import Factor
from polytomy.model.formula.terms import Formula, GroupTerm, Term
from polytomy.model.model import Model, Variable
from polytomy.model.node import as_json, as_tree
from polytomy.model.prior import Prior
from polytomy.model.specification import Specification
from polytomy.survey.survey import Survey

Plain = dict[str, Any]

_PRIOR = ("intercept", "slopes", "groups", "standardize", "symmetric", "terms")
_SURVEY = ("weights", "strata", "clusters", "subset", "population", "degrees_of_freedom")
_REPLICATES = ("replicates", "method", "rho", "scale")


def describe_model(model: Model) -> Plain:
    given, learned = model.specification, model.design.learned
    recoding, survey = given.recoding, given.survey
    return {
        "formula": describe_formula(given.formula),
        "learned": {
            "factors": [_describe_coding(learned.codings[factor]) for factor in given.formula.factors],
            "moments": [{"of": json.loads(key), "mean": mean, "sd": sd} for key, (mean, sd) in learned.moments.items()],
            "levels": [learned.levels[group.columns] for group in given.formula.groups],
        },
        "outcome": {
            "categories": list(model.categories),
            "tree": given.tree and as_json(given.tree),
            "reference": given.reference,
            "keep_empty": given.keep_empty,
        },
        "predictors": {
            name: {"range": [own.low, own.high], "mean": own.mean} if own.levels is None else {"levels": own.levels}
            for name, own in model.variables.items()
        },
        "reading": {
            "labels": recoding.labels,
            "missing": recoding.missing,
            "encoding": recoding.encoding,
            "titles": given.titles,
            "percent": list(given.percent),
        },
        "prior": {name: getattr(given.prior, name) for name in _PRIOR},
        "choices": given.choices and vars(given.choices) | {"attributes": given.attributes},
        "counts": given.counts,
        "imputations": given.imputations,
        "survey": survey and {name: getattr(survey, name) for name in (*_SURVEY, *_REPLICATES)},
    }


def read_model(plain: Plain) -> Model:
    formula, outcome, reading, found = (
        _read_formula(plain["formula"]),
        plain["outcome"],
        plain["reading"],
        plain["learned"],
    )
    choices = dict(plain.get("choices") or {})
    attributes = tuple(choices.pop("attributes", ()))
    specification = Specification(
        formula,
        Prior(**plain["prior"]),
        tree=as_tree(outcome["tree"]),
        reference=outcome["reference"],
        counts=plain["counts"],
        survey=plain["survey"] and Survey(**plain["survey"]),
        keep_empty=outcome["keep_empty"],
        recoding=Recoding(reading["labels"], reading["missing"], reading["encoding"]),
        titles=reading["titles"],
        percent=reading["percent"],
        imputations=plain["imputations"],
        choices=Choices(**choices) if choices else None,
        attributes=attributes,
    )
    learned = Learned(
        dict(zip(formula.factors, map(_read_coding, found["factors"]), strict=True)),
        {json.dumps(own["of"]): [own["mean"], own["sd"]] for own in found["moments"]},
        {group.columns: list(map(tuple, own)) for group, own in zip(formula.groups, found["levels"], strict=True)},
    )
    variables = {name: _read_predictor(own) for name, own in plain["predictors"].items()}
    return Model(specification, tuple(outcome["categories"]), variables, learned)


def describe_formula(formula: Formula) -> Plain:
    number = {factor: index for index, factor in enumerate(formula.factors)}

    def numbered(terms: tuple[Term, ...]) -> list[list[int]]:
        return [[number[factor] for factor in term] for term in terms]

    return {
        "text": formula.text,
        "outcome": formula.outcome,
        "count_columns": formula.count_columns,
        "factors": [
            {
                "name": own.text,
                "expression": own.expression,
                "basis": own.coding or None,
                "options": dict(own.options),
                "numeric": own.is_number,
            }
            for own in formula.factors
        ],
        "terms": numbered(formula.terms),
        "each": numbered(formula.each),
        "independent_groups": [
            {"by": group.columns, "terms": numbered(group.terms)} for group in formula.groups if not group.correlated
        ],
        "correlated_groups": [
            {"by": group.columns, "terms": numbered(group.terms), "place": place}
            for place, group in enumerate(formula.groups)
            if group.correlated
        ],
    }


def _read_formula(plain: Plain) -> Formula:
    factors = [
        Factor(
            _tuples(own["expression"]),
            own["basis"] or "",
            _tuples(sorted(own["options"].items())),
            own["name"],
            own["numeric"],
        )
        for own in plain["factors"]
    ]

    def terms(numbered: list[list[int]]) -> tuple[Term, ...]:
        return tuple(tuple(factors[number] for number in term) for term in numbered)

    groups = [GroupTerm(terms(own["terms"]), tuple(own["by"])) for own in plain["independent_groups"]]
    for own in plain.get("correlated_groups", ()):
        groups.insert(own["place"], GroupTerm(terms(own["terms"]), tuple(own["by"]), correlated=True))
    formula = Formula(plain["text"], plain["outcome"], terms(plain["terms"]), tuple(groups), terms(plain["each"]))
    return replace(formula, count_columns=tuple(plain["count_columns"]))


def _read_predictor(plain: Plain) -> Variable:
    if "levels" in plain:
        return Variable(plain["levels"])
    low, high = plain["range"]
    return Variable(None, low, high, plain["mean"])


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def _describe_coding(coding: Coding) -> Plain:
    residual = coding.lower and {"slopes": coding.lower, "intercept": coding.lower_offset, "sd": coding.lower_spread}
    return {
        "levels": coding.levels,
        "basis": coding.basis,
        "means": coding.means,
        "spread": coding.spread,
        "residual": residual,
    }


def _read_coding(plain: Plain) -> Coding:
    residual = plain["residual"] or {"slopes": None, "intercept": 0.0, "sd": 1.0}
    lower = residual["slopes"], residual["intercept"], residual["sd"]
    return Coding(plain["means"], plain["spread"], plain["levels"], plain["basis"], *lower)
