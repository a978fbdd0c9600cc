"""The designs of all a tree's nodes as one, so that a single product gives every logit. Most trees have just one."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from polytomy.data.table import Table
from polytomy.engine.design_rows import DesignRows
from polytomy.model.design.matrix import NewLevel
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.posterior.posterior import Posterior


class StackedDesign:
    """Every design's dense columns come first, and then the others of each, with those of its new levels."""

    def __init__(self, model: Model, new_levels: Sequence[NewLevel]) -> None:
        designs = list(dict.fromkeys(node.design for node in model.nodes))
        self._new_levels = new_levels
        self._new = {design: design.places(new_levels) for design in designs}
        self._columns = {}  # where each design's columns lie in the stack
        dense, self.count = 0, sum(design.fixed.dense_count for design in designs)
        for design in designs:
            first = design.fixed.dense_count
            rest = max((span.stop for span in self._new[design].values()), default=design.columns) - first
            self._columns[design] = np.concatenate([dense + np.arange(first), self.count + np.arange(rest)])
            dense, self.count = dense + first, self.count + rest

    def rows(self, table: Table, anchor: Table | None = None) -> DesignRows:
        parts = [design.rows(table, new, anchor) for design, new in self._new.items()]
        if len(parts) == 1:
            return parts[0]
        slots = [columns[part.slots] for columns, part in zip(self._columns.values(), parts)]
        return DesignRows(
            np.vstack([own.dense for own in parts]), np.vstack(slots), np.vstack([own.values for own in parts])
        )

    def coefficients(self, posterior: Posterior, dtype: type) -> np.ndarray:
        """(columns, logits, draws)."""
        model = posterior.model
        table: np.ndarray = np.zeros((self.count, sum(node.logits for node in model.nodes), posterior.count), dtype)
        for index, node in enumerate(model.nodes):
            known = self._columns[node.design][: node.design.columns]
            table[known, _logits(node)] = node.parameters.table(posterior.positions(index)).transpose(1, 2, 0)
        for columns, level in self._new_levels:
            # Seeded by its name, so that it is the same level in every question.
            digest = hashlib.sha256(json.dumps([posterior.seed, columns, level]).encode()).digest()
            rng = np.random.default_rng(int.from_bytes(digest[:16]))
            for index, node in enumerate(model.nodes):
                for group in (group for group in node.design.groups if group.columns == columns):
                    own = self._columns[node.design][self._new[node.design][columns, level]]
                    table[own, _logits(node)] = node.new_level(group, posterior.scales(index), rng)
        return table


def _logits(node: NodeModel) -> slice:
    return slice(node.fork.first_logit, node.fork.first_logit + node.logits)
