"""From prepared rows to a Fitted: pose each node's problem, sample, and gather the notes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polytomy.data.choices.tasks import slots
from polytomy.engine.devices import namespace
from polytomy.engine.diagnostics import Diagnostics, diagnose, within_copies
from polytomy.engine.samplers import sampling
from polytomy.engine.samplers.base import VAST, Sampler
from polytomy.engine.samplers.sampling import Sampled, Together
from polytomy.engine.target import Target
from polytomy.errors import plural
from polytomy.fitting import correction, group_weights, identification
from polytomy.fitting.correction import Correction
from polytomy.fitting.group_weights import Restoration
from polytomy.fitting.options import Options
from polytomy.fitting.pooling import spread_apart
from polytomy.fitting.result import Fitted, Record
from polytomy.model import limits
from polytomy.model.coefficients import Part, Wanted
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.parallel import parallel_map, single_threaded_blas
from polytomy.posterior.coefficients import node_parts
from polytomy.posterior.posterior import Posterior
from polytomy.progress import Progress
from polytomy.rows.cells import Cells
from polytomy.rows.partitions import Partitions
from polytomy.rows.preparation import Prepared
from polytomy.rows.sample import Sample

Samplers = list[list[Sampler]]  # for each imputed copy, or the one table, each node's

_MANY_DIVERGENCES = 0.01  # of the draws


@single_threaded_blas()
@np.errstate(over="ignore", invalid="ignore")  # a diverging trajectory may overflow before it is rejected
def infer(prepared: Prepared, options: Options, progress: Progress) -> Fitted:
    (model, notes), sample = prepared.learn(), prepared.samples.here
    _check_memory(model, options, sample)
    notes += identification.empty_cells(model, prepared.marginal)
    patterns, adjusted, factors, tempering = None if sample else prepared.patterns(), None, None, 1.0
    if sample and sample.design.adjusts:
        correction.check_supported(model)
        notes += group_weights.check_layout(model, sample)
        factors = group_weights.within_groups(model, sample)
        adjusted = sample if factors is None else sample.reweighted(sample.weights * factors)
        if model.design.groups:
            first = adjusted.by_copy()[0]
            tempering = group_weights.design_effect(model, first, _targets(model, Partitions(first), options.device))
            adjusted = adjusted.reweighted(adjusted.weights / tempering)
    targets = [_targets(model, own, options.device) for own in _copies(adjusted or sample) or [prepared.samples]]
    prepared.samples.release()

    samplers, length = _start(targets, options, progress)
    probe = partial(identification.probe, model, at_any_cost=adjusted is not None)
    probes = [list(map(probe, model.nodes, own)) for own in samplers]
    corrections = [
        Correction(
            model, rows, samplers[copy], probes[copy], _restoration(model, rows, factors), [options.seed, 2, copy]
        )
        for copy, rows in enumerate(adjusted.by_copy() if adjusted else ())
    ]
    posterior, sampled = _sample(model, samplers, length, corrections, options, progress)
    notes += identification.unbounded_notes(model, [own for copy in probes for own in copy])
    if adjusted:
        notes += correction.notes(adjusted, corrections)
        posterior = replace(posterior, multipliers=np.hstack([own.multipliers() for own in corrections]))
    if sampled.divergences > _MANY_DIVERGENCES * posterior.shape[0] * length:
        notes.append(
            f"{plural(sampled.divergences, 'divergent proposal')} met steep walls in the posterior and were rejected. "
            "A narrower prior would smooth them."
        )
    record = Record(
        nobs=round(prepared.marginal([model.outcome])[1].sum()),
        draws=options.draws,
        converged=sampled.converged,
        least_ess=sampled.diagnostics.least_ess,
        largest_rhat=float(sampled.diagnostics.rhat.max()),
        divergences=sampled.divergences,
        methods=[" or ".join(dict.fromkeys(sampler.method for sampler in node)) for node in zip(*samplers)],
        notes=notes,
        adjustment=correction.describe(adjusted, corrections, tempering) if adjusted else None,
    )
    record = replace(record, notes=[*notes, *record.warnings])
    return Fitted(posterior, record, sample, patterns)


@single_threaded_blas()
@np.errstate(over="ignore", invalid="ignore")
def refit(fitted: Fitted, weights: np.ndarray, draws: int) -> Posterior:
    """The weighted posterior of the same model and rows under other weights, with no correction for a design."""
    model, sample, options = (
        fitted.model,
        fitted.rows("Refitting"),
        Options(draws, fitted.posterior.seed, is_refit=True),
    )
    if adjustment := fitted.record.adjustment:
        factors = group_weights.within_groups(model, sample)
        weights = (weights if factors is None else weights * factors) / adjustment.tempering
    targets = [_targets(model, own, options.device) for own in _copies(sample.reweighted(weights))]
    means = [fitted.posterior.positions(node).mean(axis=0, dtype=float) for node in range(len(model.nodes))]
    targets = [
        [own if own.likelihood.constraint else replace(own, guess=mean) for own, mean in zip(copy, means)]
        for copy in targets
    ]
    samplers, length = _start(targets, options, Progress())
    return _sample(model, samplers, length, [], options, Progress())[0]


def _check_memory(model: Model, options: Options, sample: Sample | None) -> None:
    rows, copies = (len(sample.table), 1 + len(sample.imputed)) if sample else (0, 1)
    numbers = max(options.draws, 1000 * copies) * model.size
    kept = 8.0 * max(numbers, 4 * min(numbers, VAST))  # a run grows fourfold, unless it is vast
    for node in model.nodes:  # a dense matrix for each learned scale, but for the largest factor's
        kept += 16.0 * sum(len(own.typical_scales) for own in node.prior.blocks[:-1]) * node.parameters.leading**2
    pairs = rows * slots(sample.table) if sample else 0
    held = 4.0 * pairs * copies * model.design.fixed.dense_count * max(len(model.nodes) / 2, 1)
    held *= 2 if model.tree.scales else 1  # a scale holds a row for the cut on either side of it
    held += 4.0 * rows * copies * len(model.categories)  # the counts
    remedy = f"Ask for fewer draws, or use fewer rows or terms. {limits.ID_HINT}"
    limits.check_memory(kept + held, f"A fit with {model.size:,} coefficients", remedy)


def _restoration(model: Model, scaled: Sample, factors: np.ndarray | None) -> Restoration | None:
    if factors is None:
        return None
    return Restoration(model, factors, _targets(model, Partitions(scaled.reweighted(scaled.weights / factors)), "cpu"))


def _copies(sample: Sample | None) -> list[Partitions[Sample]]:
    return [Partitions(own) for own in sample.by_copy()] if sample else []


def _targets(model: Model, samples: Partitions[Sample], device: str) -> list[Target]:
    xp, cells = namespace(device), samples.map(partial(Cells, model))
    totals_squared, elements = np.sum(cells.collect(Cells.sizes), axis=0)
    dtype = model.precision(totals_squared)
    blocks = cells.map(partial(_blocks, dtype, device))
    stores = blocks.stores(len(model.nodes), xp is np, elements)
    return [Target(node.regression.likelihood(own, dtype, xp), node.prior) for node, own in zip(model.nodes, stores)]


def _blocks(dtype: type, device: str, cells: Cells) -> Sequence[object]:
    return cells.blocks(dtype, namespace(device))


def _start(targets: list[list[Target]], options: Options, progress: Progress) -> tuple[Samplers, int]:
    """Also gives the length of their first run."""
    copies, nodes = len(targets), len(targets[0])
    seeds = iter(np.random.SeedSequence(options.seed).spawn(copies * nodes))
    draws = max(options.draws // copies, 4 * sampling.LEAST_LENGTH)
    progress.plan(draws * copies * nodes)
    samplers = [[sampling.start(target, draws, next(seeds), progress.advance) for target in own] for own in targets]
    most = min(sampler.best_chains for own in samplers for sampler in own)
    chains, length = (sampling.brief_shape if options.is_refit else sampling.chain_shape)(options.draws, most, copies)
    progress.plan((chains * length - draws) * copies * nodes)
    for sampler in (sampler for own in samplers for sampler in own):
        sampler.is_brief = options.is_refit
        sampler.begin(chains)
    return samplers, length


def _sample(
    model: Model, samplers: Samplers, length: int, corrections: list[Correction], options: Options, progress: Progress
) -> tuple[Posterior, Sampled]:
    """Convergence is judged on the draws as users will see them."""
    latest: Posterior

    def judge(free: list[np.ndarray]) -> list[Diagnostics]:
        nonlocal latest
        drawn = Posterior(model, list(map(np.ascontiguousarray, free)), options.seed, options.device, len(samplers))
        latest = _as_reported(drawn, samplers, corrections)
        return [Diagnostics.join(parallel_map(check, node_parts(latest, node, Wanted()))) for node in range(len(free))]

    def check(part: Part) -> Diagnostics:
        found = diagnose(within_copies(part.draws().reshape(-1, *latest.shape), latest.copies))
        # Brief chains fail R-hat by noise alone. The effective size also falls if they disagree.
        return replace(found, rhat=np.ones_like(found.rhat)) if options.is_refit else found

    sampled = sampling.sample(list(map(Together, zip(*samplers))), length, options.draws / 4, judge, progress)
    return latest, sampled


def _as_reported(free: Posterior, samplers: Samplers, corrections: list[Correction]) -> Posterior:
    """Constrained, corrected to the design, and pooled."""
    is_moved = bool(corrections) or free.copies > 1
    if not is_moved and not any(sampler.target.likelihood.constraint for sampler in samplers[0]):
        return free
    copies = [
        [sampler.target.constrained(posterior.positions(node)) for node, sampler in enumerate(own)]
        for posterior, own in zip(free.by_copy(), samplers)
    ]
    if not is_moved:
        return free.with_positions(copies[0])
    copies = [correct(own) for correct, own in zip(corrections, copies)] or copies
    pooled = [spread_apart(np.concatenate(node), free.copies) for node in zip(*copies)]
    return free.with_positions(list(map(_rearranged, free.model.nodes, pooled)))


def _rearranged(node: NodeModel, positions: np.ndarray) -> np.ndarray:
    """Back within the family's constraint, where that shifts no estimate."""
    table = node.fork.family.rearranged(node.parameters.table(positions), node.parameters)
    return positions if table is None else node.parameters.vector(table)
