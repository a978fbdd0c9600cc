"""Savings for tests that do not judge how a picture looks or how precise a fit is."""

import gc

import pytest

from polytomy.engine import diagnostics
from polytomy.engine.samplers import sampling


def pytest_collection_finish():
    gc.freeze()  # so that the garbage collector does not search the imported libraries again and again


@pytest.fixture
def rough_pictures(monkeypatch):
    """Pictures are still drawn, but small and with no layout, fewer points on a curve, and less work for a report."""
    from polytomy.display import report
    from polytomy.display.plots import curves
    from polytomy.display.plots.figure import Picture

    png = Picture.png

    def rough(figure, dpi):
        figure.set_layout_engine("none")
        return png(figure, 30)

    monkeypatch.setattr(Picture, "png", rough)
    monkeypatch.setattr(curves, "_POINTS", 13)
    monkeypatch.setattr(report, "_WORK", 1e7)


@pytest.fixture(scope="module")
def brief_chains():
    """A tenth of the draws, judged as leniently as so few must be."""
    sample = sampling.sample
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "chain_shape", lambda draws, most, copies: (4, max(draws // (80 * copies), 40) * 2))
        patch.setattr(sampling, "sample", lambda samplers, length, ess, *rest: sample(samplers, length, 40, *rest))
        for module in (diagnostics, sampling):
            patch.setattr(module, "RHAT_LIMIT", 1.15)
        yield
