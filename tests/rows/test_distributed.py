import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import SCALE, assert_same_posterior, ordered_frame, survey_frame

import polytomy
from polytomy import PolytomyError, Survey
from polytomy.engine.dask_store import DaskStore
from polytomy.rows import distributed

# Sorted, so that no partition holds every level.
DATA = survey_frame(1500).assign(n=np.arange(1500) % 3, x=lambda data: data.x.mask(data.index % 50 == 0))
DATA = DATA.sort_values(["g", "sex"], ignore_index=True)
FORMULA = "y ~ scale(x) + poly(age, 2) + g + sex"


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with dask.config.set({"distributed.worker.profile.enabled": False}), LocalCluster(processes=True, **options) as own:
        yield own


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def in_this_process_without_a_client():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(autouse=True)
def blocks_stay_with_the_workers(monkeypatch):
    monkeypatch.setattr(distributed, "WORTH_GATHERING", 0)


@pytest.fixture
def frame():
    return dd.from_pandas(DATA, npartitions=4)


def test_the_same_posterior_predictions_and_effects(client, frame):
    options = {"counts": "n", "tree": ["a", ["b", "c"]], "draws": 1000}
    spread, local = (polytomy.fit(FORMULA, data, **options) for data in (frame, DATA))
    assert (spread.nobs, spread.notes, spread._fitted.sample) == (local.nobs, local.notes, None)
    assert_same_posterior(spread.coefficients(), local.coefficients())
    rows = DATA.dropna().query("n > 0")
    for ask, options in (
        (spread.predict, {"at": {"age": [60, 30]}, "by": ["sex", "g"]}),
        (spread.effects, {"by": "sex"}),
    ):
        expected = ask(data=rows, weights="n", **options).table()
        pd.testing.assert_frame_equal(ask(**options).table(), expected, check_dtype=False, atol=1e-6)


@pytest.mark.parametrize(("formula", "on_workers"), [("y ~ x + g + each(sex)", False), ("y ~ each(x) + age", True)])
def test_a_scale_on_partitions(formula, on_workers, request):
    if on_workers:
        request.getfixturevalue("client")
    data = ordered_frame(3000).sort_values("y", ignore_index=True)  # so that no partition holds every category
    spread, local = (polytomy.fit(formula, own, ordered=SCALE, draws=1000) for own in (dd.from_pandas(data, 3), data))
    assert_same_posterior(spread.coefficients(), local.coefficients())
    assert spread.effects("x").mean() == pytest.approx(spread.effects("x", data).mean())


def test_a_scales_own_order_is_judged_as_it_is_locally():
    data = ordered_frame()
    with pytest.raises(PolytomyError, match="alphabet"):
        polytomy.fit("y ~ x", dd.from_pandas(data, 3), ordered=True)
    frame = dd.from_pandas(data.assign(y=pd.Categorical(data.y, SCALE)), 3)
    assert polytomy.fit("y ~ x", frame, ordered=True, draws=1000).categories == SCALE


@pytest.mark.parametrize("rows", [2000, 80_000], ids=["few enough to gather", "tall"])
def test_sampling_takes_a_handful_of_round_trips(client, rows, monkeypatch):
    data = survey_frame(rows)
    data["rare"] = data.index.isin(data.index[data.y != "a"][:10])  # whose skew takes hundreds of gradients
    trips, total = [], DaskStore.total
    monkeypatch.setattr(distributed, "WORTH_GATHERING", 1e5)
    monkeypatch.setattr(DaskStore, "total", lambda *arguments: trips.append(1) or total(*arguments))
    spread, local = (polytomy.fit("y ~ x + sex + rare", own) for own in (dd.from_pandas(data, 3), data))
    assert len(trips) == 0 if rows == 2000 else 0 < len(trips) <= 10
    assert_same_posterior(spread.coefficients(), local.coefficients())


def test_equal_partitions_draw_different_rows():
    store = DaskStore([dask.delayed([[]])] * 2, 0)
    first, second = store.total(lambda blocks, rng: ([rng.random()],), 0, np.random.default_rng(0))[0]
    assert first != second


def test_groups_and_splines_on_partitions(frame):
    assert polytomy.fit("y ~ . - x - g - sex", frame, labels={"n": {0: "no", 1: "yes"}}).nobs == 1000
    halves = dd.from_pandas(DATA, npartitions=2)
    spread, local = (polytomy.fit("y ~ cr(x, df=3) + (1 | g:sex)", data, draws=1000) for data in (halves, DATA))
    assert_same_posterior(spread.predict(DATA.dropna()[::225]), local.predict(DATA.dropna()[::225]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: polytomy.fit("y ~ x", frame, survey=Survey("n")), "survey cannot"),
        (lambda frame: polytomy.fit("y ~ x", frame, cache="fit.nc"), "cache cannot"),
        (lambda frame: polytomy.fit("y ~ xx", frame), "no column 'xx'"),
        (lambda frame: polytomy.fit("y ~ log(x)", frame), "undefined"),
        (lambda frame: polytomy.search_trees("y ~ x", frame), "Dask"),
    ],
)
def test_refusals_name_the_option(client, frame, call, message):
    with pytest.raises(PolytomyError, match=message):
        call(frame)


def test_what_needs_every_row_at_hand_is_refused(frame):
    fit = polytomy.fit("y ~ sex", frame, draws=1000)
    for ask, message in [(fit.predict, "Row-by-row"), (fit.loo, "Dask")]:
        with pytest.raises(PolytomyError, match=message):
            ask()


def test_codes_are_recoded_however_their_column_is_spelt(client):
    data = survey_frame().rename(columns={"age": "Age"})
    options = {"missing": {"Age": [18, 19, 20]}, "labels": {"SEX": {"F": "Woman", "M": "Man"}}, "draws": 1000}
    spread, local = (polytomy.fit("y ~ age + sex", own, **options) for own in (dd.from_pandas(data, 2), data))
    assert spread.nobs == local.nobs < len(data)
    assert spread.coefficients().table()["term"].tolist() == local.coefficients().table()["term"].tolist()


def test_stacked_copies_are_not_taken_for_one_table():
    stacked = pd.concat([survey_frame().assign(_mi_m=number) for number in (1, 2)], ignore_index=True)
    with pytest.raises(PolytomyError, match="stacks imputed copies"):
        polytomy.fit("y ~ x", dd.from_pandas(stacked, 2))


# Last, as the new worker must import everything again.
def test_a_worker_killed_mid_fit_changes_nothing(client, frame, monkeypatch):
    expected = polytomy.fit(FORMULA, frame, draws=1000).coefficients().draws()
    calls, total, victim = [], DaskStore.total, next(iter(client.run(os.getpid).values()))

    def sabotaged(*arguments):
        calls.append(1)
        if len(calls) == 5:
            os.kill(victim, signal.SIGKILL)
        return total(*arguments)

    monkeypatch.setattr(DaskStore, "total", sabotaged)
    assert np.array_equal(polytomy.fit(FORMULA, frame, draws=1000).coefficients().draws(), expected)
    assert len(calls) > 5
    assert victim not in client.run(os.getpid).values()
