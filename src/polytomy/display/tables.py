"""Tables as text, in each format. Whatever a label holds, it stays text."""

import html
import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.labels import as_number, label_text

FORMATS = ("table", "csv", "json", "markdown", "latex")
_IN_SD_UNITS = ("mean", "sd", "median", "lower", "upper", "mode")
_DECIMALS = {"ess_bulk": 0, "ess_tail": 0, "rhat": 3, "deff": 2, "share": 3, "p_cross": 3, "probability": 4}
_DECIMALS |= {"at_most": 4, "fmi": 2, "statistic": 2, "df2": 1}
_DECIMALS |= {"weight": 3} | dict.fromkeys(("elpd", "difference", "se", "log_evidence"), 2)
_CHECKED_SHARES = ("observed", "predicted", "lower", "upper")
_DECIMALS |= dict.fromkeys(_CHECKED_SHARES, 3)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = r"""(?=[\s\u200b-\u200f\u2060\ufeff"]*[-=+@＝＋－＠﹦﹢﹣﹫])"""
# A cell starts with the text, and also after any separator that a spreadsheet may be set to split on instead of the
# comma. Quotes are then no help, as they stand in the middle of a cell.
_FORMULA_STARTS = re.compile(r"(?:^|(?<=[;|\t\n]))" + _FORMULA)
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "×": r"$\times$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "−": "$-$",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    },
}


def printable(text: str, keep: str = "") -> str:
    """Control characters spelt out, so that they cannot drive a terminal."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else repr(match[0])[1:-1], text)


def render(table: pd.DataFrame, form: str = "table") -> str:
    return {
        "table": _plain,
        "csv": _csv,
        "json": _json,
        "markdown": _markdown,
        "latex": _latex,
        "html": _html,
    }[form](table)


def formatted(table: pd.DataFrame) -> list[tuple[list[str], bool]]:
    """Each column as its heading and cells, and whether it holds numbers. An estimate's digits follow its sd."""
    digits, searched = _digits(table), table.attrs.get("searched")
    columns, keys = [], table.attrs.get("keys", 0)
    for place, (name, series) in enumerate(table.items()):
        values, numeric = series.tolist(), series.dtype.kind in "iuf"
        if place < keys:
            cells = _distinctly(values)
        elif numeric and digits is not None and "sd" not in table and not searched and name in _IN_SD_UNITS:
            # A ratio's lower end may be far smaller than its median.
            cells = [number_text(value, max(own, _decimals(value))) for value, own in zip(values, digits)]
        elif numeric and digits is not None and name in _IN_SD_UNITS:
            cells = [_estimate(value, own, searched) for value, own in zip(values, digits)]
        elif series.dtype.kind == "f" and table.attrs.get("figure") in _DECIMALS:  # a crosstab's wide layout
            cells = [number_text(value, _DECIMALS[table.attrs["figure"]]) for value in values]
        elif numeric and name in _CHECKED_SHARES and "predicted" in table:  # a rare share keeps two digits
            decimals = [min(max(_decimals(own), 3), 7) for own in table["predicted"].tolist()]
            cells = list(map(number_text, values, decimals))
        elif numeric and name in _DECIMALS:
            cells = [number_text(value, _DECIMALS[name]) for value in values]
        else:
            cells = [_general(value, 2 if name in ("mcse", "p") else 6) for value in values]
        columns.append(([printable(str(name)), *cells], numeric))
    return columns


def _digits(table: pd.DataFrame) -> list[int] | None:
    floats = set(table.select_dtypes(float))
    if {"mean", "sd"} <= floats:
        return [_decimals(sd) for sd in table["sd"].tolist()]
    if not {"median", "lower", "upper"} <= floats:
        return None
    # A skewed or open interval has no useful sd, so its shorter arm stands in for one.
    arms = np.fmin(table["median"] - table["lower"], table["upper"] - table["median"]) / 2
    if searched := table.attrs.get("searched"):
        arms = np.fmin(arms, (searched[1] - searched[0]) / 10)
    return [_decimals(arm) for arm in arms.tolist()]


def _estimate(value: float, decimals: int, searched: tuple[float, float] | None) -> str:
    if searched and math.isinf(value):
        return f"beyond {searched[1]:g}" if value > 0 else f"below {searched[0]:g}"
    return number_text(value, decimals)


def _distinctly(values: list[Any]) -> list[str]:
    """Six digits, or as many more as tell different numbers apart."""
    numbers = {value for value in values if isinstance(value, float) and not math.isnan(value)}
    enough = (digits for digits in range(6, 17) if len({_general(value, digits) for value in numbers}) == len(numbers))
    digits = next(enough, 17)
    return [_general(value, digits) for value in values]


