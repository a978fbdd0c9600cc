"""The outcome tree, above a diagram of the model: priors, plates and likelihood. Lengths are in inches."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from polytomy.display.palette import Palette
from polytomy.display.plots.canvas import FONT, GREY, Axes, Canvas, Figure, literal
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.plots.trees import draw_tree, tree_size
from polytomy.engine.priors.base import PriorBlock
from polytomy.engine.priors.correlated import Correlated
from polytomy.errors import plural
from polytomy.fitting.result import Fitted
from polytomy.model.choice_node import ChoiceNode
from polytomy.model.formula.terms import term_name
from polytomy.model.model import Model
from polytomy.model.node import Node, splits
from polytomy.model.node_model import NodeModel

_BOX, _ROW, _COLUMN = (1.9, 0.56), 1.05, 2.5
_WRAP, _MOST_TERMS = 24, 7


@dataclass(frozen=True)
class _Plate:
    """Coefficients that share a prior."""

    name: str
    prior: str
    size: str
    scale: tuple[str, str] | None = None  # the name and the prior of a learned sd


def graph(fitted: Fitted, palette: Palette, look: Look = PLAIN) -> Figure:
    look.refuse_sort()
    model = fitted.model
    tree, plates = model.tree.root, _plates(model)
    left = _COLUMN * any(plate.scale for plate in plates)
    (tree_width, tree_height), height = tree_size(tree, 0.8), max(len(plates), 3) * _ROW
    right, junction = left + _COLUMN + 0.2, left + _COLUMN / 2 + 0.05
    width = max(right + _COLUMN, tree_width)
    size = (width, (tree_height + height) / 2 + 0.25)
    canvas = Canvas(look, 2, 1, size, 0.2, height_ratios=(tree_height, height))
    above, below = canvas.axes
    draw_tree(above, tree, palette, 0.8, _split_label, look)
    above.set_xlim(right=width / 0.8 - 0.5)
    canvas.heading(above, "Outcome tree")
    canvas.heading(below, "Model")
    below.set(xlim=(-_COLUMN / 2, width - _COLUMN / 2), ylim=(height - 0.42, -0.46))
    below.set_axis_off()

    top = (height - 3 * _ROW) / 2
    for index, plate in enumerate(plates):
        y = (index + max(3 - len(plates), 0) / 2) * _ROW
        _plate(below, left, y, y, plate.size)
        _box(below, left, y, plate.name, f"~ {plate.prior}")
        below.plot([left + _BOX[0] / 2, junction, junction], [y, y, top], color=GREY, linewidth=0.9)
        if plate.scale:
            _box(below, 0, y, plate.scale[0], f"~ {plate.scale[1]}")
            _arrow(below, (_BOX[0] / 2, y), (left - _BOX[0] / 2, y))
    _arrow(below, (junction, top), (right - _BOX[0] / 2, top))
    nested = len(model.nodes) > 1
    steps = [
        ("log odds", "= sum of the terms" + " − cut" * model.tree.is_scale),
        ("p", "= product along the tree" if nested else f"= {model.tree.root.family.link}(log odds)"),
        (model.outcome, "~ Categorical(p)"),
    ]
    _plate(below, right, top, top + 2 * _ROW, plural(fitted.record.nobs, "task" if model.options else "observation"))
    for index, (name, rule) in enumerate(steps):
        y = top + index * _ROW
        _box(below, right, y, name, rule, observed=index == 2)
        if index:
            _arrow(below, (right, y - _ROW + _BOX[1] / 2), (right, y - _BOX[1] / 2))
    return canvas.finish(model.formula.text, _caption(model, fitted.posterior.copies), fitted.record.converged)


def _split_label(node: Node) -> str:
    return "ordered" if node.ordered else "logistic" if len(node.branches) == 2 else "softmax"


def _plates(model: Model) -> list[_Plate]:
    """Nodes whose coefficients have the same name share a plate."""
    priors: dict[str, tuple[str, tuple[str, str] | None]] = {}
    logits: dict[str, Counter[str]] = defaultdict(Counter)
    for node in model.nodes:
        for name, block, rows in _blocks(node):
            scale = "sd(slopes)" if block is node.slope_prior else f"sd({name})"
            learned = (scale, block.scale_description) if block.scale_description else None
            priors[name] = _stated(model, node, name) or block.description, learned
            logits[name][rows] += 0 if node.fork.family.is_scale or model.options else node.logits
    plates = []
    for name, (prior, learned) in priors.items():
        sizes = [
            " × ".join(filter(None, [rows, f"{count} log odds" * bool(count)])) for rows, count in logits[name].items()
        ]
        plates.append(_Plate(name, prior, sizes[0] if len(sizes) == 1 else "in each split", learned))
    return plates


def _stated(model: Model, node: NodeModel, name: str) -> str | None:
    """A term's own prior, if it has one."""
    terms = [term for term in node.design.formula.terms if (term_name(term) or "intercept") == name]
    names = {name, *(own for term in terms for own in node.design.fixed.names_of(term))}
    given = {key: own for key, own in model.specification.prior.terms.items() if key in names and terms}
    if list(given) == [name] and isinstance(given[name], tuple):
        return "Normal({:g}, {:g})".format(*given[name])
    return "Normal, as stated below" if given else None


