"""The draws as the saved file holds them.

Each block of coefficients comes with its *basis*: the matrix that takes it to the formula's own columns, on the data's
scale. So the file says what its numbers mean, however the release that opens it centres, scales or orders its columns.
"""

from typing import Any

import numpy as np

from polytomy.engine.parameters import Parameters
from polytomy.engine.priors.correlated import Correlated
from polytomy.model.design.columns import Columns
from polytomy.model.design.matrix import Group
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.model.scales import group_scales, in_formula_columns, scale_names, scale_units
from polytomy.posterior.posterior import Posterior

Arrays = dict[str, np.ndarray]


def blocks_of(node: NodeModel) -> list[tuple[tuple[str, ...], Columns, slice]]:
    """The fixed columns and then each group term's: its grouping, one level's columns, and its place in the design."""
    fixed = [((), node.design.fixed, slice(0, node.design.fixed.count))] * bool(node.design.fixed.count)
    return [*fixed, *((group.columns, group.varying, group.span) for group in node.design.groups)]


def describe_draws(posterior: Posterior) -> tuple[list[dict[str, Any]], Arrays]:
    nodes, values, bases = [], [], dict[Columns, str]()
    for node, draws in zip(posterior.model.nodes, posterior.draws):
        blocks = []
        for by, columns, span in blocks_of(node):
            basis = bases.setdefault(columns, f"basis{len(bases)}")
            shared = node.parameters.shared[span][: columns.count].tolist()
            blocks.append({"by": by, "terms": columns.names, "basis": basis, "shared": shared})
            values.append(draws[..., node.parameters.span(span)])
        names = scale_names(node)
        for group, block, own in group_scales(node):
            if isinstance(block, Correlated):
                names[own] = [
                    f"root({group.name})[{row}, {column}]" for row, column in zip(*np.tril_indices(block.columns))
                ]
        sds = [{"term": name, "unit": unit} for name, unit in zip(names, scale_units(node).tolist())]
        nodes.append({"blocks": blocks, "sds": sds})
        values.append(draws[..., node.parameters.size :])
    return nodes, {"draws": np.concatenate(values, axis=2)} | {name: own.to_raw for own, name in bases.items()}


def read_draws(model: Model, nodes: list[dict[str, Any]], arrays: Arrays) -> list[np.ndarray]:
    rest, found = arrays["draws"], []
    for node, plain in zip(model.nodes, nodes, strict=True):
        units = np.array([own["unit"] for own in plain["sds"]])
        draws = np.empty((*rest.shape[:2], node.parameters.size + len(units)), rest.dtype)
        for (_, columns, span), block in zip(blocks_of(node), plain["blocks"], strict=True):
            if block["terms"] != columns.names:
                raise ValueError("its coefficients are not those of its formula")
            saved = Parameters(node.logits, np.array(block["shared"], bool))
            ours = Parameters(node.logits, node.parameters.shared[span][: columns.count])
            values, rest = np.split(rest, [saved.size * (span.stop - span.start) // columns.count], axis=2)
            draws[..., node.parameters.span(span)] = _rebased(
                values, saved, arrays[block["basis"]], ours, columns.to_raw
            )
        scales, rest = np.split(rest, [len(units)], axis=2)
        scales = scales * (units / scale_units(node))
        bases = {tuple(block["by"]): arrays[block["basis"]] for block in plain["blocks"]}
        for group, prior, own in group_scales(node):
            if isinstance(prior, Correlated):
                scales[..., own] = _rebased_factors(scales[..., own], prior, group, bases[group.columns])
        draws[..., node.parameters.size :] = scales
        found.append(draws)
    return found


def _rebased_factors(values: np.ndarray, prior: Correlated, group: Group, basis: np.ndarray) -> np.ndarray:
    if np.allclose(basis, group.varying.to_raw, rtol=1e-12, atol=0):
        return values
    conversion = in_formula_columns(group, np.linalg.solve(group.varying.to_raw, basis))
    factors = conversion @ prior.factors(values.reshape(-1, values.shape[2]))
    return prior.scales_of(factors @ factors.mT).reshape(values.shape)


def _rebased(
    values: np.ndarray, saved: Parameters, basis: np.ndarray, ours: Parameters, to_raw: np.ndarray
) -> np.ndarray:
    """Untouched where the bases agree, so that a fit comes back to the last digit."""
    if np.allclose(basis, to_raw, rtol=1e-12, atol=0) and np.array_equal(saved.shared, ours.shared):
        return values
    tables = saved.table(values.reshape(*values.shape[:2], -1, saved.size))
    converted = np.tensordot(tables, np.linalg.solve(to_raw, basis), axes=(-2, 1)).swapaxes(-1, -2)
    return ours.vector(converted).reshape(*values.shape[:2], -1)
