"""Savings for tests that do not judge how a picture looks or how precise a fit is."""

import gc
from functools import partial

import pytest

import polytomy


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


@pytest.fixture
def fewer_draws(monkeypatch):
    """For code that a test runs as it is written."""
    monkeypatch.setattr(polytomy, "fit", partial(polytomy.fit, draws=1000))
