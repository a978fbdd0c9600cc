"""What the fitted tasks show about their attributes, and what follows for a question."""

import pandas as pd
import pytest
from offers import LONG, long_frame

import polytomy
from polytomy import PolytomyError
from polytomy.display import sentences

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = long_frame(200, people=8)


def fitted(terms, data=DATA):
    return polytomy.fit(f"chosen ~ {terms}", data, choices=LONG, draws=1000)


@pytest.mark.parametrize("kind", [int, bool])
def test_ready_made_indicators_switch_each_other_off(kind):
    data = DATA.assign(soft=(DATA.seat == "soft").astype(kind), bed=(DATA.seat == "bed").astype(kind))
    fit, is_air = fitted("cost + soft + bed", data), data.alt == "air"

    def shares(bed):
        rows = data.assign(soft=data.soft.mask(is_air, kind(0)), bed=data.bed.mask(is_air, kind(bed)))
        return fit.predict(rows, by=[]).draws()

    assert fit.predict(at={"bed.air": kind(1)}).draws() == pytest.approx(shares(1))
    assert fit.effects("bed").select(option="air").draws() == pytest.approx(shares(1) - shares(0))
    assert any("also sets 'soft'" in note for note in fit.effects("bed").notes)
    both = data.assign(soft=data.soft.mask(is_air, kind(1)), bed=data.bed.mask(is_air, kind(1)))
    asked = fit.predict(at={"bed.air": kind(1), "soft_air": kind(1)})
    assert asked.draws() == pytest.approx(fit.predict(both, by=[]).draws())


def test_a_ready_made_square_moves_only_with_the_same_options_attribute():
    fit = fitted("cost + cost2", DATA.assign(cost2=DATA.cost**2))
    for at in ({"cost.air": 2}, {"cost.air": 2, "cost2.bus": 4}):
        with pytest.raises(PolytomyError, match="'cost2' follows from 'cost'"):
            fit.predict(at=at)
    assert fit.predict(at={"cost.air": 2, "cost2.air": 4}).mean().sum() == pytest.approx(1)


def test_an_option_may_always_be_the_dearest():
    data = long_frame(200, ["air", "bus"], offered=1)
    fit = fitted("cost", data.assign(cost=data.cost + 10 * (data.alt == "air")))
    assert fit.effects({"cost.bus": "+1"}).select(outcome="bus").mean() < 0


def test_a_slope_in_a_term_of_the_task_and_the_option():
    fit = fitted("log(income - cost)")
    step = fit.effects({"income": "+0.0001"}).draws() / 1e-4
    assert fit.effects("income").draws() == pytest.approx(step, rel=1e-3, abs=1e-7)


def test_a_new_option_can_be_simulated_and_drawn():
    fit, rows = fitted("0 + cost"), DATA.drop(columns="chosen").replace({"alt": {"bus": "ship"}})
    for prior in (False, True):
        assert "ship" in set(fit.simulate(rows, n=2, prior=prior)[0])
    for stacked in (False, True):
        figure = fit.predict(rows).plot(stacked=stacked)
        assert "ship" in {text.get_text() for text in figure.findobj(lambda own: hasattr(own, "get_text"))}


def test_a_file_with_no_rows_keeps_no_persons_own_values(tmp_path):
    fit = fitted("cost + age + (0 + cost | person)", DATA.assign(age=20.125 + 7 * DATA.person))
    assert fit._fitted.patterns.implied["person"]["age"]
    with pytest.warns(UserWarning, match="each level of 'person'"):
        fit.save(tmp_path / "fit.nc", data=False)
    assert not polytomy.load(tmp_path / "fit.nc")._fitted.patterns.implied["person"]["age"]


def test_a_level_that_the_fit_never_saw_is_named():
    with pytest.raises(PolytomyError, match="'sofa'.*task"):
        fitted("cost + seat").predict(DATA.replace({"seat": {"bed": "sofa"}}))


@pytest.mark.parametrize("kind", [int, bool])
def test_indicators_of_every_level_can_only_be_switched_on(kind):
    data = DATA.join(pd.get_dummies(DATA.seat, dtype=kind))
    fit = fitted("cost + soft + bed + hard", data)
    for ask in (lambda: fit.effects("bed"), lambda: fit.predict(at={"bed.air": kind(0)})):
        with pytest.raises(PolytomyError, match="no baseline for 'bed'"):
            ask()
    assert len(sentences.tell(fit._fitted, 1e7).sentences) == 1  # the report still tells of cost
    beds = data.assign(**{name: data[name].mask(data.alt == "air", kind(name == "bed")) for name in set(DATA.seat)})
    assert fit.predict(at={"bed.air": kind(1)}).draws() == pytest.approx(fit.predict(beds, by=[]).draws())


@pytest.mark.parametrize(("scale", "copies"), [("ratio", 1), ("elasticity", 1), ("elasticity", 2)])
def test_an_option_that_is_not_on_offer_has_no_ratio(scale, copies):
    data = DATA.assign(has_bus=DATA.case.isin(DATA.case[DATA.alt == "bus"]))
    fit = fitted("cost + income", [data, data.assign(cost=data.cost.round())] if copies > 1 else data)
    found = fit.effects(["cost.air", "income"], by="has_bus", scale=scale)
    table = found.table()
    is_absent = (table.outcome == "bus") & (table.has_bus == "False")
    assert is_absent.sum() == 2
    for column in (table["mean"], found.probability(above=0)["probability"], (2 * found).table()["sd"]):
        assert column.isna().tolist() == is_absent.tolist()
    assert str(found) and str(polytomy.table(found)) and found.plot().png(30)
