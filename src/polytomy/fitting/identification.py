"""Notes on what the data cannot settle: empty cells, separation and redundant columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polytomy.data.labels import spelt
from polytomy.data.table import Marginal, as_labels
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.samplers.base import Sampler
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening
from polytomy.errors import PolytomyError, listing, plural
from polytomy.model.coefficients import Wanted, coefficient_parts
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.rows.counting import crosstab

_FLAT_SD = 1000.0
_UNBOUNDED_SD = 25.0  # in log odds per standard deviation
_WIDENED = 3.0  # times the sd under the fit's own prior
_SUSPECT_SHARE = 0.01  # of the precision in some direction, that comes from the prior
_FAR_FROM_ZERO = 300  # sds
_MANY_LEVELS, _MOST_EMPTY = 30, 400  # of a factor, and of its cells
_FAR_TOO_EMPTY = 1500  # cells
_FEW_EACH = 4  # observations in a level of an id
_PLAINLY = 0.7  # of an id's levels have one category
_MOST_PROBED = 700  # parameters; the probe costs a dozen factorisations
_PROBES = 100


def empty_cells(model: Model, marginal: Marginal) -> list[str]:
    notes: list[str] = []
    if model.options:  # an option may not have been on offer, so the probe alone can tell
        return notes
    earlier: dict[str, int] = {}
    for name in dict.fromkeys(factor.bare for term in model.formula.terms for factor in term):
        levels = model.variables[name].levels if name else None
        if name is None or levels is None:
            continue
        table, weights = marginal([name, model.outcome])
        level, shape = as_labels(table[name]).codes_in(tuple(levels)), (len(model.categories), len(levels))
        counts = crosstab(model.outcomes(table), level, weights, shape)
        empty = np.argwhere(_unbounded_cells(model, name, counts).T)
        if len(empty):
            _refuse_id(model, name, counts, len(empty), earlier)
            cells = "; ".join(f"{levels[level]!r} never has {model.categories[k]!r}" for level, k in empty[:4])
            _refuse_unbounded_offset(model, name, cells)
            more = f"; and {len(empty) - 4:,} more" if len(empty) > 4 else ""
            notes.append(f"Empty cells in {name!r}: {cells}{more}. Only the prior keeps such odds from zero.")
            if len(levels) >= _MANY_LEVELS and len(empty) >= len(levels) / 2:
                notes[-1] += f" With so many thin levels, a group term would serve better: (1 | {spelt(name)})."
    return notes


def _refuse_id(model: Model, name: str, counts: np.ndarray, empty: int, earlier: dict[str, int]) -> None:
    """Hundreds of coefficients that only the prior holds take minutes to sample, and say nothing.

    `earlier` gathers the empty cells of the factors that are mostly empty, as the limit is on all of them together.
    """
    if counts.shape[1] <= _MANY_LEVELS or empty <= _MOST_EMPTY:
        return
    if any(factor.bare == name and factor.coding == "C" for factor in model.formula.factors):
        return
    levels, is_pure, size = counts.shape[1], np.count_nonzero(counts, axis=0) == 1, counts.sum() / counts.shape[1]
    # Under a rare outcome most levels of any factor have only the commonest category.
    others = np.delete(counts, counts.sum(axis=1).argmax(), axis=0)
    if is_pure.mean() >= _PLAINLY and others[:, is_pure].sum() >= _PLAINLY * others.sum():
        sign = f"{is_pure.sum():,} of its {levels:,} levels have only one category of {model.outcome!r}"
    elif size <= _FEW_EACH:
        sign = f"its {levels:,} levels have about {plural(round(size), 'observation')} each"
    elif empty <= counts.size / 2:
        return
    elif empty + sum(earlier.values()) > _FAR_TOO_EMPTY:
        sign = f"its {levels:,} levels leave {empty:,} of {counts.size:,} cells with {model.outcome!r} empty"
        sign += "".join(f", beside {count:,} in {other!r}" for other, count in earlier.items())
    else:
        earlier[name] = empty
        return
    raise PolytomyError(
        f"{name!r} looks like an id or a code: {sign}, so only the prior would hold most of their coefficients. "
        f"Make it a group term, (1 | {spelt(name)}), or leave it out. "
        f"To fit it as it is, slowly, write C({spelt(name)})."
    )


def _unbounded_cells(model: Model, name: str, counts: np.ndarray) -> np.ndarray:
    """(categories, levels): empty, where a coefficient of its own can say so. A slope shared along a scale cannot."""
    found = np.zeros(counts.shape, bool)
    for node in model.nodes:
        fixed = node.design.fixed
        own = [piece for piece in fixed.pieces if piece.by_cut or not node.fork.family.is_scale]
        if any(fixed.factors[factor].bare == name for piece in own for factor in piece.factors):
            for branch in map(list, node.fork.branches):
                found[branch] |= ~counts[branch].any(axis=0)
    return found & counts.any(axis=1, keepdims=True)


def _refuse_unbounded_offset(model: Model, name: str, cells: str) -> None:
    """A prior per sd, on a column hundreds of sds from zero, allows log odds in the thousands."""
    fixed = model.design.fixed
    for piece in fixed.pieces if model.specification.prior.standardize else ():
        if fixed.offset(piece) > _FAR_FROM_ZERO and any(fixed.factors[f].bare == name for f in piece.factors):
            raise PolytomyError(
                f"The term {fixed.piece_name(piece)!r} multiplies {name!r} by a number far from zero, without the "
                f"lower-order term. Its prior then cannot hold an empty cell ({cells}). Write * in place of :, "
                "or use center()."
            )


@dataclass(frozen=True)
class Unbounded:
    """What only the prior holds in one node."""

    redundant: set[str]
    separated: set[str]
    directions: np.ndarray  # (parameters, count)


def probe(model: Model, node: NodeModel, sampler: Sampler, at_any_cost: bool) -> Unbounded:
    """Refit a suspect node under an almost flat prior, and see which coefficients run away."""
    likelihood, mode, none = sampler.target.likelihood, sampler.mode, np.empty((node.parameters.size, 0))
    if not node.fixed_size or not likelihood.rows or _prior_share(node, mode) < _SUSPECT_SHARE:
        return Unbounded(set(), set(), none)
    # So flat a prior would magnify the rounding of a single-precision gradient into wild steps.
    flat = Target(likelihood.in_double(), node.flat_prior(_FLAT_SD))
    prior = flat.prior.given(mode.prior.scales[:, int(node.learns_slopes) :])
    redundant = _loose(model, node, Whitening.of(flat.curvature(flat.start[None]), prior), mode)
    if node.parameters.leading > _MOST_PROBED and not at_any_cost:
        return Unbounded(redundant, set(), none)
    peak = find_mode(flat, prior, mode.position, 1e-4)
    separated = _loose(model, node, peak.whitening, mode) - redundant
    if not separated:
        return Unbounded(redundant, separated, none)
    root = Whitening.of(flat.interior_curvature(flat.constrained(peak.position[None])), prior).dense[0]
    variances, axes = np.linalg.eigh(root.T @ root)
    directions = axes[:, variances > _UNBOUNDED_SD**2]
    return Unbounded(redundant, separated, np.pad(directions, ((0, len(none) - len(root)), (0, 0))))


def unbounded_notes(model: Model, probes: Sequence[Unbounded]) -> list[str]:
    names = dict.fromkeys([*(name for node in model.nodes for name in node.design.fixed.names), "cut"])
    notes = []
    if redundant := [name for name in names if any(name in own.redundant for own in probes)]:
        notes.append(
            f"Only the prior holds {listing(redundant)}: constant or collinear columns, or too few rows, leave the "
            "data unable to tell them apart."
        )
    if separated := [name for name in names if any(name in own.separated for own in probes)]:
        notes.append(
            f"Separation: the data predicts some categories perfectly, so only the prior bounds {listing(separated)}."
        )
    return notes


def _prior_share(node: NodeModel, mode: Mode) -> float:
    """An upper bound, over directions among the fixed coefficients. Group effects are meant to lean on their prior."""
    fixed = slice(node.fixed_size)
    factor = mode.whitening.dense[0][:, fixed]
    probes = factor
    if len(factor) > _MOST_PROBED:  # a few random directions give the norm within a few percent
        probes = np.random.default_rng(0).normal(0, _PROBES**-0.5, (_PROBES, len(factor))) @ factor
    return float(np.linalg.norm(probes @ mode.prior.leading_precision()[0][fixed, fixed] @ factor.T))


def _loose(model: Model, node: NodeModel, flat: Whitening, mode: Mode) -> set[str]:
    """The reported coefficients that the flat prior leaves wide.

    Centring spreads one empty cell over the standardised intercept, so the raw coefficient must have widened too.
    """
    fixed = node.design.fixed

    def sds(whitening: Whitening, scale: str) -> tuple[list[str], np.ndarray]:
        parts = coefficient_parts(model.tree, node, whitening.dense[0], Wanted(scale=scale, levels=False))
        terms = [term for part in parts for term in part.terms]
        return terms, np.concatenate([np.linalg.norm(part.draws(), axis=1) for part in parts])

    terms, standardized = sds(flat, "standardized")
    if np.linalg.norm(standardized) < _UNBOUNDED_SD:  # which bounds every raw one too
        return set()
    raw = sds(flat, "log_odds")[1]
    # Each raw coefficient's sd if every standardised one had an sd of one. A cut is an intercept.
    units = np.linalg.norm(np.linalg.solve(fixed.to_standardized.T, fixed.to_raw.T), axis=0)
    unit_of = {"cut": units[0]} | dict(zip(fixed.names, units))
    is_vast = raw > _UNBOUNDED_SD * np.array([unit_of[term] for term in terms])
    is_wide = standardized > _UNBOUNDED_SD
    has_widened = raw > _WIDENED * sds(mode.whitening, "log_odds")[1]
    return {term for term, is_loose in zip(terms, is_vast | (is_wide & has_widened)) if is_loose}