def _decimals(sd: float) -> int:
    return max(1 - math.floor(math.log10(sd)), 0) if 0 < sd < math.inf else 3


def number_text(value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    return f"{value:z.{decimals}f}" if decimals < 9 and abs(value) < 1e12 else f"{value:.3g}"


def _general(value: Any, digits: int) -> str:
    if isinstance(value, float) and not value.is_integer():
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    return printable(_text(value))


def _text(value: Any) -> str:
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, list) else "" if value is None else label_text(value)
    )


def text_width(text: str) -> int:
    """In the columns of a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _padded(table: pd.DataFrame, escape: Callable[[str], str] = str, points: bool = False) -> list[tuple[str, ...]]:
    columns = []
    for cells, numeric in formatted(table):
        if numeric and points:  # line up the decimal points
            tails = [len(cell) - len(cell.partition(".")[0]) for cell in cells[1:]]
            longest = max(tails, default=0)
            tails = [longest if " " in cell else tail for cell, tail in zip(cells[1:], tails)]
            cells = [cells[0], *(cell + " " * (longest - tail) for cell, tail in zip(cells[1:], tails))]
        cells = [escape(cells[0]), *(cells[1:] if numeric else map(escape, cells[1:]))]
        widths = list(map(text_width, cells))
        most = max(widths)
        columns.append([" " * (most - w) + c if numeric else c + " " * (most - w) for c, w in zip(cells, widths)])
    return list(zip(*columns))


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _plain(table: pd.DataFrame) -> str:
    head, *body = ("  ".join(row).rstrip() for row in _padded(table, points=True))
    if not (sections := _sections(table)):
        return "\n".join([head, *body])
    lines = [f"  {head}"]
    for index, line in enumerate(body):
        lines += [sections[index], f"  {line}"] if index in sections else [f"  {line}"]
    return "\n".join(lines)


def _sections(table: pd.DataFrame) -> dict[int, str]:
    """The headings that stand above some rows."""
    return {index: printable(heading) for index, heading in table.attrs.get("sections", {}).items()}


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", html.escape(text, quote=False))


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _markdown(table: pd.DataFrame) -> str:
    head, *body = _padded(table, markdown_text)
    rule = ["-" * max(len(cell) - 1, 2) + (":" if numeric else "-") for cell, numeric in zip(head, _numeric(table))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def _latex(table: pd.DataFrame) -> str:
    head, *body = (" & ".join(row) + r" \\" for row in _padded(table, latex_text))
    alignment = "".join("r" if numeric else "l" for numeric in _numeric(table))
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )


def _html(table: pd.DataFrame) -> str:
    styles = [f' style="text-align:{"right" if numeric else "left"}"' for numeric in _numeric(table)]

    def line(row: tuple[str, ...], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}{s}>{html.escape(cell)}</{tag}>" for cell, s in zip(row, styles)) + "</tr>"

    head, *body = zip(*(cells for cells, _ in formatted(table)))
    above = {
        index: f'<tr><th colspan="{len(head)}" style="text-align:left">{html.escape(heading)}</th></tr>\n'
        for index, heading in _sections(table).items()
    }
    rows = "\n".join(above.get(index, "") + line(row, "td") for index, row in enumerate(body))
    # The class stops a notebook from typesetting a label such as $x$.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<thead>{line(head, 'th')}</thead><tbody>\n{rows}\n</tbody></table>"


def _spreadsheet_text(value: Any) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(_text(value), keep="\n\t")
    return text if as_number(text) is not None else _FORMULA_STARTS.sub("'", text)


def _csv(table: pd.DataFrame) -> str:
    safe = table.copy(deep=False)
    for name, series in table.items():
        if series.dtype.kind in "OSU":
            hashable = series.map(_text) if len(series) and isinstance(series.iloc[0], list) else series
            codes, values = pd.factorize(hashable)
            safe[name] = np.array([*map(_spreadsheet_text, values), ""], dtype=object)[codes]
    return safe.rename(columns=_spreadsheet_text).to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _json(table: pd.DataFrame) -> str:
    def plain(value: Any) -> Any:
        if not isinstance(value, float) or math.isfinite(value):
            return value
        return None if math.isnan(value) else json.dumps(value)  # JSON has no infinite numbers, so they go as text

    columns = [map(plain, series.tolist()) for _, series in table.items()]
    rows = (json.dumps(dict(zip(map(str, table.columns), row)), default=str) for row in zip(*columns))
    return "[" + ",\n ".join(rows) + "]"
