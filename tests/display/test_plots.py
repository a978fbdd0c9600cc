"""What the pictures of a fit draw."""

import io
import pickle
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from pictures import DATA, drawn, new_axes, simulate, texts

import polytomy
from polytomy import PolytomyError
from polytomy.answers.bounded import audience_for, bounded, systematic
from polytomy.answers.predictions import averaged
from polytomy.display.palette import Palette

AWKWARD = ["<b>", "$x$", "_a", "50%", r"\foo", r"$\foo$"]


@pytest.fixture(scope="module")
def fit():
    return polytomy.fit("y ~ x + z + g", DATA, draws=1000)


@pytest.fixture(scope="module")
def grouped():
    return polytomy.fit("y ~ x + (1 | area)", DATA, draws=1000)


def test_curves_are_the_average_predictions_with_their_band(fit):
    (ax,) = fit.plot.curves("x", level=0.8).axes
    table = fit.predict(at={"x": ax.lines[0].get_xdata()}).table(0.8, "eti")
    for label, line, band in zip("abc", ax.lines, drawn(ax, PolyCollection), strict=True):
        own, heights = table[table["outcome"] == label], band.get_paths()[0].vertices[:, 1]
        np.testing.assert_allclose(line.get_ydata(), own["mean"], atol=2e-3)
        np.testing.assert_allclose([heights.min(), heights.max()], [own["lower"].min(), own["upper"].max()], atol=4e-3)
        assert to_hex(line.get_color()) == fit.plot.colors[label]


@pytest.mark.parametrize("weighting", [{"counts": "w"}, {"survey": polytomy.Survey(weights="w")}])
def test_observed_shares_are_weighted_and_sized_by_count(weighting):
    (ax,) = polytomy.fit("y ~ step", DATA, draws=1000, **weighting).plot.curves("step").axes
    totals = DATA.groupby("step")["w"].sum()
    shares = DATA[DATA["y"] == "a"].groupby("step")["w"].sum() / totals
    points = drawn(ax, PathCollection)[0]
    np.testing.assert_allclose(points.get_offsets(), np.column_stack([shares.index, shares]))
    np.testing.assert_allclose(points.get_sizes() / points.get_sizes().max(), totals / totals.max())


def test_by_gives_a_panel_or_a_line_style_to_each_level(fit):
    panels = fit.plot.curves("x", by="g").axes
    assert [ax.get_title("left") for ax in panels] == ["f", "m"]
    (ax,) = fit.plot.curves("x", by="g", panels=False).axes
    assert [line.get_linestyle() for line in ax.lines] == ["-"] * 3 + ["--"] * 3
    np.testing.assert_allclose(ax.lines[3].get_ydata(), panels[1].lines[0].get_ydata())


def test_by_may_be_a_column_outside_the_model(fit):
    figure = fit.plot.curves("x", by="step", panels=True)
    assert [ax.get_title("left") for ax in figure.axes] == [f"step = {step}" for step in range(4)]


def test_curves_over_a_categorical_predictor(fit):
    (ax,) = fit.plot.curves("g").axes
    np.testing.assert_allclose(ax.lines[0].get_xdata(), fit.predict(at={"g": ["f", "m"]}).mean()[::3], atol=1e-6)
    shares = (DATA["y"] == "a").groupby(DATA["g"]).mean()
    np.testing.assert_allclose(drawn(ax, PathCollection)[0].get_offsets()[:, 0], shares)


def test_at_holds_a_predictor_and_drops_the_observed_shares(fit):
    (ax,) = fit.plot.curves("x", at={"z": 1, "g": "m"}).axes
    expected = fit.predict(at={"x": ax.lines[0].get_xdata(), "z": 1, "g": "m"}).mean()[::3]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert not drawn(ax, PathCollection)


def test_a_fit_without_rows_holds_the_other_predictors(fit):
    figure = polytomy.Fit(
        replace(fit._fitted, sample=None, kept_patterns=fit._fitted.patterns, given=None)
    ).plot.curves("x", by="g")
    line = figure.axes[0].lines[3]
    expected = fit.predict(at={"x": line.get_xdata(), "z": DATA["z"].mean(), "g": "m"}).mean()[::3]
    np.testing.assert_allclose(line.get_ydata(), expected)
    assert "Held at z = " in figure.get_supxlabel()


def test_region_boundaries_lie_where_two_categories_lead_together():
    fit = polytomy.fit("y ~ x + z", DATA, draws=1000)
    (ax,) = fit.plot.regions("x", "z", draws=1).axes
    (boundaries,) = drawn(ax, LineCollection)
    places = pd.DataFrame(np.concatenate(boundaries.get_segments()), columns=["x", "z"])
    ordered = np.sort(fit.predict(places).draws()[0, 0].reshape(-1, 3))
    assert len(places) > 100 and np.abs(ordered[:, 2] - ordered[:, 1]).max() < 0.02
    assert [len(points.get_offsets()) for points in drawn(ax, PathCollection)] == list(
        DATA["y"].value_counts(sort=False)
    )


