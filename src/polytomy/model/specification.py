"""What the user asked for, and the columns that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.data.choices.form import Choices, TaskRequest
from polytomy.data.choices.tasks import is_attribute
from polytomy.data.recoding import Recoding
from polytomy.data.request import KEY, LABELS, NUMBER, PREDICTOR, Request, Role
from polytomy.data.table import Table
from polytomy.errors import PolytomyError
from polytomy.model.formula.parser import parse_formula
from polytomy.model.formula.terms import Formula
from polytomy.model.node import SEQUENCES, Node, as_tree, splits
from polytomy.model.prior import Prior
from polytomy.model.subset import Subset
from polytomy.survey.survey import Survey

_BOOKKEEPING = ("_mi_m", "_mi_id", "_mi_miss", ".imp", ".id")  # columns that Stata and mice add to imputed data


def outcome_tree(tree: object, ordered: Any) -> tuple[Node | None, bool]:
    """The tree that these two arguments give, and whether it is to be a scale in the outcome's own order."""
    if not isinstance(ordered, bool | np.bool_ | None | SEQUENCES):
        raise PolytomyError(f"ordered takes True, or a list of the categories from lowest to highest, not {ordered!r}.")
    is_listed = isinstance(ordered, SEQUENCES)
    if tree is not None and (is_listed or ordered):
        raise PolytomyError(
            'ordered and tree cannot be combined. Mark the scale inside the tree, as in tree=["Don\'t know", '
            "polytomy.Node(['Low', 'Middle', 'High'], ordered=True)]."
        )
    if isinstance(ordered, SEQUENCES) and len(ordered) < 2:
        raise PolytomyError(f"ordered needs at least two categories, from lowest to highest, not {ordered!r}.")
    return (Node(ordered, ordered=True), False) if is_listed else (as_tree(tree), bool(ordered))


def design_roles(survey: object, imputations: object) -> dict[str, Role]:
    """The columns that these two arguments name."""
    if not isinstance(survey, Survey | None):
        raise PolytomyError(f"survey must be a polytomy.Survey, such as Survey(weights='w'), not {survey!r}.")
    if not isinstance(imputations, str | None):
        raise PolytomyError(f"imputations takes the name of the column that numbers the copies, not {imputations!r}.")
    roles = {} if imputations is None else {imputations: LABELS}
    return (
        roles | (Subset.of(survey.subset).roles if survey and survey.subset else {}) | (survey.roles if survey else {})
    )


