"""Ordered colours, and the picture of stacked shares."""

import numpy as np
import pytest
from helpers import SCALE, ordered_frame
from matplotlib.colors import to_hex, to_rgb

import polytomy
from polytomy import Node, PolytomyError

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = ordered_frame(200).assign(y=lambda data: data.y.mask(data.index % 7 == 0, "$Unsure$"))
TREE = ["$Unsure$", Node(SCALE, ordered=True)]


@pytest.fixture(scope="module")
def fit():
    return polytomy.fit("y ~ x + each(sex) + g + (1 | c)", DATA, tree=TREE, draws=1000)


@pytest.mark.parametrize("points", [2, 5, 11, 40])
def test_a_scales_colours_run_from_dark_to_light(points):
    colors = polytomy.fit("y ~ 1", {"y": list(range(points)) * 5}, ordered=True, draws=1000).plot.colors
    assert (np.diff([np.dot(to_rgb(color), [0.299, 0.587, 0.114]) for color in colors.values()]) > 0).all()


def test_a_category_off_the_scale_is_grey(fit):
    assert [np.ptp(to_rgb(color)) == 0 for color in fit.plot.colors.values()] == [True, False, False, False, False]


def test_bars_stack_the_predictions_in_order(fit):
    expected = fit.predict(at={"g": ["u", "v", "w"]}, by="sex")
    means = expected.mean().reshape(6, 5)
    for figure in (fit.plot.shares("g", by="sex"), expected.plot(stacked=True)):
        bars = np.array(figure.axes[0].patches).reshape(5, 6).T
        assert np.vectorize(lambda bar: bar.get_width())(bars) == pytest.approx(means)
        assert np.vectorize(lambda bar: bar.get_x())(bars) == pytest.approx(means.cumsum(axis=1) - means)
        assert [to_hex(bar.get_facecolor()) for bar in bars[0]] == list(fit.plot.colors.values())
        assert [label.get_text() for label in figure.axes[0].get_yticklabels()][:2] == ["u, F", "u, M"]
        assert figure.png(50)


def test_bands_stack_the_predictions_along_a_number(fit):
    figure, last = fit.plot.shares("x", by="sex"), DATA.x.max()
    means = fit.predict(at={"x": last}, by="sex").mean().reshape(2, 5)
    for ax, expected in zip(figure.axes, means, strict=True):
        outlines = [band.get_paths()[0].vertices for band in ax.collections]
        assert [own[own[:, 0] == last, 1].max() for own in outlines] == pytest.approx(expected.cumsum(), abs=0.005)


def test_only_probabilities_stack(fit):
    with pytest.raises(PolytomyError, match="stacked draws probabilities"):
        fit.effects().plot(stacked=True)


@pytest.mark.usefixtures("rough_pictures")
def test_every_picture_and_the_report_take_a_scale(tmp_path):
    fit = polytomy.fit("y ~ x + each(sex) + (1 | g)", DATA[:100], tree=TREE, draws=1000)
    plot = fit.plot
    figures = [plot.shares(), plot.shares(by="g")]  # the report draws the fit's others
    figures += [fit.coefficients(scale="odds").plot(), fit.crossover("x", ("Poor", "Great")).plot()]
    assert all(figure.png(30) for figure in figures)
    assert {"ordered", "cuts", "3, in order"} <= {text.get_text() for ax in plot.graph().axes for text in ax.texts}
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Not shown" not in page
    assert all(part in page for part in ('alt="Shares by x"', "up to Fair", "proportional odds"))
