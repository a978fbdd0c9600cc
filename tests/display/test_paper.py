import re
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pytest
from helpers import SCALE, ordered_frame, survey_frame

import polytomy
from polytomy import Node, PolytomyError, Survey

DATA = ordered_frame(400)
DATA.attrs["titles"] = {"age": "Age in years", "g": "Region"}
DESIGN = Survey("w", clusters="c")
SMALL, LARGE = (
    polytomy.fit(f"y ~ {terms}", DATA, survey=DESIGN, reference="Poor") for terms in ("age", "age + g * sex")
)


def word_rows(table, tmp_path):
    table.save(tmp_path / "table.docx")
    document = docx.Document(tmp_path / "table.docx")
    rows = [[cell.text.replace("−", "-").strip() for cell in row.cells] for row in document.tables[0].rows]
    return rows, " ".join(paragraph.text for paragraph in document.paragraphs)


def test_nested_models_with_outcomes_across(tmp_path):
    rows, text = word_rows(polytomy.table({"One": SMALL, "Two": LARGE}, scale="odds", title="Health"), tmp_path)
    assert rows[:3] == [["", *["One"] * 3, *["Two"] * 3], ["", *["Fair", "Good", "Great"] * 2], ["", *["vs Poor"] * 6]]
    labels = [row[0] for row in rows[3:] if row[0]]
    assert labels == [
        "Age in years",
        "Region",
        *"uvw",
        "sex",
        "F",
        "M",
        "Region × sex",
        "v × M",
        "w × M",
        "Intercept",
        "N",
    ]
    at = {row[0]: index for index, row in enumerate(rows)}
    assert rows[at["u"]][1:] == ["", "", "", "ref.", "ref.", "ref."]
    assert rows[at["N"]][1:] == ["400"] * 6
    expected = LARGE.coefficients(scale="odds").table().query("term == 'g[w]:sex[M]'")
    assert rows[at["w × M"]][4:] == [f"{own:.2f}" for own in expected["median"]]
    assert rows[at["w × M"] + 1][4:] == [f"[{own.lower:.2f}, {own.upper:.2f}]" for own in expected.itertuples()]
    assert len(rows[at["Age in years"]][1]) == len("0.987")  # two decimals would hide its interval
    for said in ("Health", "Odds ratios", "medians", "clusters 'c'", "39 degrees of freedom", "Prior: normal"):
        assert text.count(said) == 1
    assert not re.search("ess|rhat|mcse", str(rows))


