"""The changes that a call to `effects` asks for, checked against what the fitted rows show to be possible."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from polytomy import arguments
from polytomy.answers.changes import Change, default_changes
from polytomy.answers.population import range_notes
from polytomy.answers.settings import predictor_name, setting, with_implied
from polytomy.data.labels import as_number
from polytomy.data.table import Table
from polytomy.errors import PolytomyError, listing
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model

_JUMP = "{0!r} changes only where {1!r} passes a threshold, so its effect is the jump there, net of the trend in {1!r}."


_SHIFT = "Each row's own {0!r} moves by {1}, which takes those at that end past the fitted range."


def vetted(fitted: Fitted, change: Change, at: Sequence[str] = ()) -> Change:
    """With whatever must move with it. Raises if the fitted rows show that it cannot happen."""
    derived = fitted.patterns.derived
    if change.shift is not None:
        fitted.patterns.refuse_alone([change.variable])
        return replace(change, notes=(_SHIFT.format(change.variable, change.contrasts[0]),))
    if change.values is None:  # a slope crosses no step
        fitted.patterns.refuse_alone([change.variable], but=[own for own in derived if own.steps])
        return change
    moving = with_implied(fitted, {change.variable: change.values}, at)
    # A treatment given past a cut-off, as in a regression discontinuity.
    jumps = [own for own in derived if own.steps == 1 and own.name == change.variable]
    fitted.patterns.refuse_alone(list(moving), but=jumps)
    extrapolated = range_notes(fitted.model, Table({change.variable: change.values}, np.arange(len(change.values))))
    notes = [*(_JUMP.format(own.name, own.sources[0]) for own in jumps), *extrapolated]
    if others := [name for name in moving if name != change.variable]:
        notes.append(f"The change in {change.variable!r} also sets {listing(others)}, as the fitted rows tie them.")
    return replace(change, moving=moving, notes=tuple(notes))


def asked_changes(
    fitted: Fitted, variables: object, at: Sequence[str], pairs: bool = False, scale: str = "difference"
) -> list[Change]:
    """`at` names the predictors that the question fixes, which have a slope there but no contrast."""
    model, changes, is_ratio = fitted.model, [], scale == "ratio"
    if variables is None:
        names = [name for name in model.variables if name not in model.specification.option_columns]
        given = dict.fromkeys(model.in_terms or names)
    elif isinstance(variables, Mapping):
        given = dict(variables)
    else:
        given = dict.fromkeys(arguments.names("variables", variables))
    for asked, values in given.items():
        name = predictor_name(model, model.source(asked), "variables")
        option = model.option_in(asked)
        if values is None:
            own = default_changes(fitted, name)
            # A slope is no comparison of two probabilities, so a ratio is taken across one unit.
            own = [Change(name, shift=1.0) if is_ratio and change.is_slope else change for change in own]
        elif isinstance(values, str | Real):
            own = [Change(name, shift=_shift(model, name, values))]
        else:
            own = [Change(name, setting(model, name, arguments.pair(f"The change in {name!r}", values), "variables"))]
        own = [change for change in own if change.values is None or name not in at]
        if not own and variables is not None:
            raise PolytomyError(f"at fixes {name!r}, so it cannot also be contrasted. Remove it from one of the two.")
        if scale == "elasticity":
            own = [replace(change, is_elasticity=True) for change in own if change.is_slope]
            if not own and variables is not None:
                raise PolytomyError(
                    f"An elasticity needs a number that has a slope, and the change in {name!r} is a step. "
                    "scale='ratio' compares the probabilities on either side of one."
                )
        changes += [replace(change, option=option) for change in own if change.contrasts]
    if not changes:
        raise PolytomyError("There is no predictor left to vary, so there are no effects. Use predict() instead.")
    return [vetted(fitted, replace(change, every_pair=pairs, is_ratio=is_ratio), at) for change in changes]


def _shift(model: Model, name: str, given: object) -> float:
    if model.variables[name].levels is not None:
        raise PolytomyError(f"{name!r} is categorical, so the change in it takes exactly two values, not {given!r}.")
    shift = as_number(given) if isinstance(given, str) and given.lstrip().startswith(("+", "-")) else None
    if not shift:
        raise PolytomyError(
            f"The change in {name!r} takes exactly two values, or a signed step in quotes such as '+10', not {given!r}."
        )
    return shift
