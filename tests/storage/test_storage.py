import gzip
import json
import subprocess
import sys
from pathlib import Path

import arviz
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import SCALE, ordered_frame, survey_frame

import polytomy
from polytomy import PolytomyError, Prior, Survey
from polytomy.model.design import columns
from polytomy.model.design.columns import Columns
from polytomy.storage import cache, schema

pytestmark = pytest.mark.usefixtures("brief_chains")
FIXTURES = Path(__file__).parent / "fixtures"
DATA = survey_frame(200).assign(private="do-not-save", w=lambda data: data.age / 50)


def test_a_new_process_predicts_identically(tmp_path):
    data = DATA.assign(y=DATA.y.replace({"a": "Didn't vote", "b": "ñ/<b>"}), h=DATA.index % 7)
    data.index = [f"r{index}" for index in data.index]
    tree = ["c", ["Didn't vote", "ñ/<b>"]]
    fit = polytomy.fit("y ~ center(x) + bs(age, df=4) * sex + (1 | h)", data, tree=tree, draws=1000)
    fit.save(tmp_path / "fit.nc")
    code = "import polytomy, sys; print(polytomy.load(sys.argv[1]).predict().table().to_json(double_precision=15))"
    found = subprocess.run([sys.executable, "-c", code, tmp_path / "fit.nc"], capture_output=True, check=True)
    assert json.loads(found.stdout) == json.loads(fit.predict().table().to_json(double_precision=15))
    assert b"do-not-save" not in (tmp_path / "fit.nc").read_bytes()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 205),
        pd.date_range("2020", periods=200),
        pd.date_range("2020", periods=200, tz="Europe/Paris"),
        pd.MultiIndex.from_product([list("ab"), range(100)]),
    ],
)
def test_a_survey_fit_comes_back_whole(index, tmp_path):
    fit = polytomy.fit("y ~ x", DATA.set_axis(index), survey=Survey("w", "g"), draws=1000)
    fit.save(tmp_path / "fit.nc")
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert loaded.predict().table()["row"].tolist() == fit.predict().table()["row"].tolist()
    assert np.array_equal(loaded.effects().draws(), fit.effects().draws())
    assert polytomy.compare({"a": fit, "b": loaded})["difference"].tolist() == [0, 0]


def test_without_rows(tmp_path):
    fit = polytomy.fit("y ~ x + g", DATA)
    fit.save(tmp_path / "fit.nc", data=False)
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert DATA.x.to_numpy()[5:6].tobytes() not in (tmp_path / "fit.nc").read_bytes()
    assert np.array_equal(loaded.predict(DATA).mean(), fit.predict().mean())
    assert np.array_equal(loaded.predict(at={"x": 0, "g": "u"}).mean(), fit.predict(at={"x": 0, "g": "u"}).mean())
    with pytest.raises(PolytomyError, match="also set 'g' in at"):
        loaded.predict(at={"x": 0})
    for ask in (loaded.predict, loaded.effects, loaded.loo, loaded.check):
        with pytest.raises(PolytomyError, match="data=False"):
            ask()


def test_format_1_still_opens():
    """Every kind of term, saved by the first release with its draws cut short. Never regenerate these files."""
    fit, expected = polytomy.load(FIXTURES / "format1.nc"), json.loads((FIXTURES / "format1.json").read_text())
    assert fit.coefficients().table()["term"].tolist() == expected["terms"]
    assert fit.coefficients().mean() == pytest.approx(expected["coefficients"])
    assert fit.predict(by="sex").mean() == pytest.approx(expected["by_sex"])
    assert fit.predict(expected["new_rows"]).mean() == pytest.approx(expected["predictions"])
    assert (fit.nobs, fit.notes) == (expected["nobs"], expected["notes"])


MIXED = {
    "formula": "y ~ each(x) + poly(age, 2) * sex + C(many) + (1 + x || g)",
    "data": ordered_frame(500).assign(
        many=np.arange(500) % 35, y=lambda data: data.y.mask(data.index % 9 == 0, "Unsure")
    ),
    "tree": polytomy.Node(["Unsure", polytomy.Node(SCALE, ordered=True, without="sex")], without=["many", "g"]),
    "prior": Prior(slopes=1),
    "draws": 1000,
}


def test_a_tree_with_a_scale_comes_back_to_the_last_digit(tmp_path):
    fit, rows = polytomy.fit(**MIXED), MIXED["data"][:5].assign(g="new")
    fit.save(tmp_path / "fit.nc")
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert (str(loaded), str(loaded.check()), loaded.plot.colors) == (str(fit), str(fit.check()), fit.plot.colors)
    assert np.array_equal(loaded.predict(rows).draws(), fit.predict(rows).draws())
    table = fit.coefficients().table().set_index(["outcome", "term"])["mean"]
    exported = arviz.from_netcdf(tmp_path / "fit.nc").posterior["coefficient"]
    label = "x: above Fair vs up to Fair"
    assert float(exported.sel(term_contrast=label).mean()) == pytest.approx(table["above Fair", "x"])


