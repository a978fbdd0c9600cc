"""The user's `labels=`, `missing=` and `encoding=`, checked."""

import codecs
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from polytomy.arguments import as_list
from polytomy.data.labels import PLAIN, label_text
from polytomy.errors import PolytomyError, listing


@dataclass(frozen=True)
class Recoding:
    """Everything is text, so that a saved fit can keep it as JSON and recode new files alike."""

    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # column -> code -> label
    missing: dict[str, list[str]] = field(default_factory=dict)  # column -> codes; none means "every value is real"
    encoding: str | None = None

    @classmethod
    def of(cls, labels: Any = None, missing: Any = None, encoding: Any = None) -> Recoding:
        """Check the arguments as users write them. A code is given by its value or its text."""
        codes = _by_column(missing, 'missing={"vote": [8, 9]}')
        absent = {name: [label_text(code) for code in as_list(own)] for name, own in codes.items()}
        return cls(_checked_labels(labels), absent, checked_encoding(encoding))


def _checked_labels(labels: Any) -> dict[str, dict[str, str]]:
    example = 'labels={"vote": {1: "Biden", 2: "Trump"}}'
    checked = {}
    for name, codes in _by_column(labels, example).items():
        if not isinstance(codes, Mapping) or not codes:
            raise PolytomyError(f"The labels for {name!r} are {codes!r}. Map codes to labels: {example}.")
        checked[name] = {label_text(code): label_text(label) for code, label in codes.items()}
        if len(checked[name]) < len(codes):
            raise PolytomyError(f"The labels for {name!r} name a code twice ({listing(codes)}). Keep one.")
        for code, label in codes.items():
            if label is None or not label_text(label).strip():
                raise PolytomyError(
                    f"Code {code!r} of {name!r} has an empty label. Give it one, "
                    "or leave the code out to make it missing."
                )
    return checked


def _by_column(argument: Any, example: str) -> dict[str, Any]:
    if argument is None:
        return {}
    if not isinstance(argument, Mapping) or not all(isinstance(name, str) for name in argument):
        raise PolytomyError(f"Codes are given by column name, as in {example}, not as {argument!r}.")
    return dict(argument)


def checked_encoding(encoding: Any) -> str | None:
    if encoding is None:
        return None
    try:
        codecs.lookup(encoding)
        "".encode(encoding)  # refuses codecs such as "zip", which are not for text
    except LookupError, TypeError, ValueError:
        raise PolytomyError(
            f'There is no encoding {encoding!r}. Give a name such as "utf-8", "cp1250" or "shift_jis".'
        ) from None
    return str(encoding)


def making_missing(name: str, codes: list[str]) -> str:
    """The argument that names these codes, in Python and in the shell."""
    spelt = ", ".join(code if PLAIN.fullmatch(code) else repr(code) for code in codes)
    shell = shlex.quote(f"{in_the_shell(name)}={','.join(map(in_the_shell, codes))}")
    return f"missing={{{name!r}: [{spelt}]}} (in the shell, --missing {shell})"


def in_the_shell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search('[,:="]', text) else text


def both_ways(name: str, codes: list[str], otherwise: str) -> str:
    absent, real = making_missing(name, codes), making_missing(name, [])
    return f"If that means no answer, give {absent}. If it is {otherwise}, give {real}."
