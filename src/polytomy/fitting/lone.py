"""Directions of the coefficients that only one cluster informs, such as a level that no other cluster holds.

The fit makes that cluster's residuals sum to zero there, so comparing clusters finds no variance at all.
"""

from collections.abc import Iterator

import numpy as np

from polytomy.data.choices.tasks import slots
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.parallel import spans
from polytomy.rows.sample import Sample

_LONE = 0.95  # a cluster's share of the information
_CHUNK_ELEMENTS = 1 << 20


def lone_directions(model: Model, node: NodeModel, sample: Sample) -> np.ndarray:
    """(parameters, count)."""
    columns, places = _lone_columns(model, node, sample), node.parameters.places[: node.design.fixed.count]
    if not columns.shape[1]:
        return np.empty((node.parameters.size, 0))
    # The parameters that move every logit only along those columns.
    outside, distance = np.eye(len(columns)) - columns @ np.linalg.pinv(columns), np.zeros((node.fixed_size,) * 2)
    for own in places.T:
        distance[np.ix_(own, own)] += outside
    distances, axes = np.linalg.eigh(distance)
    return np.pad(axes[:, distances < 1e-4], ((0, node.parameters.size - node.fixed_size), (0, 0)))


def _lone_columns(model: Model, node: NodeModel, sample: Sample) -> np.ndarray:
    """(fixed columns, count): combinations of them that are nearly zero outside one cluster."""
    count, units = node.design.fixed.count, sample.design.units
    reached = np.flatnonzero(node.fork.branch_of(len(model.categories))[model.outcomes(sample.table)] >= 0)
    found = [np.empty((count, 0))]
    if units is None or not count or not len(reached):
        return found[0]

    def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
        for span in spans(len(rows), _CHUNK_ELEMENTS // (count * slots(sample.table))):
            own = rows[span]
            roots = np.sqrt(sample.weights[own]).repeat(slots(sample.table))
            yield node.design.rows(sample.table.take(own)).only(np.arange(count)) * roots

    def products(rows: np.ndarray) -> np.ndarray:
        return sum((own @ own.T for own in chunks(rows)), np.zeros((count, count)))

    sizes, axes = np.linalg.eigh(products(reached))
    spanned = sizes > 1e-10 * sizes[-1]
    whitening = axes[:, spanned] / np.sqrt(sizes[spanned])
    leverages = np.concatenate([((whitening.T @ own) ** 2).sum(axis=0) for own in chunks(reached)])
    leverages = leverages.reshape(len(reached), -1).sum(axis=1)
    for unit in np.flatnonzero(np.bincount(units[reached], leverages) > _LONE):
        share = whitening.T @ products(reached[units[reached] == unit]) @ whitening
        if np.linalg.norm(share) > _LONE:  # which bounds its largest eigenvalue
            shares, axes = np.linalg.eigh(share)
            found.append(whitening @ axes[:, shares > _LONE])
    return np.hstack(found)
