"""Coefficients on the data's own scale, with labels that say what each is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Literal, cast

import numpy as np

from polytomy.model.choice_node import ChoiceNode
from polytomy.model.design.columns import Columns
from polytomy.model.design.matrix import Group
from polytomy.model.design.options import OptionColumns
from polytomy.model.node_model import NodeModel
from polytomy.model.tree import Fork, Tree
from polytomy.parallel import spans

Kind = Literal["fixed", "by cut", "cut", "level", "scale", "correlation"]
SPREADS = {"scale": "Standard deviations", "correlation": "Correlations"}  # the kinds that are no log odds
SCALES = {"log_odds": "Log odds", "odds": "Odds ratios", "standardized": "Standardised log odds"}
_ROWS_A_PART = 128


@dataclass(frozen=True)
class Wanted:
    reference: int | None = None  # the category to state log odds against
    scale: str = "log_odds"
    pairs: bool = False  # every pair of a node's branches
    levels: bool = True  # the single levels of group terms


@dataclass(frozen=True)
class Part:
    """Some rows of the coefficient table."""

    kind: Kind
    outcome: str
    versus: str
    terms: list[str]
    draws: Callable[[], np.ndarray]  # (terms, draws)


@dataclass(frozen=True)
class _Contrast:
    """Log odds of `outcome` against `versus`: one logit less another, where None is zero."""

    outcome: str
    versus: str
    logits: tuple[int | None, int | None]


def coefficient_parts(tree: Tree, node: NodeModel, positions: np.ndarray, wanted: Wanted) -> list[Part]:
    """Of any positions (draws, parameters), as the parts are linear in them."""
    if isinstance(node, ChoiceNode):
        return _choice_parts(node, positions, wanted)
    fixed = node.design.fixed

    def part(kind: Kind, contrast: _Contrast, columns: slice, conversion: np.ndarray, terms: list[str]) -> Part:
        places = [None if logit is None else node.parameters.places[columns, logit] for logit in contrast.logits]
        draws = partial(_converted, positions, places[0], places[1], conversion, wanted.scale == "odds")
        return Part(kind, contrast.outcome, contrast.versus, terms, draws)

    def fixed_part(contrast: _Contrast, chosen: np.ndarray, kind: Kind = "fixed") -> list[Part]:
        conversion, terms = conversion_to(fixed, wanted.scale), [fixed.names[row] for row in np.flatnonzero(chosen)]
        conversion = conversion if chosen.all() else conversion[chosen]
        return [part(kind, contrast, slice(fixed.count), conversion, terms)] if terms else []

    def level_parts(contrast: _Contrast) -> list[Part]:
        return [
            part("level", contrast, columns, conversion_to(group.varying, wanted.scale), terms)
            for group in (node.design.groups if wanted.levels else ())
            for columns, terms in _level_runs(group, group.varying.names)
        ]

    if not node.fork.family.is_scale:
        contrasts, every = _branch_contrasts(tree, node.fork, wanted), np.ones(fixed.count, bool)
        return [own for contrast in contrasts for own in (*fixed_part(contrast, every), *level_parts(contrast))]
    shared, higher = node.shared("raw"), _Contrast(*scale_sides(tree, node.fork), (0, None))
    slopes, cuts = [*fixed_part(higher, shared), *level_parts(higher)], []
    for cut, branch in enumerate(node.fork.branches[:-1]):
        below, above = f"up to {tree.name(branch)}", f"above {tree.name(branch)}"
        slopes += fixed_part(_Contrast(above, below, (cut, None)), ~shared & (np.arange(fixed.count) > 0), "by cut")
        intercept = conversion_to(fixed, wanted.scale)[:1]
        cuts.append(part("cut", _Contrast(below, above, (None, cut)), slice(fixed.count), intercept, ["cut"]))
    return [*slopes, *cuts]


def _choice_parts(node: ChoiceNode, positions: np.ndarray, wanted: Wanted) -> list[Part]:
    pairs, parts = _branch_pairs(node.fork, wanted), []

    def add(kind: Kind, heading: tuple[str, str], columns: slice, conversion: np.ndarray, terms: list[str]) -> None:
        places = np.arange(columns.start, columns.stop)
        draws = partial(_converted, positions, places, None, conversion, wanted.scale == "odds")
        parts.append(Part(kind, *heading, terms, draws))

    conversion = conversion_to(node.design.fixed, wanted.scale)
    for outcome, versus, terms, matrix in node.fixed.contrasts(pairs):
        add("fixed", (outcome, versus), slice(0, node.fixed.count), matrix @ conversion, terms)
    for group in node.design.groups if wanted.levels else ():
        for outcome, versus, names, matrix in cast(OptionColumns, group.varying).contrasts(pairs):
            conversion = matrix @ conversion_to(group.varying, wanted.scale)
            for columns, terms in _level_runs(group, names):
                add("level", (outcome, versus), columns, conversion, terms)
    return parts


def _branch_pairs(fork: Fork, wanted: Wanted) -> list[tuple[int, int]]:
    baseline = fork.holding(wanted.reference)
    others = [branch for branch in range(len(fork.branches)) if branch != baseline]
    pairs = [(branch, baseline) for branch in others]
    return pairs + ([(later, earlier) for earlier, later in combinations(others, 2)] if wanted.pairs else [])


def _branch_contrasts(tree: Tree, fork: Fork, wanted: Wanted) -> list[_Contrast]:
    pairs = _branch_pairs(fork, wanted)
    names = [tree.name(branch) for branch in fork.branches]
    logits = {branch: logit for logit, branch in enumerate(fork.order[:-1])}
    return [_Contrast(names[one], names[other], (logits.get(one), logits.get(other))) for one, other in pairs]


def scale_sides(tree: Tree, fork: Fork) -> tuple[str, str]:
    """The outcome and the versus of a shared slope. A tree with several scales says which one is meant."""
    which = f" ({tree.ends(fork)})" if len(tree.scales) > 1 else ""
    return "higher", f"lower{which}"


def conversion_to(columns: Columns, scale: str) -> np.ndarray:
    return columns.to_standardized if scale == "standardized" else columns.to_raw


def _level_runs(group: Group, names: list[str]) -> Iterator[tuple[slice, list[str]]]:
    """Runs of a group's columns, and the terms for these names in each of their levels."""
    width, suffixes = group.varying.count, list(map(group_suffix, names))
    for span in spans(len(group.levels), -(-_ROWS_A_PART // len(names))):
        terms = [f"{group.name}[{':'.join(level)}]{suffix}" for level in group.levels[span] for suffix in suffixes]
        yield slice(group.start + span.start * width, group.start + span.stop * width), terms


def group_suffix(name: str) -> str:
    return "" if name == "Intercept" else f":{name}"


def _converted(
    positions: np.ndarray, plus: np.ndarray | None, minus: np.ndarray | None, conversion: np.ndarray, odds: bool
) -> np.ndarray:
    difference = (0 if plus is None else positions[:, plus]) - (0 if minus is None else positions[:, minus])
    sets = np.ascontiguousarray(np.transpose(difference)).reshape(-1, conversion.shape[1], len(positions))
    converted = (sets * conversion if conversion.size == 1 else conversion @ sets).reshape(-1, len(positions))
    return np.exp(np.minimum(converted, 700)) if odds else converted
