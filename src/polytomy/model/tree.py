"""The outcome tree. A plain softmax is the tree with one node."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, suggestion
from polytomy.model import limits

Branch = tuple[int, ...]  # category numbers, in the tree's order
Nested = list[Any]  # labels and further lists


@dataclass(frozen=True)
class Node:
    branches: tuple[Branch, ...]
    baseline: int
    first_logit: int  # every tree over K categories has K - 1 logits, numbered node by node

    @property
    def order(self) -> list[int]:
        """The branches as the engine numbers them: the baseline last."""
        return [*(index for index in range(len(self.branches)) if index != self.baseline), self.baseline]

    @property
    def logits(self) -> slice:
        return slice(self.first_logit, self.first_logit + len(self.branches) - 1)

    @property
    def categories(self) -> Branch:
        return tuple(category for branch in self.branches for category in branch)

    def branch_of(self, categories: int) -> np.ndarray:
        """Each category's branch in the engine's order; -1 where it does not reach this node."""
        places = np.full(categories, -1)
        for place, index in enumerate(self.order):
            places[list(self.branches[index])] = place
        return places

    def holding(self, category: int | None) -> int:
        """The branch that holds the category, or else the baseline."""
        return next((index for index, branch in enumerate(self.branches) if category in branch), self.baseline)


class Tree:
    def __init__(self, categories: Sequence[str], nested: Nested | None = None, reference: object = None) -> None:
        self.categories, self.nested = tuple(categories), nested
        self.reference = None if reference is None else self.categories[self.number(reference, "reference")]
        self.nodes: list[Node] = []  # parents before their children
        if nested is not None:
            self._check(leaves(nested))
        self._grow(list(categories) if nested is None else nested)

    def number(self, label: object, role: str) -> int:
        text = label_text(label)
        if text not in self.categories:
            raise PolytomyError(
                f"{role} names {text!r}, which is not a category of the outcome. {suggestion(text, self.categories)}"
            )
        return self.categories.index(text)

    def name(self, branch: Branch) -> str:
        return " or ".join(self.categories[category] for category in branch)

    def _check(self, labels: list[str]) -> None:
        for label, count in Counter(labels).items():
            self.number(label, "tree")
            if count > 1:
                raise PolytomyError(f"tree names {label!r} {count} times. Give each category exactly one place.")
        absent = [label for label in self.categories if label not in labels]
        if absent:
            raise PolytomyError(f"tree leaves out {listing(absent)}. Give each category a place, or drop its rows.")

    def _grow(self, nested: Nested) -> None:
        branches = tuple(tuple(map(self.categories.index, leaves(child))) for child in nested)
        first_logit = self.nodes[-1].logits.stop if self.nodes else 0
        node = Node(branches, 0 if self.nested is None else len(branches) - 1, first_logit)
        wanted = None if self.reference is None else self.categories.index(self.reference)
        self.nodes.append(Node(branches, node.holding(wanted), first_logit))
        for child in nested:
            if isinstance(child, list):
                self._grow(child)


def leaves(nested: Nested | str) -> list[str]:
    return [nested] if isinstance(nested, str) else [label for child in nested for label in leaves(child)]


def normalise_tree(tree: object) -> Nested | None:
    """A user's tree as nested lists of text, without lists of one."""
    if tree is None:
        return None
    nested = _normalise(tree, 0)
    if not isinstance(nested, list):
        raise PolytomyError(f"tree={tree!r} is not a tree. Give nested lists of categories, such as [1, [2, 3]].")
    return nested


def _normalise(tree: object, depth: int) -> Nested | str:
    if isinstance(tree, set | frozenset | dict):
        raise PolytomyError("A tree is made of lists, whose order picks the baselines: for example [1, [2, 3]].")
    if not isinstance(tree, list | tuple | range | np.ndarray):
        return label_text(tree)
    if depth >= limits.TREE_DEPTH:
        raise PolytomyError(f"tree is nested deeper than the limit of {limits.TREE_DEPTH}.")
    if not len(tree):
        raise PolytomyError("tree has an empty list. Every branch needs at least one category.")
    children = [_normalise(child, depth + 1) for child in tree]
    return children if len(children) > 1 else children[0]
