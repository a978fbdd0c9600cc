"""Priors on single terms, matched to the coefficients that the table reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polytomy.engine.priors.multivariate import Multivariate
from polytomy.errors import PolytomyError, listing, suggestion
from polytomy.model.coefficients import Wanted, coefficient_parts
from polytomy.model.formula.terms import term_name
from polytomy.model.node_model import NodeModel
from polytomy.model.tree import Tree


def with_term_priors(tree: Tree, nodes: Sequence[NodeModel], terms: Mapping[str, Any]) -> list[NodeModel]:
    """A prior for one coefficient, such as race[Black], wins over one for its whole term."""
    outcomes: dict[str, dict[str, None]] = {}  # of every name that a prior could have
    restated = []
    for node in nodes:
        fixed = node.design.fixed
        owners = {name: term_name(term) for term in node.design.formula.terms for name in fixed.names_of(term)}
        stated = node.prior.unrotated(np.eye(node.fixed_size)) if node.fixed_size else np.empty((0, 0))
        rows, normals = [], []
        for part in coefficient_parts(tree, node, stated, Wanted(levels=False)):
            for name, row in zip(part.terms, part.draws()) if part.kind != "cut" else ():
                names = [name, owners[name] or name]
                for own in names:
                    outcomes.setdefault(own, {})[part.outcome] = None
                given = [terms.get(own) for own in names]
                given = [own.get(part.outcome) if isinstance(own, Mapping) else own for own in given]
                if normal := next(filter(None, given), None):
                    rows.append(row)
                    normals.append(normal)
        block = Multivariate.restating(node.fixed_priors, np.array(rows), *np.transpose(normals)) if rows else None
        restated.append(replace(node, restated=block))
    for name, own in terms.items():
        _check_named(name, own, outcomes)
    return restated


def _check_named(name: str, given: object, outcomes: Mapping[str, Mapping[str, None]]) -> None:
    if name not in outcomes:
        is_other = name == "cut" or name.startswith(("sd(", "cor("))
        hint = "Cuts take Prior(intercept=), and group sds Prior(groups=)." if is_other else suggestion(name, outcomes)
        raise PolytomyError(f"Prior(terms=) names {name!r}, which is not a fixed term of this model. {hint}")
    for outcome in given if isinstance(given, Mapping) else ():
        if outcome not in outcomes[name]:
            raise PolytomyError(
                f"The prior for {name!r} names the outcome {outcome!r}, which has no such coefficient; a baseline has "
                f"none. Choose from {listing(outcomes[name])}."
            )
