"""What the pictures of estimates and of a tree search draw."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from pictures import DATA, drawn, new_axes, texts

import polytomy
from polytomy import PolytomyError


@pytest.fixture(scope="module")
def fit():
    return polytomy.fit("y ~ x + z + g", DATA, draws=1000)


def test_estimates_of_effects_are_in_percentage_points(fit):
    effects, ax = fit.effects("g"), new_axes()
    assert effects.plot(0.5, ax) is ax.figure
    ends = [bars.get_segments()[0][:, 0] for bars in drawn(ax, LineCollection)]
    np.testing.assert_allclose(ends, 100 * effects.table(0.5)[["lower", "upper"]])
    assert ax.get_yticklabels()[0].get_text() == "g: m - f"


def test_estimates_of_coefficients_have_a_scale_for_each_term(fit):
    odds = fit.coefficients(scale="odds")
    axes = odds.plot().axes
    assert [ax.get_title("left") for ax in axes] == ["Intercept", "x", "z", "g[m]"]
    np.testing.assert_allclose([line.get_xdata()[0] for line in axes[1].lines], [*odds.table()["median"][1::4], 1])
    assert {ax.get_xscale() for ax in axes} == {"log"}


def test_estimates_along_a_number_are_lines(fit):
    predictions = fit.predict(at={"g": ["f", "m"], "x": [2, 1, 0, -1]})
    line = predictions.plot().axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([[-1, 0, 1, 2], predictions.mean()[9::-3]]))
    slopes = fit.effects("z", at={"x": [-1, 0, 1, 2]})
    np.testing.assert_allclose(slopes.plot().axes[0].lines[0].get_ydata(), 100 * slopes.mean()[::3])


def test_estimates_row_by_row(fit):
    few = fit.predict(DATA[:3].set_axis([7, 7, 8]))
    (ax,) = few.plot().axes
    np.testing.assert_allclose(ax.lines[0].get_xdata(), few.mean()[::3])
    assert len(ax.get_yticks()) == 3
    layers = drawn(fit.predict().plot().axes[0], PolyCollection)
    assert [to_hex(layer.get_facecolor()[0]) for layer in layers] == list(fit.plot.colors.values())


def test_estimates_of_a_crossover_say_how_many_draws_cross(fit):
    crossover = fit.crossover("x", ("a", "b"), at={"g": ["f", "m"]})
    figure = crossover.plot()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xdata(), crossover.table()["median"])
    assert "f: 100% of draws cross" in texts(figure)
    assert "0% of draws cross" in texts(fit.crossover("x", ("a", "b"), within=(1.9, 2)).plot())


def test_plot_trees_gives_each_tree_and_grouping_its_probability():
    table = pd.DataFrame(
        {"tree": [["a", ["b", "c"]], ["a", "b", "c"], [["a", "b"], "c"]], "probability": [0.7, 0.26, 0.04]}
    )
    table.attrs = {"categories": list("abc"), "groupings": [(["c", "b"], 0.7), (["a", "b"], 0.04)]}
    first, second = polytomy.plot_trees(table, top=2).axes
    assert (first.get_title("left"), second.get_title("left")) == ("1. Probability 70%", "2. Probability 26%")
    assert [text.get_text() for text in first.texts] == ["a", "b", "c", "70%"]
    with pytest.raises(PolytomyError, match="search_trees"):
        polytomy.plot_trees(table[:0])