def test_rows_on_a_coarse_scale_are_jittered():
    figure = polytomy.fit("y ~ x + step", DATA, draws=1000).plot.regions("x", "step")
    moves = drawn(figure.axes[0], PathCollection)[0].get_offsets() - DATA.query("y == 'a'")[["x", "step"]].values
    assert not moves[:, 0].any() and 0 < np.abs(moves[:, 1]).max() < 0.1
    assert "jittered" in figure.get_supxlabel()


def test_a_tree_gets_each_splits_even_line():
    fit = polytomy.fit("y ~ x + z", DATA, tree=["a", ["b", "c"]], draws=1000)
    splits = drawn(fit.plot.regions("x", "z").axes[0], LineCollection)
    for split, (intercept, *slopes) in zip(splits, fit.coefficients().draws()[0, 0].reshape(2, 3), strict=True):
        assert len(split.get_segments()) == 20
        np.testing.assert_allclose(intercept + split.get_segments()[0] @ slopes, 0, atol=1e-6)


@pytest.mark.parametrize("point", ["mean", "mode"])
def test_posterior_marks_each_coefficients_point_and_interval(fit, point):
    table = fit.coefficients().table(0.9)
    for ax, row in zip(fit.plot.posterior(point=point, level=0.9).axes, table.itertuples(), strict=True):
        _, interval, centre = ax.lines
        assert ax.get_title("left") == row.term
        np.testing.assert_allclose(
            [*interval.get_xdata(), *centre.get_xdata()], [row.lower, row.upper, getattr(row, point)]
        )


def test_trace_shows_every_chain_of_the_worst_coefficient(fit):
    coefficients = fit.coefficients()
    worst = coefficients.table()[["ess_bulk", "ess_tail"]].min(axis=1).argmin()
    density, path, ranks = (np.array(own.collections[0].get_segments()) for own in fit.plot.trace(most=1).axes)
    np.testing.assert_allclose(path[..., 1], coefficients.draws()[..., worst])
    np.testing.assert_allclose(ranks[..., 1].mean(axis=0), 0.1, atol=2e-3)
    np.testing.assert_allclose(np.trapezoid(density[..., 1], density[..., 0]), 1, atol=0.03)


def test_graph_states_priors_and_plate_sizes(grouped):
    expected = {"a", "softmax", "~ Normal(0, 5)", "sd(area)", "~ HalfNormal(1)", "5 levels × 2 log odds"}
    assert {*expected, "600 observations", "~ Categorical(p)"} <= set(texts(grouped.plot.graph()))


def test_calibration_draws_its_table(fit):
    table = fit.check().calibration
    for ax, label in zip(fit.plot.calibration().axes, "abc", strict=True):
        expected = table.loc[table["outcome"] == label, ["predicted", "observed"]]
        np.testing.assert_allclose(drawn(ax, PathCollection)[0].get_offsets(), expected)


def test_groups_sets_estimates_beside_raw_shares(grouped):
    ax = grouped.plot.groups().axes[0]
    sizes = DATA["area"].value_counts()
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"{name} ({size})" for name, size in sizes.items()]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), grouped.predict(by="area").mean()[::3], atol=1e-6)
    raw = (DATA["y"] == "a").groupby(DATA["area"]).mean()
    np.testing.assert_allclose(drawn(ax, PathCollection)[0].get_offsets()[:, 0], raw)


PICTURES = {
    "curves": lambda fit: fit.plot.curves("x"),
    "levels": lambda fit: fit.plot.curves("g"),
    "regions": lambda fit: fit.plot.regions("x", "z"),
    "posterior": lambda fit: fit.plot.posterior("x"),
    "trace": lambda fit: fit.plot.trace("x"),
    "graph": lambda fit: fit.plot.graph(),
    "calibration": lambda fit: fit.plot.calibration(),
    "coefficients": lambda fit: fit.coefficients().plot(),
    "effects": lambda fit: fit.effects().plot(),
    "predictions": lambda fit: fit.predict().plot(),
}


@pytest.fixture(scope="module")
def awkward():
    data = simulate(AWKWARD, 200)
    return polytomy.fit("y ~ x + z + g", data.assign(g=data["g"].map({"f": r"$\bad$", "m": "_m"})), draws=1000)