def test_a_file_survives_a_change_in_how_columns_are_scaled(tmp_path, monkeypatch):
    fit, rows = polytomy.fit(**MIXED), MIXED["data"][:5].assign(g=["u", "v", "w", "new", "new"])
    fit.save(tmp_path / "fit.nc")
    expected, expand = (fit.coefficients().draws(), fit.predict(rows).draws()), Columns._expand_factor

    def rescaled(self, piece, factor, treatment, form):
        parts = expand(self, piece, factor, treatment, form)
        return parts if form in ("raw", "standardized") else [(source, 3 * matrix) for source, matrix in parts]

    monkeypatch.setattr(Columns, "_expand_factor", rescaled)
    monkeypatch.setattr(columns, "_INDEXED_BEYOND", 100)  # which reorders them too
    loaded = polytomy.load(tmp_path / "fit.nc")
    assert not np.allclose(loaded._fitted.posterior.draws[1], fit._fitted.posterior.draws[1])
    assert loaded.coefficients().draws() == pytest.approx(expected[0], abs=1e-9)
    assert loaded.predict(rows).draws() == pytest.approx(expected[1], abs=1e-9)


def test_damage_to_the_draws_that_version_1_is_read_from_is_found(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes(gzip.decompress((FIXTURES / "tree.nc.gz").read_bytes()))
    with h5py.File(path, "r+") as file:
        file["posterior/coefficient"][1, 2, 0, 1] += 0.01
    with pytest.raises(PolytomyError, match="damaged.*copies"):
        polytomy.load(path)


def test_arviz_opens_the_file_and_the_export(tmp_path):
    fit = polytomy.fit("y ~ x + (1 | g)", DATA, draws=1000)
    fit.save(tmp_path / "fit.nc")
    expected = fit.coefficients().table().set_index(["outcome", "term"])["mean"]
    for posterior in (arviz.from_netcdf(tmp_path / "fit.nc").posterior, fit.to_arviz().posterior):
        assert float(posterior["coefficient"].sel(contrast="c vs a", term="x").mean()) == pytest.approx(
            expected["c", "x"]
        )
        assert float(posterior["sd"].mean()) == pytest.approx(expected.iloc[-1])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = polytomy.fit("y ~ x", DATA), tmp_path / "fit.nc"
    fit.save(path)
    before = path.read_bytes()

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(PolytomyError, match="No space"):
        fit.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_damaged_newer_and_foreign_files(tmp_path):
    path = tmp_path / "fit.nc"
    polytomy.fit("y ~ x", DATA).save(path)
    whole = path.read_bytes()
    for content in (b"", b"y,x\n", whole[: len(whole) // 2], whole.replace(b'"y ~ x"', b'"y ~ g"')):
        path.write_bytes(content)
        with pytest.raises(PolytomyError, match="damaged"):
            polytomy.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["polytomy_format"] = schema.VERSION + 1
    with pytest.raises(PolytomyError, match="newer"):
        polytomy.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"formula": "y ~ x + g"},
        {"data": DATA.assign(x=DATA.x.mask(DATA.index == 9, 0.0))},
        {"data": DATA.assign(y=DATA.y.replace("c", "d"))},
        {"data": DATA.set_axis(DATA.index + 1)},
        {"tree": ["a", ["b", "c"]]},
        {"reference": "b"},
        {"ordered": ["a", "b", "c"]},
        {"tree": polytomy.Node(["a", "b", "c"], without="x")},
        {"prior": Prior(slopes=4)},
        {"counts": "age"},
        {"survey": Survey("w")},
        {"draws": 1001},
        {"seed": 1},
    ],
)
def test_the_cache_is_never_stale(change, tmp_path, monkeypatch):
    calls, real = [], cache.infer
    monkeypatch.setattr(cache, "infer", lambda *arguments: calls.append(1) or real(*arguments))
    options = {"formula": "y ~ x", "data": DATA, "draws": 1000, "cache": tmp_path / "fit.nc"}
    first, again = polytomy.fit(**options), polytomy.fit(**options | {"data": DATA.assign(private="edited")})
    assert len(calls) == 1
    assert np.array_equal(first.coefficients().draws(), again.coefficients().draws())
    polytomy.fit(**options | change)
    assert len(calls) == 2


def test_the_cache_never_overwrites_another_file(tmp_path):
    (tmp_path / "data.csv").write_text("precious")
    with pytest.raises(PolytomyError, match="will not overwrite"):
        polytomy.fit("y ~ x", DATA, cache=tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "precious"


def test_a_name_may_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    polytomy.fit("y ~ x", survey_frame(), draws=1000).save("~fit.nc")
    assert polytomy.load(tmp_path / "~fit.nc").nobs == 400
