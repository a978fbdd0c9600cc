import io
import warnings

import matplotlib.style
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text
from pictures import DATA, new_axes, simulate

import polytomy

pytestmark = pytest.mark.usefixtures("brief_chains")
FIT = polytomy.fit("y ~ x + z", DATA, draws=1000)
PICTURES = {
    "curves": lambda fit, ax: fit.plot.curves("x", ax=ax),
    "effects": lambda fit, ax: fit.effects("x").plot(ax=ax),
}


def fit_labelled(characters):
    """The tests use private characters, which no real font has."""
    data = simulate([f"{character}{index}" for index, character in enumerate(characters)])
    return polytomy.fit(f"`y{characters}` ~ x", data.rename(columns={"y": f"y{characters}"}), draws=1000)


def pixels(figure):
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=50)
    return imread(io.BytesIO(content.getvalue()))[..., :3]


def brightness(color):
    return np.mean(to_rgb(color))


def install_font(path, characters):
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    pen.lineTo((500, 700))
    pen.lineTo((900, 0))
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "mark"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "mark"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "mark": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "mark": (1000, 100)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)


@pytest.mark.parametrize("ax", [lambda: None, new_axes], ids=["own", "borrowed"])
def test_characters_that_no_font_has_cost_one_note(ax):
    fit = fit_labelled("\U0010fff0\U0010fff1")
    with pytest.warns(UserWarning) as caught:
        pixels(fit.plot.curves("x", ax=ax()))
    assert [str(warning.message)[:17] for warning in caught] == ["No installed font"]


def test_a_report_has_one_note_for_all_its_pictures(tmp_path, caplog):
    with pytest.warns(UserWarning) as caught:
        fit_labelled("\U0010fff0\U0010fff1").report(tmp_path / "report.html")
    assert (len(caught), caplog.messages) == (1, [])


def test_a_font_that_has_the_characters_is_used(tmp_path, monkeypatch, caplog):
    characters, path = "\U0010ffe0\U0010ffe1", str(tmp_path / "triangles.ttf")
    install_font(path, characters)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    fit = fit_labelled(characters)
    with warnings.catch_warnings(action="error", category=UserWarning):
        for figure in (fit.plot.curves("x"), fit.plot.posterior(), fit.effects().plot(ax=new_axes())):
            pixels(figure)
            labels = [text for text in figure.findobj(Text) if characters[1] in text.get_text()]
            assert {text.get_fontfamily()[-1] for text in labels} == {"Triangles"}
    assert caplog.messages == []


@pytest.mark.parametrize("draw", [*PICTURES.values(), lambda fit, ax: fit.plot.graph()], ids=[*PICTURES, "graph"])
def test_our_own_figures_are_dark_on_white_under_a_dark_style(draw):
    with matplotlib.style.context(["dark_background", {"savefig.facecolor": "black"}]):
        figure = draw(FIT, None)
        assert pixels(figure).mean() > 0.85
    assert max(brightness(text.get_color()) for text in figure.findobj(Text) if text.get_text()) < 0.5


@pytest.mark.parametrize("name", [*PICTURES, "regions"])
def test_marks_stand_out_on_a_dark_ax_and_the_users_own_are_kept(name):
    fit = polytomy.fit("y ~ x + z", DATA, draws=1000)
    fit.plot.colors = {"a": "#222222", "b": "navy", "c": "white"}
    with matplotlib.style.context("dark_background"):
        ax = Figure().add_subplot()
        (theirs,) = ax.plot([0], [0], color="#111111")
        figure = fit.plot.regions("x", "z", ax=ax) if name == "regions" else PICTURES[name](fit, ax)
        assert pixels(figure).mean() < 0.15
    assert theirs.get_color() == "#111111"
    marks = [*ax.lines[1:], *ax.get_legend().legend_handles] if ax.get_legend() else ax.lines[1:]
    assert min(brightness(line.get_color()) for line in marks) > 0.3
