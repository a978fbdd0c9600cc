"""A scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, require
from polytomy.estimates import Estimates
from polytomy.fit import fit
from polytomy.model.node import Node
from polytomy.model.prior import Prior
from polytomy.model.specification import outcome_tree

require("sklearn", "sklearn", "PolytomyClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class PolytomyClassifier(ClassifierMixin, BaseEstimator):
    """Bayesian softmax or ordered logistic regression, or a tree of them, on numeric features.

    Args:
        intercept, slopes, standardize, symmetric: As in `polytomy.Prior`.
        tree: Nested lists of classes, and Nodes. Classes that a training set lacks are pruned from it.
        ordered: True if y is numbers or an ordered categorical, or the classes from lowest to highest.
        draws: The least number of posterior draws.
        random_state: The seed.

    Attributes:
        classes_: The classes, in the order of the probabilities' columns.
        fit_: The `polytomy.Fit`, whose predictors are named x0, x1 and so on.

    Example:
        >>> from polytomy.sklearn import PolytomyClassifier
        >>> model = PolytomyClassifier(slopes=2).fit(poll[["age"]], poll["vote"])
        >>> model.predict_interval(poll[["age"]].head())
    """

    def __init__(
        self,
        intercept: float = 5,
        slopes: Any = 5,
        standardize: bool = True,
        symmetric: bool = True,
        tree: Sequence[Any] | Node | None = None,
        draws: int = 4000,
        random_state: Any = 0,
        ordered: bool | Sequence[Any] = False,
    ) -> None:
        self.intercept = intercept
        self.slopes = slopes
        self.standardize = standardize
        self.symmetric = symmetric
        self.tree = tree
        self.draws = draws
        self.random_state = random_state
        self.ordered = ordered

    def fit(self, X: Any, y: Any) -> PolytomyClassifier:
        tree = self._tree(y)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise PolytomyError(f"y has one class, {self.classes_[0]!r}. A classifier needs at least two.")
        texts, features = [label_text(label) for label in self.classes_.tolist()], _frame(X)
        # To a fit an empty label is a missing one, but here it is a class.
        labels = {text: text or " " * (max(map(len, texts)) + 1) for text in texts}
        self.fit_ = fit(
            "y ~ .",
            features.assign(y=pd.Categorical.from_codes(codes, list(labels.values()))),
            tree=tree and _pruned(tree, labels),
            prior=Prior(self.intercept, self.slopes, standardize=self.standardize, symmetric=self.symmetric),
            draws=self.draws,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            progress=False,
            missing={name: [] for name in features},  # in scikit-learn every number is a real one
        )
        self._order = [self.fit_.categories.index(label) for label in labels.values()]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior mean probabilities, (rows, classes)."""
        means = self._estimates(X).mean().reshape(-1, len(self.classes_))[:, self._order]
        return means / means.sum(axis=1, keepdims=True)

    def predict_interval(self, X: Any, level: float = 0.95, interval: str = "hdi") -> np.ndarray:
        """The lower and upper ends of each probability's interval, (rows, classes, 2)."""
        table = self._estimates(X).table(level, interval)
        return table[["lower", "upper"]].to_numpy().reshape(-1, len(self.classes_), 2)[:, self._order]

    def predict(self, X: Any) -> np.ndarray:
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def _tree(self, y: Any) -> Node | None:
        """From y as it was given, since an array of it has lost a categorical's order."""
        tree, own_order = outcome_tree(self.tree, self.ordered)
        if not own_order:
            return tree
        if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype) and dtype.ordered:
            return Node(dtype.categories, ordered=True)
        if (classes := pd.Index(pd.unique(np.ravel(y)).tolist())).dtype.kind not in "biuf":
            raise PolytomyError(
                "ordered=True needs y to be numbers or an ordered categorical, as the alphabet is no order. "
                "List the classes from lowest to highest, as in ordered=['Low', 'Middle', 'High']."
            )
        return Node(classes.sort_values(), ordered=True) if len(classes) > 1 else None

    def _estimates(self, X: Any) -> Estimates:
        check_is_fitted(self)
        return self.fit_.predict(_frame(validate_data(self, X, dtype=np.float64, reset=False)))


def _frame(features: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(features, columns=[f"x{index}" for index in range(features.shape[1])])


def _pruned(tree: Node | str, labels: dict[str, str]) -> Any:
    if isinstance(tree, str):
        return labels.get(tree)
    children = [child for child in (_pruned(own, labels) for own in tree.branches) if child]
    return Node(children, tree.ordered, tree.without) if len(children) > 1 else children and children[0]
