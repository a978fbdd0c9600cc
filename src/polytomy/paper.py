"""`table`: fits or answers side by side, ready for a paper."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from polytomy import arguments
from polytomy.atomic import PathLike, as_path, write_whole
from polytomy.display import description, text
from polytomy.display.paper import entries, markup
from polytomy.display.paper.excel import excel
from polytomy.display.paper.layout import Block, Format, Layout, lay_out, plain_layout, tests_layout
from polytomy.display.paper.word import word
from polytomy.display.progress import watched
from polytomy.errors import PolytomyError, listing
from polytomy.estimates import Estimates
from polytomy.fit import Fit
from polytomy.model.coefficients import SCALES

_MOST_ROWS = 10_000  # estimates
_WRITERS: dict[str, Callable[[Layout], str | bytes]] = {
    ".docx": word,
    ".xlsx": excel,
    ".tex": markup.latex,
    ".html": markup.html_page,
    ".md": markup.markdown,
    ".txt": markup.plain,
}


class PaperTable:
    """What `polytomy.table` makes. Print it, show it in a notebook, or save it.

    Example:
        >>> print(polytomy.table(fit))
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def save(self, path: PathLike) -> None:
        """Write it as the file's ending says: .docx, .xlsx, .tex, .html, .md or .txt.

        Example:
            >>> polytomy.table(fit).save("table2.docx")
        """
        content = _WRITERS[table_format(path)](self._layout)
        write_whole(path, content.encode() if isinstance(content, str) else content)

    def to_latex(self) -> str:
        """A `table` environment, which needs no package.

        Example:
            >>> polytomy.table(fit).to_latex()
        """
        return markup.latex(self._layout)

    def to_markdown(self) -> str:
        """A pipe table, with its title and notes.

        Example:
            >>> polytomy.table(fit).to_markdown()
        """
        return markup.markdown(self._layout)

    def to_html(self) -> str:
        """A fragment that carries its own styles.

        Example:
            >>> polytomy.table(fit).to_html()
        """
        return markup.html_table(self._layout)

    _repr_html_ = to_html

    def __repr__(self) -> str:
        return markup.plain(self._layout)


def table_format(path: PathLike) -> str:
    if (suffix := as_path(path).suffix.lower()) not in _WRITERS:
        raise PolytomyError(f"A table's file must end in one of {listing(_WRITERS)}, not {suffix!r}.")
    return suffix


@watched("Summarising")
def table(
    results: Any,
    scale: str = "log_odds",
    *,
    reference: object = None,
    level: float = 0.95,
    interval: str = "hdi",
    spread: str | None = "interval",
    digits: int | None = None,
    percent: bool = False,
    title: str = "",
    titles: Mapping[str, str] | None = None,
    notes: str | Sequence[str] = (),
) -> PaperTable:
    """Set fits or answers side by side, with the outcomes across.

    Args:
        results: A fit, an answer or a table from `tabulate`; or a dict of them by name, or a list. A list of tables
            from `tabulate` runs down the page. Any other data frame, such as that of `Fit.test`, is set as it is.
        scale: Of a fit's coefficients: "log_odds", "odds" or "standardized".
        reference: The category to state them against, as in `Fit.coefficients`.
        level: Of the intervals, and likewise `interval`, as in `Estimates.table`.
        spread: What stands under each estimate: "interval", "sd" or None.
        digits: Decimals. By default two, or three for probabilities, and more where an interval needs them.
        percent: Give probabilities and their differences in percent.
        title: The table's own.
        titles: What to call columns of the data, such as {"age": "Age in years"}. A file's own are used by default.
        notes: Sentences to add beneath.

    Example:
        >>> polytomy.table({"Model 1": polytomy.fit("vote ~ age", poll), "Model 2": fit}, scale="odds")
    """
    if isinstance(scale, Fit | Estimates):
        raise PolytomyError("Give several results as one list or dict, as in table([first, second]).")
    if not isinstance(titles, Mapping | None):
        raise PolytomyError(f"titles takes a dict such as {{'age': 'Age in years'}}, not {type(titles).__name__}.")
    level, interval = arguments.probability("level", level), arguments.one_of("interval", interval, ("hdi", "eti"))
    renamed = {name: str(own) for name, own in (titles or {}).items()}
    asked = entries.Asked(arguments.one_of("scale", scale, tuple(SCALES)), level, interval, renamed, reference)
    spread = None if spread is None else arguments.one_of("spread", spread, ("interval", "sd"))
    form = Format(spread, None if digits is None else arguments.whole_number("digits", digits, 0, 8), bool(percent))
    named, added, title = _named(results), list(map(str, arguments.as_list(notes))), str(title)
    if isinstance(results, pd.DataFrame) and not _is_shares(results):
        if percent or digits is not None:
            raise PolytomyError(
                "percent and digits are for estimates and shares, and this data frame is set as it is. Give the result "
                "of tabulate without wide, or round the frame first."
            )
        added = [*results.attrs.get("notes", ()), *added]
        is_tests = {"term", "df", "statistic", "p"} <= set(results.columns)
        return PaperTable(
            tests_layout(results, renamed, title, added) if is_tests else plain_layout(results, title, added)
        )
    if (scale != "log_odds" or reference is not None) and not any(isinstance(own, Fit) for own in named.values()):
        raise PolytomyError("scale and reference are for the coefficients of fits. Give an answer its own as you ask.")
    if level != 0.95 and any(isinstance(own, pd.DataFrame) for own in named.values()):
        raise PolytomyError("Observed shares already have their intervals. Give level to tabulate instead.")
    blocks, remarks = zip(*(_block(name, own, asked, form) for name, own in named.items()))
    outcomes = [_outcome(own, renamed) for own in named.values()]
    if not isinstance(results, Mapping) and _go_down_the_page(named, blocks, outcomes):
        blocks = (Block(outcomes[0], [entry for block in blocks for entry in block.entries]),)
        remarks = (_without_near_twins(remarks),)
    elif len(set(filter(None, outcomes))) > 1:
        blocks = tuple(replace(block, name=f"{block.name} {own}".strip()) for block, own in zip(blocks, outcomes))
    return PaperTable(lay_out(blocks, form, title, [*_shared([own.name for own in blocks], remarks), *added]))


