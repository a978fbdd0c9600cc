import io
import json
import sys

import designs
import pandas as pd
import pytest
from designs import half_sampled
from helpers import survey_frame

import polytomy
from polytomy.cli import main, values
from polytomy.engine.samplers import sampling

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = survey_frame().assign(y=lambda data: data.y.map({"a": 1, "b": 2, "c": 3}), x=lambda data: data.x.round(2))
LABELS = {"y": {1: "Biden", 2: "Trump, D.", 3: "Other"}, "sex": {"M": "Male", "F": "Female"}}
RECODE = ["--labels", "y:1=Biden,2=Trump, D.,3=Other", "--labels", "sex:M=Male,F=Female", "--missing", "age=89"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)

    def run(*words, status=0):
        found = main(words)
        captured = capsys.readouterr()
        assert found == status, captured.err
        return captured

    return run


@pytest.fixture
def fit(run):
    run("fit", "data.csv", "y ~ age + sex", *RECODE, "--draws", "1000", "--save", "fit.nc")
    return polytomy.fit("y ~ age + sex", DATA, labels=LABELS, missing={"age": [89]}, draws=1000)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (["--ordered"], {"ordered": True}),
        (["--ordered", "3", "1", "2"], {"ordered": [3, 1, 2]}),
        (["--ordered", "3, 1,2"], {"ordered": [3, 1, 2]}),
        (["--ordered", '["3", 1, 2]'], {"ordered": [3, 1, 2]}),
        (
            ["--tree", '[1, {"branches": [3, 2], "ordered": true, "without": ["age"]}]'],
            {"tree": [1, polytomy.Node([3, 2], ordered=True, without="age")]},
        ),
    ],
)
def test_scales(run, words, options, tmp_path):
    out, _ = run("fit", "data.csv", "y ~ age + each(sex)", *words, "--save", "fit.nc", "--format", "json")
    expected = polytomy.fit("y ~ age + each(sex)", DATA, **options).coefficients().table()
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)), expected)
    assert "a positive slope moves answers higher" in run("summary", "fit.nc").out
    run("predict", "fit.nc", "--by", "sex", "--plot", "shares.png", "--stacked")
    assert (tmp_path / "shares.png").stat().st_size > 1000


@pytest.mark.usefixtures("rough_pictures")
def test_demo(run, tmp_path):
    out, err = run("demo")
    assert "Strong Republican" in out
    assert "Converged" in out
    assert "polytomy-demo.html" in err
    assert "Strong Republican" in (tmp_path / "polytomy-demo.html").read_text()


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        (["summary", "--reference", "Other", "--scale", "odds"], lambda fit: fit.coefficients("Other", "odds")),
        (["predict", "data.csv"], lambda fit: fit.predict(DATA)),
        (
            ["predict", "--at", "age=20:40:10", "--by", "sex"],
            lambda fit: fit.predict(at={"age": [20, 30, 40]}, by="sex"),
        ),
        (["predict", "--data", "data.csv", "--by"], lambda fit: fit.predict(DATA, by=[])),
        (["effects", "age=30,60", "sex"], lambda fit: fit.effects({"age": (30, 60), "sex": None})),
        (["crossover", "age", "--between", "Biden", "Other"], lambda fit: fit.crossover("age", ("Biden", "Other"))),
    ],
)
def test_the_shell_gives_pythons_tables(run, fit, words, ask):
    expected = ask(fit).table()
    for form, read in (("csv", pd.read_csv), ("json", lambda text: pd.DataFrame(json.load(text)))):
        found = read(io.StringIO(run(words[0], "fit.nc", *words[1:], "--format", form).out))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    for form in ("table", "markdown", "latex"):
        assert "lower" in run(words[0], "fit.nc", *words[1:], "--format", form).out


def test_notes_go_to_standard_error(run):
    out, err = run("fit", "data.csv", "y ~ age", *RECODE)
    assert "Dropped" in err
    assert "Dropped" not in out


def test_survey_prior_and_tree_options(run):
    options = ["--weights", "age", "--strata", "g", "--tree", "[1, [2, 3]]", "--prior-slopes", "2", "--no-symmetric"]
    found = pd.read_csv(io.StringIO(run("fit", "data.csv", "y ~ x", *options, "--seed", "3", "--format", "csv").out))
    prior, survey = polytomy.Prior(slopes=2, symmetric=False), polytomy.Survey("age", "g")
    expected = polytomy.fit("y ~ x", DATA, tree=[1, [2, 3]], prior=prior, survey=survey, seed=3)
    assert found["sd"].to_numpy() == pytest.approx(expected.coefficients().table()["sd"].to_numpy())