def test_excel_holds_the_numbers_themselves(tmp_path):
    polytomy.table(SMALL, spread="sd").save(tmp_path / "table.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "table.xlsx").active.values)
    expected = SMALL.coefficients().table().query("term == 'age'")
    assert rows[2] == ("Age in years", *map(pytest.approx, expected["mean"]))
    assert rows[3][1] == f"({expected['sd'].iloc[0]:.3f})"


def test_decimal_points_line_up():
    lines = [line for line in str(polytomy.table(LARGE, spread=None)).splitlines() if re.search(r"\d\.\d+ +-?\d", line)]
    assert len({len(line.rstrip()) for line in lines}) > 1  # as the rows differ in their digits
    assert len({tuple(match.start() for match in re.finditer(r"\.", line)) for line in lines}) == 1


def test_trees_scales_groups_and_what_differs_between_models(tmp_path):
    tree = ["Poor", Node(SCALE[1:], ordered=True)]
    other = polytomy.fit("y ~ cr(age, df=2) + each(sex) + (1 | c)", DATA[:300], tree=tree, draws=1)
    rows, text = word_rows(polytomy.table([SMALL, other]), tmp_path)
    found = {row[0]: row[4:] for row in rows}
    assert rows[1][4:] == ["Poor", "higher"]
    assert [bool(own) for label in ("up to Fair", "M", "M, above Good", "sd(c)") for own in found[label]] == [
        0,
        1,
        1,
        0,
        0,
        1,
        1,
        1,
    ]
    assert found["N"] == ["300", "300"]
    assert "(1): Survey design" in text


def test_answers_and_observed_shares(tmp_path):
    effects = LARGE.effects("sex", by="g")
    rows, text = word_rows(polytomy.table(effects, percent=True, titles={"sex": "Sex"}), tmp_path)
    assert [row[0] for row in rows[1:3]] == ["Sex, M - F, by Region", "u"]
    assert rows[2][1:] == [f"{100 * own:z.1f}" for own in effects.mean()[:4]]
    assert "percentage points" in text and "weighted by 'w'" in text
    shares = [polytomy.tabulate(DATA, "y", by=own, survey=DESIGN) for own in ("sex", "g", None)]
    rows, _ = word_rows(polytomy.table(shares), tmp_path)
    found = {row[0]: row[1:] for row in rows}
    assert found["v"] == [*(f"{own:.3f}" for own in shares[1]["share"][4:8]), str((DATA.g == "v").sum())]
    assert found["All"][-1] == "400"
    assert word_rows(polytomy.table(LARGE.test()), tmp_path)[0][2][::2] == [
        "Region",
        "6",
        f"{LARGE.test()['p'][1]:.3f}",
    ]


def test_shares_side_by_side_lose_nothing_and_each_has_its_own_n(tmp_path):
    two = [polytomy.tabulate(DATA, own, by="sex") for own in ("g", "y")]
    rows, _ = word_rows(polytomy.table(two), tmp_path)
    assert rows[0][1:] == ["(1) Region"] * 4 + ["(2) y"] * 5
    assert rows[3][1:4] == [f"{own:.3f}" for own in two[0]["share"][:3]]
    rows, _ = word_rows(polytomy.table([polytomy.tabulate(DATA[:size], "sex") for size in (400, 100)]), tmp_path)
    assert rows[2][3::3] == ["400", "100"]
    assert "Total" in word_rows(polytomy.table(polytomy.tabulate(DATA, "y", weights="w")), tmp_path)[0][1]
    assert "N" not in word_rows(polytomy.table(two[1].query("outcome == 'Poor'")), tmp_path)[0][1]


def test_another_reference_and_a_long_latex_table(tmp_path):
    assert word_rows(polytomy.table(SMALL, reference="Good"), tmp_path)[0][1][1:] == ["vs Good"] * 3
    latex = polytomy.table(SMALL.predict(at={"age": range(20, 60)}), title="Table 2. Ages").to_latex()
    assert latex.count(r"\begin{table}") == 3 and latex.count("Prior") == 1 and r"\caption{Ages}" in latex


HOSTILE = ["=1+1", "<b>&amp;", r"$x_1$ \input{a} 50% #~^", "a|b *c* [d](e)", "@SUM(A1)\x1b[31m\n\ufffe"]
NASTY = polytomy.fit(
    "y ~ g",
    DATA.assign(y=np.resize(HOSTILE[:3], 400), g=np.resize(HOSTILE, 400)),
    draws=1,
)
TABLE = polytomy.table({HOSTILE[0]: NASTY}, title=HOSTILE[2], titles={"g": HOSTILE[1]}, notes=HOSTILE)


def test_users_text_stays_text(tmp_path):
    rows, text = word_rows(TABLE, tmp_path)
    assert set(HOSTILE[:4]) <= {row[0] for row in rows} and HOSTILE[2] in text
    TABLE.save(tmp_path / "table.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active.rows for cell in row]
    assert {(cell.data_type, cell.quotePrefix) for cell in cells if cell.value == "=1+1"} == {("s", True)}
    assert "<b>" not in TABLE.to_html() and "&lt;b&gt;&amp;amp;" in TABLE.to_html()
    assert "<b>" not in TABLE.to_markdown() and r"a\|b \*c\* \[d\](e)" in TABLE.to_markdown()
    assert r"\input" not in TABLE.to_latex() and r"\$x\_1\$" in TABLE.to_latex()
    assert "\x1b" not in str(TABLE)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles_with_no_package(tmp_path):
    body = TABLE.to_latex() + polytomy.table([SMALL, LARGE]).to_latex()
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    result = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_printed_fit_is_grouped_by_outcome_and_names_its_baselines():
    printed = str(LARGE)
    assert printed.count("Great vs Poor") == 1 and printed.count("Poor") == 4
    assert "Baselines: g = u; sex = F" in printed
    assert "rhat" not in printed and "largest R-hat" in printed
    assert "Baselines" not in str(polytomy.fit("y ~ 0 + g", DATA, draws=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: polytomy.table({}), "None may be empty"),
        (lambda: polytomy.table(SMALL, SMALL), "one list or dict"),
        (lambda: polytomy.table({"a": SMALL, "b": "text"}), "takes fits"),
        (lambda: polytomy.table(SMALL.effects(), scale="odds"), "coefficients of fits"),
        (lambda: polytomy.table(polytomy.tabulate(DATA, "y"), level=0.9), "level to tabulate"),
        (lambda: polytomy.table(SMALL, spread="se"), "Choose from"),
        (lambda: polytomy.table(SMALL).save("table.pdf"), "must end in"),
        (lambda: polytomy.table(SMALL.predict(ordered_frame(3000))), "limit"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(PolytomyError, match=message):
        call()


def test_rows_that_share_a_name_each_have_a_line():
    data = survey_frame()
    fit = polytomy.fit("y ~ x", data, draws=1000)
    repeated = str(polytomy.table(fit.predict(data[:2].set_axis([7, 7]))))
    assert "7 (no. 1)" in repeated and "7 (no. 2)" in repeated
    close = str(polytomy.table(fit.predict(at={"x": [1.0000001, 1.0000002]})))
    assert "1.0000001" in close and "1.0000002" in close
