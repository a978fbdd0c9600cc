"""The prior, as users state it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError

LEARNED_SLOPES_SCALE = 2.5  # of the half-normal prior on the slopes' shared sd
_NARROWEST, _WIDEST = 1e-9, 1e9


@dataclass(frozen=True)
class Prior:
    """Standard deviations of zero-centred normal priors on log odds.

    Args:
        intercept: The sd of each intercept, and of each cut of an ordered scale.
        slopes: The sd of each slope, or "learn" for one shared sd learned from the data.
        groups: The scale of the prior on each group term's sd: half-normal, or half-t for correlated effects.
        standardize: State the prior on centred and scaled variables, so that units and origins do not matter.
        symmetric: Give the log odds between any two branches the stated sd, so that the order of levels does not
            matter. Otherwise each branch is independent against the baseline.
        terms: Priors for single coefficients, on the data's own scale and as `coefficients()` reports them. A number
            is an sd about zero, a pair is a mean and an sd, and a dict picks outcomes.

    Example:
        >>> prior = polytomy.Prior(slopes=2, terms={"age": 0.05, "sex[Male]": {"Republican": (0.3, 0.1)}})
        >>> polytomy.fit("vote ~ age + sex", poll, prior=prior)
    """

    intercept: float = 5
    slopes: float | Literal["learn"] = 5
    groups: float = 1
    standardize: bool = True
    symmetric: bool = True
    terms: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in ("intercept", "slopes", "groups"):
            value = getattr(self, name)
            if name == "slopes" and isinstance(value, str) and value == "learn":
                continue
            if isinstance(value, bool) or not isinstance(value, Real) or not _NARROWEST <= float(value) <= _WIDEST:
                learn = ', or "learn"' if name == "slopes" else ""
                raise PolytomyError(
                    f"Prior({name}={value!r}) is not a usable standard deviation. "
                    f"Give a positive number from {_NARROWEST:g} to {_WIDEST:g}{learn}."
                )
            object.__setattr__(self, name, float(value))
        for name in ("standardize", "symmetric"):
            value = getattr(self, name)
            if not isinstance(value, bool | np.bool_):
                raise PolytomyError(f"Prior({name}={value!r}) must be True or False.")
            object.__setattr__(self, name, bool(value))
        terms = {} if self.terms is None else self.terms
        if not isinstance(terms, Mapping) or not all(isinstance(name, str) for name in terms):
            raise PolytomyError(f"Prior(terms=) takes a dict such as {{'age': 0.05}}, not {terms!r}.")
        if terms and self.slopes == "learn":
            raise PolytomyError('Prior(terms=) cannot be combined with slopes="learn", which gives all slopes one sd.')
        object.__setattr__(self, "terms", {name: _checked(name, own) for name, own in terms.items()})

    def term_lines(self) -> list[str]:
        """Each single term's prior, in words."""
        lines = []
        for name, own in self.terms.items():
            for outcome, (mean, sd) in own.items() if isinstance(own, Mapping) else [(None, own)]:
                lines.append(f"{name}{'' if outcome is None else f' for {outcome}'} ~ Normal({mean:g}, {sd:g})")
        return lines


def _checked(name: str, given: Any) -> tuple[float, float] | dict[str, tuple[float, float]]:
    if isinstance(given, Mapping):
        return {label_text(outcome): _normal(name, own) for outcome, own in given.items()}
    return _normal(name, given)


def _normal(name: str, given: Any) -> tuple[float, float]:
    values = list(given) if isinstance(given, list | tuple | np.ndarray) else [0, given]
    are_numbers = len(values) == 2 and all(isinstance(own, Real) and not isinstance(own, bool) for own in values)
    if not are_numbers or not (np.isfinite(values[0]) and 0 < values[1] < np.inf):
        raise PolytomyError(f"The prior for {name!r} must be a positive sd, or a mean and an sd, not {given!r}.")
    return float(values[0]), float(values[1])