@pytest.mark.usefixtures("rough_pictures")
def test_other_commands(run, fit, tmp_path):
    assert "Out of sample" in run("check", "fit.nc").out
    assert "20 to 29" in run("tabulate", "data.csv", "y", "--by", "age", "--width", "10").out
    trees = json.loads(run("trees", "data.csv", "y ~ x", "--format", "json", "--plot", "trees.png").out)
    assert [row["tree"] for row in trees] == polytomy.search_trees("y ~ x", DATA)["tree"].tolist()
    run("report", "fit.nc")
    assert "Trump, D." in (tmp_path / "fit.html").read_text()
    assert (tmp_path / "trees.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "data.csv", "y ~ agee"], "'age'"),
        (["fit", "data.csv", "y ~ log(x)"], "of data.csv"),
        (["fit", "data.csv", "y ~ x", "--tree", "[1, [2"], "JSON"),
        (["fit", "data.csv", "y ~ x", "--labels", "y"], "--labels"),
        (["fit", "data.csv", "y ~ x", "--save", "./data.csv"], "overwrite"),
        (["fit", "data.csv", "y ~ x", "--save", "no/where.nc"], "folder"),
        (["fit", "data.csv", "y ~ x", "--format", "xml"], "invalid choice"),
        (["summary", "data.csv"], "not a saved"),
        ([], "--help"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(run, words, message):
    out, err = run(*words, status=2)
    assert (out, err.count("polytomy: ")) == ("", 1)
    assert message in err


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    assert 'pip install "polytomy[save]"' in run("fit", "data.csv", "y ~ x", "--save", "fit.nc", status=2).err


def test_no_convergence_is_status_3(run, monkeypatch):
    monkeypatch.setattr(sampling.Diagnostics, "passes", lambda self, ess: False)
    monkeypatch.setattr(sampling, "MOST_RUNS", 1)
    assert "NOT CONVERGED" in run("fit", "data.csv", "y ~ x", "--save", "fit.nc", status=3).out
    assert "did not converge" in run("effects", "fit.nc", status=3).out


def test_ctrl_c_is_status_130(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "sample", interrupt)
    assert run("fit", "data.csv", "y ~ x", status=130).err == "polytomy: Interrupted.\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('p:Liberal=Lib,"Moderate, Middle"=Mod', {"p": {"Liberal": "Lib", "Moderate, Middle": "Mod"}}),
        ('p:1="a, b=c", 2=Trump, D.,3="say ""no"""', {"p": {"1": "a, b=c", "2": "Trump, D.", "3": 'say "no"'}}),
        ('"Seen: which?":""=No,Cat=Yes', {"Seen: which?": {"": "No", "Cat": "Yes"}}),
    ],
)
def test_labels_are_quoted_as_at_is(text, expected):
    assert values.labels([text]) == expected


def test_a_bare_comma_that_could_end_a_label_is_refused(run):
    assert "double quotes" in run("tabulate", "data.csv", "g", "--labels", "g:u=Lib,Moderate, Middle=Mod", status=2).err


def test_the_flags_for_reading(run):
    coded = DATA[["y", "x", "g"]].assign(age=DATA.age.mask(DATA.index < 9, 999))
    with pd.ExcelWriter("book.xlsx") as book:
        coded.to_excel(book, sheet_name="All", index=False)
        coded[:100].to_excel(book, sheet_name="Pilot", index=False)
    reading = ["book.xlsx", "--sheet", "Pilot", "--skip", "2-4,9"]
    assert "--missing age=)" in run("fit", *reading, "y ~ age", status=2).err
    out = run("fit", *reading, "y ~ .", "--columns", "age,g", "--missing", "age=", "--save", "fit.nc").out
    assert ("96 observations" in out, "g[v]" in out, " x " in out) == (True, True, False)
    assert len(run("predict", "fit.nc", *reading, "--format", "csv").out.splitlines()) == 1 + 3 * 96
    assert run("columns", *reading, "--columns", "g").out.split()[3:] == ["g", "96", "'u',", "'v',", "'w'"]
    assert "none was given" in run("predict", "fit.nc", "--sheet", "Pilot", status=2).err


def test_a_crossover_beyond_the_range_keeps_its_side_in_every_format(run, fit):
    words = ["crossover", "fit.nc", "age", "--between", "Biden", "Other", "--within", "20", "20.5"]
    assert "beyond 20.5" in run(*words).out
    assert float(json.loads(run(*words, "--format", "json").out)[0]["upper"]) == float("inf")


