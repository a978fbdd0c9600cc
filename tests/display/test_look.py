"""What every picture takes, and the pictures for print."""

import html
import re

import numpy as np
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from pictures import DATA, drawn, texts

import polytomy
from polytomy import PolytomyError

pytestmark = pytest.mark.usefixtures("brief_chains")
FIT = polytomy.fit("y ~ x + z + g + (1 | area)", DATA, draws=1)
BY_AREA = FIT.predict(by="area")
PICTURES = {
    "curves": lambda **options: FIT.plot.curves("x", **options),
    "levels": lambda **options: FIT.plot.curves("g", **options),
    "shares": lambda **options: FIT.plot.shares("x", **options),
    "regions": lambda **options: FIT.plot.regions("x", "z", draws=0, **options),
    "posterior": lambda **options: FIT.plot.posterior("x", **options),
    "trace": lambda **options: FIT.plot.trace("x", **options),
    "calibration": FIT.plot.calibration,
    "groups": FIT.plot.groups,
    "estimates": BY_AREA.plot,
    "observed": lambda **options: polytomy.plot_observed(DATA, "y", "x", **options),
    "points": lambda **options: polytomy.plot_observed(DATA, "y", "x", "z", **options),
    "graph": FIT.plot.graph,
}


def row_names(figure):
    return [label.get_text().split()[0] for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize("name", PICTURES)
def test_every_picture_takes_its_words_and_its_outcomes(name):
    words = {"title": "My $title$", "caption": "My caption", "xlabel": "Across", "ylabel": "Up"}
    shown = [own.replace(r"\$", "$") for own in texts(PICTURES[name](outcomes="b", **words))]
    assert set(words.values()) <= set(shown)
    assert name == "graph" or not any(re.search(r"(^|: )c( vs a)?$", own) for own in shown)
    with pytest.raises(PolytomyError, match="outcomes names 'd'"):
        PICTURES[name](outcomes="d")


def test_a_bare_figure_and_one_axes_for_each_panel():
    bare = FIT.plot.curves("x", title="", caption="")
    assert not bare.texts
    axes = Figure(layout="constrained").subplots(1, 3)
    figure = FIT.plot.curves("x", ax=axes, title="Mine", caption="Below")
    assert [own.get_title("left") for own in axes] == list("abc")
    assert {"Mine", "Below"} <= set(texts(figure))
    figure.draw_without_rendering()
    pair = Figure().subplots(2)
    FIT.plot.curves("x", by="g", ax=pair)
    assert [own.get_title("left") for own in pair] == ["f", "m"]
    with pytest.raises(PolytomyError, match="needs 3 panels, and ax has 2"):
        FIT.plot.calibration(ax=pair)
    with pytest.raises(PolytomyError, match="Did you mean 'title'"):
        FIT.plot.graph(titel="x")
    with pytest.raises(PolytomyError, match="sort orders"):
        FIT.plot.curves("x", sort="a")


def test_rows_sort_by_an_outcome():
    falling = BY_AREA["b"].table().sort_values("mean", ascending=False)["area"].tolist()
    assert falling != sorted(falling)
    for figure in (
        BY_AREA.plot(sort="b", outcomes="a"),
        BY_AREA.plot(sort="b", stacked=True),
        BY_AREA["b"].plot(sort=True),
        FIT.plot.groups(sort="b"),
    ):
        assert row_names(figure) == falling
    ranks = BY_AREA["b"].rank("area")
    assert row_names(ranks.plot(sort=True)) == ranks.table().sort_values("mean")["area"].tolist()


def test_an_effect_within_groups_has_a_panel_for_each_outcome():
    effects = FIT.effects("g", by="area")
    figure = effects.plot()
    assert [own.get_title("left") for own in figure.axes] == list("abc")
    assert row_names(figure) == list("pqrst")
    assert figure.axes[1].lines[0].get_xdata() == pytest.approx(100 * effects["b"].mean())
    assert any("g: m - f" in own for own in texts(figure))


def test_bands_are_equal_tailed_and_curves_may_pass_the_data():
    predicted = FIT.predict(at={"x": np.linspace(-1, 1, 5)})["a"]
    band = drawn(predicted.plot().axes[0], PolyCollection)[0].get_paths()[0].vertices[:, 1]
    assert set(band) == set(predicted.table(interval="eti")[["lower", "upper"]].to_numpy().ravel())
    figure = FIT.plot.curves("x", within=(-2, 4), bins=[-1, 0.5])
    assert figure.axes[0].lines[0].get_xdata()[[0, -1]].tolist() == [-2, 4]
    assert any("extrapolated" in own for own in texts(figure))
    expected = (DATA.y == "a").groupby(np.digitize(DATA.x, [-1, 0.5])).mean()
    for own in (figure, polytomy.plot_observed(DATA, "y", "x", bins=[-1, 0.5])):
        assert np.allclose(drawn(own.axes[0], PathCollection)[0].get_offsets()[:, 1], expected)


def test_true_values_the_trace_and_the_graph():
    figure = FIT.plot.posterior("x", truth={"x": {"c": -7}})
    assert [[line.get_xdata()[0] for line in own.lines if line.get_linestyle() == "--"] for own in figure.axes] == [
        [],
        [-7],
    ]
    with pytest.raises(PolytomyError, match="unlike 'w'"):
        FIT.plot.posterior(truth={"w": 1})
    small = polytomy.fit("y ~ x", DATA, draws=1, prior=polytomy.Prior(terms={"x": (1, 2)}))
    headings = [own.get_title("left") for own in small.plot.trace().axes[::3]]
    assert headings == ["Intercept: b vs a", "x: b vs a", "Intercept: c vs a", "x: c vs a"]
    assert {"x", "z", "g", "area"} <= set(texts(FIT.plot.graph()))
    assert "~ Normal(1, 2)" in texts(small.plot.graph())


def test_tabulate_at_chosen_edges_and_wide():
    wide = polytomy.tabulate(DATA, "y", by=["g", "step"], bins=[1, 3], wide="count")
    assert list(wide.columns) == ["g", "step", "a", "b", "c"]
    assert wide["step"].tolist() == ["under 1", "1 to 2", "3 and over"] * 2
    assert wide["b"][1] == ((DATA.g == "f") & DATA.step.isin([1, 2]) & (DATA.y == "b")).sum()
    assert FIT.tabulate(wide=True).to_numpy()[0] == pytest.approx(
        DATA.y.value_counts(normalize=True, sort=False).to_numpy()
    )
    with pytest.raises(PolytomyError, match="edges that rise"):
        FIT.tabulate("x", bins=[3, 1])


@pytest.mark.usefixtures("rough_pictures")
def test_a_report_rounds_and_suits_each_predictors_kind(tmp_path):
    data = DATA.assign(few=np.resize(np.random.default_rng(0).random(30), 600), two=0.5 * (DATA.g == "m"))
    polytomy.fit("y ~ few + two", data, draws=1).report(tmp_path / "report.html")
    page = html.unescape(re.sub(r'src="[^"]*"', "", (tmp_path / "report.html").read_text()))
    assert re.search(r"With few at 0\.\d\d? rather than 0\.\d\d?,", page)
    assert not re.search(r"\d\.\d{6}", page)
    assert 'The most likely category"' not in page
