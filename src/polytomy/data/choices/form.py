"""How a table holds its choices."""

from collections.abc import Sequence
from dataclasses import dataclass

from polytomy import arguments
from polytomy.errors import PolytomyError


@dataclass(frozen=True)
class Choices:
    """Says that the data holds choices among options that have attributes, such as a price.

    With `task` the data is long: it has a row for each option on offer, and the outcome is 1 where that was chosen and
    otherwise 0. Without, it is wide: it has a row for each task, the outcome names the chosen option, and an attribute
    has a column for each option, such as `cost.car` or `cost_car`.

    Args:
        task: The column that tells one task from another, or a list of columns that do so together.
        option: In long data, the column that names the options. Without it they are numbered as they come in a task.
        available: A column, or in wide data a set of them, that is 1 where an option was on offer and otherwise 0.

    Example:
        >>> rows, long = polytomy.datasets.conjoint(), polytomy.Choices(task=["person", "task"])
        >>> polytomy.fit("chosen ~ 0 + price + brand", rows, choices=long)
    """

    task: str | Sequence[str] | None = None
    option: str | None = None
    available: str | None = None

    def __post_init__(self) -> None:
        task = tuple(arguments.names("task", self.task))
        object.__setattr__(self, "task", task if task[1:] else task[0] if task else None)
        for name in ("option", "available"):
            if not isinstance(value := getattr(self, name), str | None):
                raise PolytomyError(f"Choices({name}=) takes a column's name, not {value!r}.")
        if self.option is not None and not task:
            raise PolytomyError(
                "Choices(option=) is for long data, which also needs task=: the column that tells the tasks apart."
            )
        if len(set(self.columns)) < len(self.columns):
            raise PolytomyError("Choices names the same column twice. task, option and available must differ.")

    @property
    def is_wide(self) -> bool:
        return self.task is None

    @property
    def has_names(self) -> bool:
        return self.is_wide or self.option is not None

    @property
    def task_columns(self) -> list[str]:
        return arguments.names("task", self.task)

    @property
    def columns(self) -> list[str]:
        return [*self.task_columns, *filter(None, [self.option, self.available])]

    @property
    def option_column(self) -> str:
        """Among a task's columns, whether or not the data has one."""
        return self.option or "(option)"


@dataclass(frozen=True)
class TaskRequest:
    """What it takes to gather a table's rows into tasks."""

    choices: Choices
    outcome: str
    constant: frozenset[str] = frozenset()  # columns that cannot differ among a task's options
    attributes: frozenset[str] | None = None  # those that can, once a fit has found them
    options: tuple[str, ...] = ()  # of that fit
    copies: str | None = None  # the column that numbers stacked imputed copies

    def may_vary(self, name: str) -> bool:
        return name not in self.constant if self.attributes is None else name in self.attributes
