"""A model that has learned its categories, levels and scaling."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polytomy.data.choices.form import TaskRequest
from polytomy.data.choices.tasks import by_option
from polytomy.data.request import Role
from polytomy.data.table import Labels, Marginal, Order, Table, as_labels
from polytomy.errors import PolytomyError, listing
from polytomy.model import limits
from polytomy.model.categories import find_categories
from polytomy.model.choice_node import ChoiceNode
from polytomy.model.design.matrix import Design, Learned
from polytomy.model.design.options import ChoiceDesign, Options
from polytomy.model.formula.terms import Formula, term_name
from polytomy.model.formula.without import without
from polytomy.model.node import splits
from polytomy.model.node_model import NodeModel
from polytomy.model.specification import Specification
from polytomy.model.term_priors import with_term_priors
from polytomy.model.tree import Tree


@dataclass(frozen=True)
class Variable:
    """What the fitted rows held in one predictor's column."""

    levels: list[str] | None = None
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray) -> Variable:
        return cls(None, float(numbers.min()), float(numbers.max()), float(numbers @ weights / weights.sum()))


class Model:
    def __init__(
        self,
        specification: Specification,
        categories: tuple[str, ...],
        variables: dict[str, Variable],
        learned: Learned,
    ) -> None:
        self.specification, self.variables, self.formula = specification, variables, specification.formula
        self.tree = Tree(categories, specification.tree, specification.reference)
        self.options: Options | None = None  # if its rows are choice tasks
        self.design: Design  # of every term; a node may have fewer
        if choices := specification.choices:
            (fork,) = self.tree.forks
            self.options = Options(
                choices.option_column, categories, fork.baseline, specification.attributes, tuple(variables)
            )
            self.design = ChoiceDesign(self.formula, specification.prior, learned, self.options)
            self.nodes: list[NodeModel] = [ChoiceNode(fork, self.design, specification.prior)]
        else:
            self.design = Design(replace(self.formula, each=()), specification.prior, learned)
            self.nodes = list(self._tree_nodes(learned))
        if specification.prior.terms:
            self._check_size()
            self.nodes = with_term_priors(self.tree, self.nodes, specification.prior.terms)

    def _tree_nodes(self, learned: Learned) -> Iterator[NodeModel]:
        whole, prior = self.design.formula, self.specification.prior
        designs: dict[Formula, Design] = {whole: self.design}
        for node, fork in zip(splits(self.tree.root), self.tree.forks):
            formula = without(self.formula if fork.family.is_scale else whole, node.without)
            if formula not in designs:
                designs[formula] = Design(formula, prior, learned)
            yield NodeModel(fork, designs[formula], prior)

    @classmethod
    def learn(
        cls, specification: Specification, marginal: Marginal, order: Order | None = None
    ) -> tuple[Model, list[str]]:
        """`order` says where the order of the outcome's levels came from."""
        categories, tree, notes = find_categories(specification, marginal, order)
        learned = Learned.of(specification.formula, marginal)
        variables = {}
        for name in specification.formula.variables:
            table, weights = marginal([name])
            column = table[name]
            if isinstance(column, Labels):
                variables[name] = Variable(list(present := column.present()))
                if empty := list(dict.fromkeys(column.levels).keys() - set(present)):
                    notes.append(f"Dropped levels of {name!r} that no fitted row has: {listing(sorted(empty))}.")
                if len(present) == 1:
                    notes.append(f"{name!r} has the one level {present[0]!r}, so it cannot explain anything.")
            else:
                variables[name] = Variable.of(column, weights)
        variables |= {name: Variable(list(categories)) for name in specification.option_columns}
        model = cls(replace(specification, tree=tree, ordered=False), categories, variables, learned)
        model._check_size()
        return model, [*notes, *model._half_left_out()]

    @property
    def outcome(self) -> str:
        return self.formula.outcome

    @property
    def categories(self) -> tuple[str, ...]:
        return self.tree.categories

    @cached_property
    def titles(self) -> dict[str, str]:
        """A title that several columns share gains each one's name."""
        known = self.specification.titles
        titles = {name: known[name] for name in (self.outcome, *self.variables) if name in known}
        uses = Counter(titles.values())
        return {name: title if uses[title] == 1 else f"{title} ({name})" for name, title in titles.items()}

    def title(self, name: str) -> str:
        return self.titles.get(name, name)

    def quoted(self, name: str) -> str:
        """A column as a sentence calls it."""
        return f"“{self.title(name)}”" if name in self.titles else name

    @property
    def subject(self) -> str:
        """What its probabilities are of."""
        return "each option" if self.options else self.quoted(self.outcome)

    @property
    def row_noun(self) -> str:
        return "task" if self.options else "row"

    @property
    def task_request(self) -> TaskRequest | None:
        """For new rows."""
        tasks, attributes = self.specification.request.tasks, frozenset(self.specification.attributes)
        return tasks and replace(tasks, attributes=attributes, options=self.categories, copies=None)

    def varies_by_option(self, name: str) -> bool:
        return self.options is not None and name in self.options.varying

    def marginal(self, table: Table, weights: np.ndarray) -> Marginal:
        def rows(names: Sequence[str]) -> tuple[Table, np.ndarray]:
            return table, weights

        return by_option(rows, self.options.column) if self.options else rows

    def refuse_choices(self, verb: str, instead: str) -> None:
        if self.options:
            raise PolytomyError(f"{verb} cannot be used with choices, where no one row stands for the tasks. {instead}")

    def offering(self, options: tuple[str, ...]) -> Model:
        """For a question whose tasks have new options, which follow the model's own."""
        model = copy(self)
        model.tree = Tree(options)
        return model

    def source(self, name: str) -> str:
        """The predictor behind a name that a question sets: cost for cost.air, and otherwise the name itself."""
        return self.options.settings[name][0] if self.options and name in self.options.settings else name

    def option_in(self, name: str) -> str | None:
        """The option that such a name sets: air for cost.air."""
        return self.options.settings[name][1] if self.options and name in self.options.settings else None

    @cached_property
    def in_terms(self) -> list[str]:
        """The predictors, apart from the options and the columns that only name groups."""
        used = {name for factor in self.formula.factors for name in factor.variables}
        return [name for name in self.variables if name in used and name not in self.specification.option_columns]

    def role(self, name: str) -> Role:
        """How new rows are read: as the fit read its own."""
        variable = Variable(list(self.categories)) if name == self.outcome else self.variables[name]
        if variable.levels is not None:
            return Role("labels", tuple(variable.levels))
        size = max(abs(variable.low), abs(variable.high))
        least = max(variable.low, -variable.high, 0)
        return Role("number", least=least, size=size, percent=name in self.specification.percent)

    def outcomes(self, table: Table) -> np.ndarray:
        return as_labels(table[self.outcome]).codes_in(self.categories)

    @property
    def size(self) -> int:
        """How many coefficients it has."""
        return sum(node.parameters.size for node in self.nodes)

    def precision(self, totals_squared: float) -> type:
        """The float type that serves every node."""
        wanted = {node.design.precision(totals_squared) for node in self.nodes}
        return np.float64 if np.float64 in wanted else np.float32

    def _check_size(self) -> None:
        for node in self.nodes:
            learns, parameters = node.learns_slopes or bool(node.design.groups), node.parameters
            most = limits.COEFFICIENTS_WITH_SCALES if learns else limits.COEFFICIENTS
            if parameters.leading > most:
                widest = max(self.variables, key=lambda name: len(self.variables[name].levels or ()), default=None)
                raise PolytomyError(
                    f"The model has {parameters.leading:,} coefficients ({parameters.leading_columns:,} columns, and "
                    f"{node.logits} log odds of {self.outcome!r}){' outside its largest group term' * learns}; "
                    f"the limit is {most:,}. {limits.ID_HINT} The predictor with the most levels is {widest!r}."
                )

    def _half_left_out(self) -> list[str]:
        """`without="rain"` leaves that term out, and not rain:age."""
        notes = []
        for written, node in zip(splits(self.tree.root), self.nodes):
            kept = node.design.formula
            for name in [name for name in written.without if name in kept.variables and name in self.variables]:
                terms = [term_name(term) for term in kept.terms_using(name)]
                notes.append(
                    f"{name!r} still enters the split of {listing(self.categories[k] for k in node.fork.categories)}, "
                    f"through {listing(terms) or 'a group term'}. To leave it out altogether, name that in without too."
                )
        return notes