def test_replicates_tests_and_design_based_tables(run):
    data = half_sampled(designs.DATA.assign(c=designs.DATA.c % 2), 0.5)
    data.to_parquet("replicates.parquet")
    survey = polytomy.Survey("w", subset="age < 65", replicates="r*", method="fay", rho=0.5, degrees_of_freedom=9)
    shared = ["--weights", "w", "--subset", "age < 65", "--replicates", "r*", "--degrees-of-freedom", "9"]
    run("fit", "replicates.parquet", "y ~ x + g", *shared, "--method", "fay", "--rho", "0.5", "--save", "fit.nc")
    out, err = run("test", "fit.nc", "g", "x + g", "--format", "json")
    expected = polytomy.fit("y ~ x + g", data, survey=survey).test(["g", "x + g"])
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)), expected)
    assert "adjusted Wald F" in err
    out, _ = run("tabulate", "replicates.parquet", "y", *shared, "--replicate-scale", "0.125", "--format", "json")
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)), polytomy.tabulate(data, "y", survey=survey))
    assert "lower" not in run("tabulate", "replicates.parquet", "y", "--weights", "w").out
    assert "lower" in run("tabulate", "replicates.parquet", "y", "--weights", "w", "--level", "0.9").out


def test_imputed_copies_in_one_file_or_several(run):
    other = DATA.assign(x=DATA.x.mask(DATA.age > 70, 0.5))
    other.to_csv("other.csv", index=False)
    pd.concat([DATA.assign(m=1), other.assign(m=2)]).to_csv("stacked.csv", index=False)
    listed = run("fit", "data.csv", "other.csv", "y ~ x").out
    assert "fmi" in listed
    assert run("fit", "stacked.csv", "--imputations", "m", "y ~ x").out == listed
    assert run("tabulate", "stacked.csv", "y", "--imputations", "m").out == run("tabulate", "data.csv", "y").out
    assert "overwrite" in run("fit", "data.csv", "other.csv", "y ~ x", "--save", "other.csv", status=2).err


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        (
            ["predict", "--by", "sex", "--lead", "Biden", "Trump, D."],
            lambda fit: fit.predict(by="sex")["Biden"] - fit.predict(by="sex")["Trump, D."],
        ),
        (
            ["predict", "--at", "sex=all", "--at", "age=mean", "--select", "outcome=Biden,Other", "--sum", "outcome"],
            lambda fit: fit.predict(at={"sex": "all", "age": "mean"})[["Biden", "Other"]].sum("outcome"),
        ),
        (
            ["effects", "age=+10", "--by", "sex", "--scale", "ratio", "--contrast", "sex", "--ratio"],
            lambda fit: fit.effects({"age": "+10"}, by="sex", scale="ratio").contrast("sex", scale="ratio"),
        ),
    ],
    ids=["lead", "sum", "contrast"],
)
def test_working_with_answers(run, fit, words, ask):
    out, _ = run(words[0], "fit.nc", *words[1:], "--above", "1", "--format", "json", "--plot", "a.png", "--sort")
    expected = ask(fit).table().assign(probability=ask(fit).probability(above=1)["probability"])
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)), expected)


def test_a_lead_with_its_rank_and_its_table(run, fit, tmp_path):
    words = ["--by", "sex", "--lead", "Biden", "Other", "--rank", "sex", "--table", "lead.md", "--format", "json"]
    found, shares = pd.DataFrame(json.loads(run("predict", "fit.nc", *words).out)), fit.predict(by="sex")
    lead = shares["Biden"] - shares["Other"]
    assert found["rank"].tolist() == lead.rank().table()["median"].tolist()
    assert (tmp_path / "lead.md").read_text("utf-8") == polytomy.table(lead).to_markdown()


def test_compare_and_table(run, fit, tmp_path):
    run("fit", "data.csv", "y ~ age", *RECODE, "--prior-terms", '{"age": [0, 0.01]}', "--save", "small.nc")
    fits = {"small": polytomy.load("small.nc"), "With sex": fit}
    out, _ = run("compare", "small.nc", "With sex=fit.nc", "--format", "json")
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)), polytomy.compare(fits))
    run("table", "small.nc", "With sex=fit.nc", "--scale", "odds", "-o", "table.md")
    assert (tmp_path / "table.md").read_text("utf-8") == polytomy.table(fits, "odds").to_markdown()
    assert "age ~ Normal(0, 0.01)" in " ".join(run("table", "small.nc").out.split())
    assert "under 30" in run("tabulate", "data.csv", "y", "--by", "age", "--bins", "30,65", "--wide").out
