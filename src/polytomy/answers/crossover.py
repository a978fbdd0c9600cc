"""Where, along a numeric predictor, two categories are equally likely."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from polytomy import arguments
from polytomy.answers.answer import Answer
from polytomy.answers.averaging import Averager, averager_for
from polytomy.answers.changes import is_linear, step_sides
from polytomy.answers.population import Question, gather_here
from polytomy.answers.settings import predictor_name, setting
from polytomy.answers.source import Batches
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.parallel import parallel_map
from polytomy.posterior.posterior import Posterior

_GRID = np.linspace(-1, 1, 201)
_NEGLIGIBLE = 1e-3  # in log odds


def crossover(fitted: Fitted, variable: str, between: object = None, at: Any = None, within: object = None) -> Answer:
    model = fitted.model
    model.refuse_choices("crossover", "Use predict(at=...) along a range, or plot.curves().")
    observed = model.variables[predictor_name(model, variable, "crossover")]
    if observed.levels is not None:
        raise PolytomyError(f"{variable!r} is categorical, and a crossover needs a number. Use effects() instead.")
    if between is None and len(model.categories) == 2:
        between = model.categories
    pair = [model.tree.number(label, "between") for label in arguments.pair("between", between)]
    if pair[0] == pair[1]:
        raise PolytomyError(f"between needs two different categories, not {model.categories[pair[0]]!r} twice.")
    low, high = observed.low, observed.high
    if within is not None:
        low, high = map(float, np.asarray(setting(model, variable, arguments.pair("within", within), "within")))
    if low >= high:
        raise PolytomyError(f"The range of {variable!r} to search, {low:g} to {high:g}, is empty. Give (low, high).")
    if isinstance(at, dict) and variable in at:
        raise PolytomyError(f"at fixes {variable!r}, along which the crossover is sought. Use within=(low, high).")
    fitted.patterns.refuse_alone([variable])
    settings = {**at, variable: low} if isinstance(at, dict) else at or {variable: low}
    audience = gather_here(fitted, None, Question.of(fitted, settings), "crossover")
    copies = [(own, averager_for(population, model)) for own, population in audience.paired(fitted.posterior)]
    averager = copies[0][1]
    # A step can be narrower than the grid, so both of its sides are looked at too.
    sides = [2 * (side - low) / (high - low) - 1 for side in step_sides(fitted, variable)]
    points = np.union1d(_GRID, [side for side in sides if abs(side) < 1])
    grid = averager.grid.select(name for name in averager.grid.columns if name != variable)
    keys = averager.with_grid(grid).keys(1)
    first, second = (model.categories[index] for index in pair)
    searched = f"{'the observed range' if within is None else 'the range'} of {variable!r}, {low:g} to {high:g}"

    def search(cell: int) -> tuple[np.ndarray, list[str]]:
        chosen = grid.take(np.array([cell]))
        gaps = np.hstack(
            [_gaps(own, rows.with_grid(chosen), variable, (low, high), points, pair) for own, rows in copies]
        )
        crossings, repeated = _first_crossings(gaps, points)
        where = ", ".join(f"{name} = {label_text(values[cell])}" for name, values in keys.items())
        opening, found, share = f"With {where}, " if where else "", [], np.isfinite(crossings).mean()
        if share < 0.5:
            leader = first if np.median(gaps[[0, -1]], axis=1).sum() > 0 else second
            above = (crossings == np.inf).sum() / np.isinf(crossings).sum()
            side = ", above it if anywhere" if above > 0.9 else ", below it if anywhere" if above < 0.1 else ""
            found.append(
                f"{opening}{'the' if where else 'The'} crossover probably lies outside {searched} (probability "
                f"{1 - share:.0%}){side}: {leader!r} leads."
            )
        if repeated:
            found.append(
                f"{opening}{repeated:.1%} of the draws cross more than once, and give their first crossing. "
                "within=(low, high) picks another range."
            )
        return low + (crossings + 1) / 2 * (high - low), found

    results = parallel_map(search, range(len(grid)))
    draws = np.array([crossings for crossings, _ in results])
    at_the_ends = averager.setting({variable: np.array([low, high])})
    return Answer(
        "crossover",
        f"{model.quoted(variable)} at which {first} and {second} are equally likely",
        keys,
        Batches.holding(draws),
        fitted.posterior.shape,
        whom=audience.whom,
        searched=(low, high),
        titles=model.titles,
        along=variable,
        extras={"p_cross": np.isfinite(draws).mean(axis=1)},
        notes=[
            *(note for _, found in results for note in found),
            *at_the_ends.notes(averager.predictor(fitted.posterior)),
            *audience.notes,
        ],
    )


def _gaps(
    posterior: Posterior,
    averager: Averager,
    variable: str,
    ends: tuple[float, float],
    grid: np.ndarray,
    pair: list[int],
) -> np.ndarray:
    """(grid, draws): the log ratio of the two average probabilities. The grid runs from -1 to 1."""
    low, high = ends
    digits = 12 - int(np.log10(high - low))  # so that a side of a step is met exactly

    def evaluate(points: np.ndarray) -> np.ndarray:
        along = averager.setting({variable: np.round(low + (points + 1) / 2 * (high - low), digits)})
        predictor = along.predictor(posterior)
        cells = along.spans(len(posterior.model.categories) * posterior.count)
        both = np.concatenate([along.probabilities(predictor, span)[:, pair] for span in cells])
        return np.log(both[:, 0]) - np.log(both[:, 1])

    # Each point is a pass over the rows, and a smooth curve is pinned down by very few.
    for count in (7, 15, 31) if is_linear(posterior.model, variable) else ():
        points = chebyshev.chebpts2(count)
        series = np.linalg.solve(chebyshev.chebvander(points, count - 1), evaluate(points))
        if abs(series[-2:]).max() < _NEGLIGIBLE:
            return chebyshev.chebvander(grid, count - 1) @ series
    return evaluate(grid)


def _first_crossings(gaps: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, float]:
    """Each draw's first zero, and the share of draws that have more.

    A draw with none is put at infinity, past the end of the range at which its gap is smaller.
    """
    changes = np.diff(gaps > 0, axis=0)
    counts, before, draws = changes.sum(axis=0), changes.argmax(axis=0), np.arange(gaps.shape[1])
    left, right = gaps[before, draws], gaps[before + 1, draws]
    beyond = np.where(abs(gaps[-1]) <= abs(gaps[0]), np.inf, -np.inf)
    fraction = np.divide(left, left - right, out=beyond, where=counts > 0)
    return grid[before] + fraction * np.diff(grid)[before], float((counts > 1).mean())
