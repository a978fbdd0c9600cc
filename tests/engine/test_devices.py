"""The GPU path. Without a GPU it runs on a stand-in that, like CuPy, refuses to mix with NumPy's arrays."""

import pickle
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SCALE, assert_same_posterior, grouped_frame, learned, ordered_frame, slow, survey_frame

import polytomy
from polytomy import PolytomyError
from polytomy.engine.devices import namespace
from polytomy.engine.samplers.fixed_scales import FixedScalesSampler
from polytomy.fitting import run
from polytomy.model.design.matrix import Design
from polytomy.posterior.predictor import Predictor
from polytomy.rows.partitions import Partitions


def wrap(value):
    if isinstance(value, tuple):
        return tuple(map(wrap, value))
    return Elsewhere(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("an array on the host was mixed with one on the device")
    if isinstance(value, dict):
        return {key: unwrap(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value.held if isinstance(value, Elsewhere) else value


class Elsewhere(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, held):
        self.held = held

    def __array__(self, *arguments, **options):
        raise TypeError("an implicit copy from the device")

    def __array_ufunc__(self, function, method, *arguments, **options):
        return wrap(getattr(function, method)(*unwrap(arguments), **unwrap(options)))

    def __array_function__(self, function, types, arguments, options):
        return wrap(function(*unwrap(arguments), **unwrap(options)))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.held, name)
        return (lambda *a, **k: wrap(found(*unwrap(a), **unwrap(k)))) if callable(found) else wrap(found)

    def __getitem__(self, key):
        return wrap(self.held[unwrap(key)])

    def __setitem__(self, key, value):
        self.held[unwrap(key)] = unwrap(value)

    def __len__(self):
        return len(self.held)

    def __bool__(self):
        return bool(self.held)

    def __float__(self):
        return float(self.held)

    def __int__(self):
        return int(self.held)

    def get(self):
        return self.held.copy()


def stand_in(devices=1):
    return SimpleNamespace(
        cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: devices)),
        asarray=lambda array, *a, **k: wrap(np.array(getattr(array, "held", array), *a, **k)),
        zeros=lambda shape: wrap(np.zeros(shape)),
        empty=lambda shape, dtype: wrap(np.empty(shape, dtype)),
        stack=np.stack,
    )


@pytest.fixture(params=["stand-in", "gpu"])
def device(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setitem(sys.modules, "cupy", stand_in())
    try:
        namespace("cuda")
    except PolytomyError:
        pytest.skip("there is no GPU")


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ x + g", survey_frame(500)),
        ("y ~ x", survey_frame(30).assign(y=lambda data: data.x > 0)),
        ("y ~ x + g", grouped_frame(900, 36, 0.5)),
        ("y ~ x + (1 | g)", grouped_frame(300, 8, 0.5)),
        ("y ~ x + g", ordered_frame(500)),
        ("y ~ each(x) + sex", ordered_frame(60)),
        slow("y ~ x + (1 | c)", ordered_frame(300)),
    ],
    ids=["nearly normal", "separated", "many levels", "groups", "ordered", "partial odds", "ordered groups"],
)
def test_the_same_posterior_as_on_the_cpu(device, formula, data):
    ordered = SCALE if data.y.isin(SCALE).all() else False
    there, here = (polytomy.fit(formula, data, device=name, draws=2000, ordered=ordered) for name in ("cuda", "cpu"))
    assert there.converged
    for ask in (
        lambda fit: fit.coefficients(),
        lambda fit: fit.predict(data[:3]),
        lambda fit: fit.effects("x", data[:20]),
        lambda fit: fit.effects("x", data[:20].assign(x=9.0)),
    ):
        assert_same_posterior(ask(there), ask(here))
    assert there.predict(data[:3]).mean() == pytest.approx(there.predict(data[:3]).table()["mean"].to_numpy())


def test_the_host_never_waits_within_a_run_and_sums_are_wide(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in())
    model, sample = learned("y ~ x", survey_frame(200_000))
    (target,) = run._targets(model, Partitions(sample), "cuda")
    assert max(len(block.totals) for block in target.likelihood.store.blocks) <= 1 << 16
    position = np.random.default_rng(0).normal(0, 0.3, (2, target.size))
    with monkeypatch.context() as patch:
        patch.setattr(Design, "precision", lambda self, squares: np.float64)
        (exact,) = run._targets(model, Partitions(sample), "cpu")
    assert target.likelihood(position)[0] == pytest.approx(exact.likelihood(position)[0], abs=0.03)

    monkeypatch.setattr("polytomy.engine.blocks._GPU_ROWS", 500)  # so that few rows make several blocks
    model, sample = learned("y ~ x", survey_frame(2000))
    (target,) = run._targets(model, Partitions(sample), "cuda")
    sampler = FixedScalesSampler(target, np.random.default_rng(0), lambda amount: None)
    sampler.begin(4)
    sampler._start_hamiltonian()
    for wait in ("get", "__bool__", "__float__", "__int__"):
        monkeypatch.setattr(Elsewhere, wait, lambda self: pytest.fail("the host waited"))
    sampler._move()


def test_one_thread_at_a_time_holds_tiles_on_the_card(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in())
    fit, holding, most, tiles = polytomy.fit("y ~ x", survey_frame(), device="cuda"), [], [], Predictor.tiles

    def counted(self, rows):
        holding.append(1)
        time.sleep(0.02)
        most.append(len(holding))
        yield from tiles(self, rows)
        holding.pop()

    monkeypatch.setattr(Predictor, "tiles", counted)
    fit.predict().mean()
    assert len(most) > 1 == max(most)


def test_imputed_copies_of_a_survey_as_on_the_cpu(device):
    data = ordered_frame(400).assign(u=lambda own: 1.0 * (own.sex == "M"))
    copies, survey = [data, data.assign(x=data.x.round())], polytomy.Survey("w", clusters="c")
    there, here = (
        polytomy.fit("y ~ x + u + g", copies, survey=survey, device=name, draws=2000) for name in ("cuda", "cpu")
    )
    assert_same_posterior(there.effects(), here.effects())


@pytest.mark.parametrize(("module", "message"), [(None, r"polytomy\[gpu\]"), (stand_in(0), "no NVIDIA GPU")])
def test_no_gpu_is_a_clear_error(module, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", module)
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ x", survey_frame(), device="cuda")


def test_a_driver_without_cudas_libraries_is_a_clear_error(monkeypatch):
    def no_compiler(*arguments, **options):
        raise RuntimeError("CuPy failed to load libnvrtc.so.13")

    monkeypatch.setitem(sys.modules, "cupy", stand_in())
    monkeypatch.setattr(Elsewhere, "__array_ufunc__", no_compiler)
    with pytest.raises(PolytomyError, match=r"libnvrtc.*cupy-cuda13x\[ctk\]"):
        polytomy.fit("y ~ x", survey_frame(), device="cuda")


def test_a_pickle_from_a_gpu_predicts_without_one(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in())
    data = survey_frame()
    fit = polytomy.fit("y ~ x", data, device="cuda")
    predictor = Predictor(fit._fitted.posterior)
    rows = predictor.design(fit._fitted.sample.table)
    expected, means = fit.predict(data[:3]).mean(), predictor.means(rows)
    pickled = pickle.dumps((fit, predictor))
    assert b"Elsewhere" not in pickled

    monkeypatch.setitem(sys.modules, "cupy", None)
    fit, predictor = pickle.loads(pickled)
    assert fit.predict(data[:3]).mean() == pytest.approx(expected)
    assert predictor.means(rows) == pytest.approx(means)
