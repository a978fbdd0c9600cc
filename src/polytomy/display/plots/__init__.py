"""The pictures of a fit. Each method returns a matplotlib Figure."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Unpack

from polytomy.display.palette import Palette
from polytomy.display.plots import curves, graph, groups, parameters, regions, reliability
from polytomy.display.plots.canvas import Figure, plotting
from polytomy.display.plots.look import Look, Options
from polytomy.display.progress import watched
from polytomy.fitting.result import Fitted


class Plots:
    """Every picture also takes `title`, `caption`, `xlabel`, `ylabel`, `outcomes` and `ax`, and some `sort`.

    Example:
        >>> fit.plot.curves("age", outcomes="Democrat", title="", xlabel="Age in years")
    """

    def __init__(self, fitted: Fitted, palette: Palette) -> None:
        plotting()
        self._fitted, self._palette = fitted, palette

    @property
    def colors(self) -> Mapping[str, str]:
        """Each category's colour. Assign a dict to change some, in this fit's later pictures and reports.

        Example:
            >>> fit.plot.colors = {"Democrat": "navy"}
        """
        return MappingProxyType(self._palette.colors)

    @colors.setter
    def colors(self, colors: Mapping[Any, Any]) -> None:
        self._palette.update(colors)

    @watched("Drawing")
    def curves(
        self,
        variable: str,
        by: str | Iterable[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        bins: int | Sequence[float] | None = None,
        observed: bool = True,
        panels: bool | None = None,
        within: Sequence[float] | None = None,
        **options: Unpack[Options],
    ) -> Figure:
        """Each category's probability along a predictor, with a band, over the observed shares.

        Args:
            variable: The predictor. The others are averaged over, as in `predict`.
            by: Columns whose groups each get a line style or a panel.
            at: Predictors to hold at one value each. The observed shares are then left out.
            level: The probability that each band holds.
            bins: The most bins of observed shares, or their edges.
            observed: Whether to draw the observed shares.
            panels: True for a panel for each group, or else for each category; False for a single one.
            within: The range to draw, which may pass the fitted one.

        Example:
            >>> fit.plot.curves("age", by="sex", within=(18, 94))
        """
        asked = curves.Asked(variable, by, at, within, level)
        return curves.curves(self._fitted, self._palette, asked, Look.of(options), bins, observed, panels)

    @watched("Drawing")
    def shares(
        self,
        variable: str | None = None,
        by: str | Iterable[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        within: Sequence[float] | None = None,
        **options: Unpack[Options],
    ) -> Figure:
        """The probabilities stacked to 100%: a bar for each level of a predictor, or bands along a number.

        With no `variable` there is a bar for each group of `by`, or one for everyone. The rest is as in `curves`.

        Example:
            >>> fit.plot.shares("degree")
        """
        return curves.shares(self._fitted, self._palette, curves.Asked(variable, by, at, within), Look.of(options))

    @watched("Drawing")
    def regions(
        self, x: str, y: str, *, at: Mapping[str, Any] | None = None, draws: int = 20, **options: Unpack[Options]
    ) -> Figure:
        """The most likely category over two numeric predictors, with boundaries from `draws` posterior draws.

        Other predictors are held at `at`, or else at their mean or their commonest level.

        Example:
            >>> fit.plot.regions("age", "income")
        """
        return regions.regions(self._fitted, self._palette, x, y, at, draws, Look.of(options))

    @watched("Drawing")
    def posterior(
        self,
        terms: Any = None,
        outcomes: Any = None,
        *,
        reference: object = None,
        scale: str = "log_odds",
        point: str = "mean",
        level: float = 0.95,
        truth: Any = None,
        **options: Any,
    ) -> Figure:
        """A grid of the coefficients' densities, outcome by term. `point` is "mean" or "mode".

        `truth` marks known values: {"x": 2} for a term, or {"x": {"b": 2, "c": -1}} by outcome.

        Example:
            >>> fit.plot.posterior(terms="age", truth={"age": {"Republican": 0.0175}})
        """
        look = Look.of(options | {"outcomes": outcomes})
        return parameters.posterior(self._fitted, self._palette, terms, reference, scale, point, level, truth, look)

    @watched("Drawing")
    def trace(self, terms: Any = None, outcomes: Any = None, *, most: int = 24, **options: Any) -> Figure:
        """Each coefficient's densities, chains and ranks, in order. Past `most`, those of the few that mixed worst.

        Example:
            >>> fit.plot.trace(terms="age")
        """
        return parameters.trace(self._fitted, terms, most, Look.of(options | {"outcomes": outcomes}))

    @watched("Drawing")
    def graph(self, **options: Unpack[Options]) -> Figure:
        """The outcome tree, and the model's diagram.

        Example:
            >>> fit.plot.graph()
        """
        return graph.graph(self._fitted, self._palette, Look.of(options))

    @watched("Drawing")
    def calibration(self, **options: Unpack[Options]) -> Figure:
        """Observed shares against predicted probabilities: a panel for each category, or all on one `ax`.

        Example:
            >>> fit.plot.calibration()
        """
        from polytomy.checks.calibration import calibration

        look = Look.of(options)
        return reliability.draw_calibration(self._fitted, self._palette, calibration(self._fitted), look)

    @watched("Drawing")
    def groups(self, name: str | None = None, *, level: float = 0.95, **options: Unpack[Options]) -> Figure:
        """The estimates for each level of a group term, by default the first, beside its raw shares.

        Example:
            >>> polytomy.fit("vote ~ (1 | state)", poll).plot.groups(sort="Democrat")
        """
        return groups.groups(self._fitted, self._palette, name, level, Look.of(options))
