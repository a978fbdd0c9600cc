"""A node's learned sds and correlations, on the data's own scale."""

from collections.abc import Iterator

import numpy as np

from polytomy.engine.priors.base import PriorBlock
from polytomy.engine.priors.correlated import Correlated
from polytomy.model.coefficients import conversion_to, group_suffix
from polytomy.model.design.matrix import Group
from polytomy.model.node_model import NodeModel


def group_scales(node: NodeModel) -> Iterator[tuple[Group, PriorBlock, slice]]:
    """Each group term, its prior, and its place among the node's scales."""
    for group, block in zip(node.design.groups, node.group_priors):
        yield group, block, node.prior.scale_spans[node.prior.blocks.index(block)]


def scale_names(node: NodeModel) -> list[str]:
    names = ["sd(slopes)"] * node.learns_slopes
    for group, block, _ in group_scales(node):
        columns = group.varying
        if not isinstance(block, Correlated):
            names += [f"sd({group.name}{group_suffix(name)})" for name in columns.scale_names]
            continue
        effects = [group.name + group_suffix(columns.names[place]) for place in columns.formula_columns]
        names += [f"sd({effect})" for effect in effects]
        names += [f"cor({effects[first]}, {effects[second]})" for second, first in _pairs(len(effects)).T]
    return names


def is_correlation(node: NodeModel) -> np.ndarray:
    """For each of those names."""
    flags = np.zeros(len(node.prior.typical_scales), bool)
    for _, block, own in group_scales(node):
        if isinstance(block, Correlated):
            flags[own][block.columns :] = True
    return flags


def scale_units(node: NodeModel, scale: str = "log_odds") -> np.ndarray:
    """The factors that put the sds of independent effects in their predictors' units. Other scales have one."""
    units = np.ones(len(node.prior.typical_scales))
    for group, block, own in group_scales(node):
        if not isinstance(block, Correlated):
            units[own] = group.varying.units(conversion_to(group.varying, scale))
    return units


def reported_scales(node: NodeModel, scales: np.ndarray, scale: str, chosen: np.ndarray) -> np.ndarray:
    """(chosen names, draws), from the sampler's (draws, scales)."""
    reported = scales * scale_units(node, scale)
    for group, block, own in group_scales(node):
        if isinstance(block, Correlated):
            factors = in_formula_columns(group, conversion_to(group.varying, scale)) @ block.factors(scales[:, own])
            sds = np.linalg.norm(factors, axis=2)
            directions = factors / sds[..., None]
            reported[:, own] = np.hstack([sds, (directions @ directions.mT)[:, *_pairs(block.columns)]])
    return np.ascontiguousarray(reported.T[chosen])


def in_formula_columns(group: Group, conversion: np.ndarray) -> np.ndarray:
    return conversion[np.ix_(*[group.varying.formula_columns] * 2)]


def _pairs(count: int) -> np.ndarray:
    return np.array(np.tril_indices(count, -1))
