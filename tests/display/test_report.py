"""What the HTML report says, for every kind of fit."""

import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import polytomy
from polytomy import PolytomyError
from polytomy.display import sentences

pytestmark = pytest.mark.usefixtures("brief_chains")
image = pytest.importorskip("matplotlib.image")
ANES = polytomy.datasets.anes96()


class Report(HTMLParser):
    def __init__(self, fit, folder):
        super().__init__()
        self.tags, self.text = [], ""
        fit.report(folder / "report.html")
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


@pytest.fixture(scope="module")
def fit():
    data = ANES.assign(
        vote=ANES["vote"].cat.rename_categories(["<b>", "$x$ & \\foo"]),
        watches=np.where(ANES["news"] > 3, "<script>", "a - b"),
    )
    return polytomy.fit("vote ~ conservatism + watches", data, draws=1000)


def test_it_is_self_contained_and_keeps_labels_and_colours(fit, tmp_path):
    fit.plot.colors = {"<b>": "#ff00ff"}
    report = Report(fit, tmp_path)
    sections = ["what-was-fitted", "effects", "probabilities", "checks", "coefficients", "model", "convergence"]
    assert report.values("section", "id") == sections
    assert report.values("a", "href") == [f"#{section}" for section in sections]
    assert not {"script", "link", "b"} & {tag for tag, _ in report.tags}
    assert "“<b>”" in report.text and "“<script>”" in report.text and "Converged" in report.text
    sources = report.values("img", "src")
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    pixels = image.imread(io.BytesIO(base64.b64decode(sources[0].partition(",")[2])))
    assert (pixels == [1, 0, 1, 1]).all(axis=-1).any()


def test_sentences_give_the_effects_in_percentage_points(fit):
    story = sentences.tell(fit._fitted, 1e9)
    effects = fit.effects({"conservatism": (3, 6), "watches": None})
    np.testing.assert_allclose(story.table["mean"], 100 * effects.mean(), atol=1e-6)
    assert story.sentences[0].startswith("With conservatism at 6 rather than 3, ")
    assert f"“<b>” is {-100 * effects.mean()[0]:.1f} " in story.sentences[0]
    assert "less likely" in story.sentences[0].partition("“<b>”")[2].partition(")")[0]
    expected = "With watches “a - b” rather than “<script>”, no category's probability is clearly different."
    assert story.sentences[1] == expected


@pytest.mark.parametrize(
    ("formula", "options", "section", "phrase"),
    [
        ("vote ~ 1", {}, "probabilities", "944 observations"),
        ("vote ~ age", {"counts": "education"}, "effects", f"{ANES['education'].sum():,} observations"),
        ("vote ~ age", {"survey": polytomy.Survey(weights="income")}, "checks", "weighted by 'income'"),
        ("vote ~ (1 | education)", {}, "groups", "sd(education)"),
        ("news ~ age", {"tree": [0, [[1, 2, 3], [4, 5, 6]], 7]}, "effects", "Conditional logistic tree"),
    ],
)
@pytest.mark.usefixtures("rough_pictures")
def test_every_kind_of_fit(formula, options, section, phrase, tmp_path):
    report = Report(polytomy.fit(formula, ANES, draws=1000, **options), tmp_path)
    assert section in report.values("section", "id")
    assert phrase in report.text and "Not shown" not in report.text


@pytest.mark.usefixtures("rough_pictures")
def test_many_categories_and_terms_are_bounded(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 2, (500, 5)), columns=list("abcde")).assign(y=rng.integers(0, 14, 500))
    report = Report(polytomy.fit("y ~ .", data, draws=400), tmp_path)
    assert "Not drawn: 'c', 'd', 'e'" in report.text and "Table of all 78 coefficients" in report.text


@pytest.mark.usefixtures("rough_pictures")
def test_no_rows_and_no_convergence(fit, tmp_path):
    fitted = replace(
        fit._fitted,
        sample=None,
        kept_patterns=fit._fitted.patterns,
        given=None,
        record=replace(fit._fitted.record, converged=False),
    )
    report = Report(polytomy.Fit(fitted), tmp_path)
    assert "checks" not in report.values("section", "id")
    assert report.text.index("did not converge") < report.text.index("What was fitted")
    assert "holds no rows" in report.text and "With conservatism at 6 rather than 3" in report.text


def test_a_missing_folder_is_named(fit, tmp_path):
    with pytest.raises(PolytomyError, match="absent"):
        fit.report(tmp_path / "absent" / "report.html")