def _blocks(node: NodeModel) -> Iterator[tuple[str, PriorBlock, str]]:
    """With how many there are: in all on a scale, and otherwise for each log odds."""
    is_scale, formula = node.fork.family.is_scale, node.design.formula
    if isinstance(node, ChoiceNode) and () in formula.terms:
        yield "intercept", node.fixed_priors[-1], plural(len(node.fork.branches) - 1, "coefficient")
    if block := node.intercept_prior:
        yield ("cuts", block, f"{node.logits}, in order") if is_scale else ("intercept", block, "")
    if block := node.slope_prior:
        noun = "slope" if is_scale or isinstance(node, ChoiceNode) else "column"
        sizes = {
            term_name(term): len(node.design.fixed.names_of(term)) * (node.logits if term in formula.each else 1)
            for term in formula.terms
            if term
        }
        named = list(sizes)[: _MOST_TERMS if len(sizes) <= _MOST_TERMS else _MOST_TERMS - 1]
        yield from ((name, block, plural(sizes[name], noun)) for name in named)
        if others := list(sizes)[len(named) :]:
            yield f"{len(others):,} more terms", block, plural(sum(sizes[name] for name in others), noun)
    for group, block in zip(node.design.groups, node.group_priors):
        each = f" × {group.varying.count}" if group.varying.count > 1 else ""
        yield group.name, block, f"{plural(len(group.levels), 'level')}{each}"


def _caption(model: Model, copies: int) -> list[str]:
    prior, survey, tree = model.specification.prior, model.specification.survey, model.tree
    between = "between any two branches of a split" if prior.symmetric else "of each branch against its baseline"
    between = (
        "of a higher answer" if tree.is_scale else between + ", or of a higher answer on a scale" * bool(tree.scales)
    )
    scaled = ", with the predictors centred and scaled" if prior.standardize else ""
    caption = [f"Priors give the sd of the log odds {between}{scaled}."]
    for node, fork in zip(splits(tree.root), tree.forks):
        if node.without:
            caption.append(f"The split of {tree.name(fork.categories)} is without {', '.join(node.without)}.")
    if len(model.nodes) > 1:
        caption.append("Each split has its own parameters.")
        if prior.symmetric and not tree.scales:
            caption.append("Intercepts are shifted so that all categories start equally likely.")
    if any(isinstance(block, Correlated) for node in model.nodes for block in node.group_priors):
        caption.append("Every correlation among a group's effects has a uniform prior.")
    if prior.terms:
        caption.append(f"On the data's own scale, {'; '.join(prior.term_lines())}.")
    if copies > 1:
        caption.append(f"The draws are pooled over {copies} imputed copies of the data.")
    if survey:
        caption.append("The draws are adjusted to the survey's design.")
    return caption


def _rectangle(ax: Axes, left: float, top: float, width: float, height: float, **paint: object) -> None:
    from matplotlib.patches import FancyBboxPatch

    ax.add_patch(FancyBboxPatch((left, top), width, height, "round,pad=0,rounding_size=0.07", **paint))


def _box(ax: Axes, x: float, y: float, name: str, rule: str, observed: bool = False) -> None:
    fill = "#dcdcdc" if observed else "white"
    _rectangle(ax, x - _BOX[0] / 2, y - _BOX[1] / 2, *_BOX, facecolor=fill, edgecolor=GREY, zorder=2)
    centred = {"ha": "center", "va": "center", "fontsize": FONT - 0.5}
    ax.text(x, y - 0.1, literal(name, _WRAP - 2, 1), weight="bold", **centred)
    ax.text(x, y + 0.11, rule, **centred)


def _plate(ax: Axes, x: float, top: float, bottom: float, size: str) -> None:
    width, height = _BOX[0] + 0.24, bottom - top + _BOX[1] + 0.36
    _rectangle(ax, x - width / 2, top - _BOX[1] / 2 - 0.1, width, height, facecolor="#f6f6f6", edgecolor="#bbbbbb")
    ax.text(
        x + _BOX[0] / 2,
        bottom + _BOX[1] / 2 + 0.14,
        size,
        ha="right",
        va="center",
        fontsize=FONT - 1,
        color=GREY,
    )


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    head = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=head)
