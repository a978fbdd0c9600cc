"""What was fitted, in sentences: the model, its prior and its sample."""

import json
from dataclasses import dataclass

import numpy as np

from polytomy.engine.priors.correlated import Correlated
from polytomy.errors import listing, plural
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model
from polytomy.model.node import as_json
from polytomy.survey.survey import Survey


def description(fitted: Fitted) -> list[str]:
    """What was fitted."""
    model, record = fitted.model, fitted.record
    tree = model.tree
    is_flat_scale = tree.is_scale and len(tree.forks) == 1
    categories = " < ".join(map(repr, model.categories)) if is_flat_scale and len(model.categories) <= 12 else None
    lines = [
        f"{_kind(model)}: {model.formula.text}",
        f"{plural(record.nobs, 'observation')} of {len(model.categories)} categories: "
        f"{categories or listing(model.categories, 12)}",
    ]
    if model.options:
        lines[1] = (
            f"{plural(record.nobs, 'task')}, among {len(model.categories)} options: {listing(model.categories, 12)}"
        )
    if len(tree.forks) > 1 or tree.root.without:
        lines.append(f"Tree: {json.dumps(as_json(tree.root), ensure_ascii=False)}")
    lines += [*_prior(model), *_sample(fitted)]
    if record.adjustment and (effects := record.adjustment.design_effects):
        lines.append(
            f"Design effects (deff): median {np.median(effects):.2f}, from {min(effects):.2f} to {max(effects):.2f}"
        )
    if fitted.posterior.copies > 1:
        lines.append("fmi is the fraction of missing information")
    return lines


@dataclass(frozen=True)
class Facts:
    """What a table says of a fit beneath its estimates."""

    observations: int
    sentences: list[str]


def facts(fitted: Fitted) -> Facts:
    lines = [*_sample(fitted), *_prior(fitted.model)]
    return Facts(fitted.record.nobs, [*(f"{line}." for line in lines), *fitted.warnings])


def baselines(model: Model) -> list[str]:
    coded = [(factor.text, own.levels) for factor, own in model.design.learned.codings.items() if own.levels]
    names = {name for node in model.nodes for name in node.design.fixed.names}
    # A predictor that has a coefficient for every level has no baseline.
    found = [f"{name} = {levels[0]}" for name, levels in coded if levels[1:] and f"{name}[{levels[0]}]" not in names]
    return [f"Baselines: {'; '.join(found)}"] if found else []


def _prior(model: Model) -> list[str]:
    prior, tree = model.specification.prior, model.tree
    slopes = "a learned sd" if prior.slopes == "learn" else f"sd {prior.slopes:g}"
    groups, kinds = "", {isinstance(block, Correlated) for node in model.nodes for block in node.group_priors}
    if False in kinds:
        groups += f"; half-normal({prior.groups:g}) for group sds"
    if True in kinds:
        groups += f"; half-t(2, {prior.groups:g}) for the sds of correlated effects, and uniform correlations"
    intercepts = "cuts" if tree.is_scale else "intercepts and cuts," if tree.scales else "intercepts"
    symmetry = "" if tree.is_scale else ", symmetric" if prior.symmetric else ", against the baseline"
    general = (
        f"Prior: normal, sd {prior.intercept:g} for {intercepts} and {slopes} for "
        f"{'standardised ' * prior.standardize}slopes{symmetry}{groups}"
    )
    return [general, *([f"Priors on single terms: {'; '.join(prior.term_lines())}"] if prior.terms else [])]


def _sample(fitted: Fitted) -> list[str]:
    lines, adjustment, survey = [], fitted.record.adjustment, fitted.model.specification.survey
    if adjustment and survey:
        lines.append(f"Survey design: {_design(survey)}; {plural(adjustment.degrees_of_freedom, 'degree')} of freedom")
    if (copies := fitted.posterior.copies) > 1:
        lines.append(f"Imputation: pooled over {copies} copies")
    return lines


def _design(survey: Survey) -> str:
    roles = ("weights", "strata", "clusters", "population", "subset")
    parts = [f"{role} {name!r}" for role in roles if (name := getattr(survey, role))]
    if names := survey.replicate_columns:
        made = f"{survey.method}, rho {survey.rho:g}" if survey.method == "fay" else survey.method
        if survey.scale is not None:
            made = f"scale {survey.scale:g}" if isinstance(survey.scale, float) else "a scale for each"
        parts.append(f"{len(names):,} replicate weights, {names[0]!r} to {names[-1]!r} ({made})")
    return ", ".join(parts)


def _kind(model: Model) -> str:
    forks = model.tree.forks
    if model.options:
        return "Mixed logit" if model.design.groups else "Conditional logit"
    if len(forks) > 1:
        return "Conditional logistic tree"
    return "Logistic regression" if len(model.categories) == 2 and not model.tree.is_scale else forks[0].family.name


def scale_lines(model: Model, scale: str = "log_odds") -> list[str]:
    """How to read an ordered scale's rows."""
    line = (
        "On a scale, the log odds up to a category are its cut less the terms: a positive slope moves answers higher."
    )
    if scale == "odds":
        line = "On a scale, an odds ratio above one moves answers higher, and a cut is the odds up to its category."
    return [line] if model.tree.scales else []


def convergence(fitted: Fitted) -> str:
    record, (chains, length) = fitted.record, fitted.posterior.shape
    return (
        f"{'Converged' if record.converged else 'NOT CONVERGED'}: {chains} chains of {length:,} draws, least ESS "
        f"{record.least_ess:,.0f}, largest R-hat {record.largest_rhat:.3f}, {plural(record.divergences, 'divergence')}."
    )
