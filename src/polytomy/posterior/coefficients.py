"""The draws of every coefficient and learned sd."""

from functools import partial

import numpy as np

from polytomy.model.coefficients import Kind, Part, Wanted, coefficient_parts
from polytomy.model.design.options import AN_OPTION, ANY_OTHER
from polytomy.model.scales import is_correlation, reported_scales, scale_names
from polytomy.posterior.posterior import Posterior


def tree_parts(posterior: Posterior, wanted: Wanted) -> list[Part]:
    return [part for index in range(len(posterior.draws)) for part in node_parts(posterior, index, wanted)]


def node_parts(posterior: Posterior, index: int, wanted: Wanted) -> list[Part]:
    model, node = posterior.model, posterior.model.nodes[index]
    parts = coefficient_parts(model.tree, node, posterior.positions(index), wanted)
    # An sd belongs to all the branches of its node.
    heading = (AN_OPTION, ANY_OTHER) if model.options else (model.tree.name(node.fork.categories), "each other")
    names, among = np.array(scale_names(node), object), is_correlation(node)
    for kind, chosen in dict[Kind, np.ndarray]({"scale": ~among, "correlation": among}).items():
        if chosen.any():
            draws = partial(reported_scales, node, posterior.scales(index), wanted.scale, chosen)
            parts.append(Part(kind, *heading, names[chosen].tolist(), draws))
    return parts
