"""Every public name has a docstring with an example, and the examples run."""

import doctest
import inspect
import warnings

import pytest

import polytomy
from polytomy.display.plots import Plots
from polytomy.sklearn import PolytomyClassifier

pytestmark = pytest.mark.usefixtures("brief_chains")
NAMES = {name: getattr(polytomy, name) for name in polytomy.__all__ if name not in ("__version__", "datasets")}
NAMES |= {name: getattr(polytomy.datasets, name) for name in polytomy.datasets.__all__}
NAMES |= {"Plots": Plots, "PolytomyClassifier": PolytomyClassifier}
for owner in (polytomy.Fit, polytomy.Estimates, polytomy.PaperTable, Plots):
    NAMES |= {f"{owner.__name__}.{name}": own for name, own in vars(owner).items() if not name.startswith("_")}


@pytest.fixture(scope="module")
def known():
    """The names that the examples of `fit` and `Estimates` make, and that the others take as given."""
    poll = polytomy.datasets.poll()[:300]
    fit = polytomy.fit("vote ~ age + sex + degree + income", poll, draws=1)
    shares = fit.predict(by="degree")
    return {"poll": poll, "fit": fit, "shares": shares, "lead": shares["Democrat"] - shares["Republican"]}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.usefixtures("rough_pictures")
def test_the_example_runs(name, known, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_examples(NAMES[name].__doc__ or "")
    assert examples
    with warnings.catch_warnings():
        exec("".join(example.source for example in examples), {"polytomy": polytomy, **known})


def test_every_signature_can_be_read():
    """Annotations are evaluated when an editor asks for them, where a late import or a shadowed name would fail."""
    functions = [getattr(own, "fget", own) for own in NAMES.values()]
    signatures = [inspect.signature(own) for own in functions if inspect.isfunction(own)]
    assert len(signatures) > 40