@pytest.mark.parametrize("name", PICTURES)
def test_labels_stay_literal_and_nothing_global_changes(awkward, name):
    import matplotlib.pyplot as plt

    plt.get_backend()  # settles the one setting that is chosen lazily
    before, buffer = matplotlib.rcParams.copy(), io.StringIO()
    figure = PICTURES[name](awkward)
    assert matplotlib.rcParams == before and not plt.get_fignums()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    for label in AWKWARD:
        assert label.replace("<", "&lt;").replace(">", "&gt;") in buffer.getvalue()


@pytest.mark.parametrize("name", PICTURES)
def test_a_fit_that_did_not_converge_says_so(fit, name):
    failed = polytomy.Fit(replace(fit._fitted, record=replace(fit._fitted.record, converged=False)))
    assert "did not converge" in PICTURES[name](failed).get_suptitle()


def test_a_users_axes_get_the_picture_and_the_warning(fit):
    failed, ax = polytomy.Fit(replace(fit._fitted, record=replace(fit._fitted.record, converged=False))), new_axes()
    assert failed.plot.curves("x", ax=ax) is ax.figure
    assert len(ax.lines) == 3 and "did not converge" in ax.get_title("right")
    assert not ax.figure.get_suptitle()


def test_a_notebook_can_show_a_picture(fit):
    assert fit.plot.graph()._repr_png_()[0].startswith(b"\x89PNG")


def test_colours_persist_and_reach_earlier_estimates(fit):
    fit = polytomy.Fit(fit._fitted)
    effects = fit.effects("g")
    fit.plot.colors = {"a": "tab:red"}
    assert to_hex(effects.plot().axes[0].lines[0].get_color()) == "#d62728"
    assert pickle.loads(pickle.dumps(fit)).plot.colors["a"] == "#d62728"
    for colors, message in [({"a": "k", "q": "red"}, "'q'"), ({"b": "reddish"}, "'reddish'"), (["red"], "dict")]:
        with pytest.raises(PolytomyError, match=message):
            fit.plot.colors = colors
    assert fit.plot.colors["a"] == "#d62728"


def test_categories_never_share_a_look():
    palette = Palette([str(number) for number in range(100)])
    styles = [palette.style(label) for label in palette.categories]
    assert len({style.color for style in styles[:12]}) == len({style.marker for style in styles[:12]}) == 12
    assert len({(style.color, style.marker) for style in styles}) == 100


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.curves("xx"), "Did you mean 'x'"),
        (lambda plot: plot.curves("x", by="z"), "600 groups"),
        (lambda plot: plot.curves("x", by="x"), "by cannot name"),
        (lambda plot: plot.curves("x", by="area", panels=False), "panels=True"),
        (lambda plot: plot.curves("x", at={"z": [0, 1]}), "one value"),
        (lambda plot: plot.curves("x", at={"x": 0}), "at fixes 'x'"),
        (lambda plot: plot.curves("x", level=95), "level"),
        (lambda plot: plot.curves("x", bins=0), "bins"),
        (lambda plot: plot.curves("x", ax="left"), "matplotlib Axes"),
        (lambda plot: plot.regions("x", "g"), "'g' is not one"),
        (lambda plot: plot.regions("x", "x"), "different"),
        (lambda plot: plot.posterior("age"), "'age'"),
        (lambda plot: plot.posterior(point="median"), "median"),
        (lambda plot: plot.posterior(ax=new_axes()), "8 panels"),
        (lambda plot: plot.trace(outcomes="q"), "'q'"),
        (lambda plot: plot.groups(), "group term"),
    ],
)
def test_mistakes_are_named(fit, draw, message):
    with pytest.raises(PolytomyError, match=message):
        draw(fit.plot)


def test_without_matplotlib_the_extra_is_named(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(PolytomyError, match=r"polytomy\[plot\]"):
        fit.effects().plot()


def test_a_systematic_sample_keeps_the_weight_and_ignores_periods():
    weights = np.tile([1.0, 3.0], 50_000)
    rows, mass = systematic(weights, 1000)
    assert len(rows) == 1000 and mass.sum() == pytest.approx(weights.sum())
    assert (rows % 2).mean() == pytest.approx(0.75, abs=0.06)


def test_a_sketch_of_few_rows_gives_the_average_of_all():
    data = simulate(list("abc"), 20_000)
    fit, at = polytomy.fit("y ~ x + z + g", data, draws=1000), {"x": np.linspace(-2, 2, 25)}
    exact = fit.predict(at=at, by="g").table()
    quick = bounded(averaged, fit._fitted.posterior, audience_for(fit._fitted, at, ["g"]), work=1).table()
    # 400 thinned draws leave a Monte Carlo error of about 0.05 sd.
    assert (abs(quick["mean"] - exact["mean"]) < 0.25 * exact["sd"]).all()
    np.testing.assert_allclose(quick["sd"], exact["sd"], rtol=0.25)
