import numpy as np
import pandas as pd
import pytest
from helpers import SCALE, ordered_frame
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import polytomy
from polytomy.sklearn import PolytomyClassifier

pytestmark = pytest.mark.usefixtures("brief_chains")
X, Y = load_iris(return_X_y=True)


@parametrize_with_checks([PolytomyClassifier(draws=1000)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    grid = {"polytomyclassifier__slopes": [0.01, 5], "polytomyclassifier__tree": [None, [0, [1, 2]]]}
    search = GridSearchCV(make_pipeline(StandardScaler(), PolytomyClassifier(draws=1000)), grid, cv=2).fit(X, Y)
    assert search.best_params_["polytomyclassifier__slopes"] == 5
    assert search.best_score_ > 0.9


def test_intervals_surround_the_probabilities():
    model = PolytomyClassifier(slopes=0.5).fit(X, np.array(["z", "10", "9"])[Y])
    lower, upper = np.moveaxis(model.predict_interval(X[::25], level=0.99), 2, 0)
    assert np.all((lower < model.predict_proba(X[::25])) & (model.predict_proba(X[::25]) < upper))
    assert model.predict_proba(X[:1])[0, 2] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("tree", [None, ["", ["a", "b"]]])
def test_an_empty_text_is_a_class_and_any_number_a_feature(tree):
    features, classes = np.resize([1.0, 2, 3, 4, 999], (300, 1)), np.resize(["", "a", "b"], 300)
    model = PolytomyClassifier(tree=tree, draws=1000).fit(features, classes)
    assert (model.fit_.nobs, model.predict_proba(features).shape) == (300, (300, 3))


def test_an_ordered_classifier_keeps_scikit_learns_order_of_classes():
    data = ordered_frame()
    features = data[["x", "age"]].to_numpy()
    expected = polytomy.fit("y ~ x + age", data, ordered=SCALE).predict().mean().reshape(-1, 4)[:, np.argsort(SCALE)]
    categorical = pd.Series(pd.Categorical(data.y, SCALE, ordered=True))
    for options, y in (
        ({"ordered": [*SCALE, "Absent"]}, data.y),
        ({"ordered": True}, categorical),
        ({"tree": polytomy.Node(SCALE, ordered=True)}, data.y),
    ):
        model = clone(PolytomyClassifier(**options)).fit(features, y)
        assert (model.classes_.tolist(), model.fit_.categories) == (sorted(SCALE), SCALE)
        assert model.predict_proba(features) == pytest.approx(expected, abs=0.01)
        lower, upper = np.moveaxis(model.predict_interval(features[:5]), 2, 0)
        assert ((lower < expected[:5]) & (expected[:5] < upper)).all()
    assert PolytomyClassifier(ordered=True).fit(features, data.y.map(SCALE.index) * 5).fit_.categories == [
        "0",
        "5",
        "10",
        "15",
    ]
    with pytest.raises(polytomy.PolytomyError, match="alphabet"):
        PolytomyClassifier(ordered=True).fit(features, data.y)
