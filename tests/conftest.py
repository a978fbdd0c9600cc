"""Savings for tests that do not judge how a picture looks or how precise a fit is."""

import gc

import pytest
from helpers import brief


def pytest_collection_finish():
    gc.freeze()  # so that the garbage collector does not search the imported libraries again and again


@pytest.fixture
def rough_pictures(monkeypatch, request):
    """Pictures are small and have no layout, with fewer points on a curve, and less work for a report.

    All are built, but only the tests of display have matplotlib paint those of a report.
    """
    from polytomy.display import report
    from polytomy.display.plots import curves
    from polytomy.display.plots.figure import Picture

    png = Picture.png

    def rough(figure, dpi):
        figure.set_layout_engine("none")
        return png(figure, 30)

    monkeypatch.setattr(Picture, "png", rough if request.path.parent.name == "display" else lambda *_: b"")
    monkeypatch.setattr(curves, "_POINTS", 13)
    monkeypatch.setattr(report, "_WORK", 1e7)


@pytest.fixture(scope="module")
def brief_chains():
    with brief():
        yield
