"""A survey's design, as users name it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from polytomy import arguments
from polytomy.data.request import LABELS, NUMBER, SINGLE, Request, Role
from polytomy.data.table import Table
from polytomy.errors import PolytomyError, listing
from polytomy.spellings import SURVEY_SPELLINGS, advising
from polytomy.survey.base import SampleDesign
from polytomy.survey.clustered import Clustered
from polytomy.survey.replicated import METHODS, Replicated

DESIGNS = {kind.name: kind for kind in (SampleDesign, Clustered, Replicated)}  # by the name that a saved file gives
_COLUMNS = ("weights", "strata", "clusters", "population")
_METHOD_NAMES = dict.fromkeys(("jk", "jk1", "jk2", "jkn"), "jackknife") | {"acs": "sdr", "successive-difference": "sdr"}


@dataclass(frozen=True)
class Survey:
    """How the sample was drawn. Give its strata and clusters, or else its replicate weights.

    Args:
        weights: The column of sampling weights, on any scale.
        strata: The column that holds each row's stratum.
        clusters: The column of primary sampling units. Ids need only be unique within a stratum.
        subset: The rows to analyse: a column that is true or 1 for them, or an expression such as
            '(sex == "Female") & (age < 65)'. The others still count as part of the design.
        population: For the finite-population correction, the column that says how many clusters each stratum has
            in the population, or the fraction of them that was sampled.
        replicates: The columns of replicate weights: a pattern such as "PWGTP*", or a list.
        method: How they were made: "sdr", "brr", "fay", "jackknife" or "bootstrap".
        rho: Fay's coefficient.
        scale: In place of a method, what the sum of squared deviations is multiplied by; or a list, with a
            multiplier for each replicate.
        degrees_of_freedom: As the survey's manual states them. By default they are found from the design.

    Example:
        >>> design = polytomy.Survey(weights="weight", strata="stratum", clusters="psu", subset="age < 65")
        >>> polytomy.fit("vote ~ age + sex", poll, survey=design)
    """

    weights: str | None = None
    strata: str | None = None
    clusters: str | None = None
    subset: str | None = None
    population: str | None = None
    replicates: str | Sequence[str] | None = None
    method: str | None = None
    rho: float | None = None
    scale: float | Sequence[float] | None = None
    degrees_of_freedom: int | None = None

    def __post_init__(self) -> None:
        for role in (*_COLUMNS, "subset"):
            if not isinstance(name := getattr(self, role), str | None):
                more = {"subset": " or an expression in quotes", "clusters": " (that of the first stage)"}.get(role, "")
                raise PolytomyError(f"Survey({role}=) takes a column's name{more}, not {type(name).__name__}.")
        if self.replicates is not None:
            self._check_replicates()
        elif stray := [name for name in ("method", "rho", "scale") if getattr(self, name) is not None]:
            raise PolytomyError(f'Survey({stray[0]}=) describes replicate weights. Name them, as in replicates="rep*".')
        elif not (self.roles or self.subset):
            raise PolytomyError("Survey() names no column. Give weights, strata, clusters, replicates or subset.")
        if self.degrees_of_freedom is not None:
            stated = arguments.whole_number("degrees_of_freedom", self.degrees_of_freedom, 1, 10**9)
            object.__setattr__(self, "degrees_of_freedom", stated)

    def _check_replicates(self) -> None:
        if self.weights is None:
            raise PolytomyError("Replicate weights need the full-sample weights too. Give Survey(weights=...).")
        if both := [role for role in _COLUMNS[1:] if getattr(self, role) is not None]:
            raise PolytomyError(
                f"replicates and {both[0]} cannot be combined: replicates stand for the whole design. For a "
                "finite-population correction that they lack, multiply their scale by one less the sampling fraction."
            )
        if not self.pattern:
            listed = [name for name in arguments.names("replicates", self.replicates) if name != self.weights]
            if len(listed) < 2:
                raise PolytomyError(
                    f'replicates takes a pattern, such as "PWGTP*", or a list of two or more columns, not {listed!r}.'
                )
            object.__setattr__(self, "replicates", tuple(listed))
        if self.method is not None:
            written = self.method.lower() if isinstance(self.method, str) else self.method
            method = _METHOD_NAMES.get(str(written), written)
            object.__setattr__(self, "method", arguments.one_of("method", method, METHODS))
        elif self.scale is None:
            raise PolytomyError(
                f"Say how the replicate weights were made, with method= ({listing(METHODS)}) or scale= (in the "
                "shell, --replicate-scale). The survey's manual states it: the ACS and the CPS use 'sdr', and "
                "PISA uses 'fay' with rho=0.5."
            )
        if (self.method == "fay") != (self.rho is not None):
            raise PolytomyError('method="fay" and rho go together, as in method="fay", rho=0.5.')
        if self.rho is not None:
            if not isinstance(self.rho, Real) or not 0 <= self.rho < 1:
                raise PolytomyError(f"rho must be at least 0 and less than 1, such as 0.5, not {self.rho!r}.")
            object.__setattr__(self, "rho", float(self.rho))
        if self.scale is not None:
            scales = arguments.as_list(self.scale)
            if not (all(isinstance(own, Real) and 0 <= float(own) < np.inf for own in scales) and any(scales)):
                raise PolytomyError(f"scale must be a positive number, or one for each replicate, not {self.scale!r}.")
            object.__setattr__(self, "scale", tuple(map(float, scales)) if scales[1:] else float(scales[0]))

    @property
    def pattern(self) -> str | None:
        """Of the replicate weights' names, while it has not yet met the data."""
        given = self.replicates
        return given if isinstance(given, str) and set(given) & set("*?[") else None

    @property
    def replicate_columns(self) -> list[str]:
        return [] if self.pattern else list(self.replicates or ())

    @property
    def roles(self) -> dict[str, Role]:
        """Of the columns that it names, apart from those of the subset."""
        named = {self.strata: LABELS, self.clusters: LABELS, self.population: NUMBER, self.weights: NUMBER}
        return {name: role for name, role in named.items() if name is not None} | dict.fromkeys(
            self.replicate_columns, SINGLE
        )

    def among(self, request: Request, table: Table) -> Survey:
        """With the columns that the request found for its pattern."""
        return replace(self, replicates=request.series(list(table.columns))) if self.pattern else self

    def design(self, table: Table, used: np.ndarray) -> SampleDesign:
        """As these rows realise it. Those that are not `used` still belong to it."""
        found: Clustered | Replicated
        if self.weights is None or not self.replicates:
            found = Clustered.find(table, used, self.strata, self.clusters, self.population)
        else:
            found = self._scaled(Replicated.find(table, used, self.weights, self.replicate_columns))
        return replace(found, freedom=np.array([self.degrees_of_freedom])) if self.degrees_of_freedom else found

    def _scaled(self, design: Replicated) -> Replicated:
        if self.scale is None:
            return design.by_method(str(self.method), self.rho or 0.0)
        if isinstance(self.scale, tuple) and len(self.scale) != len(design.scales):
            raise PolytomyError(f"scale has {len(self.scale):,} values for {len(design.scales):,} replicate weights.")
        return replace(design, scales=design.scales * np.asarray(self.scale))


Survey.__init__ = advising("Survey", SURVEY_SPELLINGS)(Survey.__init__)  # type: ignore[method-assign]
