"""What a combination of answers is called, and what it is measured in. Each function gives fields of an Answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from polytomy.answers.answer import Answer, Unit
from polytomy.answers.keys import labels_of
from polytomy.data.labels import label_text
from polytomy.model.coefficients import SCALES

Fields = dict[str, Any]

_MOST_NAMED = 4
_MARKS = (" + ", " - ", " * ", " / ", ", ")
_RESULTS = {"+": "sum", "-": "difference", "*": "product", "/": "ratio"}
_SUMS: dict[tuple[str, str, str], Unit] = {
    ("probability", "+", "probability"): "probability",
    ("probability", "-", "probability"): "difference",
    ("probability", "+", "difference"): "probability",
    ("probability", "-", "difference"): "probability",
    ("difference", "+", "probability"): "probability",
    ("probability", "*", "probability"): "probability",
    ("difference", "+", "difference"): "difference",
    ("difference", "-", "difference"): "difference",
}


def between(left: str, sign: str, right: str) -> str:
    """Brackets go around a side that is itself a sum, a product or a list."""
    sides = [f"({own})" if any(mark in own for mark in _MARKS) else own for own in (left, right)]
    return f" {sign} ".join(sides)


def selected(answer: Answer, single: Mapping[str, str]) -> Fields:
    named = [
        text if key in ("outcome", "term", "contrast") else f"vs {text}" if key == "versus" else f"{key} = {text}"
        for key, text in single.items()
    ]
    if any(mark in answer.subject for mark in _MARKS[:4]) and named:
        return {"subject": f"{answer.subject}, for {', '.join(named)}"}
    return {"subject": ", ".join(filter(None, [answer.subject, *named]))}


def combined(sign: str, left: Answer | float, right: Answer | float) -> Fields:
    answers = [own for own in (left, right) if isinstance(own, Answer)]
    if len({own.measure for own in answers}) == 1 and all(own.subject for own in answers):
        sides = [own.subject if isinstance(own, Answer) else label_text(own) for own in (left, right)]
        names = {"measure": answers[0].measure, "subject": between(sides[0], sign, sides[1])}
    else:
        sides = [_with_keys(own, answers) if isinstance(own, Answer) else label_text(own) for own in (left, right)]
        names = {"measure": between(sides[0], sign, sides[1]), "subject": ""}
    if sign == "/" and isinstance(right, Answer) and names["measure"] == SCALES["log_odds"]:
        names["measure"] = "Ratio of coefficients"  # such as a willingness to pay, which is in money
    if sign == "+" and [own.unit for own in answers] == ["ratio", "ratio"]:
        names["measure"] = f"A sum of ratios, which is no ratio itself (ratios combine by *). {names['measure']}"
    if sides[0] == sides[1]:  # as for two sets of rows
        names = {"measure": answers[0].title, "subject": f"the {_RESULTS[sign]} of two answers"}
    return names | {"unit": _unit(sign, left, right)}


def _with_keys(answer: Answer, both: Sequence[Answer]) -> str:
    """Two averages may differ only in their groups."""
    own = [key for key in answer.keys if not all(key in other.keys for other in both)]
    return f"{answer.title} by {' and '.join(own)}" if own else answer.title


def _unit(sign: str, left: Answer | float, right: Answer | float) -> Unit:
    if sign == "/" and isinstance(right, Answer):
        return "ratio"
    if isinstance(left, Answer) and isinstance(right, Answer):
        if "ratio" in (left.unit, right.unit) or "skewed" in (left.unit, right.unit):
            return "ratio" if (left.unit, sign, right.unit) == ("ratio", "*", "ratio") else "skewed"
        return _SUMS.get((left.unit, sign, right.unit), "")
    answer, number = (left, right) if isinstance(left, Answer) else (right, left)
    assert isinstance(answer, Answer) and not isinstance(number, Answer)
    if answer.unit in ("ratio", "skewed"):
        return answer.unit if sign in "*/" else "skewed"
    if sign in "*/":  # a hundred times a probability must not be drawn as a percentage again
        shrinks = abs(number) <= 1 if sign == "*" else abs(number) >= 1
        return answer.unit if shrinks and (number > 0 or answer.unit == "difference") and answer.unit != "rank" else ""
    if answer.unit == "probability":
        return "probability" if sign == "+" or left == 1 else "difference"
    return answer.unit


def summed(answer: Answer, keys: Sequence[str]) -> Fields:
    unit: Unit = "skewed" if answer.unit == "ratio" else "" if answer.unit == "rank" else answer.unit
    if keys == ["outcome"] and len(labels := labels_of(answer, "outcome")) <= _MOST_NAMED:
        return {"unit": unit, "subject": ", ".join(filter(None, [answer.subject, " + ".join(labels)]))}
    unit = "" if unit in ("probability", "difference") and keys != ["outcome"] else unit  # an expected count
    return {"unit": unit, "subject": ", ".join(filter(None, [answer.subject, f"summed over {' and '.join(keys)}"]))}


def contrasted(answer: Answer, key: str, sign: str) -> Fields:
    how = f"{'ratios' if sign == '/' else 'differences'} by {key}"
    return {"unit": _unit(sign, answer, answer), "subject": ", ".join(filter(None, [answer.subject, how]))}


def ranked(answer: Answer, key: str) -> Fields:
    measure = f"Rank by {key} (1 is the largest) of: {answer.title}"
    return {"unit": "rank", "measure": measure, "subject": "", "mixed_units": False}


def chance(answer: Answer, low: float | None, high: float | None) -> str:
    bounds = [f"{side} {own:g}" for side, own in (("above", low), ("below", high)) if own is not None]
    return f"{answer.title}. Posterior probability that it is {' and '.join(bounds)}"
