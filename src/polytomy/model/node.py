"""An outcome tree as users write it: nested lists, and `Node` where a split has options."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polytomy.arguments import as_list
from polytomy.data.labels import label_text
from polytomy.engine.families.base import Family
from polytomy.engine.families.ordered import Ordered
from polytomy.engine.families.softmax import Softmax
from polytomy.errors import PolytomyError, listing
from polytomy.model import limits

SEQUENCES = list | tuple | range | np.ndarray | pd.Index | pd.Series
_JSON_KEYS = ("branches", "ordered", "without")


@dataclass(frozen=True, init=False, repr=False)
class Node:
    """One split of an outcome tree, with options. A plain list is a Node without any.

    Args:
        branches: Categories, or further lists and Nodes.
        ordered: The branches are a scale, from lowest to highest, fitted by a cumulative logit.
        without: Terms of the formula to leave out of this split, but not out of those under it.

    Example:
        >>> scale = polytomy.Node(["Disagree", "Neutral", "Agree"], ordered=True)
        >>> polytomy.fit("opinion ~ age + sex", poll, tree=["Don't know", scale])
    """

    branches: tuple[str | Node, ...]
    ordered: bool
    without: tuple[str, ...]

    def __init__(self, branches: Any, ordered: bool = False, without: Any = ()) -> None:
        if not isinstance(branches, SEQUENCES) or len(branches) < 2:
            raise PolytomyError(
                f"A Node takes a list of at least two branches, such as ['No', 'Yes'], not {branches!r}."
            )
        if not isinstance(ordered, bool | np.bool_):
            raise PolytomyError(f"Node(ordered={ordered!r}) must be True or False. The branches give the order.")
        terms = as_list(() if without is None else without)
        if not all(isinstance(term, str) for term in terms):
            raise PolytomyError(f"without takes terms of the formula as text, such as 'age', not {without!r}.")
        children = tuple(_branch(child, 1) for child in branches)
        vars(self).update(branches=children, ordered=bool(ordered), without=tuple(terms))
        vars(self)["_depth"] = 1 + max(depth(child) for child in children)
        _check_depth(depth(self))

    def __repr__(self) -> str:
        options = f"{', ordered=True' * self.ordered}{f', without={list(self.without)!r}' * bool(self.without)}"
        return f"Node({list(self.branches)!r}{options})"

    @property
    def family(self) -> Family:
        return Ordered() if self.ordered else Softmax()


def depth(tree: Node | str) -> int:
    return 0 if isinstance(tree, str) else vars(tree)["_depth"]


def leaves(tree: Node | str) -> list[str]:
    return [tree] if isinstance(tree, str) else [label for child in tree.branches for label in leaves(child)]


def splits(tree: Node | str) -> Iterator[Node]:
    """Parents before their children."""
    if isinstance(tree, Node):
        yield tree
        for child in tree.branches:
            yield from splits(child)


def as_json(tree: Node | str) -> Any:
    """What `as_tree` and the shell's --tree read."""
    if isinstance(tree, str):
        return tree
    branches = [as_json(child) for child in tree.branches]
    options = {name: value for name, value in (("ordered", tree.ordered), ("without", list(tree.without))) if value}
    return {"branches": branches} | options if options else branches


def as_tree(tree: object) -> Node | None:
    """A user's tree, with its labels as text and without lists of one."""
    root = None if tree is None else _branch(tree, 0)
    if isinstance(root, str):
        raise PolytomyError(f"tree={tree!r} is not a tree. Give nested lists of categories, such as [1, [2, 3]].")
    return root


def _check_depth(levels: int) -> None:
    if levels > limits.TREE_DEPTH:
        raise PolytomyError(f"tree is nested deeper than the limit of {limits.TREE_DEPTH}.")


def _branch(tree: object, above: int) -> Node | str:
    if isinstance(tree, Node):
        return tree
    options = {}
    if isinstance(tree, Mapping) and isinstance(tree.get("branches"), SEQUENCES):
        if unknown := [key for key in tree if key not in _JSON_KEYS]:
            raise PolytomyError(f"A node has no option {listing(unknown)}. Its keys are {listing(_JSON_KEYS)}.")
        options = dict(tree)
        tree = options.pop("branches")
    if isinstance(tree, set | frozenset | Mapping):
        raise PolytomyError(
            "A tree is made of lists, whose order picks the baselines: for example [1, [2, 3]]. In JSON, a node with "
            'options is {"branches": [1, 2, 3], "ordered": true}.'
        )
    if not isinstance(tree, SEQUENCES):
        return label_text(tree)
    _check_depth(above + 1)
    if not len(tree):
        raise PolytomyError("tree has an empty list. Every branch needs at least one category.")
    children = [_branch(child, above + 1) for child in tree]
    return Node(children, **options) if options or len(children) > 1 else children[0]