@dataclass(frozen=True)
class Specification:
    formula: Formula
    prior: Prior = field(default_factory=Prior)
    tree: Node | None = None
    ordered: bool = False  # the tree is one scale, in the outcome column's own order
    reference: str | None = None
    counts: str | None = None
    survey: Survey | None = None
    keep_empty: bool = False
    recoding: Recoding = field(default_factory=Recoding)
    titles: dict[str, str] = field(default_factory=dict)  # the columns' questions or variable labels
    percent: Sequence[str] = ()  # the columns that were written with a percent sign
    imputations: str | None = None  # the column that numbers the copies of a stacked table
    choices: Choices | None = None
    attributes: tuple[str, ...] = ()  # the columns that were found to vary among a task's options

    @classmethod
    def of(cls, formula: str, tree: object = None, ordered: Any = False, **options: Any) -> Specification:
        """From the arguments of `fit`."""
        root, own_order = outcome_tree(tree, ordered)
        return cls(parse_formula(formula), tree=root, ordered=own_order, **options)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior):
            raise PolytomyError(f"prior must be a polytomy.Prior, such as Prior(slopes=2), not {self.prior!r}.")
        design_roles(self.survey, self.imputations)  # raises if either is of the wrong kind
        if self.imputations in (self.formula.outcome, *self.formula.variables):
            raise PolytomyError(f"{self.imputations!r} numbers the imputed copies, so it cannot be in the formula.")
        if not isinstance(self.counts, str | None):
            raise PolytomyError(f"counts takes a column's name, not {type(self.counts).__name__}.")
        if self.counts is not None and self.survey is not None:
            raise PolytomyError("counts and survey cannot be combined: a design needs one row for each respondent.")
        if self.formula.count_columns and (self.counts is not None or self.survey is not None):
            other = (
                "survey: a design needs one row for each respondent" if self.survey else "counts: it holds them itself"
            )
            raise PolytomyError(f"cbind() cannot be combined with {other}.")
        if self.formula.outcome in (self.counts, self.weights):
            raise PolytomyError(f"The outcome {self.formula.outcome!r} cannot also be the counts or the weights.")
        has_scale = self.ordered or any(node.ordered for node in splits(self.tree or ""))
        if has_scale and () not in self.formula.terms:
            raise PolytomyError("An ordered scale needs its cuts, which are its intercepts. Remove the '0 +' or '- 1'.")
        if self.choices is not None:
            self._check_choices(self.choices)

    def _check_choices(self, choices: Choices) -> None:
        if not isinstance(choices, Choices):
            raise PolytomyError(f"choices must be a polytomy.Choices, such as Choices(task='case'), not {choices!r}.")
        formula = self.formula
        refusals = {
            "tree or ordered": (self.tree is not None or self.ordered, "the options stand side by side in one softmax"),
            "cbind()": (bool(formula.count_columns), "give each choice its own task, and its number in counts="),
            "'.' in wide data": (formula.awaits_columns and choices.is_wide, "name the attributes, as in cost + time"),
        }
        for name, (is_used, reason) in refusals.items():
            if is_used:
                raise PolytomyError(f"{name} cannot be used with choices: {reason}.")
        if formula.outcome in choices.columns or choices.available in formula.variables:
            named = formula.outcome if formula.outcome in choices.columns else choices.available
            raise PolytomyError(f"Choices names {named!r}, so it cannot have that place in the formula too.")
        if choices.option in (*design_roles(self.survey, self.imputations), self.counts or ""):
            raise PolytomyError(
                f"{choices.option!r} names the options, so it cannot be part of the design, which describes whole "
                "tasks. To leave an option out, drop its rows and the tasks in which it was chosen."
            )
        if choices.option in formula.grouping:
            raise PolytomyError(
                f"(1 | {choices.option}) cannot be used with choices, as a group must hold whole tasks. The intercept "
                "already gives each option a constant."
            )

    @property
    def option_columns(self) -> list[str]:
        """The one that says which options a task offers, if the rows are tasks."""
        return [self.choices.option_column] if self.choices else []

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.formula.variables, *self.option_columns]))

    @property
    def weights(self) -> str | None:
        return self.survey.weights if self.survey else self.counts

    @property
    def is_counted(self) -> bool:
        """Whether a fitted row stands for several observations."""
        return self.counts is not None or bool(self.formula.count_columns)

    @property
    def survey_weights(self) -> str | None:
        return self.survey.weights if self.survey else None

    @cached_property
    def subset(self) -> Subset | None:
        return Subset.of(self.survey.subset) if self.survey and self.survey.subset else None

    @property
    def design_columns(self) -> list[str]:
        """Those that `.` does not stand for."""
        named = [self.counts, self.imputations, self.subset.column if self.subset else None, *self.option_columns]
        return [*filter(None, named), *self.formula.count_columns, *(self.survey.roles if self.survey else ())]

    @cached_property
    def request(self) -> Request:
        formula = self.formula
        # `.` may bring a subtracted column back in an interaction, so stand a name in for the columns yet unseen.
        used = parse_formula(formula.text, [*formula.named, ""]).variables if formula.awaits_columns else ()
        roles = dict.fromkeys([formula.outcome, *formula.variables, *filter(None, used)], PREDICTOR)
        roles |= dict.fromkeys([formula.outcome, *formula.categorical], LABELS) | dict.fromkeys(formula.numeric, NUMBER)
        for name, role in design_roles(self.survey, self.imputations).items():
            is_in_dot = formula.awaits_columns and name not in self.design_columns and role == KEY
            roles.setdefault(name, PREDICTOR if is_in_dot else role)
        roles |= {name: NUMBER for name in (self.weights, self.survey and self.survey.population) if name}
        if formula.count_columns:
            del roles[formula.outcome]
            roles |= dict.fromkeys(formula.count_columns, NUMBER)
        roles |= dict.fromkeys(self.option_columns, LABELS)
        ignored = tuple(name for name in formula.named if name not in roles)
        others, pattern = PREDICTOR if formula.awaits_columns else None, self.survey.pattern if self.survey else None
        constant = frozenset([*design_roles(self.survey, self.imputations), *formula.grouping, self.counts or ""])
        tasks = TaskRequest(self.choices, formula.outcome, constant, copies=self.imputations) if self.choices else None
        return Request(roles, others, ignored, self.recoding, pattern=pattern, tasks=tasks)

    def among(self, table: Table) -> Specification:
        """With `.` resolved against the table's columns, and with what its source says of them."""
        formula, origin = self.formula, table.origin
        assert origin is not None
        named = replace(self, survey=self.survey.among(self.request, table)) if self.survey else self
        if formula.awaits_columns:
            design_columns = {*named.design_columns, *_BOOKKEEPING}
            formula = parse_formula(formula.text, [name for name in table.columns if name not in design_columns])
        missing = {name: list[str]() for name in sorted(origin.all_real)} | self.recoding.missing
        recoding = replace(self.recoding, missing=missing)
        varying = [name for name in formula.variables if is_attribute(table[name])]
        named = replace(named, attributes=tuple(name for name in varying if name not in self.option_columns))
        return replace(
            named, formula=formula, titles=dict(origin.titles), percent=sorted(origin.percent), recoding=recoding
        )
