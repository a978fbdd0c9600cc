"""`fit`, and the thin `Fit` that users hold: it delegates, and computes nothing."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from polytomy import arguments
from polytomy.answers import coefficients, crossover, joint_tests, questions, simulation, tabulation
from polytomy.answers.answer import Answer
from polytomy.atomic import PathLike
from polytomy.checks import findings, loo
from polytomy.checks.loo import Loo
from polytomy.data.choices.form import Choices
from polytomy.data.files import File
from polytomy.data.labels import label_text
from polytomy.data.recoding import Recoding
from polytomy.display import text
from polytomy.display.description import facts
from polytomy.display.palette import Palette
from polytomy.display.progress import ProgressLine, watched
from polytomy.errors import ConvergenceWarning, PolytomyError
from polytomy.estimates import Check, Estimates
from polytomy.fitting.options import Options
from polytomy.fitting.result import Fitted
from polytomy.fitting.run import infer
from polytomy.model.node import Node
from polytomy.model.prior import Prior
from polytomy.model.specification import Specification
from polytomy.rows.given import Given
from polytomy.rows.imputed import is_listed
from polytomy.rows.partitions import refuse_with_dask
from polytomy.rows.preparation import prepare
from polytomy.spellings import FIT_SPELLINGS, QUESTION_SPELLINGS, advising
from polytomy.storage import export, netcdf
from polytomy.storage.cache import cached
from polytomy.survey.survey import Survey

if TYPE_CHECKING:
    from polytomy.display.plots import Plots

Names = str | Iterable[str] | None
Settings = Mapping[str, Any] | None


@advising("fit", FIT_SPELLINGS)
def fit(
    formula: str,
    data: Any,
    tree: Sequence[Any] | Node | None = None,
    reference: object = None,
    prior: Prior = Prior(),  # noqa: B008  It is frozen.
    counts: str | None = None,
    survey: Survey | None = None,
    draws: int = 4000,
    seed: int = 0,
    cache: PathLike | None = None,
    device: str = "cpu",
    progress: bool | None = None,
    keep_empty: bool = False,
    labels: Mapping[str, Mapping[Any, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip: int | Iterable[int] | None = None,
    decimal: str | None = None,
    ordered: bool | Sequence[Any] = False,
    imputations: str | None = None,
    choices: Choices | None = None,
) -> Fit:
    """Fit a softmax or an ordered logistic regression, a tree of them, or a choice model, by exact MCMC.

    Args:
        formula: Such as "vote ~ age + gender + (1 | state)".
        data: A pandas, polars, Arrow or Dask table, or a file's path. A list of them holds multiply imputed copies.
        imputations: The column that numbers such copies, if they are stacked in one table.
        tree: Nested lists of categories, such as ["Didn't vote", ["Biden", "Trump"]]. By default, one softmax.
            A `Node` in place of a list makes that split ordered, or leaves terms out of it.
        ordered: Fit the outcome as a scale: True for the column's own order, or its categories from lowest to highest.
        choices: How the data holds choices among options that have attributes, such as a price.
        reference: The category that the coefficients are stated against.
        prior: The prior's standard deviations and switches.
        counts: A column that says how many times each row occurred.
        survey: The sample's design, for design-based intervals.
        draws: The least number kept. Sampling goes on until every ESS is a quarter of this and R-hat is under 1.01.
        seed: The same inputs and seed give the same draws on the same machine.
        cache: A file to load the fit from if every input is unchanged, and otherwise to save it to.
        device: "cpu" or "cuda".
        progress: Whether to show progress. By default it shows on a terminal and in a notebook.
        keep_empty: Keep declared categories that nobody chose.
        labels: As in `read`, and likewise `missing` and `encoding`. The fit recodes new data in the same way.
        sheet: As in `read`, and likewise `skip` and `decimal`. They describe this file alone.

    Example:
        >>> poll = polytomy.datasets.poll()
        >>> fit = polytomy.fit("vote ~ age + sex + degree + income", poll)
        >>> print(fit)
    """
    if any(option is not None for option in (sheet, skip, decimal)):
        file = partial(File.of, sheet=sheet, skip=skip, decimal=decimal)
        data = list(map(file, data)) if is_listed(data) else file(data)
    specification = Specification.of(
        formula,
        tree,
        ordered,
        prior=Prior() if prior is None else prior,
        reference=None if reference is None else label_text(reference),
        counts=counts,
        survey=survey,
        imputations=imputations,
        choices=choices,
        keep_empty=bool(keep_empty),
        recoding=Recoding.of(labels, missing, encoding),
    )
    if cache is not None:
        refuse_with_dask(data, "cache", "the rows would have to be hashed; use fit.save()")
    if device != "cpu" and choices is not None:
        raise PolytomyError(f"device={device!r} cannot be used with choices, whose likelihood runs on the CPU alone.")
    options = Options(draws, seed, device)
    if device != "cpu":
        refuse_with_dask(data, "device='cuda'", "the workers use their CPUs")
    with ProgressLine(progress) as line:
        prepared = prepare(specification, data)
        fitted = infer(prepared, options, line) if cache is None else cached(prepared, options, line, cache)
    for message in fitted.warnings:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Fit(replace(fitted, given=Given.of(data)))


@watched("Loading")
def load(path: PathLike) -> Fit:
    """Open a fit that `Fit.save` wrote.

    Example:
        >>> fit.save("vote.nc")
        >>> fit = polytomy.load("vote.nc")
    """
    return Fit(netcdf.load(path))


class Fit:
    """A fitted model. Make one with `polytomy.fit` or `polytomy.load`.

    Example:
        >>> fit = polytomy.fit("vote ~ age + sex + degree + income", polytomy.datasets.poll())
        >>> fit.effects("sex")
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._palette = fitted, Palette.of(fitted.model.tree)

    @property
    def formula(self) -> str:
        """As it was written.

        Example:
            >>> fit.formula
        """
        return self._fitted.model.formula.text

    @property
    def categories(self) -> list[str]:
        """The outcome's, in the order of every table.

        Example:
            >>> fit.categories
        """
        return list(self._fitted.model.categories)

    @property
    def titles(self) -> dict[str, str]:
        """The questions or variable labels that the data gave the model's columns.

        Example:
            >>> fit.titles
        """
        return dict(self._fitted.model.titles)

    @property
    def nobs(self) -> int:
        """The observations used: the sum of the counts, if there are any.

        Example:
            >>> fit.nobs
        """
        return self._fitted.record.nobs

    @property
    def converged(self) -> bool:
        """Whether the sampler reached its targets for ESS and R-hat.

        Example:
            >>> assert fit.converged
        """
        return self._fitted.record.converged

    @property
    def notes(self) -> list[str]:
        """Plain sentences: rows dropped and why, empty cells, separation and the like.

        Example:
            >>> print(*fit.notes)
        """
        return list(self._fitted.record.notes)

    @property
    def plot(self) -> "Plots":  # noqa: UP037  It is imported late, and a signature must still be readable.
        """The fit's pictures.

        Example:
            >>> fit.plot.curves("age")
        """
        from polytomy.display.plots import Plots

        return Plots(self._fitted, self._palette)

    def coefficients(self, reference: object = None, scale: str = "log_odds", pairs: bool = False) -> Estimates:
        """Log odds of `outcome` against `versus`. `scale` may be "odds" or "standardized".

        Example:
            >>> fit.coefficients(reference="Republican", scale="odds")
        """
        return self._estimates(coefficients.coefficients(self._fitted, reference, scale, pairs))

    @advising("predict", QUESTION_SPELLINGS)
    @watched("Predicting")
    def predict(self, data: Any = None, at: Settings = None, by: Names = None, weights: str | None = None) -> Estimates:
        """Probabilities: row by row, or averaged with the columns in `at` set, within the groups of `by`.

        Example:
            >>> fit.predict(at={"age": [30, 60], "degree": "all", "income": "mean"}, by="sex")
        """
        return self._estimates(questions.ask_predictions(self._fitted, data, at, by, weights))

    @advising("effects", QUESTION_SPELLINGS)
    @watched("Averaging")
    def effects(
        self,
        variables: Names | Settings = None,
        data: Any = None,
        at: Settings = None,
        by: Names = None,
        weights: str | None = None,
        scale: str = "difference",
        pairs: bool = False,
    ) -> Estimates:
        """Average changes in probability: slopes, contrasts of levels and steps, {"age": (30, 60)} or {"age": "+10"}.

        `scale="ratio"` gives risk ratios, and `pairs` compares every two levels. `scale="elasticity"` gives the percent
        change in a probability for one percent more of a number. The rest is as in `predict`.

        Example:
            >>> fit.effects({"age": "+10"}, by="sex")
            >>> fit.effects("degree", scale="ratio", pairs=True)
        """
        return self._estimates(questions.ask_effects(self._fitted, variables, data, at, by, weights, scale, pairs))

    @watched("Averaging")
    def crossover(
        self,
        variable: str,
        between: Sequence[Any] | None = None,
        at: Settings = None,
        within: Sequence[float] | None = None,
    ) -> Estimates:
        """Where along `variable` two categories are equally likely, within its observed range unless told.

        Example:
            >>> fit.crossover("age", between=("Democrat", "Republican"))
        """
        return self._estimates(crossover.crossover(self._fitted, variable, between, at, within))

    @watched("Simulating")
    def simulate(self, data: Any = None, n: int = 100, prior: bool = False, seed: int | None = None) -> pd.DataFrame:
        """Simulated outcomes, from the posterior or the prior: a column for each of `n` replicates.

        Example:
            >>> fit.simulate(n=5)
        """
        return simulation.simulate(self._fitted, data, n, prior, seed)

    @watched("Tabulating")
    def tabulate(
        self,
        by: Names = None,
        width: float | None = None,
        level: float = 0.95,
        bins: Sequence[float] | None = None,
        wide: bool | str = False,
    ) -> pd.DataFrame:
        """`polytomy.tabulate` on the fitted rows, with the fit's counts or survey design.

        Example:
            >>> fit.tabulate(by="degree", wide=True)
        """
        long = tabulation.tabulate_fitted(
            self._fitted, arguments.names("by", by), tabulation.binning(width, bins), level
        )
        return tabulation.widened(long, wide)

    @watched("Testing")
    def test(self, terms: Names = None, *more: str) -> pd.DataFrame:
        """Wald tests that all of a term's coefficients are zero: term, df, statistic and p. By default, every term.

        "race + race:sex" tests several together. Under a survey design the statistic is the adjusted F.

        Example:
            >>> fit.test("degree")
        """
        return joint_tests.joint_tests(self._fitted, [*arguments.as_list(terms), *more] if more else terms)

    @watched("Scoring")
    def loo(self) -> Loo:
        """Leave-one-out predictive accuracy: `elpd`, `se`, `p_loo` and `pareto_k`.

        Example:
            >>> fit.loo().elpd
        """
        return loo.loo(self._fitted)

    @watched("Checking")
    def check(self) -> Check:
        """Test for missing curves and interactions, proportional odds, calibration and the prior's influence.

        Example:
            >>> print(fit.check())
        """
        return Check(**vars(findings.check(self._fitted)))

    @watched("Reporting")
    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML file.

        Example:
            >>> fit.report("vote.html")
        """
        from polytomy.display.plots.fonts import one_note
        from polytomy.display.report import write_report

        with one_note():
            write_report(self._fitted, self._palette, path)

    @watched("Saving")
    def save(self, path: PathLike, data: bool = True) -> None:
        """Write one netCDF file. With `data=False` it holds no rows.

        Example:
            >>> fit.save("vote.nc")
        """
        netcdf.save(self._fitted, path, data)

    @watched("Exporting")
    def to_arviz(self, log_likelihood: bool | None = None) -> Any:
        """A DataTree, as ArviZ takes it. The log likelihood is included if it is small.

        Example:
            >>> fit.to_arviz(log_likelihood=False).posterior
        """
        return export.to_arviz(self._fitted, log_likelihood)

    def _estimates(self, answer: Answer) -> Estimates:
        answer = replace(answer, converged=self.converged, origin=self._fitted.posterior.fingerprint)
        palette = self._palette
        if self._fitted.model.options and answer.kind != "coefficients":
            palette = palette.with_new(pd.unique(pd.Series(answer.keys.get("outcome", []))))
        return Estimates(answer, palette, facts(self._fitted))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitted": replace(self._fitted, given=None)}

    def __repr__(self) -> str:
        return text.fit_page(self._fitted).text()

    def _repr_html_(self) -> str:
        return text.fit_page(self._fitted).html()