def _outcome(result: Any, titles: Mapping[str, str]) -> str:
    """What a fit or some shares are of. An answer's title says so itself."""
    if isinstance(result, Estimates):
        return ""
    if isinstance(result, Fit):
        name, known = result._fitted.model.outcome, result.titles
    else:
        name, known = result.attrs.get("outcome", ""), result.attrs.get("titles", {})
    return titles.get(name) or known.get(name, name)


def _go_down_the_page(named: Mapping[str, Any], blocks: Sequence[Block], outcomes: Sequence[str]) -> bool:
    """Shares of one outcome by different columns, which can stand one under another."""
    rows = [row for block in blocks for row in {entry.row for entry in block.entries}]
    are_shares = all(isinstance(own, pd.DataFrame) for own in named.values())
    return are_shares and len(set(outcomes)) == 1 and len(set(rows)) == len(rows)


def _named(results: Any) -> dict[str, Any]:
    if isinstance(results, list | tuple):
        results = {f"({number})": own for number, own in enumerate(results, 1)}
    named = {str(name): own for name, own in results.items()} if isinstance(results, Mapping) else {"": results}
    own: Any
    for own in named.values() or [None]:
        is_frame = isinstance(own, pd.DataFrame) and len(own) and (own is results or _is_shares(own))
        if not (is_frame or isinstance(own, Fit) or (isinstance(own, Estimates) and len(own))):
            raise PolytomyError(
                "table takes fits, answers or tables from tabulate, as in {'Model 1': a, 'Model 2': b}; or one other "
                "data frame. None may be empty."
            )
        if not isinstance(own, Fit) and len(own) > _MOST_ROWS:
            raise PolytomyError(
                f"{len(own):,} rows are past a table's limit of {_MOST_ROWS:,}. Select or average first."
            )
    return named


def _is_shares(frame: pd.DataFrame) -> bool:
    return {"outcome", "count", "share"} <= set(frame.columns)


def _block(name: str, result: Any, asked: entries.Asked, form: Format) -> tuple[Block, list[str]]:
    """With the sentences that belong beneath it."""
    if isinstance(result, pd.DataFrame):
        unit, weights = " in percent" * form.percent, result.attrs.get("weights")
        remark = f"Shares{unit}, weighted by {weights!r}; Total is its sum." if weights else f"Shares{unit}."
        remarks = [f"Weighted shares{unit}; N is unweighted." if "n" in result else remark]
        return Block(name, entries.of_shares(result, asked)), [*remarks, *result.attrs.get("notes", ())]
    if isinstance(result, Fit):
        model, facts = result._fitted.model, description.facts(result._fitted)
        found = list(entries.of_fit(result._fitted, asked))
        outcome = asked.titles.get(model.outcome) or model.quoted(model.outcome)
        what, centre = f"{SCALES[asked.scale]} of {outcome}", "median" if asked.scale == "odds" else "mean"
        aside = " ".join(description.scale_lines(model, asked.scale))
    else:
        facts, answer, found = result._facts, result._answer, list(entries.of_answer(result._answer, asked))
        what, centre, aside = answer.title, answer.centre, answer.whom
        if form.percent and answer.unit in ("probability", "difference"):
            what += ", in percent" if answer.unit == "probability" else ", in percentage points"
    beneath = {
        "interval": f", with {text.interval_name(asked.level, asked.interval)} in brackets",
        "sd": ", with standard deviations in parentheses",
        None: "",
    }[form.spread]
    remarks = [f"{what}.", f"Posterior {centre}s{beneath}.", *filter(None, [aside]), *facts.sentences]
    return Block(name, found, facts.observations), remarks


def _without_near_twins(remarks: Sequence[list[str]]) -> list[str]:
    """Where one part has at most so many degrees of freedom, so has the whole."""
    sentences = [own for block in remarks for own in block]
    covered = {own.replace("at most ", "") for own in sentences if "at most " in own}
    return [own for own in sentences if own not in covered]


def _shared(names: list[str], remarks: Sequence[list[str]]) -> list[str]:
    """Each sentence once: those that hold for all, and then the others after the names that they hold for."""
    shared, own_lines = [], dict[str, list[str]]()
    for sentence in dict.fromkeys(own for block in remarks for own in block):
        holders = [name for name, own in zip(names, remarks) if sentence in own]
        if len(holders) == len(names):
            shared.append(sentence)
        else:
            own_lines.setdefault(", ".join(holders), []).append(sentence)
    return [*shared, *(f"{holders}: {' '.join(sentences)}" for holders, sentences in own_lines.items())]
